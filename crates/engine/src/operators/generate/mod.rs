//! `explode` and its kin: a row for each element of a row's array.
//!
//! The rows come in batches of bounded size, however long an array or wide a row is. The repeats of a string share its bytes.

mod source;

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use unskew_tables::{operator_basics, single_partition};

pub use self::source::lengths;
use self::source::{Part, Source};
use super::{BATCH_BYTES, BATCH_ROWS, batch_of, row_bytes};
use crate::Plan;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Generator {
    /// The source, whose place in the row the element takes.
    pub column: usize,
    /// Whether a row without elements is kept, with NULL.
    pub is_outer: bool,
    /// Whether rows may have so many elements that they are worth counting first.
    pub may_be_uneven: bool,
    pub step: GeneratorStep,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum GeneratorStep {
    Elements,
    /// Turns a row with more elements than this into several, which together give the same elements.
    Shorten(u64),
}

#[derive(Clone, Debug)]
pub struct GenerateExec {
    input: Plan,
    pub generator: Generator,
    properties: Arc<PlanProperties>,
}

impl GenerateExec {
    pub fn plan(input: Plan, generator: Generator, schema: SchemaRef) -> Plan {
        Arc::new(Self { input, generator, properties: single_partition(schema) })
    }
}

impl DisplayAs for GenerateExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "GenerateExec: {}", self.schema().field(self.generator.column).name())
    }
}

impl ExecutionPlan for GenerateExec {
    operator_basics!("GenerateExec", input);

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let generator = self.generator;
        let schema = self.schema();
        let expand =
            move |batch: Result<RecordBatch>| Expansion::new(batch?, generator, Arc::clone(&schema)).map(stream::iter);
        let batches = self.input.execute(partition, context)?.map(expand).try_flatten();
        // One row may keep a task busy for long, and a cancelled task only stops where it yields.
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }
}

/// The batches that one batch turns into.
struct Expansion {
    input: RecordBatch,
    generator: Generator,
    schema: SchemaRef,
    lengths: Vec<u64>,
    /// The bytes of each row that an input row gives.
    widths: Vec<u64>,
    /// Where the next batch begins.
    row: usize,
    element: u64,
}

impl Expansion {
    fn new(input: RecordBatch, generator: Generator, schema: SchemaRef) -> Result<Self> {
        let mut kept = input.columns().to_vec();
        let source = kept.remove(generator.column);
        let lengths = lengths(&source)?;
        let mut widths = row_bytes(&kept, input.num_rows());
        for ((width, bytes), length) in widths.iter_mut().zip(row_bytes(&[source], input.num_rows())).zip(&lengths) {
            *width += bytes / length.div_ceil(generator.step.elements_in_row()).max(1);
        }
        Ok(Self { input, generator, schema, lengths, widths, row: 0, element: 0 })
    }

    /// Moves on by as many parts as fill a batch. Also gives the input row of each of that batch's rows.
    fn next_parts(&mut self) -> (Vec<Part>, Vec<u32>) {
        let most = self.generator.step.elements_in_row();
        let mut parts = Vec::new();
        let mut rows = Vec::with_capacity(BATCH_ROWS);
        let mut bytes = 0;
        while self.row < self.lengths.len() && rows.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            let row = self.row;
            let length = self.lengths[self.row];
            let width = self.widths[self.row];
            let room = match self.generator.step {
                GeneratorStep::Elements => (BATCH_BYTES - bytes).div_ceil(width).min((BATCH_ROWS - rows.len()) as u64),
                GeneratorStep::Shorten(_) => most,
            };
            let elements = self.element..length.min(self.element + room);
            (self.row, self.element) = if elements.end == length { (row + 1, 0) } else { (row, elements.end) };
            if length > 0 || self.generator.is_outer {
                let part = Part { row, elements };
                let count = (part.length() as u64).div_ceil(most).max(1);
                rows.resize(rows.len() + count as usize, row as u32);
                bytes += count * width;
                parts.push(part);
            }
        }
        (parts, rows)
    }

    fn batch(&self, parts: &[Part], rows: &UInt32Array) -> Result<RecordBatch> {
        let mut columns = Vec::with_capacity(self.input.num_columns());
        for (index, (column, field)) in self.input.columns().iter().zip(self.schema.fields()).enumerate() {
            columns.push(match self.generator.step {
                _ if index != self.generator.column => take(column, rows, None)?,
                GeneratorStep::Elements => Source::of(column)?.elements(parts, field.data_type())?,
                GeneratorStep::Shorten(_) => Source::of(column)?.shortened(parts)?,
            });
        }
        batch_of(&self.schema, columns, rows.len())
    }

    fn is_short_already(&self) -> bool {
        matches!(self.generator.step, GeneratorStep::Shorten(most) if self.lengths.iter().all(|length| *length <= most))
    }
}

impl GeneratorStep {
    /// The most elements that one row of the output stands for.
    fn elements_in_row(self) -> u64 {
        match self {
            GeneratorStep::Elements => 1,
            GeneratorStep::Shorten(most) => most,
        }
    }
}

impl Iterator for Expansion {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if (self.row, self.element) == (0, 0) && !self.lengths.is_empty() && self.is_short_already() {
            self.row = self.lengths.len();
            return Some(Ok(self.input.clone()));
        }
        let (parts, rows) = self.next_parts();
        (!rows.is_empty()).then(|| self.batch(&parts, &rows.into()))
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, AsArray, ListArray, StringViewArray};
    use arrow::datatypes::{DataType, Field, Int64Type, Schema};

    use super::*;
    use crate::operators::batch_bytes;

    #[test]
    fn the_repeats_of_a_wide_row_come_in_small_batches_and_share_its_bytes() {
        let texts = StringViewArray::from(vec!["x".repeat(100_000)]);
        let arrays = ListArray::from_iter_primitive::<Int64Type, _, _>([Some((0..1000).map(Some))]);
        let columns: [(_, ArrayRef); 2] = [("text", Arc::new(texts.clone())), ("array", Arc::new(arrays))];
        let fields =
            [("text", DataType::Utf8View), ("element", DataType::Int64)].map(|(name, of)| Field::new(name, of, true));
        let generator = Generator { column: 1, is_outer: false, may_be_uneven: true, step: GeneratorStep::Elements };
        let input = RecordBatch::try_from_iter(columns).unwrap();
        let mut elements: Vec<i64> = Vec::new();
        for batch in Expansion::new(input, generator, Arc::new(Schema::new(fields.to_vec()))).unwrap() {
            let batch = batch.unwrap();
            assert!(batch_bytes(&batch) < BATCH_BYTES + 101_000);
            assert!(
                batch.column(0).as_string_view().iter().all(|text| text.unwrap().as_ptr() == texts.value(0).as_ptr())
            );
            elements.extend(batch.column(1).as_primitive::<Int64Type>().values());
        }
        assert_eq!(elements, Vec::from_iter(0..1000));
    }
}
