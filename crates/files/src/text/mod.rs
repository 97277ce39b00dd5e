//! CSV and JSON Lines tables.

mod cells;
mod infer;
mod layout;
mod options;
mod parse;
mod records;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::json::reader::infer_json_schema_from_iterator;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use serde::{Deserialize, Serialize};

use self::infer::Evidence;
use self::layout::{Layout, last_line_start};
pub use self::options::Options;
pub use self::parse::ParseExec;
use self::parse::{Cells, Reading};
pub use self::records::RecordsExec;
use self::records::{Inflated, chunks};
use crate::format::{Format, compression};
use crate::listing::Listing;
use crate::location::{Location, about};
use crate::parquet::FILES_AT_ONCE;
use crate::partitions::Partitions;

/// Enough for a title, a header and some rows.
const HEAD_BYTES: usize = 256 << 10;
/// The types of a CSV table come from this many bytes at its start.
const SAMPLE_BYTES: usize = 3 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextFile {
    location: Location,
    pub size: u64,
    /// The store's tag for the contents that the layout was found in.
    version: Option<String>,
    data_start: usize,
    /// `None` for JSON.
    layout: Option<Layout>,
    /// Hive partition columns and their values.
    folders: Vec<(String, Option<String>)>,
}

impl TextFile {
    async fn examine(
        runtime: &RuntimeEnv,
        root: &Location,
        meta: ObjectMeta,
        format: Format,
        options: &Options,
    ) -> Result<Self> {
        let (location, size, version) = (root.at(meta.location), meta.size, meta.e_tag);
        let mut file = TextFile { location, size, version, data_start: 0, layout: None, folders: Vec::new() };
        let mut head = Inflated::open(runtime, &file).await?;
        let has_more = head.fill(HEAD_BYTES).await.map_err(|error| file.damaged(error))?;
        let head = &head.buffer[..];
        if format == Format::Json {
            file.data_start = head.len() - head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).len();
            return Ok(file);
        }
        let head = if has_more { &head[..last_line_start(head)] } else { head };
        if has_more && head.is_empty() {
            return Err(about(&file.location, "the first line is longer than 256 KiB, so this is not a CSV file"));
        }
        let layout = Layout::detect(head, format, options).map_err(|cause| about(&file.location, cause))?;
        Ok(TextFile { data_start: layout.data_start, layout: Some(layout), ..file })
    }

    pub fn is_compressed(&self) -> bool {
        compression(self.location.as_str()).is_compressed()
    }

    pub fn name(&self) -> String {
        self.location.to_string()
    }

    fn unreadable(&self, error: object_store::Error) -> DataFusionError {
        crate::location::unreadable(&self.location, error)
    }

    fn damaged(&self, error: std::io::Error) -> DataFusionError {
        about(&self.location, format!("the file is damaged or cut short ({error})"))
    }
}

pub struct TextTable {
    reading: Reading,
    schema: SchemaRef,
}

impl TextTable {
    pub async fn open(runtime: &Arc<RuntimeEnv>, listing: &Listing, format: Format, options: &Options) -> Result<Self> {
        let files = stream::iter(listing.files.clone());
        let files = files.map(|meta| TextFile::examine(runtime, &listing.root, meta, format, options));
        let files: Vec<TextFile> = files.buffered(FILES_AT_ONCE).try_collect().await?;
        let table = match format {
            Format::Json if let Some(schema) = options.schema.clone() => {
                Self { reading: Reading { files, columns: Vec::new(), null: None }, schema }
            }
            Format::Json => Self::json(runtime, files).await?,
            _ => Self::csv(runtime, files, options).await?,
        };
        if table.schema.fields().is_empty() {
            return Err(about(&listing.root, "there is neither a header nor a row, so the columns are unknown"));
        }
        let is_column = |name: &str| table.reading.columns.iter().any(|column| column.name.to_lowercase() == name);
        match options.types.iter().find(|(name, _)| !is_column(name)) {
            Some((name, _)) => Err(about(&listing.root, format!("?type.{name} names no CSV column"))),
            None => Ok(table),
        }
    }

