//! KLL sketches, which give ranks and quantiles.

use std::fmt::{Debug, Display};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, ListArray, PrimitiveArray};
use arrow::datatypes::{Float32Type, Float64Type, Int64Type};
use datafusion_common::ScalarValue;
use datasketches::common::SearchCriteria::Inclusive;
use datasketches::kll::{KllFloat, KllSketch, KllValue};
use unskew_functions::{Accepts, Call, Expr, Function, Inputs, param};
use unskew_plan::{Result, Type, fail};

use super::forms::{aggregate, as_it_is, combine, of_one, of_two, size_among, sketch};
use crate::conditions::{
    KLL_INVALID_INPUT_SKETCH_BUFFER, KLL_SKETCH_INVALID_QUANTILE_RANGE, TYPE_CHECK_FAILURE_WITH_HINT,
};
use crate::folds::sketch::{Recipe, Sketch};

const DEFAULT_SIZE: u16 = 200;

macro_rules! family {
    ($suffix:literal, $numbers:ty, $own:expr, $accepted:expr) => {
        vec![
            aggregate(
                Recipe { name: concat!("kll_sketch_agg", $suffix), values: 1, start: start::<$numbers> },
                "A KLL sketch of the values.",
                [param("expr", $accepted).exactly(), param("k", Type::Int).optional()],
            ),
            aggregate(
                Recipe { name: concat!("kll_merge_agg", $suffix), values: 0, start: start::<$numbers> },
                "A KLL sketch of the values of all the sketches.",
                [sketch("expr"), param("k", Type::Int).optional()],
            ),
            of_two(concat!("kll_sketch_merge", $suffix), "A KLL sketch of the values of two.", &[])
                .kernel(|inputs| combine(inputs, start::<$numbers>, as_it_is)),
            of_one(
                concat!("kll_sketch_get_n", $suffix),
                "The number of values that a KLL sketch stands for.",
                Type::BigInt,
            )
            .kernel(|inputs| inputs.map1(|bytes| read::<$numbers>(bytes).map(|sketch| sketch.total_weight() as i64))),
            of_one(concat!("kll_sketch_to_string", $suffix), "A description of a KLL sketch.", Type::String)
                .kernel(|inputs| inputs.map1(describe::<$numbers>)),
            Function::scalar(
                concat!("kll_sketch_get_quantile", $suffix),
                "The value at a rank from 0 to 1, or at each of an array.",
            )
            .takes([sketch("sketch"), param("rank", one_or_many(Type::Double)).constant()])
            .build(|call| shaped(call, $own))
            .kernel(|inputs| ask::<$numbers, Float64Type, $numbers>(inputs, quantile::<$numbers>)),
            Function::scalar(
                concat!("kll_sketch_get_rank", $suffix),
                "The share of the values up to one, or up to each of an array.",
            )
            .takes([sketch("sketch"), param("quantile", one_or_many($own)).constant()])
            .build(|call| shaped(call, Type::Double))
            .kernel(|inputs| ask::<$numbers, $numbers, Float64Type>(inputs, rank::<$numbers>)),
        ]
    };
}

pub fn functions() -> Vec<Function> {
    let families = [
        family!("_bigint", Int64Type, Type::BigInt, Accepts::Integral),
        family!("_float", Float32Type, Type::Float, Type::Float),
        family!("_double", Float64Type, Type::Double, [Type::Double, Type::Float]),
    ];
    families.concat()
}

trait Numbers: ArrowPrimitiveType + Debug + Send + Sync {
    type Item: KllValue + Ord + Debug + Display + Send + Sync;
    /// `None` for NaN, which has no rank.
    fn item(number: Self::Native) -> Option<Self::Item>;
    fn number(item: Self::Item) -> Self::Native;
}

impl Numbers for Int64Type {
    type Item = i64;

    fn item(number: i64) -> Option<i64> {
        Some(number)
    }

    fn number(item: i64) -> i64 {
        item
    }
}

macro_rules! floats {
    ($($numbers:ty: $native:ty),*) => {$(
        impl Numbers for $numbers {
            type Item = KllFloat<$native>;

            fn item(number: $native) -> Option<Self::Item> {
                Self::Item::new(number).ok()
            }

            fn number(item: Self::Item) -> $native {
                item.into_inner()
            }
        }
    )*};
}

floats!(Float32Type: f32, Float64Type: f64);

/// Without a size of its own, it takes that of the first sketch.
#[derive(Debug)]
struct Kll<N: Numbers>(Option<KllSketch<N::Item>>);

fn start<N: Numbers>(settings: &[ScalarValue]) -> Result<Box<dyn Sketch>> {
    match size_among(settings) {
        None => Ok(Box::new(Kll::<N>(None))),
        Some(size @ 8..=65_535) => Ok(Box::new(Kll::<N>(Some(KllSketch::new(size as u16)?)))),
        Some(size) => fail!(TYPE_CHECK_FAILURE_WITH_HINT, "`k` must be from 8 to 65535, not {size}"),
    }
}

