//! What the encodings of all nodes share.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use datafusion_proto::physical_plan::from_proto::parse_physical_expr;
use datafusion_proto::protobuf;
use parking_lot::Mutex;
use prost::Message;

use crate::read_ahead::ReadAhead;
use crate::tables::Tables;
use crate::wire::{Folder, external};

/// Encodes and decodes the scalar, aggregate and window functions that a plan calls. Drivers and executors need the same.
pub type Functions = Arc<dyn PhysicalExtensionCodec>;

pub fn encode_schema(schema: &Schema) -> Result<Vec<u8>> {
    Ok(protobuf::Schema::try_from(schema)?.encode_to_vec())
}

pub struct Parts<'a> {
    pub(super) parts: std::slice::Iter<'a, Vec<u8>>,
    pub(super) context: &'a TaskContext,
    pub(super) codec: &'a Codec,
}

impl<'a> Parts<'a> {
    pub(crate) fn next(&mut self) -> Result<&'a [u8]> {
        Ok(self.parts.next().ok_or_else(|| internal_datafusion_err!("an encoded task ends early"))?)
    }

    pub(crate) fn expr(&mut self, schema: &Schema) -> Result<PhysicalExprRef> {
        let node = protobuf::PhysicalExprNode::decode(self.next()?).map_err(external)?;
        parse_physical_expr(&node, self.context, schema, self.codec)
    }

    pub(crate) fn schema(&mut self) -> Result<SchemaRef> {
        Ok(Arc::new(Schema::try_from(&protobuf::Schema::decode(self.next()?).map_err(external)?)?))
    }
}

#[derive(Debug)]
pub struct Codec {
    /// The folders that a task reads from, each named once.
    pub(super) folders: Mutex<Vec<Arc<Folder>>>,
    /// Only for decoding.
    pub(super) executor: Option<(Arc<ReadAhead>, Arc<Tables>)>,
    pub(super) functions: Functions,
}
