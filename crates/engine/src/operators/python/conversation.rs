//! Runs a function that asks for input at its own pace, and pairs its results with the rows that they are for.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::row::{OwnedRow, RowConverter, SortField};
use datafusion::common::{DataFusionError, Result};
use futures::{StreamExt, TryStreamExt, stream};
use unskew_plan::python::{Mode, Work};
use unskew_python::{Conversation, PYTHON_EXCEPTION, Said};

use super::spec::{Batches, PythonSpec};
use crate::operators::batch_of;
use crate::raised;

struct Run {
    work: Arc<Work>,
    spec: PythonSpec,
    schema: SchemaRef,
    input: stream::Fuse<Batches>,
    groups: Groups,
    /// The kept columns of the rows, or the groups, whose results have not come yet.
    waiting: VecDeque<RecordBatch>,
    /// Results that are still to be handed on.
    ready: VecDeque<RecordBatch>,
}

pub fn run(
    work: Arc<Work>,
    spec: PythonSpec,
    input_schema: &Schema,
    schema: SchemaRef,
    worker: Conversation,
    input: Batches,
) -> Result<Batches> {
    let keys = spec.keys.iter().map(|key| SortField::new(input_schema.field(*key).data_type().clone()));
    let converter = RowConverter::new(keys.collect())?;
    let run = Run {
        work,
        spec,
        schema,
        input: input.fuse(),
        groups: Groups { converter, last: None, has_begun: false },
        waiting: VecDeque::new(),
        ready: VecDeque::new(),
    };
    let next = |(mut run, mut worker): (Run, Conversation)| async move {
        Ok(run.next(&mut worker).await?.map(|batch| (batch, (run, worker))))
    };
    Ok(stream::try_unfold((run, worker), next).boxed())
}

impl Run {
    async fn next(&mut self, worker: &mut Conversation) -> Result<Option<RecordBatch>> {
        while self.ready.is_empty() {
            match worker.listen().await.map_err(raised)? {
                Said::More => self.feed(worker).await?,
                Said::Results(results) if self.work.mode.gives_rows() => {
                    let rows = &results[0];
                    self.ready.push_back(batch_of(&self.schema, rows.as_struct().columns().to_vec(), rows.len())?);
                }
                Said::Results(results) => self.pair(&results)?,
                Said::Done => return self.check_end().await.map(|()| None),
            }
        }
        Ok(self.ready.pop_front())
    }

    async fn feed(&mut self, worker: &mut Conversation) -> Result<()> {
        let Some(batch) = self.input.try_next().await? else { return worker.end().await.map_err(raised) };
        let starts = self.groups.starts(&batch.project(&self.spec.keys)?)?;
        let kept = batch.project(&self.spec.kept)?;
        if self.work.mode.keeps_rows() {
            self.waiting.push_back(kept);
        } else if self.work.mode == Mode::Aggregate && !starts.is_empty() {
            let places = UInt32Array::from(starts.clone());
            let keys = kept.columns().iter().map(|key| take(key, &places, None)).collect::<Result<_, _>>()?;
            self.waiting.push_back(batch_of(&kept.schema(), keys, starts.len())?);
        }
        worker.give(&self.spec.sent_of(&batch), batch.num_rows(), &starts).await.map_err(raised)
    }

    fn pair(&mut self, results: &[ArrayRef]) -> Result<()> {
        let count = results[0].len();
        let mut done = 0;
        while done < count {
            let Some(kept) = self.waiting.pop_front() else { return Err(self.mismatch("more")) };
            let rows = kept.num_rows().min(count - done);
            if rows < kept.num_rows() {
                self.waiting.push_front(kept.slice(rows, kept.num_rows() - rows));
            }
            let mut columns = kept.slice(0, rows).columns().to_vec();
            columns.extend(results.iter().map(|result| result.slice(done, rows)));
            self.ready.push_back(batch_of(&self.schema, columns, rows)?);
            done += rows;
        }
        Ok(())
    }

    /// Only a function that gives rows of its own may leave some unread.
    async fn check_end(&mut self) -> Result<()> {
        if !self.work.mode.gives_rows() && (!self.waiting.is_empty() || self.input.try_next().await?.is_some()) {
            return Err(self.mismatch("fewer"));
        }
        Ok(())
    }

    fn mismatch(&self, how: &str) -> DataFusionError {
        let name = self.work.names();
        raised(PYTHON_EXCEPTION.error(format!("[RESULT_ROWS_MISMATCH] `{name}` gave {how} values than it has rows")))
    }
}

/// Finds where sorted keys change, also from one batch to the next.
struct Groups {
    converter: RowConverter,
    last: Option<OwnedRow>,
    has_begun: bool,
}

impl Groups {
    fn starts(&mut self, keys: &RecordBatch) -> Result<Vec<u32>> {
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        if keys.num_columns() == 0 {
            return Ok(if is_first { vec![0] } else { Vec::new() });
        }
        let rows = self.converter.convert_columns(keys.columns())?;
        let mut last = self.last.as_ref().map(OwnedRow::row);
        let starts = (0..).zip(&rows).filter(|(_, row)| last.replace(*row) != Some(*row)).map(|(at, _)| at).collect();
        self.last = last.map(|row| row.owned());
        Ok(starts)
    }
}