fn read<N: Numbers>(bytes: &[u8]) -> Result<KllSketch<N::Item>> {
    KllSketch::deserialize(bytes)
        .map_err(|error| KLL_INVALID_INPUT_SKETCH_BUFFER.error(format!("this is no such KLL sketch: {error}")))
}

impl<N: Numbers> Sketch for Kll<N> {
    fn add(&mut self, arguments: &[ArrayRef], row: usize) -> Result<()> {
        let number = match arguments[0].as_primitive_opt::<N>() {
            Some(numbers) => numbers.value(row),
            None => arrow::compute::cast(&arguments[0].slice(row, 1), &N::DATA_TYPE)?.as_primitive::<N>().value(0),
        };
        let sketch = match &mut self.0 {
            Some(sketch) => sketch,
            none => none.insert(KllSketch::new(DEFAULT_SIZE)?),
        };
        if let Some(item) = N::item(number) {
            sketch.update(item);
        }
        Ok(())
    }

    fn absorb(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.0 {
            Some(sketch) => sketch.merge(&read::<N>(bytes)?),
            None => self.0 = Some(read::<N>(bytes)?),
        }
        Ok(())
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        Ok(self.0.as_ref().unwrap_or(&KllSketch::new(DEFAULT_SIZE)?).serialize())
    }

    fn size(&self) -> usize {
        self.0.as_ref().map_or(0, KllSketch::estimated_size)
    }
}

fn one_or_many(number: Type) -> Accepts {
    [number.clone(), Type::array(number, true)].into()
}

fn shaped(call: &Call, answer: Type) -> Result<Expr> {
    call.run(if call.type_of(1).is_nested() { Type::array(answer, false) } else { answer })
}

/// Puts a question, or each of an array of them, to every sketch.
fn ask<N: Numbers, Q: ArrowPrimitiveType, A: ArrowPrimitiveType>(
    inputs: &Inputs,
    answer: impl Fn(&KllSketch<N::Item>, Q::Native) -> Result<Option<A::Native>>,
) -> Result<ArrayRef> {
    let (asked, _) = inputs.compact(1)?;
    let many = asked.as_list_opt::<i32>().map(|lists| lists.value(0));
    let questions = many.as_ref().unwrap_or(asked).as_primitive::<Q>();
    let mut answers = Vec::new();
    for bytes in inputs.array(0)?.as_binary_view() {
        let Some(sketch) = bytes.filter(|_| asked.is_valid(0)).map(read::<N>).transpose()? else {
            answers.push(None);
            continue;
        };
        let unanswered =
            || KLL_INVALID_INPUT_SKETCH_BUFFER.error("an empty KLL sketch has no ranks, and neither has NaN");
        let answered =
            |question: Option<_>| answer(&sketch, question.unwrap_or_default())?.map(Some).ok_or_else(unanswered);
        answers.push(Some(questions.iter().map(answered).collect::<Result<Vec<_>>>()?));
    }
    Ok(match many {
        Some(_) => Arc::new(ListArray::from_iter_primitive::<A, _, _>(answers)),
        None => Arc::new(answers.into_iter().map(|answers| answers?[0]).collect::<PrimitiveArray<A>>()),
    })
}

fn quantile<N: Numbers>(sketch: &KllSketch<N::Item>, rank: f64) -> Result<Option<N::Native>> {
    match sketch.quantile(rank, Inclusive) {
        Ok(item) => Ok(item.map(N::number)),
        Err(_) => fail!(KLL_SKETCH_INVALID_QUANTILE_RANGE, "a rank is from 0 to 1, not {rank}"),
    }
}

fn rank<N: Numbers>(sketch: &KllSketch<N::Item>, number: N::Native) -> Result<Option<f64>> {
    Ok(N::item(number).and_then(|item| sketch.rank(&item, Inclusive)))
}

fn describe<N: Numbers>(bytes: &[u8]) -> Result<String> {
    let sketch = read::<N>(bytes)?;
    let spelt = |item: Option<&N::Item>| item.map_or("none".to_owned(), ToString::to_string);
    let facts = [
        ("K", sketch.k().to_string()),
        ("N", sketch.total_weight().to_string()),
        ("Epsilon", format!("{:.3}%", 100.0 * sketch.normalized_rank_error())),
        ("Retained Items", sketch.num_retained().to_string()),
        ("Min Item", spelt(sketch.min_item())),
        ("Max Item", spelt(sketch.max_item())),
    ];
    let lines: String = facts.iter().map(|(name, value)| format!("   {name:<23}: {value}\n")).collect();
    Ok(format!("\n### Kll sketch summary:\n{lines}### End sketch summary\n"))
}
