//! The forms of function that every sketch has: build one, merge two, and read one.

use arrow::array::ArrayRef;
use datafusion_common::ScalarValue;
use unskew_functions::{Function, Inputs, Parameter, param};
use unskew_plan::{Result, Type};

use crate::building::of_known;
use crate::folds::aggregator;
use crate::folds::sketch::{Recipe, Sketching, Start};

/// The parameters after the values are constants, which are checked by starting a sketch with them.
pub fn aggregate(recipe: Recipe, summary: &'static str, parameters: impl Into<Vec<Parameter>>) -> Function {
    let sketching = aggregator::<Sketching>(recipe.name, recipe);
    Function::aggregate(recipe.name, summary).takes(parameters).uses(sketching.clone()).build(move |call| {
        let constants = (recipe.values.max(1)..call.arguments.len()).map(|index| call.constant(index));
        (recipe.start)(&constants.collect::<Result<Vec<_>>>()?)?;
        call.finish(of_known(call, sketching.clone(), call.arguments.clone())?, Type::Binary, false)
    })
}

pub fn sketch(name: &'static str) -> Parameter {
    param(name, Type::Binary)
}

pub fn of_one(name: &'static str, summary: &'static str, result: Type) -> Function {
    Function::scalar(name, summary).takes([sketch("sketch")]).returns(result)
}

pub fn of_two(name: &'static str, summary: &'static str, settings: &[Parameter]) -> Function {
    Function::scalar(name, summary)
        .takes([&[sketch("first"), sketch("second")], settings].concat())
        .returns(Type::Binary)
}

/// Has a new sketch absorb the first two arguments. `second` may convert the latter.
pub fn combine(
    inputs: &Inputs,
    start: Start,
    second: fn(&[u8], &[ScalarValue]) -> Result<Vec<u8>>,
) -> Result<ArrayRef> {
    let [firsts, seconds] = [inputs.values::<&[u8]>(0)?, inputs.values(1)?];
    let settings = inputs.arrays()?.split_off(2);
    inputs.each_row(|row| {
        let settings = settings.iter().map(|column| ScalarValue::try_from_array(column, row));
        let settings = settings.collect::<Result<Vec<_>, _>>()?;
        let Some((first, other)) =
            firsts.get(row).zip(seconds.get(row)).filter(|_| !settings.iter().any(ScalarValue::is_null))
        else {
            return Ok(None);
        };
        let mut combined = start(&settings)?;
        combined.absorb(first)?;
        combined.absorb(&second(other, &settings)?)?;
        combined.bytes().map(Some)
    })
}

pub fn as_it_is(bytes: &[u8], _: &[ScalarValue]) -> Result<Vec<u8>> {
    Ok(bytes.to_vec())
}

/// The size that a sketch is asked to have. NULL counts as 0, which no sketch takes.
pub fn size_among(settings: &[ScalarValue]) -> Option<i32> {
    settings
        .iter()
        .find_map(|setting| if let ScalarValue::Int32(size) = setting { Some(size.unwrap_or(0)) } else { None })
}
