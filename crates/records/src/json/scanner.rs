//! Checks the syntax of JSON values, and puts their tokens on a tape.

use std::ops::Range;

use datafusion_common::Result;
use serde::{Deserialize, Serialize};

use super::escapes::unescape;
use super::tape::{Id, Kind, Tape, Token};
use crate::options::Options;

/// As in Spark, a record that nests deeper is malformed.
const MAX_DEPTH: usize = 1000;

const WORDS: [(&str, Kind); 9] = [
    ("null", Kind::Null),
    ("true", Kind::True),
    ("false", Kind::False),
    ("NaN", Kind::NonFinite),
    ("Infinity", Kind::NonFinite),
    ("+Infinity", Kind::NonFinite),
    ("-Infinity", Kind::NonFinite),
    ("+INF", Kind::NonFinite),
    ("-INF", Kind::NonFinite),
];

/// What is read besides standard JSON.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Allowances {
    pub comments: bool,
    pub unquoted_keys: bool,
    pub single_quotes: bool,
    pub leading_zeros: bool,
    pub non_finite_numbers: bool,
    pub any_escape: bool,
    pub control_characters: bool,
    pub lone_surrogates: bool,
}

impl Allowances {
    pub fn take(options: &mut Options) -> Result<Self> {
        Ok(Self {
            comments: options.flag("allowComments")?.unwrap_or(false),
            unquoted_keys: options.flag("allowUnquotedFieldNames")?.unwrap_or(false),
            single_quotes: options.flag("allowSingleQuotes")?.unwrap_or(true),
            leading_zeros: options.flag("allowNumericLeadingZeros")?.unwrap_or(false),
            non_finite_numbers: options.flag("allowNonNumericNumbers")?.unwrap_or(true),
            any_escape: options.flag("allowBackslashEscapingAnyCharacter")?.unwrap_or(false),
            control_characters: options.flag("allowUnquotedControlChars")?.unwrap_or(false),
            lone_surrogates: true,
        })
    }
}

pub enum Scanned {
    Value(Id),
    /// Only spaces and comments were left.
    Nothing,
    Broken,
}

