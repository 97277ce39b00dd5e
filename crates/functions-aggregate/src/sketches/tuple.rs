//! Tuple sketches: theta sketches with an amount for each key. Amounts are doubles, or ints if `IS_WHOLE`.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Float64Type, Int32Type};
use datafusion_common::ScalarValue;
use datasketches::codec::{SketchBytes, SketchSlice};
use datasketches::hash::value::raw_bytes;
use datasketches::tuple::{
    CompactTupleSketch, SummaryCombinePolicy, SummaryPolicy, SummaryUpdatePolicy, TupleANotB, TupleIntersection,
    TupleSketch, TupleSketchBuilder, TupleSummaryValue, TupleUnion, TupleUnionBuilder,
};
use unskew_functions::{Function, Inputs, param};
use unskew_plan::{Error, Result, Type, fail};

use super::forms::{aggregate, as_it_is, combine, of_one, of_two, sketch};
use super::keys::{key, with_bytes};
use super::theta::{self, checked_size, size};
use crate::conditions::{TUPLE_INVALID_INPUT_SKETCH_BUFFER, TUPLE_INVALID_SKETCH_MODE};
use crate::folds::sketch::{Recipe, Sketch};

macro_rules! family {
    ($suffix:literal, $is_whole:literal, $amount:expr, $total:expr) => {{
        let mode = || param("mode", Type::String).or("sum");
        let functions = vec![
            aggregate(
                Recipe { name: concat!("tuple_sketch_agg", $suffix), values: 2, start: union::<$is_whole> },
                "A tuple sketch of keys, with the `sum`, `min` or `max` of each key's amounts, or `alwaysone`.",
                [key("key"), param("summary", $amount), size(), mode()],
            ),
            aggregate(
                Recipe { name: concat!("tuple_union_agg", $suffix), values: 0, start: union::<$is_whole> },
                "The union of tuple sketches.",
                [sketch("child"), size(), mode()],
            ),
            aggregate(
                Recipe {
                    name: concat!("tuple_intersection_agg", $suffix),
                    values: 0,
                    start: intersection::<$is_whole>,
                },
                "The intersection of tuple sketches.",
                [sketch("child"), mode()],
            ),
            of_two(concat!("tuple_union", $suffix), "The union of two tuple sketches.", &[size(), mode()])
                .kernel(|inputs| combine(inputs, union::<$is_whole>, as_it_is)),
            of_two(
                concat!("tuple_union_theta", $suffix),
                "The union of a tuple and a theta sketch.",
                &[size(), mode()],
            )
            .kernel(|inputs| combine(inputs, union::<$is_whole>, from_theta::<$is_whole>)),
            of_two(concat!("tuple_intersection", $suffix), "The intersection of two tuple sketches.", &[mode()])
                .kernel(|inputs| combine(inputs, intersection::<$is_whole>, as_it_is)),
            of_two(concat!("tuple_intersection_theta", $suffix), "That of a tuple and a theta sketch.", &[mode()])
                .kernel(|inputs| combine(inputs, intersection::<$is_whole>, from_theta::<$is_whole>)),
            of_two(
                concat!("tuple_difference", $suffix),
                "What is in the first tuple sketch and not in the second.",
                &[],
            )
            .kernel(|inputs| inputs.map2(difference::<$is_whole>)),
            of_two(concat!("tuple_difference_theta", $suffix), "What is in a tuple and not in a theta sketch.", &[])
                .kernel(|inputs| {
                    inputs.map2(|own, other| difference::<$is_whole>(own, &from_theta::<$is_whole>(other, &[])?))
                }),
            of_one(
                concat!("tuple_sketch_estimate", $suffix),
                "The number of distinct keys in a tuple sketch.",
                Type::Double,
            )
            .kernel(|inputs| inputs.map1(|bytes| read::<$is_whole>(bytes).map(|sketch| sketch.estimate()))),
            of_one(
                concat!("tuple_sketch_theta", $suffix),
                "The share of the keys that a tuple sketch keeps.",
                Type::Double,
            )
            .kernel(|inputs| inputs.map1(|bytes| read::<$is_whole>(bytes).map(|sketch| sketch.theta()))),
            of_one(
                concat!("tuple_sketch_summary", $suffix),
                "The amounts that a tuple sketch keeps, combined.",
                $total,
            )
            .takes([sketch("child"), mode()])
            .kernel(summary::<$is_whole>),
        ];
        functions.into_iter().map(Function::with_named_arguments)
    }};
}

