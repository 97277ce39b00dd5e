//! Turns chunks of CSV or JSON records into rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray, new_null_array};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{Field, SchemaRef, UInt64Type};
use csv::ByteRecord;
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::GetOptions;
use serde::{Deserialize, Serialize};

use super::TextFile;
use super::infer::Column;
use super::layout::{Layout, NOT_UTF8, is_blank};
use crate::location::about;

/// What a parser needs to know about its table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    pub files: Vec<TextFile>,
    /// Empty for JSON.
    pub(super) columns: Vec<Column>,
    pub(super) null: Option<String>,
}

/// Parses the chunks that a `RecordsExec` over the same files yields.
#[derive(Clone, Debug)]
pub struct ParseExec {
    pub reading: Arc<Reading>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ParseExec {
    pub fn new(input: Arc<dyn ExecutionPlan>, reading: Reading, schema: SchemaRef) -> Self {
        let properties = crate::single_partition(schema);
        Self { reading: Arc::new(reading), input, properties, metrics: ExecutionPlanMetricsSet::new() }
    }

    /// The same parser for the chunks of some of the files.
    pub fn for_files(&self, files: Vec<TextFile>, input: Arc<dyn ExecutionPlan>) -> Self {
        let reading = Reading { files, columns: self.reading.columns.clone(), null: self.reading.null.clone() };
        Self::new(input, reading, self.schema())
    }
}

impl DisplayAs for ParseExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "ParseExec: files={}", self.reading.files.len())
    }
}

