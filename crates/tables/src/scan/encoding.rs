//! The scan's nodes as bytes, for a cluster.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{DataFusionError, Result, ScalarValue, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use datafusion_proto::physical_plan::from_proto::parse_physical_expr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use datafusion_proto::protobuf;
use prost::Message;
use roaring::RoaringTreemap;

use super::chunks::{CutExec, ParseExec};
use super::exec::ScanExec;
use super::keys::KeySet;
use super::reader::Reader;
use super::sieve::KeyFilter;
use super::split::Split;
use super::{Amendments, Part};

#[derive(Message)]
struct EncodedScan {
    #[prost(bool, tag = 1)]
    cuts: bool,
    #[prost(bytes = "vec", tag = 2)]
    decoder: Vec<u8>,
    #[prost(message, required, tag = 3)]
    schema: protobuf::Schema,
    #[prost(message, required, tag = 4)]
    stored: protobuf::Schema,
    #[prost(message, optional, tag = 5)]
    filter: Option<protobuf::PhysicalExprNode>,
    #[prost(message, repeated, tag = 6)]
    splits: Vec<EncodedSplit>,
    #[prost(message, repeated, tag = 7)]
    key_filters: Vec<EncodedKeyFilter>,
}

#[derive(Message)]
struct EncodedKeyFilter {
    #[prost(uint64, tag = 1)]
    column: u64,
    #[prost(message, required, tag = 2)]
    keys: KeySet,
}

#[derive(Message)]
struct EncodedSplit {
    #[prost(bytes = "vec", tag = 1)]
    file_and_part: Vec<u8>,
    #[prost(message, repeated, tag = 2)]
    partition_values: Vec<protobuf::ScalarValue>,
    #[prost(bytes = "vec", optional, tag = 3)]
    deleted: Option<Vec<u8>>,
}

/// `None` for a node that is no part of a scan. `functions` encodes the calls in its filter.
pub fn encode_scan(node: &Arc<dyn ExecutionPlan>, functions: &dyn PhysicalExtensionCodec) -> Result<Option<Vec<u8>>> {
    let cut = node.downcast_ref::<CutExec>().map(|cut| &cut.scan);
    let parse = node.downcast_ref::<ParseExec>().map(|parse| &parse.scan);
    let Some(scan) = node.downcast_ref::<ScanExec>().or(cut).or(parse) else { return Ok(None) };
    let Reader { table: _, decoder, schema, stored, filter, key_filters } = &*scan.reader;
    let key_filter =
        |filter: &KeyFilter| EncodedKeyFilter { column: filter.column as u64, keys: KeySet::clone(&filter.keys) };
    let filter = filter.as_ref().map(|filter| serialize_physical_expr(filter, functions));
    let encoded = EncodedScan {
        cuts: cut.is_some(),
        decoder: serde_json::to_vec(decoder).map_err(external)?,
        schema: schema.as_ref().try_into()?,
        stored: stored.as_ref().try_into()?,
        filter: filter.transpose()?,
        key_filters: key_filters.iter().map(key_filter).collect(),
        splits: scan.splits().iter().map(encode_split).collect::<Result<_>>()?,
    };
    Ok(Some(encoded.encode_to_vec()))
}

pub fn decode_scan(
    bytes: &[u8],
    inputs: &[Arc<dyn ExecutionPlan>],
    context: &TaskContext,
    functions: &dyn PhysicalExtensionCodec,
) -> Result<Arc<dyn ExecutionPlan>> {
    let EncodedScan { cuts, decoder, schema, stored, filter, splits, key_filters } =
        EncodedScan::decode(bytes).map_err(external)?;
    let key_filter =
        |filter: EncodedKeyFilter| KeyFilter { column: filter.column as usize, keys: Arc::new(filter.keys) };
    let stored = Arc::new(Schema::try_from(&stored)?);
    let filter = filter.map(|filter| parse_physical_expr(&filter, context, &stored, functions));
    let reader = Reader {
        table: 0,
        key_filters: key_filters.into_iter().map(key_filter).collect(),
        decoder: serde_json::from_slice(&decoder).map_err(external)?,
        schema: Arc::new(Schema::try_from(&schema)?),
        filter: filter.transpose()?,
        stored,
    };
    let scan = ScanExec::new(reader, splits.iter().map(decode_split).collect::<Result<_>>()?);
    match (inputs, scan.splits()) {
        ([], _) if !cuts => Ok(Arc::new(scan)),
        ([], [_]) => Ok(Arc::new(CutExec::new(scan))),
        ([chunks], [_]) => Ok(Arc::new(ParseExec::new(scan, Arc::clone(chunks)))),
        _ => internal_err!("an encoded scan has the wrong number of inputs or splits"),
    }
}

fn encode_split(split: &Split) -> Result<EncodedSplit> {
    let defaults = split.amendments.as_ref().map_or(&[][..], |amendments| &amendments.defaults);
    Ok(EncodedSplit {
        deleted: match (&split.amendments, &split.part) {
            (Some(amendments), Part::RowGroup(group)) => Some(amendments.deleted_within(group.positions())?),
            _ => None,
        },
        file_and_part: serde_json::to_vec(&(&split.file, &split.part, defaults)).map_err(external)?,
        partition_values: split.partition_values.iter().map(TryInto::try_into).collect::<Result<_, _>>()?,
    })
}

fn decode_split(encoded: &EncodedSplit) -> Result<Split> {
    let (file, part, defaults) = serde_json::from_slice(&encoded.file_and_part).map_err(external)?;
    let partition_values = encoded.partition_values.iter().map(ScalarValue::try_from).collect::<Result<_, _>>()?;
    let deleted = encoded.deleted.as_deref().map(RoaringTreemap::deserialize_from).transpose()?;
    let amendments = deleted.map(|deleted| Arc::new(Amendments { deleted, defaults }));
    Ok(Split { file, part, partition_values, amendments })
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
