//! Parts of a string.

use arrow::array::ArrayRef;
use unskew_functions::{Call, Expr, Function, Inputs, Nulls, check_length, param};
use unskew_plan::{Result, Type, fail};

use crate::characters::{count, subbytes, substring};
use crate::conditions::{DATA_DIFF_TYPES, INVALID_INDEX_OF_ZERO};

pub fn functions() -> Vec<Function> {
    let text_or_bytes = |name| param(name, [Type::String, Type::Binary]);
    vec![
        Function::scalar("substring", "The characters or bytes from a position, counted from 1 or back from -1.")
            .aliases(["substr"])
            .takes([text_or_bytes("str"), param("pos", Type::Int), param("len", Type::Int).or(i32::MAX)])
            .kernel(|inputs| if is_binary(inputs) { inputs.map3(subbytes) } else { inputs.map3(substring) }),
        Function::scalar("left", "The first characters or bytes.")
            .takes([text_or_bytes("str"), param("len", Type::Int)])
            .build(|call| call.call("substring", [call.argument(0), 1.into(), call.argument(1)])),
        Function::scalar("right", "The last characters.")
            .takes([param("str", Type::String), param("len", Type::Int)])
            .nulls(Nulls::Always)
            .kernel(|inputs| inputs.map2(|text, length: i32| substring(text, -length.max(0), length))),
        Function::scalar(
            "substring_index",
            "What precedes a delimiter's n-th occurrence, or follows it if n is negative.",
        )
        .takes([param("str", Type::String), param("delim", Type::String), param("count", Type::Int)])
        .kernel(|inputs| inputs.map3(substring_index)),
        Function::scalar("split_part", "One of the parts between delimiters, counted from 1 or back from -1.")
            .takes([param("str", Type::String), param("delimiter", Type::String), param("partNum", Type::Int)])
            .nulls(Nulls::Always)
            .kernel(|inputs| inputs.map3(split_part)),
        Function::scalar("overlay", "A string or bytes, with others in place of those at a position.")
            .takes([
                text_or_bytes("input"),
                text_or_bytes("replace"),
                param("pos", Type::Int),
                param("len", Type::Int).or(-1),
            ])
            .build(build_overlay)
            .kernel(overlay),
    ]
}

pub fn is_binary(inputs: &Inputs) -> bool {
    *inputs.type_of(0) == Type::Binary
}

/// Occurrences may overlap.
fn substring_index<'a>(text: &'a str, delimiter: &str, count: i32) -> &'a str {
    let (Some(first), Some(last)) = (delimiter.chars().next(), delimiter.chars().next_back()) else { return "" };
    let Some(skipped) = (count.unsigned_abs() as usize).checked_sub(1) else { return "" };
    if count > 0 {
        let next = |start: &usize| Some(start + first.len_utf8() + text[start + first.len_utf8()..].find(delimiter)?);
        std::iter::successors(text.find(delimiter), next).nth(skipped).map_or(text, |start| &text[..start])
    } else {
        let next = |start: &usize| text[..start + delimiter.len() - last.len_utf8()].rfind(delimiter);
        let found = std::iter::successors(text.rfind(delimiter), next).nth(skipped);
        found.map_or(text, |start| &text[start + delimiter.len()..])
    }
}

fn split_part<'a>(text: &'a str, delimiter: &str, number: i32) -> Result<&'a str> {
    let distance = number.unsigned_abs() as usize;
    let part = match number {
        0 => return fail!(INVALID_INDEX_OF_ZERO, "the first part has the number 1, not 0"),
        _ if delimiter.is_empty() => (distance == 1).then_some(text),
        1.. => text.split(delimiter).nth(distance - 1),
        // Splitting from the end would cut `aaa` at `aa` elsewhere.
        _ => text.split(delimiter).count().checked_sub(distance).and_then(|index| text.split(delimiter).nth(index)),
    };
    Ok(part.unwrap_or_default())
}

fn build_overlay(call: &mut Call) -> Result<Expr> {
    if call.type_of(0) != call.type_of(1) {
        return fail!(DATA_DIFF_TYPES, "`overlay` cannot mix a string and bytes");
    }
    call.run(call.type_of(0).clone())
}

/// A negative length stands for the replacement's.
fn overlay(inputs: &Inputs) -> Result<ArrayRef> {
    let resumption = |position: i32, length: i32, of_replacement: usize| {
        position.wrapping_add(if length < 0 { of_replacement as i32 } else { length })
    };
    if is_binary(inputs) {
        return inputs.map4(|bytes: &[u8], replacement: &[u8], position: i32, length: i32| {
            let after = subbytes(bytes, resumption(position, length, replacement.len()), i32::MAX);
            let parts = [subbytes(bytes, 1, position.wrapping_sub(1)), replacement, after];
            check_length(parts.iter().map(|part| part.len()).sum()).map(|()| parts.concat())
        });
    }
    inputs.map4(|text: &str, replacement: &str, position: i32, length: i32| {
        let after = substring(text, resumption(position, length, count(replacement)), i32::MAX);
        let parts = [substring(text, 1, position.wrapping_sub(1)), replacement, after];
        check_length(parts.iter().map(|part| part.len()).sum()).map(|()| parts.concat())
    })
}