impl ExecutionPlan for ParseExec {
    crate::operator_basics!("ParseExec", input);

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (reading, schema) = (Arc::clone(&self.reading), self.schema());
        let rows = MetricBuilder::new(&self.metrics).output_rows(partition);
        let chunks = self.input.execute(partition, Arc::clone(&context))?;
        let chunks = chunks.map_ok(|batch| stream::iter(0..batch.num_rows()).map(move |row| Ok(batch.slice(row, 1))));
        let batches = chunks.try_flatten().and_then(move |chunk| {
            let (reading, schema, context) = (Arc::clone(&reading), Arc::clone(&schema), Arc::clone(&context));
            async move { reading.parse_chunk(&chunk, &schema, &context).await }
        });
        let batches = batches.inspect_ok(move |batch| rows.add(batch.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

impl Reading {
    async fn parse_chunk(&self, chunk: &RecordBatch, schema: &SchemaRef, context: &TaskContext) -> Result<RecordBatch> {
        let [file, offset, length] = [0, 1, 2].map(|index| chunk.column(index).as_primitive::<UInt64Type>().value(0));
        let (file, contents) = (&self.files[file as usize], chunk.column(3).as_binary::<i32>());
        if contents.is_valid(0) {
            return self.parse(file, contents.value(0), schema).map_err(|error| about(&file.location, error));
        }
        let options = GetOptions::new().with_if_match(file.version.clone()).with_range(Some(offset..offset + length));
        let found = file.location.store(&context.runtime_env())?.get_opts(&file.location.path()?, options).await;
        let bytes = found.map_err(|error| file.unreadable(error))?.bytes().await?;
        self.parse(file, &bytes, schema).map_err(|error| about(&file.location, error))
    }

    fn parse(
        &self,
        file: &TextFile,
        bytes: &[u8],
        schema: &SchemaRef,
    ) -> Result<RecordBatch, Box<dyn std::error::Error>> {
        let (rows, stored) = match &file.layout {
            Some(layout) => self.parse_csv(layout, bytes, schema)?,
            None => {
                let builder = arrow::json::ReaderBuilder::new(Arc::clone(schema)).with_coerce_primitive(true);
                let batch = concat_batches(schema, &builder.build(bytes)?.collect::<Result<Vec<_>, _>>()?)?;
                (batch.num_rows(), batch.columns().to_vec())
            }
        };
        let column = |(field, stored): (&Arc<Field>, ArrayRef)| {
            let Some((_, value)) = file.folders.iter().find(|(name, _)| name == field.name()) else {
                return Ok(stored);
            };
            let value = cast(&StringArray::from(vec![value.as_deref()]), field.data_type())?;
            ScalarValue::try_from_array(&value, 0)?.to_array_of_size(rows)
        };
        let columns = schema.fields().iter().zip(stored).map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
    }

    fn parse_csv(&self, layout: &Layout, bytes: &[u8], schema: &SchemaRef) -> Result<(usize, Vec<ArrayRef>), String> {
        let cells = Cells::split(layout, bytes)?;
        let read = |field: &Arc<Field>| {
            let column = self.columns.iter().find(|column| column.name == *field.name());
            let position = layout.names.iter().position(|name| name.to_lowercase() == field.name().to_lowercase());
            let (Some(column), Some(position)) = (column, position) else {
                return Ok(new_null_array(field.data_type(), cells.rows()));
            };
            let (name, kind) = (&column.name, column.kind);
            if let Some(ambiguity) = &column.ambiguity {
                return Err(format!("in column {name}, {ambiguity}"));
            }
            kind.read(cells.column(position), self.null.as_deref(), column.forced).map_err(|cell| {
                let settle = format!("add ?infer=all or ?type.{name}=string to the table's path");
                format!("column {name} is read as {}, but holds `{cell}`; {settle}", kind.name())
            })
        };
        Ok((cells.rows(), schema.fields().iter().map(read).collect::<Result<_, _>>()?))
    }
}

/// The unquoted cells of a chunk, row after row.
pub struct Cells {
    text: String,
    bounds: Vec<usize>,
    width: usize,
}

impl Cells {
    pub fn split(layout: &Layout, bytes: &[u8]) -> Result<Self, String> {
        simdutf8::basic::from_utf8(bytes).or(Err(NOT_UTF8))?;
        let (mut reader, mut record) = (layout.reader(bytes), ByteRecord::new());
        let (mut text, mut bounds, width) = (Vec::with_capacity(bytes.len()), vec![0], layout.names.len().max(1));
        let mut last_start = 0;
        while reader.read_byte_record(&mut record).map_err(|error| error.to_string())? {
            last_start = record.position().map_or(0, |position| position.byte() as usize);
            if is_blank(&record)
                && !(layout.keeps_empty_rows && record.len() > 1)
                && (width > 1 || !bytes[last_start..].trim_ascii_start().starts_with(b"\"\""))
            {
                continue;
            }
            if record.len() < width || record.iter().skip(width).any(|extra| !extra.is_empty()) {
                let settle = "if the separator or header was misjudged, add ?sep= or ?skip= to the table's path";
                let (found, row) = (record.len(), excerpt(&bytes[last_start..]));
                return Err(format!("the row `{row}` has {found} fields where the header has {width}; {settle}"));
            }
            for cell in record.iter().take(width) {
                text.extend_from_slice(if layout.is_padded { cell.trim_ascii() } else { cell });
                bounds.push(text.len());
            }
        }
        // The reader takes an open quote to run to the end of its input, which would swallow rows in silence.
        let followed = [&bytes[last_start..], b"\nx"].concat();
        if layout.reader(&followed).byte_records().count() < 2 && !bytes[last_start..].trim_ascii().is_empty() {
            return Err(format!("a quote is left open in the row `{}`", excerpt(&bytes[last_start..])));
        }
        Ok(Self { text: String::from_utf8(text).or(Err(NOT_UTF8))?, bounds, width })
    }

    pub fn rows(&self) -> usize {
        (self.bounds.len() - 1) / self.width
    }

    pub fn column(&self, position: usize) -> impl Iterator<Item = &str> {
        let cell = move |row| row * self.width + position;
        (0..self.rows()).map(cell).map(|cell| &self.text[self.bounds[cell]..self.bounds[cell + 1]])
    }
}

fn excerpt(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(80)]).trim_start().lines().next().unwrap_or_default().to_owned()
}
