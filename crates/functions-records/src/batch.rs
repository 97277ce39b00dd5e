//! The texts of a batch as records, and their columns as one struct.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Field, Schema, SchemaRef};
use unskew_functions::Inputs;
use unskew_plan::{Error, Result, Type, fail};
use unskew_records::malformed::{Fault, Policy};
use unskew_values::arrow_schema;

use crate::conditions::{UNSUPPORTED_FEATURE, plain};

/// A kernel's first argument, joined into one text so that it is read as a chunk of a file is.
pub struct Texts {
    pub joined: String,
    /// Where each row's text lies. That of NULL is empty.
    pub places: Vec<Range<usize>>,
}

impl Texts {
    pub fn of(column: &ArrayRef) -> Result<Self> {
        let texts = column.as_string_view().iter().map(Option::unwrap_or_default);
        let bytes: usize = texts.clone().map(str::len).sum();
        if u32::try_from(bytes).is_err() {
            return fail!(UNSUPPORTED_FEATURE, "the texts of one batch take more than 4 GiB");
        }
        let mut joined = String::with_capacity(bytes);
        let mut places = Vec::with_capacity(column.len());
        for text in texts {
            places.push(joined.len()..joined.len() + text.len());
            joined.push_str(text);
        }
        Ok(Self { joined, places })
    }

    pub fn get(&self, row: usize) -> &str {
        &self.joined[self.places[row].clone()]
    }
}

/// The struct that a kernel gives, as the columns of a table.
pub struct Members<'a> {
    schema: SchemaRef,
    policy: &'a Policy,
}

impl<'a> Members<'a> {
    pub fn of(inputs: &Inputs, policy: &'a Policy) -> Result<Self> {
        let Type::Struct(members) = inputs.result_type() else {
            return Err(Error::internal("records are read into a struct"));
        };
        let schema: Arc<Schema> = inputs.prepared("members", || Ok(arrow_schema(members)))?;
        Ok(Self { schema, policy })
    }

    /// All but the one for corrupt records.
    pub fn in_records(&self) -> Vec<&Arc<Field>> {
        self.policy.data_fields(&self.schema)
    }

    /// `columns` are those [in the records](Self::in_records), and `faults` has an entry for each row.
    pub fn structs(
        &self,
        columns: Vec<ArrayRef>,
        faults: &[Option<Fault>],
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let parsed = self.policy.apply_to_whole_records(&self.schema, columns, faults).map_err(plain)?;
        let (schema, columns, rows) = parsed.rows.into_parts();
        Ok(Arc::new(StructArray::try_new_with_length(schema.fields().clone(), columns, nulls, rows)?))
    }
}
