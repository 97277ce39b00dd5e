//! A task's part of a write: it stages its rows as files, and yields a description of each.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::partition;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::stream::FuturesOrdered;
use futures::{TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;
use unskew_plan::{CastMode, Type};
use unskew_stores::{Location, Stores, about};
use unskew_values::cast::cast;

use super::format::FileFormat;
use super::staged::{FileWriter, StagedFile};
use super::summary::Summary;
use crate::conditions::raised;
use crate::journal::WriteId;
use crate::operator::single_partition;
use crate::operator_basics;
use crate::parquet::Mapping;
use crate::partitions::folder_name;
use crate::scalar::Scalar;
use crate::types::{in_zone, noted_column};

/// A small file is uploaded when it is finished, and the task goes on meanwhile.
const FINISHING_AT_ONCE: usize = 4;

/// What all tasks of a write are told.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instructions {
    pub(super) folder: Location,
    /// Only a store can do without.
    pub(super) staging: Option<Location>,
    pub(super) write: WriteId,
    /// The output's columns, whose names may differ from the input's.
    pub(super) columns: Vec<unskew_plan::Field>,
    /// In which a folder's name spells an instant.
    pub(super) zone: String,
    /// Rows that agree in these columns must be neighbours in the input.
    pub(super) partition_by: Vec<usize>,
    /// The columns that the files hold.
    pub(super) stored: Vec<usize>,
    /// For a Delta or Iceberg table, whose log needs a summary of each file.
    pub(super) mapping: Option<Mapping>,
    pub(super) format: FileFormat,
    pub(super) file_rows: Option<usize>,
}

impl Instructions {
    /// The runs of rows that belong in one partition.
    fn runs(&self, batch: &RecordBatch) -> Result<Vec<(Partition, RecordBatch)>> {
        if self.partition_by.is_empty() {
            return Ok(vec![(Partition::default(), batch.clone())]);
        }
        let keys = batch.project(&self.partition_by)?;
        let semantics = in_zone(&self.zone);
        let mut runs = Vec::new();
        for rows in partition(keys.columns())?.ranges() {
            let mut partition = Partition::default();
            for (column, values) in self.partition_by.iter().zip(keys.columns()) {
                let column = &self.columns[*column];
                let value = values.slice(rows.start, 1);
                let text =
                    cast(&value, &column.data_type, &Type::String, CastMode::Ansi, &semantics).map_err(raised)?;
                partition.path += &folder_name(&column.name, text.as_string_view().iter().next().flatten());
                partition.path.push('/');
                if self.mapping.is_some() {
                    partition.values.push(Scalar(ScalarValue::try_from_array(&value, 0)?));
                }
            }
            runs.push((partition, batch.slice(rows.start, rows.len())));
        }
        Ok(runs)
    }
}

/// What the driver needs to know to have tasks stage a write's files.
#[derive(Clone)]
pub struct Writers {
    pub(super) instructions: Arc<Instructions>,
    /// Whether the rows of each partition are neighbours already.
    pub is_grouped: bool,
}

impl Writers {
    /// The columns by which rows must be brought together.
    pub fn partition_by(&self) -> &[usize] {
        if self.is_grouped { &[] } else { &self.instructions.partition_by }
    }

    /// The same, for files in a folder within theirs.
    pub(crate) fn within(self, name: &str) -> Self {
        let instructions =
            Instructions { folder: self.instructions.folder.join(name), ..Instructions::clone(&self.instructions) };
        Self { instructions: Arc::new(instructions), ..self }
    }

    /// What puts a [`WriteExec`] on top of a task's rows.
    pub fn writer(&self) -> impl Fn(Arc<dyn ExecutionPlan>, &[usize]) -> Arc<dyn ExecutionPlan> + use<> {
        let instructions = Arc::clone(&self.instructions);
        move |input, task| Arc::new(WriteExec::new(input, Arc::clone(&instructions), task.to_vec()))
    }
}

#[derive(Clone, Debug)]
pub struct WriteExec {
    pub instructions: Arc<Instructions>,
    /// The task's number, and then its number in each remainder that it is a part of. Files are named by it, so that
    /// their order is that of their rows.
    pub task: Vec<usize>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl WriteExec {
    pub fn new(input: Arc<dyn ExecutionPlan>, instructions: Arc<Instructions>, task: Vec<usize>) -> Self {
        let schema = Schema::new(vec![Field::new("file", DataType::Utf8, false)]);
        Self { instructions, task, input, properties: single_partition(Arc::new(schema)) }
    }

    /// The files that a batch of this operator's output describes.
    pub(super) fn files_in(batch: &RecordBatch) -> Result<Vec<StagedFile>> {
        let descriptions = batch.column(0).as_string::<i32>().iter().flatten();
        descriptions.map(|text| serde_json::from_str(text).map_err(json_error)).collect()
    }
}

fn json_error(error: serde_json::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

impl DisplayAs for WriteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("WriteExec")
    }
}

