//! Tasks as bytes. DataFusion encodes its own operators, and asks here about ours.

mod joins;
mod parts;

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{Result, exec_err, internal_datafusion_err, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use parking_lot::Mutex;
use prost::Message;
use serde::{Deserialize, Serialize};
use unskew_core::rules::Size;
use unskew_engine::Plan;
use unskew_engine::operators::window::{Shape, WindowExec, WindowSpec, WindowStep};
use unskew_engine::operators::{
    GenerateExec, KeyJoinExec, NumberRowsExec, PythonExec, RangeJoinExec, SequenceExec, SeriesExec, SharedTableExec,
    TableName, stored_call,
};
use unskew_engine::shuffle::{Extent, Placement, Routing, Segment, ShuffleReadExec};
use unskew_engine::slice::Slice;
use unskew_engine::task::Task;
use unskew_stores::StoreSettings;
use unskew_tables::{WriteExec, decode_scan, encode_scan};

use self::joins::{decode_key_join, decode_range_join, encode_key_join, encode_range_join};
use self::parts::{Codec, Parts, encode_schema};
use crate::lineage::Stored;
use crate::read_ahead::ReadAhead;
use crate::tables::Tables;
use crate::wire::{Folder, Parcel, VERSION, external, from_json, to_json};

pub use self::parts::Functions;

#[derive(Serialize, Deserialize)]
struct Header {
    stage: u32,
    number: usize,
    slice: Slice,
    /// The only settings that a running task reads. The others are compiled into its plan.
    stores: StoreSettings,
    folders: Vec<Folder>,
    placement: Placement,
    keys: usize,
    /// Whether each sort key descends, and whether its NULLs come first.
    order: Vec<(bool, bool)>,
    watched: Vec<usize>,
}

pub fn encode(task: &Task, stores: &StoreSettings, functions: &Functions) -> Result<Vec<u8>> {
    let codec = Codec { folders: Mutex::default(), executor: None, functions: Arc::clone(functions) };
    let Routing { keys, order, placement, watched } = &*task.routing;
    let mut parts = vec![physical_plan_to_bytes_with_extension_codec(Arc::clone(&task.plan), &codec)?.into()];
    for expr in keys.iter().chain(order.iter().map(|key| &key.expr)) {
        parts.push(codec.encode_expr(expr)?);
    }
    let header = Header {
        stage: task.stage,
        number: task.number,
        slice: task.slice,
        stores: stores.clone(),
        folders: codec.folders.into_inner().iter().map(|folder| Folder::clone(folder)).collect(),
        placement: placement.clone(),
        keys: keys.len(),
        watched: watched.clone(),
        order: order.iter().map(|key| (key.options.descending, key.options.nulls_first)).collect(),
    };
    Ok(Parcel { kind: VERSION.to_owned(), json: to_json(&header)?, parts, numbers: Vec::new() }.encode_to_vec())
}

pub fn decode(
    bytes: &[u8],
    ahead: Arc<ReadAhead>,
    tables: Arc<Tables>,
    functions: &Functions,
) -> Result<(Task, StoreSettings)> {
    let parcel = Parcel::decode(bytes).map_err(external)?;
    if parcel.kind != VERSION {
        return exec_err!("this executor runs unskew {VERSION}, and the driver {}; they must be the same", parcel.kind);
    }
    let header: Header = from_json(&parcel.json)?;
    let context = TaskContext::default();
    let folders = Mutex::new(header.folders.into_iter().map(Arc::new).collect());
    let codec = Codec { folders, executor: Some((ahead, tables)), functions: Arc::clone(functions) };
    let mut parts = Parts { parts: parcel.parts.iter(), context: &context, codec: &codec };
    let plan = physical_plan_from_bytes_with_extension_codec(parts.next()?, &context, &codec)?;
    let keys = (0..header.keys).map(|_| parts.expr(&plan.schema())).collect::<Result<_>>()?;
    let key = |(descending, nulls_first)| {
        Ok(PhysicalSortExpr::new(parts.expr(&plan.schema())?, SortOptions { descending, nulls_first }))
    };
    let order = header.order.into_iter().map(key).collect::<Result<_>>()?;
    Ok((
        Task {
            stage: header.stage,
            number: header.number,
            slice: header.slice,
            plan,
            routing: Arc::new(Routing { keys, order, placement: header.placement, watched: header.watched }),
        },
        header.stores,
    ))
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(&self, node: Plan, buffer: &mut Vec<u8>, _: &dyn PhysicalProtoConverterExtension) -> Result<()> {
        let mut parcel =
            Parcel { kind: node.name().to_owned(), parts: vec![encode_schema(&node.schema())?], ..Parcel::default() };
        if let Some(read) = node.downcast_ref::<ShuffleReadExec>() {
            (parcel.json, parcel.numbers) = (to_json(&read.size)?, self.encode_segments(&read.segments)?);
        } else if let Some(scan) = encode_scan(&node, self)? {
            parcel.parts.push(scan);
        } else if let Some(write) = node.downcast_ref::<WriteExec>() {
            parcel.json = to_json(&(&write.instructions, &write.task))?;
        } else if let Some(window) = node.downcast_ref::<WindowExec>() {
            encode_window(window, &mut parcel, self)?;
        } else if let Some(exec) = node.downcast_ref::<RangeJoinExec>() {
            encode_range_join(&exec.join, &mut parcel, self)?;
        } else if let Some(exec) = node.downcast_ref::<KeyJoinExec>() {
            encode_key_join(&exec.join, &mut parcel, self)?;
        } else if let Some(table) = node.downcast_ref::<SharedTableExec>() {
            parcel.json = to_json(&(&table.name, table.keys.len()))?;
            parcel.parts.extend(table.keys.iter().map(|key| self.encode_expr(key)).collect::<Result<Vec<_>>>()?);
        } else if let Some(numbered) = node.downcast_ref::<NumberRowsExec>() {
            parcel.json = to_json(&(&numbered.column, numbered.first))?;
        } else if let Some(exec) = node.downcast_ref::<GenerateExec>() {
            parcel.json = to_json(&exec.generator)?;
        } else if let Some(exec) = node.downcast_ref::<PythonExec>() {
            parcel.json = to_json(&(&exec.call, &exec.spec))?;
        } else if let Some(exec) = node.downcast_ref::<SeriesExec>() {
            parcel.json = to_json(&exec.series)?;
        } else if let Some(sequence) = node.downcast_ref::<SequenceExec>() {
            parcel.json = to_json(&sequence.is_source)?;
        } else {
            return not_impl_err!("{} on a cluster", node.name());
        }
        parcel.encode(buffer).map_err(external)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let Parcel { kind, json, parts, numbers } = Parcel::decode(bytes).map_err(external)?;
        let mut parts = Parts { parts: parts.iter(), context, codec: self };
        let schema = parts.schema()?;
        Ok(match (kind.as_str(), inputs) {
            ("SequenceExec", _) => SequenceExec::with_role(schema, inputs.to_vec(), from_json(&json)?),
            ("ShuffleReadExec", []) => {
                let segments = self.decode_segments(&numbers, !stored_call::is_schema(&schema))?;
                Arc::new(ShuffleReadExec::new(schema, segments.into(), from_json::<Size>(&json)?))
            }
            ("ScanExec" | "CutExec" | "ParseExec", _) => decode_scan(parts.next()?, inputs, context, self)?,
            ("NumberRowsExec", [input]) => {
                let (column, first): (String, i64) = from_json(&json)?;
                Arc::new(NumberRowsExec::starting_at(Arc::clone(input), &column, first))
            }
            ("GenerateExec", [input]) => GenerateExec::plan(Arc::clone(input), from_json(&json)?, schema),
            ("PythonExec", [_, ..]) => {
                let (call, spec) = from_json(&json)?;
                Arc::new(PythonExec::in_task(inputs.to_vec(), call, spec, schema))
            }
            ("SeriesExec", []) => Arc::new(SeriesExec::new(schema, from_json(&json)?)),
            ("WriteExec", [input]) => {
                let (instructions, task) = from_json(&json)?;
                Arc::new(WriteExec::new(Arc::clone(input), instructions, task))
            }
            ("WindowExec", [rows, ..]) => {
                let (spec, step) = decode_window(&json, &mut parts, &rows.schema())?;
                WindowExec::plan(&Arc::new(spec), step, inputs.to_vec(), &schema)
            }
            ("RangeJoinExec", [left, right]) => {
                let join = decode_range_join(&json, &mut parts, [left.schema(), right.schema()])?;
                Arc::new(RangeJoinExec::try_new(Arc::clone(left), Arc::clone(right), join)?)
            }
            ("KeyJoinExec", [left, right]) => {
                let join = decode_key_join(&json, &mut parts, [left.schema(), right.schema()])?;
                Arc::new(KeyJoinExec::try_new(Arc::clone(left), Arc::clone(right), join)?)
            }
            ("SharedTableExec", [_, ..]) if let Some((ahead, tables)) = &self.executor => {
                let (name, keys): (TableName, usize) = from_json(&json)?;
                let keys = (0..keys).map(|_| parts.expr(&schema)).collect::<Result<_>>()?;
                // The table may be built already, and its blocks are then not to be fetched with the next ones.
                ahead.end_load();
                let built = tables.get(name.id, inputs.len());
                Arc::new(SharedTableExec::new(name, keys, inputs.to_vec(), built))
            }
            _ => return exec_err!("this executor does not know the operator {kind}"),
        })
    }

    fn try_encode_udf(&self, function: &ScalarUDF, buffer: &mut Vec<u8>) -> Result<()> {
        self.functions.try_encode_udf(function, buffer)
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        self.functions.try_decode_udf(name, bytes)
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, buffer: &mut Vec<u8>) -> Result<()> {
        self.functions.try_encode_udaf(function, buffer)
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        self.functions.try_decode_udaf(name, bytes)
    }

    fn try_encode_udwf(&self, function: &WindowUDF, buffer: &mut Vec<u8>) -> Result<()> {
        self.functions.try_encode_udwf(function, buffer)
    }

    fn try_decode_udwf(&self, name: &str, bytes: &[u8]) -> Result<Arc<WindowUDF>> {
        self.functions.try_decode_udwf(name, bytes)
    }
}

impl Codec {
    fn encode_expr(&self, expr: &PhysicalExprRef) -> Result<Vec<u8>> {
        Ok(serialize_physical_expr(expr, self)?.encode_to_vec())
    }

    /// Six small numbers for each segment: its folder, its file, its bytes, and its rows among them.
    fn encode_segments(&self, segments: &[Segment]) -> Result<Vec<u64>> {
        let mut folders = self.folders.lock();
        let mut known: HashMap<_, _> =
            folders.iter().enumerate().map(|(index, folder)| (Arc::as_ptr(folder), index)).collect();
        let mut numbers = Vec::with_capacity(6 * segments.len());
        for segment in segments {
            let stored = (&*segment.blocks as &dyn Any).downcast_ref::<Stored>();
            let place =
                stored.ok_or_else(|| internal_datafusion_err!("blocks of another backend"))?.place_for_reading();
            let folder = *known.entry(Arc::as_ptr(&place.folder)).or_insert_with(|| {
                folders.push(Arc::clone(&place.folder));
                folders.len() - 1
            });
            let Extent { bytes, rows } = place.index.locate(segment.rows.clone());
            numbers.extend([
                folder as u64,
                place.file,
                bytes.start,
                bytes.end - bytes.start,
                rows.start,
                rows.end - rows.start,
            ]);
        }
        Ok(numbers)
    }

    fn decode_segments(&self, numbers: &[u64], is_expected: bool) -> Result<Vec<Segment>> {
        let folders = self.folders.lock();
        let segment = |&[place, file, offset, length, skip, rows]: &[u64; 6]| {
            let (Some(folder), Some((ahead, _))) = (folders.get(place as usize), &self.executor) else {
                return exec_err!("an encoded task names an unknown folder");
            };
            let extent = Extent { bytes: offset..offset + length, rows: skip..skip + rows };
            let note = if is_expected { ReadAhead::expect } else { ReadAhead::allow };
            Ok(Segment { rows: 0..rows, blocks: note(ahead, folder, (place as usize, file), extent) })
        };
        numbers.as_chunks().0.iter().map(segment).collect()
    }
}

fn encode_window(window: &WindowExec, parcel: &mut Parcel, codec: &Codec) -> Result<()> {
    let WindowSpec { exprs, aggregators, shape } = &*window.spec;
    let names: Vec<_> = aggregators.iter().map(|aggregator| aggregator.name()).collect();
    parcel.json = to_json(&(shape, names, window.step))?;
    for expr in exprs {
        parcel.parts.push(codec.encode_expr(expr)?);
    }
    for aggregator in aggregators {
        let mut bytes = Vec::new();
        codec.try_encode_udaf(aggregator, &mut bytes)?;
        parcel.parts.push(bytes);
    }
    Ok(())
}

fn decode_window(json: &[u8], parts: &mut Parts, input: &Schema) -> Result<(WindowSpec, WindowStep)> {
    let (shape, names, step): (Shape, Vec<String>, _) = from_json(json)?;
    let exprs = shape.reducers.iter().map(|_| parts.expr(input)).collect::<Result<_>>()?;
    let aggregators =
        names.iter().map(|name| parts.codec.try_decode_udaf(name, parts.next()?)).collect::<Result<_>>()?;
    Ok((WindowSpec { exprs, aggregators, shape }, step))
}
