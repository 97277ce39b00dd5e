//! `from_csv` and `schema_of_csv`. A text is one record, whatever line ends it holds.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, Field};
use unskew_functions::{Accepts, Call, Expr, Function, Inputs, param};
use unskew_plan::{Result, Semantics, Type, fail};
use unskew_records::csv::cells::Spellings;
use unskew_records::csv::infer::Inference;
use unskew_records::csv::options::syntax;
use unskew_records::csv::records::{Cells, split_at};
use unskew_records::csv::split::Record;
use unskew_records::csv::syntax::{QuotedLineEnds, Syntax};
use unskew_records::malformed::{Cause, Fault, Mode, Policy};
use unskew_records::options::Options;

use crate::arguments::{
    Configured, check_policy, example, inferred_schema, named_after_first, options, take_schema, text,
};
use crate::batch::{Members, Texts};
use crate::conditions::*;

pub fn functions() -> Vec<Function> {
    vec![
        Function::scalar("from_csv", "The struct that a record of CSV holds.")
            .takes([text("csvStr"), param("schema", Accepts::Any), options()])
            .named(named_after_first)
            .build(build)
            .kernel(from_csv),
        Function::scalar("schema_of_csv", "The type of a constant record of CSV, as `from_csv` takes it.")
            .takes([text("csv"), options()])
            .named(named_after_first)
            .build(build_schema),
    ]
}

fn build(call: &mut Call) -> Result<Expr> {
    let schema = take_schema(call, 1)?;
    let Type::Struct(members) = &schema else {
        return fail!(NON_STRUCT_TYPE, "`from_csv` gives a struct, not {}", schema.sql());
    };
    check_policy(&Reader::of_call(call)?.policy, &schema)?;
    if let Some(member) = members.iter().find(|member| member.data_type.is_nested()) {
        return fail!(UNSUPPORTED_DATATYPE, "CSV cannot hold `{}` of the type {}", member.name, member.data_type.sql());
    }
    call.run(schema)
}

struct Reader {
    syntax: Syntax,
    spellings: Spellings,
    prefers_dates: bool,
    policy: Policy,
}

impl Configured for Reader {
    fn take(options: &mut Options, semantics: &Semantics) -> datafusion_common::Result<Self> {
        let mut spellings = Spellings::take(options, semantics)?;
        Ok(Self {
            syntax: Syntax { quoted_line_ends: QuotedLineEnds::EndRecord, ..syntax(options, false)? },
            prefers_dates: spellings.take_date_preference(options)?,
            spellings,
            policy: Policy::take(options, Some(&semantics.corrupt_column))?,
        })
    }
}

impl Reader {
    /// An empty text and a comment are records without cells.
    fn split<'a>(&self, text: &'a str, ends: impl Iterator<Item = usize>) -> Result<(Vec<Record>, Cells<'a>)> {
        let (mut records, cells) = split_at(&self.syntax, text, ends);
        for record in &mut records {
            let written = cells.written(record);
            if written.is_empty() || self.syntax.comment.as_ref().is_some_and(|mark| written.starts_with(mark)) {
                record.cells = 0..0;
                record.flaw = None;
            }
        }
        cells.check_quotes(&self.syntax, &records).map_err(|cause| BROKEN_TEXT.error(cause))?;
        Ok((records, cells))
    }
}

fn from_csv(inputs: &Inputs) -> Result<ArrayRef> {
    let reader = Reader::of_kernel(inputs)?;
    let column = inputs.array(0)?;
    let texts = Texts::of(&column)?;
    let (records, cells) = reader.split(&texts.joined, texts.places.iter().map(|place| place.end))?;
    let members = Members::of(inputs, &reader.policy)?;
    let fields = members.in_records();

    let fault = |row: usize, cause| Fault { record: texts.get(row), cause };
    let expected = fields.len();
    let width_fault = |row: usize| {
        let found = records[row].cells.len();
        // Spark keeps no corrupt text of a record without cells.
        let counts = column.is_valid(row) && (found > 0 || reader.policy.mode == Mode::FailFast);
        (counts && found != expected).then(|| fault(row, Cause::Width { found, expected }))
    };
    let mut faults: Vec<_> = (0..records.len()).map(width_fault).collect();

    let mut columns = Vec::new();
    for (position, field) in fields.into_iter().enumerate() {
        let values = records.iter().map(|record| reader.spellings.text(cells.get(record, position)));
        let converted = reader.spellings.column(values, field).map_err(plain)?;
        for row in converted.failed {
            faults[row].get_or_insert(fault(row, Cause::Value(field)));
        }
        columns.push(converted.values);
    }
    members.structs(columns, &faults, column.nulls().cloned())
}

fn build_schema(call: &mut Call) -> Result<Expr> {
    let csv = example(call)?;
    let reader = Reader::of_call(call)?;
    let inference = Inference::new(&reader.spellings, reader.prefers_dates).map_err(plain)?;
    let (records, cells) = reader.split(&csv, std::iter::once(csv.len()))?;
    if records[0].cells.is_empty() {
        return fail!(BROKEN_TEXT, "the text for `schema_of_csv` holds no record");
    }
    let fields = cells.of(&records[0]).enumerate().map(|(position, cell)| {
        let found = inference.column(reader.spellings.text(cell).into_iter());
        Field::new(format!("_c{position}"), if found.is_null() { DataType::Utf8View } else { found }, true)
    });
    inferred_schema(&DataType::Struct(fields.collect()))
}
