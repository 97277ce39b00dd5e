//! The paths of `get_json_object`, such as `$.orders[*].id`, and what they select.
//!
//! Spark follows Hive, whose `[*]` is irregular. In `{"a":[{"b":"x"},{"c":1}]}`, `$.a[*]` is the array, but `$.a[*].b`,
//! which finds one value, is `"x"`: without brackets, and unlike `$.a[0].b` with its quotes.

use unskew_records::json::escapes::Escapes;
use unskew_records::json::tape::{Id, Kind, Tape};

use super::documents::ROOT;

#[derive(Debug, PartialEq)]
enum Step {
    Member(String),
    Element(usize),
    EachElement,
}

pub struct Path(Vec<Step>);

impl Path {
    /// `None` is a path that selects nothing. Spark takes a broken one so too, and also `.*`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut rest = text.strip_prefix('$')?;
        let mut steps = Vec::new();
        while !rest.trim_start().is_empty() {
            let (step, after) = step(rest)?;
            steps.push(step);
            rest = after;
        }
        Some(Self(steps))
    }

    /// Writes what the path selects into an empty text, and says whether there was anything.
    pub fn select(&self, tape: &Tape, out: &mut String) -> bool {
        Selection { tape, out }.write(ROOT, &self.0, Style::PLAIN)
    }
}

fn step(text: &str) -> Option<(Step, &str)> {
    if text.starts_with(".*") || text.trim_start().starts_with("['*']") {
        return None;
    }
    let member = |name: &str| (!name.is_empty()).then(|| Step::Member(name.to_owned()));
    if let Some(rest) = text.strip_prefix('.').map(str::trim_start) {
        let (name, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        return Some((member(name)?, rest));
    }
    if let Some(rest) = text.trim_start().strip_prefix("['") {
        let (name, rest) = rest.trim_start().split_once('\'')?;
        return Some((member(name)?, rest.strip_prefix(']')?));
    }
    match text.strip_prefix('[')?.split_once(']')? {
        ("*", rest) => Some((Step::EachElement, rest)),
        (digits, _) if digits.contains('+') => None,
        (digits, rest) => Some((Step::Element(digits.trim_start().parse().ok()?), rest)),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// A string goes without its quotes.
    Bare,
    Quoted,
    /// An array gives its elements, at any depth.
    Flattened,
}

#[derive(Clone, Copy)]
struct Style {
    form: Form,
    escapes: Escapes,
}

impl Style {
    const PLAIN: Style = Style { form: Form::Bare, escapes: Escapes::UpperAndPairs };

    fn with(self, form: Form) -> Self {
        Self { form, ..self }
    }
}

/// Writes a value as `json_tuple` gives it.
pub fn write_value(tape: &Tape, value: Id, out: &mut String) {
    Selection { tape, out }.write(value, &[], Style::PLAIN);
}

struct Selection<'a> {
    tape: &'a Tape<'a>,
    out: &'a mut String,
}

impl Selection<'_> {
    /// Whether the steps lead to anything.
    fn write(&mut self, value: Id, steps: &[Step], style: Style) -> bool {
        let tape = self.tape;
        match (tape.kind(value), steps) {
            (Kind::Text | Kind::EscapedText, []) if style.form == Form::Bare => {
                self.out.push_str(tape.string(value, &mut String::new()).unwrap_or_default());
                true
            }
            (Kind::Array, []) if style.form == Form::Flattened => self.elements(value, &[], style) > 0,
            (_, []) => {
                self.separate();
                tape.rewrite(value, style.escapes, self.out);
                true
            }
            (Kind::Object, [Step::Member(name), rest @ ..]) => {
                let mut scratch = String::new();
                let mut named = tape.members(value).filter(|(key, _)| tape.string(*key, &mut scratch) == Some(name));
                named.any(|(_, member)| tape.kind(member) != Kind::Null && self.write(member, rest, style))
            }
            (Kind::Array, [Step::Element(index), rest @ ..]) => {
                let style = if rest.first() == Some(&Step::EachElement) { style.with(Form::Quoted) } else { style };
                tape.elements(value).nth(*index).is_some_and(|element| self.write(element, rest, style))
            }
            (Kind::Array, [Step::EachElement, Step::EachElement, rest @ ..]) => {
                self.array(value, rest, style.with(Form::Flattened)) > 0
            }
            (Kind::Array, [Step::EachElement, rest @ ..]) if style.form == Form::Quoted => {
                self.array(value, rest, style) > 0
            }
            (Kind::Array, [Step::EachElement, rest @ ..]) => self.array_if_several(value, rest, style),
            _ => false,
        }
    }

    /// In how many of an array's elements the steps lead to anything.
    fn elements(&mut self, array: Id, steps: &[Step], style: Style) -> usize {
        self.tape.elements(array).filter(|element| self.write(*element, steps, style)).count()
    }

    fn array(&mut self, array: Id, steps: &[Step], style: Style) -> usize {
        self.separate();
        self.out.push('[');
        let found = self.elements(array, steps, style);
        self.out.push(']');
        found
    }

    fn array_if_several(&mut self, array: Id, steps: &[Step], style: Style) -> bool {
        let form = if style.form == Form::Bare { Form::Quoted } else { style.form };
        let mut inner = String::new();
        let found =
            Selection { tape: self.tape, out: &mut inner }.array(array, steps, Style { form, escapes: Escapes::Upper });
        if found > 0 {
            self.separate();
            self.out.push_str(if found == 1 { &inner[1..inner.len() - 1] } else { &inner });
        }
        found > 0
    }

    fn separate(&mut self) {
        if !self.out.is_empty() && !self.out.ends_with('[') {
            self.out.push(',');
        }
    }
}
