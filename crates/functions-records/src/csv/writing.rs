//! `to_csv`. Unlike a file, it takes arrays, maps and structs, and spells each as one cell: `[1, 2]`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewBuilder};
use arrow::datatypes::DataType;
use itertools::Itertools;
use unskew_functions::{Accepts, Call, Expr, Function, Inputs, Nulls, check_length, param};
use unskew_plan::{Result, Semantics, Type, fail};
use unskew_records::csv::options::syntax;
use unskew_records::csv::syntax::Syntax;
use unskew_records::csv::write::SparkQuotes;
use unskew_records::notation::{Notation, Print, intervals_as_text};
use unskew_records::options::Options;
use unskew_records::times::TimeOptions;

use crate::arguments::{Configured, named_after_first, options};
use crate::conditions::{UNSUPPORTED_INPUT_TYPE, plain};

pub fn functions() -> Vec<Function> {
    vec![
        Function::scalar("to_csv", "A struct as a record of CSV.")
            .takes([param("expr", Accepts::Any), options()])
            .nulls(Nulls::Always)
            .named(named_after_first)
            .build(build)
            .kernel(to_csv),
    ]
}

fn build(call: &mut Call) -> Result<Expr> {
    Writer::of_call(call)?;
    match call.type_of(0) {
        Type::Null => Expr::null(&Type::String),
        Type::Struct(_) => call.run(Type::String),
        other => fail!(UNSUPPORTED_INPUT_TYPE, "`to_csv` takes a struct, not {}", other.sql()),
    }
}

struct Writer {
    syntax: Syntax,
    quotes: SparkQuotes,
    notation: Notation,
    /// What stands for NULL within a cell. Without it, not even the space before it is written.
    inner_null: Option<String>,
}

impl Configured for Writer {
    fn take(options: &mut Options, semantics: &Semantics) -> datafusion_common::Result<Self> {
        Ok(Self {
            inner_null: options.get("nullValue").map(str::to_owned),
            syntax: syntax(options, true)?,
            quotes: SparkQuotes::take(options)?,
            notation: Notation::Spark(TimeOptions::take(options, semantics)?),
        })
    }
}

fn to_csv(inputs: &Inputs) -> Result<ArrayRef> {
    let writer = Writer::of_kernel(inputs)?;
    let structs = intervals_as_text(&inputs.array(0)?, inputs.type_of(0))?;
    let mut members = Vec::new();
    for member in structs.as_struct().columns() {
        members.push((writer.printer(member).map_err(plain)?, member.logical_nulls()));
    }
    let mut records = StringViewBuilder::with_capacity(structs.len());
    let mut record = String::new();
    let mut cell = String::new();
    for row in 0..structs.len() {
        record.clear();
        for (position, (print, nulls)) in members.iter_mut().enumerate() {
            let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            cell.clear();
            if is_valid {
                print(row, &mut cell).map_err(plain)?;
            }
            if position > 0 {
                record.push_str(&writer.syntax.separator);
            }
            writer.syntax.write_cell(&mut record, position, is_valid.then_some(&cell), &writer.quotes);
        }
        check_length(record.len())?;
        // As in a file, there is no empty record.
        records.append_option((structs.is_valid(row) && !record.is_empty()).then_some(&record));
    }
    Ok(Arc::new(records.finish()))
}

/// Appends an element or a member, after a given space. Spark puts one before a NULL even where that is the first.
type Part<'a> = Box<dyn FnMut(usize, &str, &mut String) -> datafusion_common::Result<()> + 'a>;

impl Writer {
    fn printer<'a>(&'a self, values: &'a dyn Array) -> datafusion_common::Result<Print<'a>> {
        Ok(match values.data_type() {
            DataType::List(_) => {
                let lists = values.as_list::<i32>();
                sequence(['[', ']'], lists.value_offsets(), self.part(lists.values())?)
            }
            DataType::Map(..) => {
                let maps = values.as_map();
                let mut key = self.part(maps.keys())?;
                let mut value = self.part(maps.values())?;
                let entry: Part = Box::new(move |entry, space, out| {
                    key(entry, space, out)?;
                    out.push_str(" ->");
                    value(entry, " ", out)
                });
                sequence(['{', '}'], maps.value_offsets(), entry)
            }
            DataType::Struct(_) => self.structure(values.as_struct().columns())?,
            _ => self.notation.printer(values)?,
        })
    }

    fn structure<'a>(&'a self, members: &'a [ArrayRef]) -> datafusion_common::Result<Print<'a>> {
        let mut parts: Vec<Part> = members.iter().map(|member| self.part(member)).try_collect()?;
        Ok(Box::new(move |row, out| {
            out.push('{');
            for (position, print) in parts.iter_mut().enumerate() {
                if position > 0 {
                    out.push(',');
                }
                print(row, if position > 0 { " " } else { "" }, out)?;
            }
            out.push('}');
            Ok(())
        }))
    }

    fn part<'a>(&'a self, values: &'a dyn Array) -> datafusion_common::Result<Part<'a>> {
        let mut print = self.printer(values)?;
        let nulls = values.logical_nulls();
        Ok(Box::new(move |row, space, out| {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                out.push_str(space);
                return print(row, out);
            }
            if let Some(null) = &self.inner_null {
                out.extend([" ", null]);
            }
            Ok(())
        }))
    }
}

fn sequence<'a>(brackets: [char; 2], bounds: &'a [i32], mut item: Part<'a>) -> Print<'a> {
    Box::new(move |row, out| {
        out.push(brackets[0]);
        for index in bounds[row]..bounds[row + 1] {
            let is_first = index == bounds[row];
            if !is_first {
                out.push(',');
            }
            item(index as usize, if is_first { "" } else { " " }, out)?;
        }
        out.push(brackets[1]);
        Ok(())
    })
}
