//! Theta sketches, which count distinct values and allow intersections and differences.

use arrow::array::ArrayRef;
use datafusion_common::ScalarValue;
use datasketches::hash::value::raw_bytes;
use datasketches::theta::{
    CompactThetaSketch, ThetaANotB, ThetaIntersection, ThetaSketch, ThetaSketchBuilder, ThetaUnion, ThetaUnionBuilder,
};
use unskew_functions::{Function, Parameter, param};
use unskew_plan::{Error, Result, Type, fail};

use super::forms::{aggregate, as_it_is, combine, of_one, of_two, size_among, sketch};
use super::keys::{key, with_bytes};
use crate::conditions::{SKETCH_INVALID_LG_NOM_ENTRIES, THETA_INVALID_INPUT_SKETCH_BUFFER};
use crate::folds::sketch::{Recipe, Sketch};

pub fn functions() -> Vec<Function> {
    vec![
        aggregate(
            Recipe { name: "theta_sketch_agg", values: 1, start: union },
            "A theta sketch of the values.",
            [key("expr"), size()],
        ),
        aggregate(
            Recipe { name: "theta_union_agg", values: 0, start: union },
            "The union of theta sketches.",
            [sketch("expr"), size()],
        ),
        aggregate(
            Recipe { name: "theta_intersection_agg", values: 0, start: intersection },
            "The intersection of theta sketches.",
            [sketch("expr")],
        ),
        of_two("theta_union", "The union of two theta sketches.", &[size()])
            .kernel(|inputs| combine(inputs, union, as_it_is)),
        of_two("theta_intersection", "The intersection of two theta sketches.", &[])
            .kernel(|inputs| combine(inputs, intersection, as_it_is)),
        of_two("theta_difference", "What is in the first theta sketch and not in the second.", &[])
            .kernel(|inputs| inputs.map2(difference)),
        of_one("theta_sketch_estimate", "The number of distinct values in a theta sketch.", Type::BigInt)
            .kernel(|inputs| inputs.map1(|bytes| read(bytes).map(|sketch| sketch.estimate().round() as i64))),
    ]
}

pub fn size() -> Parameter {
    param("lgNomEntries", Type::Int).or(12)
}

pub fn checked_size(settings: &[ScalarValue]) -> Result<u8> {
    match size_among(settings).unwrap_or(0) {
        // The library's smallest is twice Spark's.
        size @ 4..=26 => Ok(size.max(5) as u8),
        size => fail!(SKETCH_INVALID_LG_NOM_ENTRIES, "`lgNomEntries` must be from 4 to 26, not {size}"),
    }
}

pub fn read(bytes: &[u8]) -> Result<CompactThetaSketch> {
    CompactThetaSketch::deserialize(bytes)
        .map_err(|error| THETA_INVALID_INPUT_SKETCH_BUFFER.error(format!("this is no theta sketch: {error}")))
}

fn difference(first: &[u8], second: &[u8]) -> Result<Vec<u8>> {
    Ok(ThetaANotB::default().compute(&read(first)?, &read(second)?, true)?.serialize())
}

#[derive(Debug)]
struct Union {
    size: u8,
    values: ThetaSketch,
    sketches: ThetaUnion,
}

fn union(settings: &[ScalarValue]) -> Result<Box<dyn Sketch>> {
    let size = checked_size(settings)?;
    let values = ThetaSketchBuilder::default().lg_k(size).build()?;
    Ok(Box::new(Union { size, values, sketches: ThetaUnionBuilder::default().lg_k(size).build()? }))
}

impl Sketch for Union {
    fn add(&mut self, arguments: &[ArrayRef], row: usize) -> Result<()> {
        with_bytes(&arguments[0], row, |bytes| self.values.update(raw_bytes::from_slice(bytes)));
        Ok(())
    }

    fn absorb(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.sketches.update(&read(bytes)?)?)
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        let mut all = ThetaUnionBuilder::default().lg_k(self.size).build()?;
        all.update(&self.values)?;
        all.update(&self.sketches.to_sketch(false))?;
        Ok(all.serialize(true))
    }

    fn size(&self) -> usize {
        self.values.estimated_size() + self.sketches.estimated_size()
    }
}

fn intersection(_: &[ScalarValue]) -> Result<Box<dyn Sketch>> {
    Ok(Box::new(ThetaIntersection::default()))
}

impl Sketch for ThetaIntersection {
    fn add(&mut self, _: &[ArrayRef], _: usize) -> Result<()> {
        Err(Error::internal("an intersection takes only sketches"))
    }

    fn absorb(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.update(&read(bytes)?)?)
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        let common = self.to_sketch(true);
        Ok(common.map_or(ThetaUnionBuilder::default().build()?.serialize(true), |common| common.serialize()))
    }

    fn size(&self) -> usize {
        self.estimated_size()
    }
}
