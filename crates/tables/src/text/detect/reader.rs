//! Reads CSV files by their detected layouts. Columns are matched by name, and a record that does not fit is an error.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use futures::TryStreamExt;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unskew_records::csv::records::{Cells, split};
use unskew_records::csv::split::{Flaw, Record};
use unskew_records::malformed::{Parsed, excerpt};
use unskew_stores::{Stores, about};

use super::cells::{DecimalMark, Kind};
use super::column::Column;
use super::evidence::{DecimalCommas, Evidence};
use super::layout::{CsvLayout, is_blank};
use super::options::{Blank, Choices};
use crate::data_file::DataFile;
use crate::format::Format;
use crate::options::Options;
use crate::text::bytes::charset::{Charset, NOT_UTF8};
use crate::text::bytes::chunks::{Chunks, Framing, Head, chunks};
use crate::text::survey;

/// The types of a table come from this many bytes at its start.
const SAMPLE_BYTES: usize = 3 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DetectedCsv {
    columns: Vec<Column>,
    null: Option<String>,
    charset: Charset,
}

impl DetectedCsv {
    /// Also gives the table's columns, and the layout of each file.
    pub async fn open(
        stores: &Arc<Stores>,
        format: Format,
        files: &[DataFile],
        options: &mut Options,
    ) -> Result<(Self, SchemaRef, Vec<CsvLayout>)> {
        let choices = Choices::take(options)?;
        let detect = |file: &DataFile, head: Head| {
            let name = file.location.as_str().rsplit('/').next().unwrap_or_default();
            CsvLayout::detect(name, format, &head, &choices)
        };
        let layouts = survey::heads(stores, files, &choices.charset, &detect).await?;
        let mut reader = Self { columns: Vec::new(), null: choices.null.clone(), charset: choices.charset.clone() };
        let evidence = reader.gather(stores, files, &layouts, &choices).await?;

        let is_column = |name: &str| evidence.iter().any(|column| column.name.to_lowercase() == name);
        if let Some((name, _)) = choices.types.iter().find(|(name, _)| !is_column(name)) {
            return plan_err!("?type.{name} names no CSV column");
        }
        let commas = decimal_commas(&evidence, &layouts);
        let mut fields = Vec::new();
        for found in &evidence {
            let (mut column, data_type) = found.conclude(&choices, commas);
            column.files_may_differ = files_may_differ(column.kind, &layouts, &choices);
            fields.push(Field::new(&column.name, data_type, true));
            reader.columns.push(column);
        }
        Ok((reader, Arc::new(Schema::new(fields)), layouts))
    }

    /// A file that brings a new column is sampled too.
    async fn gather(
        &self,
        stores: &Arc<Stores>,
        files: &[DataFile],
        layouts: &[CsvLayout],
        choices: &Choices,
    ) -> Result<Vec<Evidence>> {
        let mut evidence: Vec<Evidence> = Vec::new();
        let mut known: HashMap<String, usize> = HashMap::new();
        let mut sampled = 0;
        for (file, layout) in files.iter().zip(layouts) {
            if let Some(name) = layout.names.iter().duplicates_by(|name| name.to_lowercase()).next() {
                return Err(about(&file.location, format!("the header has two columns named {name}")));
            }
            let is_known = |name: &String| known.contains_key(&name.to_lowercase());
            if !known.is_empty() && !layout.names.is_empty() && !layout.names.iter().any(is_known) {
                let header = layout.names.join(&layout.syntax.separator);
                let first = excerpt(&header);
                let cause = "shares no name with the headers of the files before it";
                let settle = "give every file a header, or add ?header=false to the table's path if none has one";
                return Err(about(&file.location, format!("the first row, `{first}`, {cause}; {settle}")));
            }
            let mut columns = Vec::new();
            for name in &layout.names {
                columns.push(*known.entry(name.to_lowercase()).or_insert_with(|| {
                    sampled = 0;
                    evidence.push(Evidence::new(name, choices));
                    evidence.len() - 1
                }));
            }
            for position in &layout.text_columns {
                evidence[columns[*position]].mark_as_text();
            }
            let mut chunks = self.chunks(Arc::clone(stores), file.clone(), layout);
            while (choices.infers_from_all || sampled < SAMPLE_BYTES)
                && let Some(chunk) = chunks.try_next().await?
            {
                sampled += chunk.bytes.len();
                let (records, cells) = rows(layout, &chunk.bytes).map_err(|cause| about(&file.location, cause))?;
                for (position, column) in columns.iter().enumerate() {
                    for record in &records {
                        evidence[*column].observe(cells.get(record, position), layout.quoting, choices);
                    }
                }
            }
        }
        Ok(evidence)
    }

