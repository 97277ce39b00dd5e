//! Strings, and regular expressions as the JVM reads them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, ListBuilder, StringViewArray, StringViewBuilder};
use arrow::datatypes::Int64Type;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use regex::Regex;

use super::Inputs;

pub fn initcap(inputs: &Inputs) -> Result<ArrayRef> {
    let word = |word: &str| {
        let (first, rest) = word.split_at(word.chars().next().map_or(0, char::len_utf8));
        first.to_uppercase() + &rest.to_lowercase()
    };
    let texts = inputs.strings(0)?;
    let capitalised = texts.iter().map(|text| Some(text?.split(' ').map(word).collect::<Vec<_>>().join(" ")));
    Ok(Arc::new(capitalised.collect::<StringViewArray>()))
}

/// On the JVM `\d`, `\w` and `\s` are ASCII only.
fn compile(pattern: &str) -> Result<Regex> {
    let (mut translated, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match (character, if character == '\\' { characters.next() } else { None }) {
            (_, Some(class @ ('d' | 'D' | 'w' | 'W' | 's' | 'S'))) => {
                let name = [('d', "digit"), ('w', "word")].iter().find(|(c, _)| class.eq_ignore_ascii_case(c));
                let negation = if class.is_uppercase() { "^" } else { "" };
                translated += &format!("[[:{negation}{}:]]", name.map_or("space", |(_, name)| name));
            }
            (_, Some(literal @ ('<' | '>'))) => translated.push(literal),
            (_, escaped) => translated.extend([character].into_iter().chain(escaped)),
        }
    }
    Regex::new(&translated).map_err(|error| exec_datafusion_err!("the pattern `{pattern}` is not supported: {error}"))
}

/// Applies the second argument, as a pattern, to the first.
fn each_match<T>(inputs: &Inputs, apply: impl Fn(usize, &str, &Regex) -> Result<Option<T>>) -> Result<Vec<Option<T>>> {
    let (texts, patterns) = (inputs.strings(0)?, inputs.strings(1)?);
    let mut last: Option<(&str, Regex)> = None;
    let mut results = Vec::with_capacity(inputs.rows);
    for (row, (text, pattern)) in texts.iter().zip(&patterns).enumerate() {
        let (Some(text), Some(pattern)) = (text, pattern) else {
            results.push(None);
            continue;
        };
        let compiled =
            last.take().filter(|(known, _)| *known == pattern).map_or_else(|| compile(pattern), |l| Ok(l.1))?;
        results.push(apply(row, text, &last.insert((pattern, compiled)).1)?);
    }
    Ok(results)
}

fn whole_numbers(inputs: &Inputs, index: usize) -> Result<Vec<Option<i64>>> {
    Ok(inputs.array(index)?.as_primitive::<Int64Type>().iter().collect())
}

pub fn rlike(inputs: &Inputs) -> Result<ArrayRef> {
    Ok(Arc::new(BooleanArray::from(each_match(inputs, |_, text, pattern| Ok(Some(pattern.is_match(text))))?)))
}

pub fn regexp_extract(inputs: &Inputs) -> Result<ArrayRef> {
    let groups = whole_numbers(inputs, 2)?;
    let found = each_match(inputs, |row, text, pattern| match (groups[row], pattern.captures(text)) {
        (Some(group), Some(_)) if group as usize >= pattern.captures_len() => {
            exec_err!("the pattern has no group {group}")
        }
        (group, parts) => {
            Ok(group.map(|g| parts.and_then(|p| p.get(g as usize)).map_or("", |m| m.as_str()).to_owned()))
        }
    })?;
    Ok(Arc::new(StringViewArray::from(found)))
}

pub fn regexp_replace(inputs: &Inputs) -> Result<ArrayRef> {
    let translate = |replacement: &str| {
        let (mut translated, mut characters) = (String::new(), replacement.chars());
        while let Some(character) = characters.next() {
            match (character, if "\\$".contains(character) { characters.next() } else { None }) {
                ('$', Some(group @ '0'..='9')) => translated += &format!("${{{group}}}"),
                ('\\', Some('$')) => translated += "$$",
                ('\\', Some(literal)) | (literal, None) => translated.push(literal),
                (_, Some(next)) => translated.extend([character, next]),
            }
        }
        translated
    };
    let replacements: Vec<_> = inputs.strings(2)?.iter().map(|replacement| replacement.map(translate)).collect();
    let replace = |row: usize, text: &str, pattern: &Regex| {
        Ok(replacements[row].as_ref().map(|replacement| pattern.replace_all(text, replacement).into_owned()))
    };
    Ok(Arc::new(StringViewArray::from(each_match(inputs, replace)?)))
}

pub fn split(inputs: &Inputs) -> Result<ArrayRef> {
    let limits = whole_numbers(inputs, 2)?;
    let rows = each_match(inputs, |row, text, pattern| {
        let Some(limit) = limits[row].map(|limit| if limit > 0 { limit as usize } else { usize::MAX }) else {
            return Ok(None);
        };
        // An empty match cuts off nothing at the start, and the empty pattern nothing at the end.
        let cuts = pattern
            .find_iter(text)
            .filter(|cut| cut.end() > 0 && (cut.start() < text.len() || !pattern.as_str().is_empty()));
        let (mut parts, mut start) = (Vec::new(), 0);
        for cut in cuts.take(limit - 1) {
            parts.push(Some(text[start..cut.start()].to_owned()));
            start = cut.end();
        }
        parts.push(Some(text[start..].to_owned()));
        Ok(Some(parts))
    })?;
    let mut lists = ListBuilder::new(StringViewBuilder::new());
    lists.extend(rows);
    Ok(Arc::new(lists.finish()))
}

/// Passes on a one-based index, counted from either end, if it lies within the given length.
pub fn checked_index(inputs: &Inputs) -> Result<ArrayRef> {
    let mut pairs = whole_numbers(inputs, 0)?.into_iter().zip(whole_numbers(inputs, 1)?);
    match pairs.find_map(|(index, length)| index.zip(length).filter(|(i, n)| *i == 0 || i.unsigned_abs() > *n as u64)) {
        Some((_, length)) => {
            exec_err!("an index lies outside its array of {length}; try_element_at gives NULL instead")
        }
        None => inputs.array(0),
    }
}
