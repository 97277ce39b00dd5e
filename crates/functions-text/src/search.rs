//! Finding and replacing plain text.

use crate::conditions::OCCURRENCE;
use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Datum};
use arrow::compute::kernels::comparison;
use arrow::error::ArrowError;
use datafusion_common::ScalarValue;
use hashbrown::HashMap;
use unskew_functions::{Accepts, Call, Expr, Function, Inputs, Op, check_length, param};
use unskew_plan::{Result, Type};

use crate::characters::{count, offset};
use crate::output::strings;

pub fn functions() -> Vec<Function> {
    let test = |name, summary| {
        Function::scalar(name, summary).takes([param("left", Accepts::Any), param("right", Accepts::Any)])
    };
    vec![
        test("contains", "Whether a string or bytes hold others.")
            .build(build_test)
            .kernel(|inputs| compare(inputs, comparison::contains)),
        test("startswith", "Whether a string or bytes start with others.")
            .build(build_startswith)
            .kernel(|inputs| compare(inputs, comparison::starts_with)),
        test("endswith", "Whether a string or bytes end with others.")
            .build(build_test)
            .kernel(|inputs| compare(inputs, comparison::ends_with)),
        Function::scalar(
            "instr",
            "The position from 1 of an occurrence of a part, or 0. A negative start searches back.",
        )
        .takes([
            param("str", Type::String),
            param("substr", Type::String),
            param("start", Type::Int).optional(),
            param("occurrence", Type::Int).optional(),
        ])
        .named(|call| match call.arguments {
            [_, _, _] => format!("instr({}, 1)", call.arguments.join(", ")),
            _ => call.as_call("instr"),
        })
        .returns(Type::Int)
        .kernel(|inputs| match inputs.arity() {
            2 => inputs.map2(|text, part| locate(part, text, 1)),
            3 => inputs.map3(|text, part, start| nth_occurrence(text, part, start, 1)),
            _ => inputs.map4(nth_occurrence),
        }),
        Function::scalar("locate", "The position from 1 of a part's first occurrence from a position on, or 0.")
            .aliases(["position"])
            .takes([param("substr", Type::String), param("str", Type::String), param("pos", Type::Int).or(1)])
            .build(|call| Ok(call.run(Type::Int)?.with_nullable(call.arguments[..2].iter().any(Expr::nullable))))
            .kernel(|inputs| {
                let parts = inputs.values(0)?;
                let texts = inputs.values(1)?;
                let starts = inputs.values(2)?;
                inputs.each_row(|row| match starts.get(row) {
                    Some(start) => Some(locate(parts.get(row)?, texts.get(row)?, start)),
                    None => Some(0),
                })
            }),
        Function::scalar("find_in_set", "The position from 1 of a string in a list with commas, or 0.")
            .takes([param("str", Type::String), param("str_array", Type::String)])
            .returns(Type::Int)
            .kernel(|inputs| {
                inputs.map2(|wanted: &str, list: &str| {
                    list.split(',').position(|member| member == wanted).map_or(0, |index| index as i32 + 1)
                })
            }),
        Function::scalar("replace", "A string with each occurrence of a part replaced.")
            .takes([param("str", Type::String), param("search", Type::String), param("replace", Type::String).or("")])
            .kernel(|inputs| inputs.map3(replace)),
        Function::scalar("translate", "A string with each of some characters replaced by its counterpart, or removed.")
            .takes([param("input", Type::String), param("from", Type::String), param("to", Type::String)])
            .kernel(translate),
    ]
}

fn build_test(call: &mut Call) -> Result<Expr> {
    if call.arguments.iter().all(|value| *value.data_type() == Type::Binary) {
        return Ok(call.run(Type::Boolean)?.with_nullable(true));
    }
    call.convert(0, Type::String)?;
    call.convert(1, Type::String)?;
    call.run(Type::Boolean)
}

/// As a `LIKE`, a prefix prunes files.
fn build_startswith(call: &mut Call) -> Result<Expr> {
    let test = build_test(call)?;
    match call.arguments[1].as_literal() {
        Some(ScalarValue::Utf8View(Some(prefix))) if !prefix.contains(['%', '_', '\\']) => {
            let pattern = format!("{prefix}%").as_str().into();
            Ok(Expr::new(Op::Like(call.argument(0), pattern), Type::Boolean, test.nullable()))
        }
        _ => Ok(test),
    }
}

type Comparison = fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>;

fn compare(inputs: &Inputs, comparison: Comparison) -> Result<ArrayRef> {
    Ok(Arc::new(comparison(&inputs.array(0)?, &*inputs.datum(1)?)?))
}

/// The empty string is found at 1, wherever the search starts.
fn locate(part: &str, text: &str, start: i32) -> i32 {
    if start < 1 || part.is_empty() {
        return i32::from(start >= 1);
    }
    let rest = &text[offset(text, start as usize - 1)..];
    rest.find(part).map_or(0, |found| start + count(&rest[..found]) as i32)
}

fn replace<'a>(text: &'a str, search: &str, replacement: &str) -> Result<Cow<'a, str>> {
    if search.is_empty() || !text.contains(search) {
        return Ok(text.into());
    }
    let growth = replacement.len().saturating_sub(search.len());
    if check_length(text.len().saturating_mul(growth + 1)).is_err() {
        check_length(text.len() + text.matches(search).count().saturating_mul(growth))?;
    }
    Ok(text.replace(search, replacement).into())
}

fn translate(inputs: &Inputs) -> Result<ArrayRef> {
    let texts = inputs.values::<&str>(0)?;
    let sources = inputs.values::<&str>(1)?;
    let targets = inputs.values::<&str>(2)?;
    let mut known = ("", "");
    let mut counterparts = HashMap::new();
    let rows = (0..inputs.rows()).map(|row| Some((texts.get(row)?, sources.get(row)?, targets.get(row)?)));
    strings(rows, |(text, from, to), out| {
        if known != (from, to) {
            known = (from, to);
            counterparts.clear();
            let mut to = to.chars();
            for source in from.chars() {
                // Spark marks a removal with U+0000.
                counterparts.entry(source).or_insert(to.next().filter(|target| *target != '\0'));
            }
        }
        out.extend(
            text.chars().filter_map(|character| counterparts.get(&character).copied().unwrap_or(Some(character))),
        );
        Ok(())
    })
}

/// Occurrences may overlap.
fn nth_occurrence(text: &str, part: &str, start: i32, occurrence: i32) -> unskew_plan::Result<i32> {
    let Some(earlier) = usize::try_from(occurrence).ok().and_then(|nth| nth.checked_sub(1)) else {
        return Err(OCCURRENCE.error(format!("occurrences count from 1, so there is no {occurrence}")));
    };
    if part.is_empty() {
        return Ok(1);
    }
    let found = text.char_indices().zip(1..).filter(|((offset, _), _)| text[*offset..].starts_with(part));
    let places = found.map(|(_, place)| place);
    let nth = match start {
        0 => None,
        1.. => places.filter(|place| *place >= start).nth(earlier),
        _ => {
            let last = text.chars().count() as i32 + 1 + start;
            places.take_while(|place| *place <= last).collect::<Vec<_>>().into_iter().nth_back(earlier)
        }
    };
    Ok(nth.unwrap_or(0))
}