pub fn functions() -> Vec<Function> {
    family!("_double", false, Type::Double, Type::Double)
        .chain(family!("_integer", true, Type::Int, Type::BigInt))
        .collect()
}

/// In the order of the numbers that stand for them in a sketch's bytes.
#[derive(Clone, Copy, Debug)]
enum Mode {
    Sum,
    Min,
    Max,
    AlwaysOne,
}

impl Mode {
    fn named(name: &str) -> Result<Self> {
        match name {
            "sum" => Ok(Mode::Sum),
            "min" => Ok(Mode::Min),
            "max" => Ok(Mode::Max),
            "alwaysone" => Ok(Mode::AlwaysOne),
            other => fail!(TUPLE_INVALID_SKETCH_MODE, "the mode is sum, min, max or alwaysone, not `{other}`"),
        }
    }

    fn among(settings: &[ScalarValue]) -> Result<Self> {
        settings
            .iter()
            .find_map(ScalarValue::try_as_str)
            .map_or(Ok(Mode::Sum), |name| Self::named(name.unwrap_or("NULL")))
    }
}

#[derive(Clone, Copy, Debug)]
struct Amount<const IS_WHOLE: bool> {
    value: f64,
    mode: u8,
}

impl<const IS_WHOLE: bool> TupleSummaryValue for Amount<IS_WHOLE> {
    fn serialize_size(&self) -> usize {
        if IS_WHOLE { 5 } else { 9 }
    }

    fn serialize_value(&self, bytes: &mut SketchBytes) {
        if IS_WHOLE {
            bytes.write_i32_le(self.value as i32)
        } else {
            bytes.write_f64_le(self.value)
        }
        bytes.write_u8(self.mode);
    }

    fn deserialize_value(bytes: &mut SketchSlice<'_>) -> Result<Self, datasketches::error::Error> {
        let value = if IS_WHOLE { i32::deserialize_value(bytes)?.into() } else { f64::deserialize_value(bytes)? };
        let mode = bytes.read_u8().map_err(|_| {
            datasketches::error::Error::new(datasketches::error::ErrorKind::InvalidData, "it ends early")
        })?;
        Ok(Self { value, mode })
    }
}

#[derive(Clone, Copy, Debug)]
struct Policy<const IS_WHOLE: bool>(Mode);

impl<const IS_WHOLE: bool> SummaryPolicy for Policy<IS_WHOLE> {
    type Summary = Amount<IS_WHOLE>;

    fn create(&self) -> Self::Summary {
        let value = match self.0 {
            Mode::Sum => 0.0,
            Mode::Min => f64::INFINITY,
            Mode::Max => f64::NEG_INFINITY,
            Mode::AlwaysOne => 1.0,
        };
        Amount { value, mode: self.0 as u8 }
    }
}

impl<const IS_WHOLE: bool> SummaryUpdatePolicy<f64> for Policy<IS_WHOLE> {
    fn update(&self, amount: &mut Self::Summary, other: f64) {
        amount.value = match self.0 {
            Mode::Sum if IS_WHOLE => (amount.value as i32).wrapping_add(other as i32).into(),
            Mode::Sum => amount.value + other,
            Mode::Min => amount.value.min(other),
            Mode::Max => amount.value.max(other),
            Mode::AlwaysOne => 1.0,
        };
    }
}

impl<const IS_WHOLE: bool> SummaryCombinePolicy for Policy<IS_WHOLE> {
    fn combine(&self, amount: &mut Self::Summary, other: &Self::Summary) {
        self.update(amount, other.value);
    }
}

fn read<const IS_WHOLE: bool>(bytes: &[u8]) -> Result<CompactTupleSketch<Amount<IS_WHOLE>>> {
    CompactTupleSketch::deserialize(bytes)
        .map_err(|error| TUPLE_INVALID_INPUT_SKETCH_BUFFER.error(format!("this is no such tuple sketch: {error}")))
}

