//! Finds the type that all JSON values of a field fit. Where kinds are mixed, that is a string.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field};
use unskew_values::spelling::Digits;

use super::tape::{Id, Kind, Tape, non_finite};
use crate::numbers::Numbers;
use crate::options::Options;
use crate::times::{TimeInference, TimeOptions, TimeReader, instant_type};
use crate::values::wider_number;

/// Plans, schemas and kernels all recurse into a type.
const MAX_NESTING: usize = 100;

/// What has been seen of a field.
#[derive(Default)]
pub enum Shape {
    #[default]
    Null,
    Scalar(DataType),
    /// The command line's numbers, whose type must hold each of them exactly.
    Numbers(Numbers),
    /// The strings `"NaN"` and `"Infinity"`, which among numbers are numbers.
    NonFiniteWord,
    Array(Box<Shape>),
    Struct(BTreeMap<String, Shape>),
}

const STRING: Shape = Shape::Scalar(DataType::Utf8View);

pub enum Rules {
    Spark(Box<SparkRules>),
    /// No value may change or be left out.
    Exact,
}

pub struct SparkRules {
    primitives_as_strings: bool,
    prefers_decimals: bool,
    drops_null_fields: bool,
    /// Under `inferTimestamp`.
    instants: Option<TimeInference>,
    /// Spark 2 also took for a timestamp what a cast reads and has no zone, whatever the pattern.
    legacy_instants: Option<TimeReader>,
}

impl Shape {
    pub fn merge(&mut self, other: Shape) {
        match (&mut *self, other) {
            (_, Shape::Null) | (Shape::NonFiniteWord, Shape::NonFiniteWord) => {}
            (Shape::Null, other) => *self = other,
            (Shape::Scalar(a), Shape::Scalar(b)) if *a == b => {}
            (Shape::Scalar(a), Shape::Scalar(b)) if a.is_numeric() && b.is_numeric() => *a = wider_number(a, &b),
            (Shape::Scalar(a), Shape::Scalar(b)) if a.is_temporal() && b.is_temporal() => *a = instant_type(),
            (Shape::Numbers(a), Shape::Numbers(b)) => a.merge(b),
            (Shape::Numbers(numbers), Shape::NonFiniteWord) => numbers.merge(Numbers::of("NaN")),
            (Shape::NonFiniteWord, numbers @ Shape::Numbers(_)) => {
                *self = numbers;
                self.merge(Shape::NonFiniteWord);
            }
            (Shape::Array(a), Shape::Array(b)) => a.merge(*b),
            (Shape::Struct(a), Shape::Struct(b)) => {
                for (name, shape) in b {
                    a.entry(name).or_default().merge(shape);
                }
            }
            _ => *self = STRING,
        }
    }
}

impl Rules {
    /// Widens `shape` to take in one more value.
    pub fn observe(&self, shape: &mut Shape, tape: &Tape, value: Id, depth: usize) -> Result<(), String> {
        if depth > MAX_NESTING {
            return Err(format!("a record is nested deeper than the limit of {MAX_NESTING}"));
        }
        let kind = tape.kind(value);
        match (&*shape, kind) {
            (Shape::Scalar(DataType::Utf8View), _) => return Ok(()),
            (Shape::Null, Kind::Array) => *shape = Shape::Array(Box::default()),
            (Shape::Null, Kind::Object) => *shape = Shape::Struct(BTreeMap::new()),
            _ => {}
        }
        match (shape, kind) {
            (Shape::Array(elements), Kind::Array) => {
                tape.elements(value).try_for_each(|element| self.observe(elements, tape, element, depth + 1))?;
            }
            (Shape::Struct(fields), Kind::Object) => {
                let mut scratch = String::new();
                for (key, member) in tape.members(value) {
                    let name = tape.string(key, &mut scratch).unwrap_or_default();
                    match fields.get_mut(name) {
                        Some(field) => self.observe(field, tape, member, depth + 1)?,
                        None => self.observe(fields.entry(name.to_owned()).or_default(), tape, member, depth + 1)?,
                    }
                }
            }
            (shape, _) => shape.merge(self.scalar(tape, value)),
        }
        Ok(())
    }

