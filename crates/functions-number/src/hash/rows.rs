//! The bytes that stand for each type's values. Each value's hash is the seed of the next, and a NULL is passed over.

use std::sync::Arc;

use arrow::array::{Array, ArrayAccessor, ArrayRef, AsArray, PrimitiveArray};
use arrow::datatypes::*;
use unskew_functions::Inputs;
use unskew_plan::{Error, Result, Type};

use super::algorithms::{Algorithm, Hash};

pub fn hash_rows<A: Algorithm>(inputs: &Inputs) -> Result<ArrayRef> {
    let mut hashes = vec![A::SEED; inputs.rows()];
    for index in 0..inputs.arity() {
        let column = inputs.array(index)?;
        mixer::<A>(&column, inputs.type_of(index))?(Rows::Each(&mut hashes));
    }
    Ok(Arc::new(PrimitiveArray::<A::Hash>::new(hashes.into(), None)))
}

enum Rows<'a, H> {
    /// Each row goes into a hash of its own.
    Each(&'a mut [H]),
    /// These rows, the elements of an array, go into one hash.
    Together(std::ops::Range<usize>, &'a mut H),
}

/// Mixes a column's values into hashes.
type Mixer<'a, H> = Box<dyn Fn(Rows<H>) + 'a>;

fn mixer<'a, A: Algorithm>(column: &'a ArrayRef, data_type: &Type) -> Result<Mixer<'a, Hash<A>>> {
    let int = i32::to_le_bytes;
    let long = i64::to_le_bytes;
    Ok(match data_type {
        Type::Null => Box::new(|_| {}),
        Type::Boolean => as_bytes::<A, _, _>(column.as_boolean(), move |value| int(value.into())),
        Type::TinyInt => as_bytes::<A, _, _>(column.as_primitive::<Int8Type>(), move |value| int(value.into())),
        Type::SmallInt => as_bytes::<A, _, _>(column.as_primitive::<Int16Type>(), move |value| int(value.into())),
        Type::Int => as_bytes::<A, _, _>(column.as_primitive::<Int32Type>(), int),
        Type::Date => as_bytes::<A, _, _>(column.as_primitive::<Date32Type>(), int),
        Type::YearMonth(_) => as_bytes::<A, _, _>(column.as_primitive::<IntervalYearMonthType>(), int),
        Type::BigInt => as_bytes::<A, _, _>(column.as_primitive::<Int64Type>(), long),
        Type::Time => as_bytes::<A, _, _>(column.as_primitive::<Time64MicrosecondType>(), long),
        Type::Timestamp | Type::TimestampNtz => {
            as_bytes::<A, _, _>(column.as_primitive::<TimestampMicrosecondType>(), long)
        }
        Type::DayTime(_) => as_bytes::<A, _, _>(column.as_primitive::<DurationMicrosecondType>(), long),
        // Adding zero drops the sign of -0.0.
        Type::Float => as_bytes::<A, _, _>(column.as_primitive::<Float32Type>(), |value| (value + 0.0).to_le_bytes()),
        Type::Double => as_bytes::<A, _, _>(column.as_primitive::<Float64Type>(), |value| (value + 0.0).to_le_bytes()),
        Type::Decimal(decimal) if decimal.precision <= 18 => {
            as_bytes::<A, _, _>(column.as_primitive::<Decimal128Type>(), move |digits| long(digits as i64))
        }
        Type::Decimal(_) => mixing(column.as_primitive::<Decimal128Type>(), |digits, seed| {
            // As Java spells a big integer: without the leading bytes that only repeat the sign.
            let repeated = ((digits ^ (digits >> 127)).leading_zeros() as usize - 1) / 8;
            A::hash(&digits.to_be_bytes()[repeated..], seed)
        }),
        Type::String | Type::Char(_) | Type::Varchar(_) => as_bytes::<A, _, _>(column.as_string_view(), str::as_bytes),
        Type::Binary => mixing(column.as_binary_view(), A::hash),
        Type::CalendarInterval => mixing(column.as_primitive::<IntervalMonthDayNanoType>(), move |interval, seed| {
            let time = A::hash(&long(interval.nanoseconds / 1000), seed);
            A::hash(&int(interval.months), A::hash(&int(interval.days), time))
        }),
        Type::Array { element, .. } => {
            let lists = column.as_list::<i32>();
            let elements = mixer::<A>(lists.values(), element)?;
            each_valid(lists, move |row, hash| {
                let bounds = lists.value_offsets();
                elements(Rows::Together(bounds[row] as usize..bounds[row + 1] as usize, hash));
            })
        }
        Type::Struct(fields) => {
            let members = column.as_struct().columns().iter().zip(fields.iter());
            let members =
                members.map(|(member, field)| mixer::<A>(member, &field.data_type)).collect::<Result<Vec<_>>>()?;
            each_valid(column.as_struct(), move |row, hash| {
                for member in &members {
                    member(Rows::Together(row..row + 1, hash));
                }
            })
        }
        Type::Map { .. } | Type::Variant => return Err(Error::internal("maps and variants have no hash")),
    })
}

fn as_bytes<'a, A: Algorithm, V: ArrayAccessor + Copy + 'a, B: AsRef<[u8]>>(
    values: V,
    bytes: impl Fn(V::Item) -> B + 'a,
) -> Mixer<'a, Hash<A>> {
    mixing(values, move |value, seed| A::hash(bytes(value).as_ref(), seed))
}

fn mixing<'a, V: ArrayAccessor + Copy + 'a, H: Copy>(values: V, mix: impl Fn(V::Item, H) -> H + 'a) -> Mixer<'a, H> {
    each_valid(values, move |row, hash| *hash = mix(values.value(row), *hash))
}

fn each_valid<'a, H>(values: impl Array + 'a, mix: impl Fn(usize, &mut H) + 'a) -> Mixer<'a, H> {
    Box::new(move |rows| match rows {
        Rows::Each(hashes) => {
            for (row, hash) in hashes.iter_mut().enumerate().filter(|(row, _)| values.is_valid(*row)) {
                mix(row, hash);
            }
        }
        Rows::Together(rows, hash) => {
            for row in rows.filter(|row| values.is_valid(*row)) {
                mix(row, hash);
            }
        }
    })
}