/// A tuple sketch with a theta sketch's keys, and amounts that change no other. The library cannot convert one.
fn from_theta<const IS_WHOLE: bool>(bytes: &[u8], settings: &[ScalarValue]) -> Result<Vec<u8>> {
    /// Three words of preamble, version 3 of the family of tuple sketches, compact and read-only.
    const HEAD: [u8; 6] = [3, 3, 9, 1, 0, 0b1010];
    let policy = Policy::<IS_WHOLE>(Mode::among(settings)?);
    let keys = theta::read(bytes)?;
    if keys.is_empty() {
        return Ok(TupleUnionBuilder::new(policy).build()?.serialize(true));
    }
    let mut tuples = SketchBytes::with_capacity(bytes.len() * 2);
    tuples.write(&HEAD);
    tuples.write_u16_le(keys.seed_hash());
    tuples.write_u64_le(keys.num_retained() as u64);
    tuples.write_u64_le(keys.theta64());
    for key in keys.iter() {
        tuples.write_u64_le(key.hash());
        policy.create().serialize_value(&mut tuples);
    }
    Ok(tuples.into_bytes())
}

fn difference<const IS_WHOLE: bool>(first: &[u8], second: &[u8]) -> Result<Vec<u8>> {
    Ok(TupleANotB::default().compute(&read::<IS_WHOLE>(first)?, &read::<IS_WHOLE>(second)?, true)?.serialize())
}

fn summary<const IS_WHOLE: bool>(inputs: &Inputs) -> Result<ArrayRef> {
    let total = |bytes, mode| -> Result<f64> {
        let sketch = read::<IS_WHOLE>(bytes)?;
        let amounts = sketch.iter().map(|entry| entry.summary().value);
        Ok(match Mode::named(mode)? {
            Mode::Sum => amounts.fold(0.0, |sum, amount| sum + amount),
            Mode::Min => amounts.reduce(f64::min).unwrap_or(0.0),
            Mode::Max => amounts.reduce(f64::max).unwrap_or(0.0),
            Mode::AlwaysOne => amounts.count() as f64,
        })
    };
    if IS_WHOLE { inputs.map2(|bytes, mode| total(bytes, mode).map(|total| total as i64)) } else { inputs.map2(total) }
}

#[derive(Debug)]
struct Union<const IS_WHOLE: bool> {
    builder: TupleUnionBuilder<Policy<IS_WHOLE>>,
    values: TupleSketch<Policy<IS_WHOLE>>,
    sketches: TupleUnion<Policy<IS_WHOLE>>,
}

fn union<const IS_WHOLE: bool>(settings: &[ScalarValue]) -> Result<Box<dyn Sketch>> {
    let policy = Policy::<IS_WHOLE>(Mode::among(settings)?);
    let size = checked_size(settings)?;
    let builder = TupleUnionBuilder::new(policy).lg_k(size);
    let values = TupleSketchBuilder::new(policy).lg_k(size).build()?;
    Ok(Box::new(Union { sketches: builder.clone().build()?, builder, values }))
}

impl<const IS_WHOLE: bool> Sketch for Union<IS_WHOLE> {
    fn add(&mut self, arguments: &[ArrayRef], row: usize) -> Result<()> {
        let amount: f64 = match IS_WHOLE {
            true => arguments[1].as_primitive::<Int32Type>().value(row).into(),
            false => arguments[1].as_primitive::<Float64Type>().value(row),
        };
        with_bytes(&arguments[0], row, |bytes| self.values.update(raw_bytes::from_slice(bytes), amount));
        Ok(())
    }

    fn absorb(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.sketches.update(&read::<IS_WHOLE>(bytes)?)?)
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        let mut all = self.builder.clone().build()?;
        all.update(&self.values)?;
        all.update(&self.sketches.to_sketch(false))?;
        Ok(all.serialize(true))
    }

    fn size(&self) -> usize {
        self.values.estimated_size() + self.sketches.estimated_size()
    }
}

fn intersection<const IS_WHOLE: bool>(settings: &[ScalarValue]) -> Result<Box<dyn Sketch>> {
    Ok(Box::new(TupleIntersection::new(Policy::<IS_WHOLE>(Mode::among(settings)?))))
}

impl<const IS_WHOLE: bool> Sketch for TupleIntersection<Policy<IS_WHOLE>> {
    fn add(&mut self, _: &[ArrayRef], _: usize) -> Result<()> {
        Err(Error::internal("an intersection takes only sketches"))
    }

    fn absorb(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.update(&read::<IS_WHOLE>(bytes)?)?)
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        match self.to_sketch(true) {
            Some(common) => Ok(common.serialize()),
            None => Ok(TupleUnionBuilder::new(Policy::<IS_WHOLE>(Mode::Sum)).build()?.serialize(true)),
        }
    }

    fn size(&self) -> usize {
        self.estimated_size()
    }
}
