//! JSON values as a flat list of tokens that point into their text.
//!
//! `{"a":[1,2]}` is five tokens: the object, `a`, the array, `1` and `2`. The object and the array know where they end.

use unskew_values::spelling::{parse_float, write_float};

use super::escapes::{Escapes, unescape, write_string};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    True,
    False,
    Whole,
    /// A number with a point or an exponent.
    Fraction,
    /// A bare `NaN` or infinity.
    NonFinite,
    Text,
    /// Text with backslashes.
    EscapedText,
    Array,
    Object,
}

/// A token's place on the tape.
pub type Id = u32;

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    /// Where it is written. Text is without its quotes.
    pub start: u32,
    pub end: u32,
    /// The first token that is no part of this one.
    pub next: Id,
}

pub struct Tape<'a> {
    pub text: &'a str,
    pub tokens: Vec<Token>,
}

impl<'a> Tape<'a> {
    pub fn kind(&self, id: Id) -> Kind {
        self.tokens[id as usize].kind
    }

    pub fn written(&self, id: Id) -> &'a str {
        let token = self.tokens[id as usize];
        &self.text[token.start as usize..token.end as usize]
    }

    /// The value of a text token. `scratch` is room to take its escapes out.
    pub fn string<'s>(&self, id: Id, scratch: &'s mut String) -> Option<&'s str>
    where
        'a: 's,
    {
        let mut rest = self.written(id);
        match self.kind(id) {
            Kind::Text => return Some(rest),
            Kind::EscapedText => scratch.clear(),
            _ => return None,
        }
        while let Some((plain, escaped)) = rest.split_once('\\') {
            let (character, length) = unescape(escaped)?;
            scratch.push_str(plain);
            // The JVM writes half of a surrogate pair as `?`.
            scratch.push(character.unwrap_or('?'));
            rest = &escaped[length..];
        }
        scratch.push_str(rest);
        Some(scratch)
    }

    /// The elements of an array. For an object, its keys and values in turn.
    pub fn elements(&self, id: Id) -> impl Iterator<Item = Id> + Clone {
        let end = self.tokens[id as usize].next;
        let inside = move |id: Id| (id < end).then_some(id);
        std::iter::successors(inside(id + 1), move |id| inside(self.tokens[*id as usize].next))
    }

    /// The key and value of each member of an object.
    pub fn members(&self, id: Id) -> impl Iterator<Item = (Id, Id)> {
        self.elements(id).step_by(2).map(|key| (key, key + 1))
    }

    /// Adds an array whose only element is a copy of a value.
    pub fn enclose(&mut self, id: Id) -> Id {
        let value = self.tokens[id as usize];
        let array = self.tokens.len() as Id;
        let shift = array + 1 - id;
        self.tokens.push(Token { kind: Kind::Array, next: value.next + shift, ..value });
        self.tokens.extend_from_within(id as usize..value.next as usize);
        for copy in &mut self.tokens[array as usize + 1..] {
            copy.next += shift;
        }
        array
    }

    /// Writes a value anew, without spaces and with the JVM's numbers.
    pub fn rewrite(&self, id: Id, escapes: Escapes, out: &mut String) {
        match self.kind(id) {
            Kind::Whole if let Ok(number) = self.written(id).parse::<i128>() => out.push_str(&number.to_string()),
            Kind::Fraction if let Some(number) = parse_float::<f64>(self.written(id)) => write_number(out, number),
            Kind::NonFinite if let Some(number) = non_finite(self.written(id)) => write_number(out, number.into()),
            Kind::Text | Kind::EscapedText => {
                write_string(out, self.string(id, &mut String::new()).unwrap_or_default(), escapes);
            }
            kind @ (Kind::Array | Kind::Object) => {
                let is_object = kind == Kind::Object;
                out.push(if is_object { '{' } else { '[' });
                for (index, element) in self.elements(id).enumerate() {
                    if index > 0 {
                        out.push(if is_object && index % 2 == 1 { ':' } else { ',' });
                    }
                    self.rewrite(element, escapes, out);
                }
                out.push(if is_object { '}' } else { ']' });
            }
            _ => out.push_str(self.written(id)),
        }
    }
}

pub fn non_finite(word: &str) -> Option<f32> {
    match word {
        "NaN" => Some(f32::NAN),
        "Infinity" | "+Infinity" | "+INF" => Some(f32::INFINITY),
        "-Infinity" | "-INF" => Some(f32::NEG_INFINITY),
        _ => None,
    }
}

/// JSON has no NaN or infinity, so they are written as strings.
fn write_number(out: &mut String, number: f64) {
    let quote = if number.is_finite() { "" } else { "\"" };
    out.push_str(quote);
    write_float(out, number);
    out.push_str(quote);
}

/// A line, or whatever else holds one value.
pub struct Record<'a> {
    pub text: &'a str,
    /// `None` if the syntax is broken.
    pub value: Option<Id>,
    /// Whether more follows the value, which Spark passes over.
    pub has_more: bool,
}

impl Record<'_> {
    /// An object is a row, and so is each object of an array. `None` means that the record is something else.
    pub fn rows(&self, tape: &Tape) -> Option<impl Iterator<Item = Id>> {
        let value = self.value?;
        let is_array = tape.kind(value) == Kind::Array;
        let elements = is_array.then(|| tape.elements(value)).into_iter().flatten();
        let rows = elements.chain((!is_array).then_some(value));
        rows.clone().all(|row| tape.kind(row) == Kind::Object).then_some(rows)
    }
}
