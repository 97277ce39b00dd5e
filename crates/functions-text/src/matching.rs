//! The functions that take a regular expression.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringViewBuilder, StructArray};
use datafusion_common::ScalarValue;
use unskew_functions::{Call, Expr, Function, Inputs, Nulls, Parameter, param};
use unskew_plan::{Field, Result, Type, fail};

use crate::conditions::{REGEX_GROUP_INDEX, VALUE_OUT_OF_RANGE, excerpt};
use crate::joining::each_argument;
use crate::output::{string_arrays, strings};
use crate::regex::{Pattern, Replacement};

pub fn functions() -> Vec<Function> {
    let matching = |name, summary, further: &[Parameter]| {
        Function::scalar(name, summary)
            .takes([&[param("str", Type::String), param("regexp", Type::String)], further].concat())
    };
    vec![
        matching("rlike", "Whether a regular expression matches anywhere in a string.", &[])
            .aliases(["regexp", "regexp_like"])
            .named(|call| call.as_call(&call.name.to_uppercase()))
            .returns(Type::Boolean)
            .kernel(|inputs| {
                let mut patterns = Patterns::new(inputs);
                inputs.map2(|text, source| patterns.get(source)?.is_match(text))
            }),
        matching(
            "regexp_extract",
            "A group of the first match, or the empty string.",
            &[param("idx", Type::Int).or(1)],
        )
        .kernel(regexp_extract),
        matching("regexp_extract_all", "A group of each match.", &[param("idx", Type::Int).or(1)])
            .returns(Type::array(Type::String, true))
            .kernel(regexp_extract_all),
        matching("regexp_substr", "The first match, or NULL if there is none or it is empty.", &[])
            .nulls(Nulls::Always)
            .kernel(|inputs| {
                let mut patterns = Patterns::new(inputs);
                inputs.map2(|text: &str, source| {
                    let found = patterns.get(source)?.matches(text, false).next()?.map(|(whole, _)| &text[whole]);
                    Ok(found.filter(|found| !found.is_empty()))
                })
            }),
        matching("regexp_count", "The number of matches.", &[]).returns(Type::Int).kernel(regexp_count),
        matching("regexp_instr", "The position from 1 of the first match, or 0.", &[param("idx", Type::Int).or(0)])
            .returns(Type::Int)
            .kernel(|inputs| {
                let mut patterns = Patterns::new(inputs);
                inputs.map3(|text: &str, source, _: i32| {
                    let start = patterns.get(source)?.matches(text, false).next()?.map(|(whole, _)| whole.start);
                    Ok(start.map_or(0, |start| text[..start].chars().count() as i32 + 1))
                })
            }),
        matching(
            "regexp_replace",
            "A string with each match replaced. In the replacement, `$1` is a group.",
            &[param("rep", Type::String), param("position", Type::Int).or(1).constant()],
        )
        .build(|call| match call.constant(3)? {
            ScalarValue::Int32(Some(position @ ..=0)) => {
                fail!(VALUE_OUT_OF_RANGE, "the position of `regexp_replace` counts from 1, and cannot be {position}")
            }
            _ => call.run(Type::String),
        })
        .kernel(regexp_replace),
        matching("split", "The parts between matches, up to a number of them.", &[param("limit", Type::Int).or(-1)])
            .returns(Type::array(Type::String, false))
            .kernel(split),
        Function::scalar("str_to_map", "A map from a text, with regular expressions between pairs and within each.")
            .takes([
                param("text", Type::String).exactly(),
                param("pairDelim", Type::String).or(",").exactly(),
                param("keyValueDelim", Type::String).or(":").exactly(),
            ])
            .build(build_str_to_map)
            .kernel(split_pairs),
    ]
}

const REPEATS_FOR_OWN_COPY: usize = 100;

/// A type of its own, so that the cache cannot take its key for a pattern.
struct OwnCopy(Arc<Pattern>);

/// Compiles the patterns of one argument. That of the previous row is at hand without a look into the call's cache.
pub struct Patterns<'a> {
    inputs: &'a Inputs<'a>,
    last: Option<Arc<Pattern>>,
    repeats: usize,
}

impl<'a> Patterns<'a> {
    pub fn new(inputs: &'a Inputs<'a>) -> Self {
        Self { inputs, last: None, repeats: 0 }
    }

    pub fn get(&mut self, source: &str) -> Result<&Pattern> {
        let pattern = match self.last.take() {
            Some(last) if last.source() == source => {
                self.repeats += 1;
                if self.repeats == REPEATS_FOR_OWN_COPY { self.own_copy(source)? } else { last }
            }
            _ => {
                self.repeats = 0;
                self.inputs.prepared(source, || Pattern::new(source))?
            }
        };
        Ok(self.last.insert(pattern))
    }

    /// Threads that share a compiled pattern contend for its scratch space.
    fn own_copy(&self, source: &str) -> Result<Arc<Pattern>> {
        let key = format!("{:?}{source}", std::thread::current().id());
        Ok(Arc::clone(&self.inputs.prepared(&key, || Pattern::new(source).map(|own| OwnCopy(Arc::new(own))))?.0))
    }
}