    pub fn chunks(&self, stores: Arc<Stores>, file: DataFile, layout: &CsvLayout) -> Chunks {
        chunks(stores, file, self.charset.clone(), layout.data_start, Framing::Quoted(layout.syntax.clone()))
    }

    pub fn parse(&self, layout: &CsvLayout, bytes: &[u8], schema: &SchemaRef) -> Result<Parsed> {
        let (records, cells) = rows(layout, bytes).map_err(|cause| exec_datafusion_err!("{cause}"))?;
        let positions: HashMap<String, usize> = layout.names.iter().map(|name| name.to_lowercase()).zip(0..).collect();
        let known: HashMap<&String, &Column> = self.columns.iter().map(|column| (&column.name, column)).collect();
        let mut columns = Vec::new();
        for field in schema.fields() {
            let (Some(column), Some(position)) = (known.get(field.name()), positions.get(&field.name().to_lowercase()))
            else {
                columns.push(new_null_array(field.data_type(), records.len()));
                continue;
            };
            let in_column = records.iter().map(|record| cells.get(record, *position));
            let values = column.read(in_column, field.data_type(), layout.quoting, self.null.as_deref());
            columns.push(values.map_err(|cause| exec_datafusion_err!("{cause}"))?);
        }
        Parsed::sound(schema, columns, records.len())
    }
}

fn decimal_commas(evidence: &[Evidence], layouts: &[CsvLayout]) -> DecimalCommas {
    let has_semicolons = layouts.iter().any(|layout| layout.syntax.separator == ";");
    if evidence.iter().any(Evidence::has_decimal_commas) {
        DecimalCommas::Seen
    } else if has_semicolons && !evidence.iter().any(Evidence::has_decimal_points) {
        DecimalCommas::Likely
    } else {
        DecimalCommas::Unlikely
    }
}

/// Files with different separators come from different programs, so one does not show how another spells its values.
fn files_may_differ(kind: Kind, layouts: &[CsvLayout], choices: &Choices) -> bool {
    let with_columns = layouts.iter().filter(|layout| !layout.names.is_empty());
    let separators = with_columns.map(|layout| layout.syntax.separator.as_str()).collect_vec();
    let are_mixed = !separators.iter().all_equal();
    match kind {
        Kind::Number(mark) => {
            // Decimal commas are the exception between commas.
            let is_unusual = mark == DecimalMark::Comma && separators.len() > 1 && separators.contains(&",");
            choices.decimal_mark.is_none() && (are_mixed || is_unusual)
        }
        Kind::Date(_) | Kind::Timestamp(_) => choices.dates.is_none() && are_mixed,
        _ => false,
    }
}

/// The records that are rows.
fn rows<'a>(layout: &CsvLayout, bytes: &'a [u8]) -> Result<(Vec<Record>, Cells<'a>), String> {
    let text = simdutf8::basic::from_utf8(bytes).or(Err(NOT_UTF8))?;
    let (mut records, cells) = split(&layout.syntax, text, usize::MAX);
    let mut refusal = None;
    records.retain(|record| {
        is_row(layout, &cells, record).unwrap_or_else(|cause| {
            refusal.get_or_insert_with(|| {
                format!("the row `{}` {cause} to the table's path", excerpt(cells.written(record)))
            });
            false
        })
    });
    refusal.map_or(Ok((records, cells)), Err)
}

/// The error says what is wrong with the record, and which option to add.
#[inline]
fn is_row(layout: &CsvLayout, cells: &Cells, record: &Record) -> Result<bool, String> {
    let width = layout.names.len().max(1);
    let found = record.cells.len();
    if record.flaw.is_some() {
        let fault =
            if record.flaw == Some(Flaw::LeftOpen) { "a quote is left open" } else { "a quote stands inside quotes" };
        let other_escape = if layout.syntax.escape == Some(b'\\') { '"' } else { '\\' };
        return Err(format!(
            "is broken: {fault}; if quotes are escaped otherwise or are text, add ?escape={other_escape} or ?quote=none"
        ));
    }
    if is_blank(cells, record) {
        return Ok(found >= width && layout.blank == Blank::Null);
    }
    if found < width || (width..found).any(|extra| !cells.get(record, extra).text.is_empty()) {
        let settle = "if the separator, header or escape was misjudged, add ?sep=, ?skip= or ?escape=";
        return Err(format!("has {found} fields where the header has {width}; {settle}"));
    }
    if layout.may_escape_backslashes && cells.of(record).any(|cell| cell.is_quoted && cell.text.contains("\\\\")) {
        return Err(
            r#"has `\\` in quotes, which is how Spark writes one backslash; add ?escape=\ or ?escape=""#.to_owned()
        );
    }
    Ok(true)
}