    async fn csv(runtime: &Arc<RuntimeEnv>, files: Vec<TextFile>, options: &Options) -> Result<Self> {
        let mut evidence: Vec<Evidence> = Vec::new();
        let mut sampled = 0;
        for file in &files {
            let Some(layout) = &file.layout else { continue };
            let (known, mut positions) = (evidence.len(), Vec::new());
            for name in &layout.names {
                let found = evidence.iter().position(|column| column.name.to_lowercase() == name.to_lowercase());
                if found.is_some_and(|found| positions.contains(&found)) {
                    return Err(about(&file.location, format!("the header has two columns named {name}")));
                }
                positions.push(found.unwrap_or(evidence.len()));
                evidence.extend(found.is_none().then(|| Evidence::new(name, options)));
            }
            if evidence.len() > known {
                sampled = 0;
            }
            let mut chunks = chunks(Arc::clone(runtime), file.clone());
            while (options.infer_from_all || sampled < SAMPLE_BYTES)
                && let Some((_, chunk)) = chunks.try_next().await?
            {
                sampled += chunk.len();
                let cells = Cells::split(layout, &chunk).map_err(|cause| about(&file.location, cause))?;
                for (position, column) in positions.iter().enumerate() {
                    cells.column(position).for_each(|cell| evidence[*column].observe(cell, options));
                }
            }
        }
        let null = options.null.clone().or_else(|| evidence.iter().find_map(Evidence::null_marker).map(str::to_owned));
        let columns: Vec<_> = evidence.iter().map(|column| column.conclude(options)).collect();
        let fields: Vec<_> =
            columns.iter().map(|column| Field::new(&column.name, column.kind.data_type(), true)).collect();
        Ok(Self { reading: Reading { files, columns, null }, schema: Arc::new(Schema::new(fields)) })
    }

    /// Any record may bring a new field, so all are read, as Spark does.
    async fn json(runtime: &Arc<RuntimeEnv>, files: Vec<TextFile>) -> Result<Self> {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(2);
        let inference = tokio::task::spawn_blocking(move || {
            infer_json_schema_from_iterator(std::iter::from_fn(|| receiver.blocking_recv()).flatten().map(Ok))
        });
        for file in &files {
            let mut chunks = chunks(Arc::clone(runtime), file.clone());
            while let Some((_, chunk)) = chunks.try_next().await? {
                let records = serde_json::Deserializer::from_slice(&chunk).into_iter();
                let records =
                    records.map(|record| record.map(serde_json::Value::Object)).collect::<Result<Vec<_>, _>>();
                let records =
                    records.map_err(|e| about(&file.location, format!("expected one JSON object a line: {e}")))?;
                if sender.send(records).await.is_err() {
                    break;
                }
            }
        }
        drop(sender);
        let schema = inference.await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?;
        let schema = schema.map_err(|error| about(&files[0].location, error))?;
        let field = |field: &Arc<Field>| match field.data_type() {
            DataType::Null => Field::new(field.name(), DataType::Utf8, true),
            _ => field.as_ref().clone(),
        };
        let mut fields: Vec<Field> = schema.fields().iter().map(field).collect();
        fields.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(Self { reading: Reading { files, columns: Vec::new(), null: None }, schema: Arc::new(Schema::new(fields)) })
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// A scan of the chosen files as one partition. The engine divides it.
    pub fn scan(&self, partitions: &Partitions, schema: SchemaRef, chosen: &[usize]) -> Result<Arc<dyn ExecutionPlan>> {
        let names = partitions.0.schema();
        let file = |index: &usize| {
            let values =
                partitions.values(*index)?.into_iter().map(|value| (!value.is_null()).then(|| value.to_string()));
            let folders = names.fields().iter().map(|field| field.name().clone()).zip(values).collect();
            Ok(TextFile { folders, ..self.reading.files[*index].clone() })
        };
        let files: Vec<TextFile> = chosen.iter().map(file).collect::<Result<_>>()?;
        let records = Arc::new(RecordsExec::new(files.clone(), false));
        let reading = Reading { files, columns: self.reading.columns.clone(), null: self.reading.null.clone() };
        Ok(Arc::new(ParseExec::new(records, reading, schema)))
    }
}
