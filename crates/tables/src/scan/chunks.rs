//! A large split in two stages: one task cuts it into chunks, which costs little, and many tasks parse them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use unskew_stores::Stores;

use super::exec::ScanExec;
use crate::data_file::DataFile;
use crate::operator::single_partition;
use crate::operator_basics;
use crate::text::Chunk;

/// Yields a row for each chunk of a scan's one split.
#[derive(Clone, Debug)]
pub struct CutExec {
    pub(super) scan: ScanExec,
    properties: Arc<PlanProperties>,
}

impl CutExec {
    pub fn new(scan: ScanExec) -> Self {
        let fields = vec![
            Field::new("offset", DataType::UInt64, true),
            Field::new("length", DataType::UInt64, false),
            Field::new("bytes", DataType::Binary, true),
        ];
        Self { scan, properties: single_partition(Arc::new(Schema::new(fields))) }
    }
}

/// A chunk that lies in the file as it is travels as its place alone.
fn chunk_row(schema: &SchemaRef, chunk: Chunk) -> Result<RecordBatch> {
    let bytes = chunk.offset.is_none().then_some(&chunk.bytes[..]);
    let columns: Vec<ArrayRef> = vec![
        Arc::new(UInt64Array::from(vec![chunk.offset])),
        Arc::new(UInt64Array::from(vec![chunk.bytes.len() as u64])),
        Arc::new(BinaryArray::from(vec![bytes])),
    ];
    Ok(RecordBatch::try_new(Arc::clone(schema), columns)?)
}

async fn chunk_bytes(stores: &Stores, file: &DataFile, row: &RecordBatch) -> Result<Bytes> {
    let bytes = row.column(2).as_binary::<i32>();
    if bytes.is_valid(0) {
        return Ok(Bytes::copy_from_slice(bytes.value(0)));
    }
    let offset = row.column(0).as_primitive::<UInt64Type>().value(0);
    let length = row.column(1).as_primitive::<UInt64Type>().value(0);
    file.read(stores, offset..offset + length).await
}

impl DisplayAs for CutExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Cut into whole records")
    }
}

impl ExecutionPlan for CutExec {
    operator_basics!("CutExec");

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        let chunks = self.scan.reader.cut(&context, &self.scan.splits()[0])?;
        let rows = chunks.map(move |chunk| chunk_row(&schema, chunk?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}

/// Parses some of the chunks that a [`CutExec`] over the same scan yields.
#[derive(Clone, Debug)]
pub struct ParseExec {
    pub(super) scan: ScanExec,
    chunks: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl ParseExec {
    pub fn new(scan: ScanExec, chunks: Arc<dyn ExecutionPlan>) -> Self {
        Self { properties: single_partition(scan.schema()), scan, chunks }
    }
}

impl DisplayAs for ParseExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Parse records")
    }
}

impl ExecutionPlan for ParseExec {
    operator_basics!("ParseExec", chunks);

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let scan = self.scan.clone();
        let batches = self.chunks.execute(partition, Arc::clone(&context))?;
        let one_by_one = |batch: RecordBatch| stream::iter(0..batch.num_rows()).map(move |row| Ok(batch.slice(row, 1)));
        let rows = batches.map_ok(one_by_one).try_flatten().and_then(move |row| {
            let scan = scan.clone();
            let context = Arc::clone(&context);
            async move {
                let split = &scan.splits()[0];
                let bytes = chunk_bytes(&Stores::of(&context), &split.file, &row).await?;
                scan.reader.parse(&context, split, &bytes)
            }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
