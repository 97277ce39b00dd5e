//! Opens CSV files as Spark does: takes the options, and finds the columns if no schema was given.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{DataFusionError, Result};
use futures::TryStreamExt;
use itertools::Itertools;
use unskew_records::csv::cells::Spellings;
use unskew_records::csv::infer::Inference;
use unskew_records::csv::options::syntax;
use unskew_records::csv::syntax::QuotedLineEnds;
use unskew_records::lines::LineEnd;
use unskew_records::malformed::Policy;
use unskew_stores::{Stores, about};

use super::header::FirstRecord;
use super::reader::CsvReader;
use crate::context::Context;
use crate::data_file::DataFile;
use crate::options::Options;
use crate::text::bytes::charset::{Charset, lossy};
use crate::text::bytes::chunks::Head;
use crate::text::survey;

/// Gives the reader, the table's columns, and the line end of each file.
pub async fn open(
    context: &Context,
    files: &[DataFile],
    given: Option<SchemaRef>,
    options: &mut Options,
) -> Result<(CsvReader, SchemaRef, Vec<LineEnd>)> {
    let mut reader = reader(context, options)?;
    let infers = options.flag("inferSchema")?.unwrap_or(false);
    let prefers_dates = reader.spellings.take_date_preference(options)?;

    let line_ends = line_ends(&reader, &context.stores, files).await?;
    let schema = match given {
        Some(schema) => schema,
        None => {
            let inference = infers.then(|| Inference::new(&reader.spellings, prefers_dates)).transpose()?;
            let files = Files { reader: &reader, stores: &context.stores, files, line_ends: &line_ends };
            Arc::new(files.schema(inference).await?)
        }
    };
    reader.policy.check(&schema)?;
    reader.names = Arc::new(reader.policy.data_fields(&schema).iter().map(|field| field.name().clone()).collect());
    Ok((reader, schema, line_ends))
}

fn reader(context: &Context, options: &mut Options) -> Result<CsvReader> {
    let syntax = syntax(options, false)?;
    let prunes = context.settings.prunes_csv_columns() && !syntax.spans_lines();
    Ok(CsvReader {
        syntax,
        charset: Charset::take(options)?.unwrap_or_default(),
        spellings: Spellings::take(options, &context.semantics())?,
        policy: Policy::take(options, context.settings.corrupt_column())?,
        has_header: options.flag("header")?.unwrap_or(false),
        checks_header: options.flag("enforceSchema")? == Some(false),
        is_case_sensitive: context.settings.is_case_sensitive(),
        prunes: options.flag("columnPruning")?.unwrap_or(prunes),
        names: Arc::default(),
    })
}

/// Under `multiLine`, the first line end of a file is the only kind that it has.
async fn line_ends(reader: &CsvReader, stores: &Stores, files: &[DataFile]) -> Result<Vec<LineEnd>> {
    if reader.syntax.quoted_line_ends != QuotedLineEnds::Normalized {
        return Ok(vec![reader.syntax.line_end.clone(); files.len()]);
    }
    let first_line_end = |_: &DataFile, head: Head| {
        let found = LineEnd::Any.find(&head.bytes).map(|end| lossy(&head.bytes[end]).into_owned());
        Ok(found.map_or(LineEnd::Any, LineEnd::Given))
    };
    survey::heads(stores, files, &reader.charset, &first_line_end).await
}

struct Files<'a> {
    reader: &'a CsvReader,
    stores: &'a Arc<Stores>,
    files: &'a [DataFile],
    line_ends: &'a [LineEnd],
}

impl Files<'_> {
    async fn schema(&self, inference: Option<Inference>) -> Result<Schema> {
        let Some(first) = self.first_record().await? else { return Ok(Schema::empty()) };
        let names = first.column_names(self.reader.has_header, self.reader.is_case_sensitive);
        let types = match inference {
            Some(inference) => self.infer(Arc::new(inference), first).await?,
            None => vec![DataType::Null; names.len()],
        };
        let field = |(name, found): (String, DataType)| {
            Field::new(name, if found.is_null() { DataType::Utf8View } else { found }, true)
        };
        Ok(Schema::new(names.into_iter().zip(types).map(field).collect_vec()))
    }

    async fn first_record(&self) -> Result<Option<FirstRecord>> {
        let mut order = (0..self.files.len()).collect_vec();
        // Spark reads the largest file first, so its header names the columns.
        if !self.reader.syntax.spans_lines() {
            order.sort_by_key(|index| std::cmp::Reverse(self.files[*index].size));
        }
        for index in order {
            let file = &self.files[index];
            let reader = self.reader.with_line_end(&self.line_ends[index]);
            let mut chunks = reader.chunks_with_header(Arc::clone(self.stores), file.clone());
            while let Some(chunk) = chunks.try_next().await? {
                let first = reader.first_record(&chunk.bytes).map_err(|cause| about(&file.location, cause))?;
                if first.is_some() {
                    return Ok(first);
                }
            }
        }
        Ok(None)
    }

    async fn infer(&self, inference: Arc<Inference>, first: FirstRecord) -> Result<Vec<DataType>> {
        let width = first.cells.len();
        let unchecked = CsvReader { checks_header: false, ..self.reader.clone() };
        let readers = self.line_ends.iter().map(|line_end| unchecked.with_line_end(line_end)).collect_vec();
        let mut sources = Vec::new();
        for (file, reader) in self.files.iter().zip(&readers) {
            sources.push((file.clone(), reader.clone().chunks(Arc::clone(self.stores), file.clone())));
        }

        let shared = Arc::clone(&inference);
        let mut found = survey::all_chunks(sources, move |file, bytes| {
            let reader = &readers[file];
            let text = lossy(bytes);
            let (mut records, cells) = reader.records(&text).map_err(DataFusionError::Execution)?;
            // Spark leaves copies of the header out here, although it reads them as rows.
            if reader.has_header && !reader.syntax.spans_lines() {
                records.retain(|record| cells.written(record) != first.written);
            }
            let column = |position| shared.column(reader.texts(&records, &cells, position).flatten());
            Ok((0..width).map(column).collect_vec())
        });

        let mut types = vec![DataType::Null; width];
        while let Some(in_chunk) = found.try_next().await? {
            types = types.into_iter().zip(in_chunk).map(|(a, b)| inference.merge(a, b)).collect();
        }
        Ok(types)
    }
}
