//! The rows of `createDataFrame`, which come within the plan or, if they are many, are uploaded before it.

use arrow::ipc::reader::StreamReader;
use bytes::Bytes;
use prost::Message;
use unskew_plan::{Relation, Result, fail};
use unskew_session::Bound;
use unskew_values::fields_of;

use super::translator::Translator;
use crate::conditions::INVALID;
use crate::{proto, types};

impl Translator {
    pub(super) fn local_rows(&self, message: &proto::LocalRelation) -> Result<Relation> {
        self.rows_in(message.data.as_slice(), message.schema.as_deref())
    }

    /// As clients up to 4.0 upload them.
    pub(super) fn uploaded_rows(&self, message: &proto::CachedLocalRelation) -> Result<Relation> {
        self.local_rows(&proto::LocalRelation::decode(self.session.uploads.rows(&message.hash)?)?)
    }

    pub(super) fn uploaded_chunks(&self, message: &proto::ChunkedCachedLocalRelation) -> Result<Relation> {
        let uploads = &self.session.uploads;
        let chunks = message.data_hashes.iter().map(|hash| uploads.rows(hash)).collect::<Result<Vec<_>>>()?;
        let schema = message.schema_hash.as_ref().map(|hash| uploads.rows(hash)).transpose()?;
        self.rows_in(&chunks, schema.as_deref().map(str::from_utf8).transpose()?)
    }

    fn rows_in(&self, streams: &[Bytes], schema: Option<&str>) -> Result<Relation> {
        let damaged = |error| INVALID.error(format!("the rows of createDataFrame are damaged: {error}"));
        let readers = streams.iter().map(|stream| StreamReader::try_new(&stream[..], None));
        let readers = readers.collect::<Result<Vec<_>, _>>().map_err(damaged)?;
        let fields = match (schema, readers.first()) {
            (Some(schema), _) => types::parse_fields(schema, &self.semantics)?,
            (None, Some(reader)) => fields_of(&reader.schema())?,
            (None, None) => return fail!(INVALID, "the rows of createDataFrame have no schema"),
        };
        let batches = readers.into_iter().flatten().collect::<Result<Vec<_>, _>>().map_err(damaged)?;
        if let Some(batch) = batches.iter().find(|batch| batch.num_columns() != fields.len()) {
            return fail!(
                INVALID,
                "the rows have {} columns, and their schema has {}",
                batch.num_columns(),
                fields.len()
            );
        }
        Ok(Bound::rows(fields, batches)?.into_relation())
    }
}
