//! HyperLogLog sketches, which count distinct values.

use arrow::array::ArrayRef;
use datafusion_common::ScalarValue;
use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType, HllUnion};
use unskew_functions::{Function, param};
use unskew_plan::{Result, Type, fail};

use super::forms::{aggregate, as_it_is, combine, of_one, of_two, size_among, sketch};
use super::keys::with_bytes;
use crate::conditions::{HLL_INVALID_INPUT_SKETCH_BUFFER, HLL_INVALID_LG_K, HLL_UNION_DIFFERENT_LG_K};
use crate::folds::sketch::{Recipe, Sketch};

const DEFAULT_SIZE: u8 = 12;

pub fn functions() -> Vec<Function> {
    let mixing = || param("allowDifferentLgConfigK", Type::Boolean).or(false);
    let value = param("expr", [Type::Int, Type::BigInt, Type::String, Type::Binary]).exactly();
    vec![
        aggregate(
            Recipe { name: "hll_sketch_agg", values: 1, start },
            "A HyperLogLog sketch of the values.",
            [value, param("lgConfigK", Type::Int).or(i32::from(DEFAULT_SIZE))],
        ),
        aggregate(
            Recipe { name: "hll_union_agg", values: 0, start },
            "The union of HyperLogLog sketches.",
            [sketch("expr"), mixing()],
        ),
        of_two("hll_union", "The union of two HyperLogLog sketches.", &[mixing()])
            .kernel(|inputs| combine(inputs, start, as_it_is)),
        of_one("hll_sketch_estimate", "The number of distinct values in a HyperLogLog sketch.", Type::BigInt)
            .kernel(|inputs| inputs.map1(|bytes| read(bytes).map(|sketch| sketch.estimate().round() as i64))),
    ]
}

#[derive(Debug)]
struct Hll {
    /// Without a size of its own, it takes that of the first sketch.
    union: Option<HllUnion>,
    mixes_sizes: bool,
}

fn start(settings: &[ScalarValue]) -> Result<Box<dyn Sketch>> {
    let union = match size_among(settings) {
        None => None,
        Some(size @ 4..=21) => Some(HllUnion::new(size as u8)?),
        Some(size) => return fail!(HLL_INVALID_LG_K, "`lgConfigK` must be from 4 to 21, not {size}"),
    };
    Ok(Box::new(Hll { union, mixes_sizes: settings.contains(&true.into()) }))
}

fn read(bytes: &[u8]) -> Result<HllSketch> {
    HllSketch::deserialize(bytes)
        .map_err(|error| HLL_INVALID_INPUT_SKETCH_BUFFER.error(format!("this is no HLL sketch: {error}")))
}

impl Sketch for Hll {
    fn add(&mut self, arguments: &[ArrayRef], row: usize) -> Result<()> {
        if let Some(union) = &mut self.union {
            with_bytes(&arguments[0], row, |bytes| union.update_value(raw_bytes::from_slice(bytes)));
        }
        Ok(())
    }

    fn absorb(&mut self, bytes: &[u8]) -> Result<()> {
        let other = read(bytes)?;
        let union = match &mut self.union {
            Some(union) => union,
            none => none.insert(HllUnion::new(other.lg_config_k())?),
        };
        if union.lg_config_k() != other.lg_config_k() && !self.mixes_sizes {
            let sizes = format!("{} and {}", union.lg_config_k(), other.lg_config_k());
            return fail!(
                HLL_UNION_DIFFERENT_LG_K,
                "the sketches have the sizes {sizes}; see `allowDifferentLgConfigK`"
            );
        }
        union.update(&other);
        Ok(())
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        match &self.union {
            Some(union) => Ok(union.serialize(HllType::Hll8)),
            None => Ok(HllSketch::new(DEFAULT_SIZE, HllType::Hll8)?.serialize()),
        }
    }

    fn size(&self) -> usize {
        self.union.as_ref().map_or(0, HllUnion::estimated_size)
    }
}