    fn scalar(&self, tape: &Tape, value: Id) -> Shape {
        let written = tape.written(value);
        match (self, tape.kind(value)) {
            (_, Kind::Null) => Shape::Null,
            (_, Kind::Array | Kind::Object) => STRING,
            (Rules::Spark(rules), Kind::Text | Kind::EscapedText) => {
                rules.text(tape.string(value, &mut String::new()).unwrap_or_default())
            }
            (Rules::Spark(rules), _) if rules.primitives_as_strings => STRING,
            (_, Kind::True | Kind::False) => Shape::Scalar(DataType::Boolean),
            (Rules::Spark(rules), kind) => Shape::Scalar(rules.number(kind, written)),
            (Rules::Exact, Kind::Text) if non_finite(written).is_some() => Shape::NonFiniteWord,
            (Rules::Exact, Kind::Text | Kind::EscapedText) => STRING,
            (Rules::Exact, _) => Shape::Numbers(Numbers::of(written)),
        }
    }

    /// The fields in name order. Spark leaves out those without a name, and structs without fields.
    pub fn fields(&self, shapes: BTreeMap<String, Shape>) -> Vec<Field> {
        let named = shapes.into_iter().filter(|(name, _)| !name.is_empty() || matches!(self, Rules::Exact));
        named.filter_map(|(name, shape)| Some(Field::new(name, self.data_type(shape)?, true))).collect()
    }

    /// `None` where Spark would leave the field out.
    pub fn data_type(&self, shape: Shape) -> Option<DataType> {
        match (self, shape) {
            (Rules::Spark(rules), Shape::Null) if rules.drops_null_fields => None,
            (_, Shape::Null | Shape::NonFiniteWord) => Some(DataType::Utf8View),
            (_, Shape::Scalar(data_type)) => Some(data_type),
            (_, Shape::Numbers(numbers)) => Some(numbers.data_type().unwrap_or(DataType::Utf8View)),
            (_, Shape::Array(elements)) => Some(DataType::new_list(self.data_type(*elements)?, true)),
            (Rules::Exact, Shape::Struct(fields)) if fields.is_empty() => Some(DataType::Utf8View),
            (_, Shape::Struct(fields)) => {
                let fields = self.fields(fields);
                (!fields.is_empty()).then(|| DataType::Struct(fields.into()))
            }
        }
    }
}

impl SparkRules {
    /// Without `times`, no text is taken for a timestamp.
    pub fn take(options: &mut Options, times: Option<&TimeOptions>) -> datafusion_common::Result<Self> {
        let infers_instants = options.flag("inferTimestamp")?.unwrap_or(false);
        let times = times.filter(|_| infers_instants);
        Ok(Self {
            primitives_as_strings: options.flag("primitivesAsString")?.unwrap_or(false),
            prefers_decimals: options.flag("prefersDecimal")?.unwrap_or(false),
            drops_null_fields: options.flag("dropFieldIfAllNull")?.unwrap_or(false),
            instants: times.map(TimeOptions::inference).transpose()?,
            legacy_instants: times.filter(|it| it.is_legacy()).map(|it| it.strict_reader(None)).transpose()?,
        })
    }

    fn text(&self, text: &str) -> Shape {
        if text.is_empty() {
            return Shape::Null;
        }
        if self.prefers_decimals
            && let Some(digits) = Digits::parse(&text.replace(',', ""))
            && digits.scale() <= digits.precision()
            && let Some(decimal) = decimal_type(digits)
        {
            return Shape::Scalar(decimal);
        }
        let by_legacy = || self.legacy_instants.as_ref()?.clock(text).map(|_| instant_type());
        self.instants
            .as_ref()
            .and_then(|instants| instants.type_of(text).or_else(by_legacy))
            .map_or(STRING, Shape::Scalar)
    }

    fn number(&self, kind: Kind, written: &str) -> DataType {
        if kind == Kind::Whole && written.parse::<i64>().is_ok() {
            return DataType::Int64;
        }
        let is_exact = kind == Kind::Whole || self.prefers_decimals;
        is_exact.then(|| decimal_type(Digits::parse(written)?)).flatten().unwrap_or(DataType::Float64)
    }
}

fn decimal_type(digits: Digits) -> Option<DataType> {
    let precision = digits.precision().max(digits.scale());
    (precision <= 38 && digits.scale() >= 0).then(|| DataType::Decimal128(precision as u8, digits.scale() as i8))
}
