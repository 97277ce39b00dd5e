//! Values of other types as variants.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use parquet_variant::Variant;
use unskew_plan::{Result, Type};

use super::Tree;
use crate::conditions::INVALID_VARIANT_CAST;

/// Structs and maps become objects.
pub fn pack(values: &ArrayRef, from: &Type) -> Result<ArrayRef> {
    super::column((0..values.len()).map(|row| values.is_valid(row).then(|| tree(values, row, from)).transpose()))
}

fn tree<'a>(values: &'a ArrayRef, row: usize, from: &'a Type) -> Result<Tree<'a>> {
    if *from == Type::Null || values.is_null(row) {
        return Ok(Tree::NULL);
    }
    let items = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
    match from {
        Type::Variant => Ok(super::at(values, row)?.map_or(Tree::NULL, Tree::Whole)),
        Type::Array { element, .. } => {
            let lists = values.as_list::<i32>();
            let elements = items(lists.value_offsets()).map(|item| tree(lists.values(), item, element));
            elements.collect::<Result<_>>().map(Tree::Array)
        }
        Type::Map { value, .. } => {
            let maps = values.as_map();
            let member =
                |item| Ok((maps.keys().as_string_view().value(item).into(), tree(maps.values(), item, value)?));
            items(maps.value_offsets()).map(member).collect::<Result<_>>().map(Tree::Object)
        }
        Type::Struct(fields) => {
            let members = fields.iter().zip(values.as_struct().columns());
            let members = members.map(|(field, of)| Ok((field.name.as_str().into(), tree(of, row, &field.data_type)?)));
            members.collect::<Result<_>>().map(Tree::Object)
        }
        _ => scalar(values, row, from)
            .ok_or_else(|| INVALID_VARIANT_CAST.error(format!("a value of {} does not fit a variant", from.sql()))),
    }
}

fn scalar<'a>(values: &'a ArrayRef, row: usize, from: &Type) -> Option<Tree<'a>> {
    let clock = || values.as_primitive::<TimestampMicrosecondType>().value_as_datetime(row);
    let whole = |number: i64| Some(Tree::whole_number(number));
    Some(Tree::Whole(match from {
        Type::TinyInt => return whole(values.as_primitive::<Int8Type>().value(row).into()),
        Type::SmallInt => return whole(values.as_primitive::<Int16Type>().value(row).into()),
        Type::Int => return whole(values.as_primitive::<Int32Type>().value(row).into()),
        Type::BigInt => return whole(values.as_primitive::<Int64Type>().value(row)),
        Type::Decimal(of) => return Tree::decimal(values.as_primitive::<Decimal128Type>().value(row), of.scale),
        Type::Boolean => values.as_boolean().value(row).into(),
        Type::Float => values.as_primitive::<Float32Type>().value(row).into(),
        Type::Double => values.as_primitive::<Float64Type>().value(row).into(),
        Type::Binary => Variant::Binary(values.as_binary_view().value(row)),
        Type::Date => Variant::Date(values.as_primitive::<Date32Type>().value_as_date(row)?),
        Type::Timestamp => Variant::TimestampMicros(clock()?.and_utc()),
        Type::TimestampNtz => Variant::TimestampNtzMicros(clock()?),
        _ => values.as_string_view_opt()?.value(row).into(),
    }))
}
