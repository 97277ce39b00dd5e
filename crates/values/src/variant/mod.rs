//! Variants: values that carry their own types, in the encoding that Spark and Parquet share.
//!
//! A column of them is a struct of two binaries. They are read in place, and written from a [`Tree`].

mod extraction;
mod json;
mod packing;
mod scalars;
mod tree;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewBuilder, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
pub use parquet_variant::Variant;
use unskew_plan::Result;

pub use self::extraction::{extract, scalar_type};
pub use self::json::write_json;
pub use self::packing::pack;
pub use self::tree::Tree;
use crate::conditions::MALFORMED_VARIANT;

/// The members' names tell a variant from a struct, wherever only Arrow's type is known.
const MEMBERS: [&str; 2] = ["$value", "$metadata"];

fn members() -> Fields {
    MEMBERS.iter().map(|name| Field::new(*name, DataType::BinaryView, true)).collect()
}

pub fn layout() -> DataType {
    DataType::Struct(members())
}

pub fn is_layout(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(fields) if fields.iter().map(|field| field.name()).eq(MEMBERS))
}

/// One row of a column of variants. Its bytes may come from any file or client, so they are checked.
pub fn at(variants: &dyn Array, row: usize) -> Result<Option<Variant<'_, '_>>> {
    if variants.is_null(row) {
        return Ok(None);
    }
    let [value, metadata] = [0, 1].map(|member| variants.as_struct().column(member).as_binary_view().value(row));
    let variant = Variant::try_new(metadata, value);
    variant.map(Some).map_err(|error| MALFORMED_VARIANT.error(format!("a variant is damaged: {error}")))
}

pub fn all(variants: &dyn Array) -> Result<Vec<Option<Variant<'_, '_>>>> {
    (0..variants.len()).map(|row| at(variants, row)).collect()
}

pub fn column<'a>(trees: impl IntoIterator<Item = Result<Option<Tree<'a>>>>) -> Result<ArrayRef> {
    let mut values = BinaryViewBuilder::new();
    let mut dictionaries = BinaryViewBuilder::new();
    for tree in trees {
        let (dictionary, value) = tree?.map(Tree::encode).transpose()?.unzip();
        values.append_option(value);
        dictionaries.append_option(dictionary);
    }
    let values = values.finish();
    let nulls = values.nulls().cloned();
    Ok(Arc::new(StructArray::try_new(members(), vec![Arc::new(values), Arc::new(dictionaries.finish())], nulls)?))
}