/// The text, the pattern and the number of each row in which none is NULL.
fn rows_with_number<'a>(inputs: &'a Inputs) -> Result<impl Iterator<Item = Option<(&'a str, &'a str, i32)>>> {
    let texts = inputs.values(0)?;
    let sources = inputs.values(1)?;
    let numbers = inputs.values(2)?;
    Ok((0..inputs.rows()).map(move |row| Some((texts.get(row)?, sources.get(row)?, numbers.get(row)?))))
}

/// Passes on a group of each of the first matches. As in Spark, a group that does not exist is an error only in a match.
fn extract<'a>(
    pattern: &Pattern,
    text: &'a str,
    group: i32,
    most: usize,
    mut found: impl FnMut(&'a str),
) -> Result<()> {
    let mut matches = pattern.matches(text, group != 0);
    for _ in 0..most {
        let Some((_, groups)) = matches.next()? else { break };
        let Some(range) = usize::try_from(group).ok().and_then(|group| groups.get(group)) else {
            let source = excerpt(pattern.source());
            let count = pattern.group_count();
            return fail!(REGEX_GROUP_INDEX, "the pattern {source} has {count} group(s), and so no group {group}");
        };
        found(range.clone().map_or("", |range| &text[range]));
    }
    Ok(())
}

fn regexp_extract(inputs: &Inputs) -> Result<ArrayRef> {
    let mut patterns = Patterns::new(inputs);
    strings(rows_with_number(inputs)?, |(text, source, group), out| {
        extract(patterns.get(source)?, text, group, 1, |found| out.push_str(found))
    })
}

fn regexp_extract_all(inputs: &Inputs) -> Result<ArrayRef> {
    let mut patterns = Patterns::new(inputs);
    string_arrays(rows_with_number(inputs)?, |(text, source, group), out| {
        extract(patterns.get(source)?, text, group, usize::MAX, |found| out.append_value(found))
    })
}

fn regexp_count(inputs: &Inputs) -> Result<ArrayRef> {
    let mut patterns = Patterns::new(inputs);
    inputs.map2(|text, source| {
        let mut count: i32 = 0;
        extract(patterns.get(source)?, text, 0, usize::MAX, |_| count = count.saturating_add(1))?;
        Ok(count)
    })
}

fn regexp_replace(inputs: &Inputs) -> Result<ArrayRef> {
    let texts = inputs.values::<&str>(0)?;
    let sources = inputs.values::<&str>(1)?;
    let replacements = inputs.values::<&str>(2)?;
    let position = inputs.values::<i32>(3)?.get(0);
    let mut patterns = Patterns::new(inputs);
    let mut last = None;
    let rows =
        (0..inputs.rows()).map(|row| Some((texts.get(row)?, sources.get(row)?, replacements.get(row)?, position?)));
    strings(rows, |(text, source, replacement, position), out| {
        let pattern = patterns.get(source)?;
        last.take_if(|(known, _)| *known != (source, replacement));
        let (_, replacement) =
            last.get_or_insert_with(|| ((source, replacement), Replacement::new(replacement, pattern)));
        let (kept, searched) = text.split_at(utf16_offset(text, position as usize - 1));
        out.push_str(kept);
        if position > 1 && searched.is_empty() {
            return Ok(());
        }
        replacement.apply(pattern, searched, out)
    })
}

/// Here Spark counts as Java does, with two units for a character beyond U+FFFF.
fn utf16_offset(text: &str, units: usize) -> usize {
    let mut passed = 0;
    let is_reached = |character: char| {
        let start = passed;
        passed += character.len_utf16();
        start >= units
    };
    text.find(is_reached).unwrap_or(text.len())
}

fn split(inputs: &Inputs) -> Result<ArrayRef> {
    let mut patterns = Patterns::new(inputs);
    string_arrays(rows_with_number(inputs)?, |(text, source, limit), out| {
        let limit = if limit > 0 { limit as usize } else { usize::MAX };
        patterns.get(source)?.split(text, limit, |part| out.append_value(part))
    })
}

fn build_str_to_map(call: &mut Call) -> Result<Expr> {
    let entry = Type::structure([Field::new("key", Type::String, false), Field::new("value", Type::String, true)]);
    call.call("map_from_entries", [call.run(Type::array(entry, false))?])
}

fn split_pairs(inputs: &Inputs) -> Result<ArrayRef> {
    let arguments = each_argument::<&str>(inputs)?;
    let mut between_pairs = Patterns::new(inputs);
    let mut within_pairs = Patterns::new(inputs);
    let mut values = StringViewBuilder::new();
    let rows = (0..inputs.rows()).map(|row| arguments.iter().map(|texts| texts.get(row)).collect::<Option<Vec<_>>>());
    let keys = string_arrays(rows, |texts, keys| {
        let mut pairs = Vec::new();
        between_pairs.get(texts[1])?.split(texts[0], usize::MAX, |pair| pairs.push(pair))?;
        for pair in pairs {
            let mut parts = Vec::new();
            within_pairs.get(texts[2])?.split(pair, 2, |part| parts.push(part))?;
            keys.append_option(parts.first());
            values.append_option(parts.get(1));
        }
        Ok(())
    })?;
    let (_, offsets, keys, nulls) = keys.as_list::<i32>().clone().into_parts();
    let entries = StructArray::try_from(vec![("key", keys), ("value", Arc::new(values.finish()) as ArrayRef)])?;
    let entry = arrow::datatypes::Field::new_list_field(entries.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(Arc::new(entry), offsets, Arc::new(entries), nulls)?))
}
