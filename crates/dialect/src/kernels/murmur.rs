//! Spark's `hash`, which also places rows in its shuffles. It is Murmur3, but mixes in trailing bytes one by one, so no
//! library gives the same values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use datafusion::common::{Result, exec_err};

use super::Inputs;

const SEED: u32 = 42;

pub fn hash(inputs: &Inputs) -> Result<ArrayRef> {
    let mut hashes = vec![SEED; inputs.rows];
    for index in 0..inputs.values.len() - 1 {
        mix_column(&inputs.array(index)?, &mut hashes)?;
    }
    Ok(Arc::new(Int32Array::from_iter_values(hashes.into_iter().map(u32::cast_signed))))
}

fn mix_column(column: &dyn Array, hashes: &mut [u32]) -> Result<()> {
    use DataType::*;
    match column.data_type() {
        Null => {}
        Boolean | Int8 | Int16 | Int32 | Date32 => {
            mix(cast(column, &Int32)?.as_primitive::<Int32Type>(), i32::to_le_bytes, hashes);
        }
        Int64 | Timestamp(..) => mix(cast(column, &Int64)?.as_primitive::<Int64Type>(), i64::to_le_bytes, hashes),
        // Adding zero turns -0.0 into 0.0.
        Float32 => mix(column.as_primitive::<Float32Type>(), |value| (value + 0.0).to_le_bytes(), hashes),
        Float64 => mix(column.as_primitive::<Float64Type>(), |value| (value + 0.0).to_le_bytes(), hashes),
        Decimal128(..=18, _) => {
            mix(column.as_primitive::<Decimal128Type>(), |value| (value as i64).to_le_bytes(), hashes)
        }
        Decimal128(..) => {
            let shortest = |value: i128| {
                value.to_be_bytes()[((value ^ (value >> 127)).leading_zeros() as usize - 1) / 8..].to_vec()
            };
            mix(column.as_primitive::<Decimal128Type>(), shortest, hashes);
        }
        other if other.is_string() || other.is_binary() => {
            mix(cast(column, &BinaryView)?.as_binary_view(), |bytes| bytes, hashes)
        }
        other => return exec_err!("hash cannot take {}; xxhash64 can", crate::type_name(other)),
    }
    Ok(())
}

/// A NULL leaves the hash as it is.
fn mix<T, B: AsRef<[u8]>>(values: impl IntoIterator<Item = Option<T>>, bytes: impl Fn(T) -> B, hashes: &mut [u32]) {
    for (value, hash) in values.into_iter().zip(hashes) {
        *hash = value.map_or(*hash, |value| murmur(bytes(value).as_ref(), *hash));
    }
}

fn murmur(bytes: &[u8], seed: u32) -> u32 {
    let (words, tail) = bytes.as_chunks::<4>();
    let words = words.iter().map(|word| u32::from_le_bytes(*word)).chain(tail.iter().map(|byte| *byte as i8 as u32));
    let mut hash = words.fold(seed, |hash, word| {
        let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    }) ^ bytes.len() as u32;
    hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    hash ^ (hash >> 16)
}