impl ExecutionPlan for WriteExec {
    operator_basics!("WriteExec", input);

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut writer = TaskWriter::new(Stores::of(&context), Arc::clone(&self.instructions), &self.task);
        let mut input = self.input.execute(partition, context)?;
        let schema = self.schema();
        let written = async move {
            while let Some(batch) = input.try_next().await? {
                writer.write(&batch).await?;
            }
            let files = writer.finish().await?;
            let descriptions =
                files.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>().map_err(json_error)?;
            Ok(RecordBatch::try_new(schema, vec![Arc::new(StringArray::from(descriptions)) as ArrayRef])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(written))))
    }
}

#[derive(Clone, Default, PartialEq)]
struct Partition {
    path: String,
    /// Only for a log, which tells apart some values that share a folder.
    values: Vec<Scalar>,
}

struct OpenFile {
    partition: Partition,
    rows: usize,
    writer: FileWriter,
}

struct TaskWriter {
    stores: Arc<Stores>,
    instructions: Arc<Instructions>,
    task: usize,
    /// Each attempt of a task has names of its own, and only those that the counted attempt yields are published.
    attempt: String,
    stored: SchemaRef,
    open: Option<OpenFile>,
    finishing: FuturesOrdered<AbortOnDropHandle<Result<StagedFile>>>,
    finished: Vec<StagedFile>,
}

impl TaskWriter {
    fn new(stores: Arc<Stores>, instructions: Arc<Instructions>, task: &[usize]) -> Self {
        let field = |column: usize| noted_column(&instructions.columns[column]);
        let stored = Arc::new(Schema::new(instructions.stored.iter().copied().map(field).collect::<Vec<_>>()));
        // An `s` sorts after any digit of an attempt, so a remainder's files follow those of the task that left it.
        let mut attempt: String = task.iter().skip(1).map(|part| format!("s{part:05}")).collect();
        attempt += &format!("{:08x}", uuid::Uuid::new_v4().as_fields().0);
        Self {
            stores,
            instructions,
            task: task.first().copied().unwrap_or(0),
            attempt,
            stored,
            open: None,
            finishing: FuturesOrdered::new(),
            finished: Vec::new(),
        }
    }

    async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for (column, values) in
            self.instructions.mapping.iter().flat_map(|mapping| &mapping.columns).zip(batch.columns())
        {
            column.check_required(values, &column.name)?;
        }
        let most_rows = self.instructions.file_rows.unwrap_or(usize::MAX);
        for (partition, run) in self.instructions.runs(batch)? {
            let mut rest = RecordBatch::try_new(
                Arc::clone(&self.stored),
                run.project(&self.instructions.stored)?.columns().to_vec(),
            )?;
            while rest.num_rows() > 0 {
                let mut file = match self.open.take_if(|file| file.partition == partition && file.rows < most_rows) {
                    Some(file) => file,
                    None => self.next_file(&partition).await?,
                };
                let rows = rest.num_rows().min(most_rows - file.rows);
                file.writer.write(&rest.slice(0, rows)).await?;
                file.rows += rows;
                self.open = Some(file);
                rest = rest.slice(rows, rest.num_rows() - rows);
            }
        }
        Ok(())
    }

    async fn next_file(&mut self, partition: &Partition) -> Result<OpenFile> {
        self.close(FINISHING_AT_ONCE).await?;
        let Instructions { folder, staging, write, format, .. } = &*self.instructions;
        let number = self.finished.len() + self.finishing.len();
        let name = write.file_name(self.task, &format!("{}-c{number:06}.{}", self.attempt, format.extension()));
        let file = folder.join(&format!("{}{name}", partition.path));
        let mut writer = FileWriter::create(&self.stores, staging.as_ref(), file, format.encoder(&self.stored)?)?;
        writer.summary =
            self.instructions.mapping.as_ref().map(|_| Summary::new(&self.stored, partition.values.clone()));
        Ok(OpenFile { partition: partition.clone(), rows: 0, writer })
    }

    /// Closes the open file, and waits until at most `unfinished` files are left to finish.
    async fn close(&mut self, unfinished: usize) -> Result<()> {
        if let Some(file) = self.open.take() {
            self.finishing.push_back(AbortOnDropHandle::new(tokio::spawn(file.writer.finish())));
            // The task has one thread, and the file holds its rows in memory until it gets a turn.
            tokio::task::yield_now().await;
        }
        while self.finishing.len() > unfinished {
            let file = self.finishing.try_next().await.map_err(|error| about(&self.instructions.folder, error))?;
            self.finished.extend(file.transpose()?);
        }
        Ok(())
    }

    async fn finish(mut self) -> Result<Vec<StagedFile>> {
        self.close(0).await?;
        Ok(self.finished)
    }
}
