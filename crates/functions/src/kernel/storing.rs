//! The kernels that prepare a value for a table's column.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StringViewBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{self, FieldRef};
use unskew_plan::{CastMode, Class, Error, Field, Result, Type, fail};
use unskew_values::cast::cast;
use unskew_values::json_schema::{self, Fidelity};

use super::{Inputs, Kernel};
use crate::conditions::{CAST_OVERFLOW_IN_TABLE_INSERT, EXCEED_LIMIT_LENGTH};

/// As much as one of Arrow's strings holds.
const MAX_TEXT_BYTES: usize = i32::MAX as usize;

/// An ANSI cast whose overflow names the column, which is its second argument.
pub const STORE_CAST: Kernel = Kernel { name: "store_cast", run: store_cast };

/// Puts members into the order, and strings to the lengths, of the one column of the schema that is its second argument.
/// Members that follow those of the value are NULL.
pub const FIT: Kernel = Kernel { name: "fit_column", run: fit_column };

fn store_cast(inputs: &Inputs) -> Result<ArrayRef> {
    let from = inputs.type_of(0);
    let to = inputs.result_type();
    let column = inputs.values::<&str>(1)?.get(0).unwrap_or_default();
    cast(&inputs.array(0)?, from, to, CastMode::Ansi, inputs.semantics()).map_err(|error| {
        if error.condition().class != Class::Arithmetic {
            return error;
        }
        let message = format!("a value of the type {} is too large for `{column}`, which is {}", from.sql(), to.sql());
        CAST_OVERFLOW_IN_TABLE_INSERT.error(message)
    })
}

fn fit_column(inputs: &Inputs) -> Result<ArrayRef> {
    let schema = inputs.values::<&str>(1)?.get(0).unwrap_or_default();
    let column = inputs.prepared(schema, || {
        let columns = json_schema::columns(schema, Fidelity::Exact).and_then(|mut columns| columns.pop());
        columns.ok_or_else(|| Error::internal("a column's type cannot be read"))?.field
    })?;
    fit(&inputs.array(0)?, inputs.type_of(0), &column.data_type, &column.name)
}

fn fit(values: &ArrayRef, from: &Type, to: &Type, column: &str) -> Result<ArrayRef> {
    Ok(match (from, to) {
        (_, Type::Char(length)) => to_length(values, *length as usize, true, column)?,
        (_, Type::Varchar(length)) => to_length(values, *length as usize, false, column)?,
        (Type::Array { element, .. }, Type::Array { element: to, .. }) => {
            let (item, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            let (offsets, items) = in_use(&offsets, &items);
            let items = fit(&items, element, to, column)?;
            Arc::new(ListArray::try_new(holding(&item, &items), offsets, items, nulls)?)
        }
        (Type::Map { key, value, .. }, Type::Map { key: to_key, value: to_value, .. }) => {
            let (entry, offsets, entries, nulls, _) = values.as_map().clone().into_parts();
            let (offsets, entries) = in_use(&offsets, &entries);
            let entries = entries.as_struct();
            let parts =
                vec![fit(entries.column(0), key, to_key, column)?, fit(entries.column(1), value, to_value, column)?];
            let fields = entries.fields().iter().zip(&parts).map(|(field, part)| holding(field, part)).collect();
            let entries = StructArray::try_new(fields, parts, None)?;
            Arc::new(MapArray::try_new(holding(&entry, &entries), offsets, entries, nulls, false)?)
        }
        (Type::Struct(given), Type::Struct(wanted)) => {
            Arc::new(fit_members(values.as_struct(), given, wanted, column)?)
        }
        _ => Arc::clone(values),
    })
}

fn fit_members(values: &StructArray, given: &[Field], wanted: &[Field], column: &str) -> Result<StructArray> {
    let mut fields = Vec::new();
    let mut members = Vec::new();
    for (place, wanted) in wanted.iter().enumerate() {
        if place >= given.len() && given.iter().all(|given| given.name != wanted.name) {
            let data_type = unskew_values::to_arrow(&wanted.data_type);
            members.push(arrow::array::new_null_array(&data_type, values.len()));
            fields.push(Arc::new(datatypes::Field::new(&wanted.name, data_type, true)));
            continue;
        }
        // Of members that share a name, each keeps its place.
        let is_named = |position: &usize| given.get(*position).is_some_and(|given| given.name == wanted.name);
        let position = [place].into_iter().chain(0..given.len()).find(is_named).unwrap_or(place);
        let member = fit(values.column(position), &given[position].data_type, &wanted.data_type, column)?;
        fields.push(holding(&values.fields()[position], &member));
        members.push(member);
    }
    Ok(StructArray::try_new_with_length(fields.into(), members, values.nulls().cloned(), values.len())?)
}

/// A slice of lists still holds the items of the other rows, which must not cause an error.
fn in_use(offsets: &OffsetBuffer<i32>, items: &dyn Array) -> (OffsetBuffer<i32>, ArrayRef) {
    let first = offsets[0] as usize;
    let last = offsets[offsets.len() - 1] as usize;
    (OffsetBuffer::from_lengths(offsets.lengths()), items.slice(first, last - first))
}

fn holding(field: &datatypes::Field, values: &dyn Array) -> FieldRef {
    Arc::new(field.clone().with_data_type(values.data_type().clone()))
}

/// Only spaces may be cut off.
fn to_length(values: &ArrayRef, length: usize, pads: bool, column: &str) -> Result<ArrayRef> {
    if pads && length.saturating_mul(values.len()) > MAX_TEXT_BYTES {
        return fail!(EXCEED_LIMIT_LENGTH, "padding `{column}` to {length} characters takes too much memory");
    }
    let mut fitted = StringViewBuilder::with_capacity(values.len());
    for text in values.as_string_view() {
        let Some(text) = text else {
            fitted.append_null();
            continue;
        };
        let (kept, rest) = text.split_at(text.char_indices().nth(length).map_or(text.len(), |(end, _)| end));
        if rest.bytes().any(|byte| byte != b' ') {
            return fail!(EXCEED_LIMIT_LENGTH, "a text for `{column}` is longer than its {length} characters");
        }
        match length - kept.chars().count() {
            lacking if pads && lacking > 0 => fitted.append_value(kept.to_owned() + &" ".repeat(lacking)),
            _ => fitted.append_value(kept),
        }
    }
    Ok(Arc::new(fitted.finish()))
}
