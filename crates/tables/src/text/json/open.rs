//! Opens JSON files: takes the options, and finds the columns if no schema was given.

use arrow::datatypes::Field;
use datafusion::common::plan_err;
use std::collections::BTreeMap;
use std::sync::Arc;
use unskew_values::variant;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::{DataFusionError, Result};
use futures::TryStreamExt;
use unskew_records::json::infer::{Rules, Shape, SparkRules};
use unskew_records::json::scanner::{Allowances, Scanned, Scanner};
use unskew_records::json::tape::{Kind, Record, Tape};
use unskew_records::lines::LineEnd;
use unskew_records::malformed::{Cause, Fault, Mode, Policy};
use unskew_records::times::TimeOptions;

use super::reader::{JsonLayout, JsonReader};
use crate::context::Context;
use crate::data_file::DataFile;
use crate::options::Options;
use crate::text::bytes::charset::{Charset, lossy};
use crate::text::bytes::chunks::Head;
use crate::text::survey;

/// The reader, the table's columns, and the layout of each file.
type Opened = (JsonReader, SchemaRef, Vec<JsonLayout>);

pub async fn open_as_spark(
    context: &Context,
    files: &[DataFile],
    given: Option<SchemaRef>,
    options: &mut Options,
) -> Result<Opened> {
    let single = options
        .take("singleVariantColumn")
        .map(|name| Arc::new(Schema::new(vec![Field::new(name, variant::layout(), true)])));
    if let (Some(single), Some(given)) = (&single, &given)
        && given.field_with_name(single.field(0).name()).map(Field::data_type).ok() != Some(&variant::layout())
    {
        return plan_err!("the option singleVariantColumn must name the schema's column, which is a variant");
    }
    let keeps_records_whole = single.is_some();
    let given = single.or(given);
    let reader = JsonReader {
        keeps_records_whole,
        allowed: Allowances::take(options)?,
        charset: Charset::take(options)?,
        line_end: LineEnd::take(options)?,
        times: TimeOptions::take(options, &context.semantics())?,
        policy: Policy::take(options, context.settings.corrupt_column())?,
        is_strict: false,
    };
    let rules = SparkRules::take(options, given.is_none().then_some(&reader.times))?;
    let layouts = vec![given_layout(options, JsonLayout::Document)?.unwrap_or(JsonLayout::Lines); files.len()];
    let schema = match given {
        Some(schema) => schema,
        None => infer(context, &reader, files, &layouts, Rules::Spark(Box::new(rules))).await?,
    };
    reader.policy.check(&schema)?;
    Ok((reader, schema, layouts))
}

pub async fn detect(context: &Context, files: &[DataFile], options: &mut Options) -> Result<Opened> {
    let charset = Charset::take(options)?.unwrap_or_default();
    let allowed = Allowances { non_finite_numbers: true, ..Allowances::default() };
    let layouts = match given_layout(options, JsonLayout::Values)? {
        Some(layout) => vec![layout; files.len()],
        None => survey::heads(&context.stores, files, &charset, &|_, head| Ok(layout_of(&head, allowed))).await?,
    };
    let reader = JsonReader {
        allowed,
        charset: Some(charset),
        line_end: LineEnd::Any,
        times: TimeOptions::new(&context.zone),
        policy: Policy { mode: Mode::FailFast, corrupt_column: None },
        is_strict: true,
        keeps_records_whole: false,
    };
    let schema = infer(context, &reader, files, &layouts, Rules::Exact).await?;
    Ok((reader, schema, layouts))
}

fn given_layout(options: &mut Options, spanning: JsonLayout) -> Result<Option<JsonLayout>> {
    Ok(options.flag("multiLine")?.map(|spans| if spans { spanning } else { JsonLayout::Lines }))
}

/// A file has a record on each line if its first line is a whole object.
fn layout_of(head: &Head, allowed: Allowances) -> JsonLayout {
    let text = lossy(&head.bytes);
    let first_line = text.trim_start().lines().next().unwrap_or_default();
    match Scanner::new(first_line, allowed).next_value() {
        Scanned::Value(_) if first_line.starts_with('{') => JsonLayout::Lines,
        _ => JsonLayout::Values,
    }
}

/// Any record may bring a new field, so all are read.
async fn infer(
    context: &Context,
    reader: &JsonReader,
    files: &[DataFile],
    layouts: &[JsonLayout],
    rules: Rules,
) -> Result<SchemaRef> {
    let mut sources = Vec::new();
    for (file, layout) in files.iter().zip(layouts) {
        sources.push((file.clone(), reader.chunks(Arc::clone(&context.stores), file.clone(), *layout)));
    }
    let inference = Arc::new(Inference { reader: reader.clone(), layouts: layouts.to_vec(), rules });
    let shared = Arc::clone(&inference);
    let mut found = survey::all_chunks(sources, move |file, bytes| shared.chunk(file, bytes));
    let mut rows = Shape::Null;
    while let Some(in_chunk) = found.try_next().await? {
        rows.merge(in_chunk);
    }
    let Shape::Struct(fields) = rows else { return Ok(Arc::new(Schema::empty())) };
    Ok(Arc::new(Schema::new(inference.rules.fields(fields))))
}

struct Inference {
    reader: JsonReader,
    layouts: Vec<JsonLayout>,
    rules: Rules,
}

impl Inference {
    fn chunk(&self, file: usize, bytes: &[u8]) -> Result<Shape> {
        let text = lossy(bytes);
        let (records, tape) =
            self.reader.records(self.layouts[file], bytes, &text).map_err(DataFusionError::Execution)?;
        let mut rows = Shape::Null;
        for record in &records {
            if !self.observe(&mut rows, record, &tape).map_err(DataFusionError::Execution)? {
                rows.merge(self.malformed(record)?);
            }
        }
        Ok(rows)
    }

    /// `false` means that the record is malformed. Here, unlike in reading, `null` is not.
    fn observe(&self, rows: &mut Shape, record: &Record, tape: &Tape) -> Result<bool, String> {
        let Some(value) = record.value else { return Ok(false) };
        let is_array = tape.kind(value) == Kind::Array;
        let mut values =
            is_array.then(|| tape.elements(value)).into_iter().flatten().chain((!is_array).then_some(value));
        if !values.clone().all(|value| matches!(tape.kind(value), Kind::Object | Kind::Null)) {
            return Ok(false);
        }
        values.try_for_each(|value| self.rules.observe(rows, tape, value, 0)).map(|()| true)
    }

    /// The columns that a malformed record brings.
    fn malformed(&self, record: &Record) -> Result<Shape> {
        match &self.reader.policy {
            Policy { mode: Mode::FailFast, .. } => {
                Err(Fault { record: record.text, cause: Cause::NoJsonObject }.failing_fast())
            }
            Policy { mode: Mode::Permissive, corrupt_column: Some(name) } => {
                Ok(Shape::Struct(BTreeMap::from([(name.clone(), Shape::Scalar(DataType::Utf8View))])))
            }
            _ => Ok(Shape::Null),
        }
    }
}
