//! Iceberg's partition transform `bucket`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type};
use unskew_functions::{Accepts, Function, Inputs, param};
use unskew_plan::{Result, Type, UNSUPPORTED_FEATURE, fail};

pub fn function() -> Function {
    Function::scalar("iceberg_bucket", "The bucket in which Iceberg's transform `bucket` puts a value.")
        .takes([param("count", Type::Int), param("value", Accepts::Any)])
        .returns(Type::Int)
        .hidden()
        .kernel(buckets)
}

fn buckets(inputs: &Inputs) -> Result<ArrayRef> {
    let counts = inputs.array(0)?;
    let hashes = hashes(&inputs.array(1)?)?;
    let bucket =
        |(count, hash): (Option<i32>, Option<i32>)| (hash? & i32::MAX).checked_rem(count.filter(|count| *count > 0)?);
    Ok(Arc::new(counts.as_primitive::<Int32Type>().iter().zip(&hashes).map(bucket).collect::<Int32Array>()))
}

fn hashes(values: &ArrayRef) -> Result<Int32Array> {
    let hash = |mut bytes: &[u8]| murmur3::murmur3_32(&mut bytes, 0).ok().map(u32::cast_signed);
    Ok(match values.data_type() {
        DataType::Utf8View => values.as_string_view().iter().map(|text| hash(text?.as_bytes())).collect(),
        DataType::BinaryView => values.as_binary_view().iter().map(|bytes| hash(bytes?)).collect(),
        DataType::Decimal128(..) => {
            // Its digits, in as few bytes as keep their sign.
            let shortest = |digits: i128| {
                hash(&digits.to_be_bytes()[(digits ^ (digits >> 127)).leading_zeros().saturating_sub(1) as usize / 8..])
            };
            values.as_primitive::<Decimal128Type>().iter().map(|digits| shortest(digits?)).collect()
        }
        whole
            if whole.is_integer()
                || matches!(whole, DataType::Date32 | DataType::Timestamp(..) | DataType::Time64(_)) =>
        {
            cast(values, &DataType::Int64)?
                .as_primitive::<Int64Type>()
                .iter()
                .map(|number| hash(&number?.to_le_bytes()))
                .collect()
        }
        _ => {
            return fail!(
                UNSUPPORTED_FEATURE,
                "Iceberg has buckets only for integers, decimals, dates, times, strings and binary values"
            );
        }
    })
}