pub struct Scanner<'a> {
    pub tape: Tape<'a>,
    allowed: Allowances,
    /// The text up to the end of the part that is being read.
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, allowed: Allowances) -> Self {
        Self { tape: Tape { text, tokens: Vec::new() }, allowed, bytes: text.as_bytes(), at: 0 }
    }

    /// Forgets the tokens so far, and goes on with another text.
    pub fn restart(&mut self, text: &'a str) {
        self.tape.text = text;
        self.tape.tokens.clear();
        self.focus(0..text.len());
    }

    /// Goes on with one part of the text.
    pub fn focus(&mut self, part: Range<usize>) {
        self.bytes = &self.tape.text.as_bytes()[..part.end];
        self.at = part.start;
    }

    /// After a broken value, this is where it broke.
    pub fn position(&self) -> usize {
        self.at
    }

    pub fn is_at_end(&mut self) -> bool {
        self.peek().is_none()
    }

    pub fn next_value(&mut self) -> Scanned {
        if self.is_at_end() {
            return Scanned::Nothing;
        }
        let first = self.tape.tokens.len();
        if self.value(0).is_some() {
            return Scanned::Value(first as Id);
        }
        self.tape.tokens.truncate(first);
        Scanned::Broken
    }

    fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at..]
    }

    /// The next byte after spaces and comments.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                b'/' if let Some(length) = self.comment() => self.at += length,
                byte => return Some(byte),
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn comment(&self) -> Option<usize> {
        match self.rest() {
            _ if !self.allowed.comments => None,
            [b'/', b'/', rest @ ..] => Some(2 + memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())),
            [b'/', b'*', rest @ ..] => Some(4 + memchr::memmem::find(rest, b"*/")?),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn take(&mut self, mark: u8) -> bool {
        let is_next = self.peek() == Some(mark);
        self.at += usize::from(is_next);
        is_next
    }

    /// Adds a token that ends at the current position.
    #[inline]
    fn push(&mut self, kind: Kind, start: usize) {
        let next = self.tape.tokens.len() as Id + 1;
        self.tape.tokens.push(Token { kind, start: start as u32, end: self.at as u32, next });
    }

    fn value(&mut self, depth: usize) -> Option<()> {
        match self.peek()? {
            b'{' => self.container(Kind::Object, b'}', depth),
            b'[' => self.container(Kind::Array, b']', depth),
            b'"' | b'\'' => self.string(),
            _ if matches!(self.rest(), [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]) => self.number(),
            _ => self.word(),
        }
    }

    fn container(&mut self, kind: Kind, closing: u8, depth: usize) -> Option<()> {
        if depth == MAX_DEPTH {
            return None;
        }
        let id = self.tape.tokens.len();
        self.push(kind, self.at);
        self.at += 1;
        let mut is_first = true;
        while !self.take(closing) {
            (is_first || self.take(b',')).then_some(())?;
            is_first = false;
            if kind == Kind::Object {
                self.key()?;
                self.take(b':').then_some(())?;
            }
            self.value(depth + 1)?;
        }
        self.tape.tokens[id].end = self.at as u32;
        self.tape.tokens[id].next = self.tape.tokens.len() as Id;
        Some(())
    }

    fn key(&mut self) -> Option<()> {
        if matches!(self.peek()?, b'"' | b'\'') {
            return self.string();
        }
        let start = self.at;
        let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_$@#*+-".contains(byte);
        self.at += self.rest().iter().take_while(is_in_name).count();
        (self.allowed.unquoted_keys && self.at > start).then(|| self.push(Kind::Text, start))
    }

    #[inline]
    fn string(&mut self) -> Option<()> {
        let quote = self.bytes[self.at];
        if quote == b'\'' && !self.allowed.single_quotes {
            return None;
        }
        self.at += 1;
        let start = self.at;
        let mut kind = Kind::Text;
        loop {
            self.at += self.rest().iter().position(|byte| *byte == quote || *byte == b'\\' || *byte < b' ')?;
            match self.bytes[self.at] {
                b'\\' => {
                    kind = Kind::EscapedText;
                    self.at += 1 + self.escape_length()?;
                }
                byte if byte == quote => break,
                _ if self.allowed.control_characters => self.at += 1,
                _ => return None,
            }
        }
        self.push(kind, start);
        self.at += 1;
        Some(())
    }

    #[cold]
    fn escape_length(&self) -> Option<usize> {
        let escaped = &self.tape.text[self.at + 1..self.bytes.len()];
        let (character, length) = unescape(escaped)?;
        let is_allowed = match escaped.as_bytes()[0] {
            b'u' => character.is_some() || self.allowed.lone_surrogates,
            b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => true,
            b'\'' if self.allowed.single_quotes => true,
            _ => self.allowed.any_escape,
        };
        is_allowed.then_some(length)
    }

    fn number(&mut self) -> Option<()> {
        let start = self.at;
        self.take_any(b"-");
        if matches!(self.rest(), [b'0', b'0'..=b'9', ..]) && !self.allowed.leading_zeros {
            return None;
        }
        self.digits()?;
        let whole_end = self.at;
        if self.take_any(b".") {
            self.digits()?;
        }
        if self.take_any(b"eE") {
            self.take_any(b"+-");
            self.digits()?;
        }
        self.push(if self.at == whole_end { Kind::Whole } else { Kind::Fraction }, start);
        Some(())
    }

    /// Unlike `take`, this allows no spaces before the mark.
    fn take_any(&mut self, marks: &[u8]) -> bool {
        let is_next = self.rest().first().is_some_and(|byte| marks.contains(byte));
        self.at += usize::from(is_next);
        is_next
    }

    fn digits(&mut self) -> Option<()> {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        (count > 0).then_some(())
    }

    fn word(&mut self) -> Option<()> {
        let start = self.at;
        let (word, kind) = WORDS.iter().find(|(word, _)| self.rest().starts_with(word.as_bytes()))?;
        self.at += word.len();
        (*kind != Kind::NonFinite || self.allowed.non_finite_numbers).then(|| self.push(*kind, start))
    }
}
