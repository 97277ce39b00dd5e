//! Spark's types. Arrow's cannot say `char(3)` or an interval's fields, and they put the time zone into the type.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// The type of a bare `NULL`, which Spark calls `void`.
    Null,
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal(Decimal),
    String,
    /// Only a table's column or a cast's target has this type. An expression sees a string.
    Char(u32),
    /// As for `Char`.
    Varchar(u32),
    Binary,
    Date,
    /// An instant.
    Timestamp,
    /// A date and a time on the clock, in no zone.
    TimestampNtz,
    /// A time of day, in microseconds. Only Iceberg tables have it.
    Time,
    YearMonth(Units),
    DayTime(Units),
    /// Months, days and microseconds together, as `make_interval` gives them.
    CalendarInterval,
    /// A value that carries its own type, such as parsed JSON.
    Variant,
    Array {
        element: Arc<Type>,
        contains_null: bool,
    },
    Map {
        key: Arc<Type>,
        value: Arc<Type>,
        value_contains_null: bool,
    },
    Struct(Arc<[Field]>),
}

/// A column of a table or a result, or a member of a struct.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub data_type: Type,
    pub nullable: bool,
    /// A JSON object, which holds a comment for example.
    pub metadata: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Decimal {
    pub precision: u8,
    pub scale: u8,
}

/// The fields of an interval, as in `DAY TO MINUTE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Units {
    pub first: Unit,
    pub last: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Unit {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

impl Type {
    pub const YEAR_MONTH: Type = Type::YearMonth(Units { first: Unit::Year, last: Unit::Month });
    pub const DAY_TIME: Type = Type::DayTime(Units { first: Unit::Day, last: Unit::Second });

    pub const fn decimal(precision: u8, scale: u8) -> Self {
        Type::Decimal(Decimal { precision, scale })
    }

    pub fn array(element: Type, contains_null: bool) -> Self {
        Type::Array { element: Arc::new(element), contains_null }
    }

    pub fn map(key: Type, value: Type, value_contains_null: bool) -> Self {
        Type::Map { key: Arc::new(key), value: Arc::new(value), value_contains_null }
    }

    pub fn structure(fields: impl IntoIterator<Item = Field>) -> Self {
        Type::Struct(fields.into_iter().collect())
    }

    pub fn is_integral(&self) -> bool {
        matches!(self, Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt)
    }

    pub fn is_floating(&self) -> bool {
        matches!(self, Type::Float | Type::Double)
    }

    pub fn is_numeric(&self) -> bool {
        self.is_integral() || self.is_floating() || matches!(self, Type::Decimal(_))
    }

    pub fn is_string(&self) -> bool {
        matches!(self, Type::String | Type::Char(_) | Type::Varchar(_))
    }

    pub fn is_timestamp(&self) -> bool {
        matches!(self, Type::Timestamp | Type::TimestampNtz)
    }

    pub fn is_datetime(&self) -> bool {
        self.is_timestamp() || *self == Type::Date
    }

    pub fn is_ansi_interval(&self) -> bool {
        matches!(self, Type::YearMonth(_) | Type::DayTime(_))
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Type::Array { .. } | Type::Map { .. } | Type::Struct(_))
    }

    pub fn is_atomic(&self) -> bool {
        !self.is_nested() && !matches!(self, Type::Null | Type::CalendarInterval)
    }

    /// Whether values can be sorted and compared.
    pub fn is_orderable(&self) -> bool {
        !self.contains(&|part| matches!(part, Type::Map { .. } | Type::CalendarInterval | Type::Variant))
    }

    pub fn has_variant(&self) -> bool {
        self.contains(&|part| *part == Type::Variant)
    }

    /// Whether this type, or one inside it, passes a test.
    pub fn contains(&self, test: &impl Fn(&Type) -> bool) -> bool {
        test(self)
            || match self {
                Type::Array { element, .. } => element.contains(test),
                Type::Map { key, value, .. } => key.contains(test) || value.contains(test),
                Type::Struct(fields) => fields.iter().any(|field| field.data_type.contains(test)),
                _ => false,
            }
    }

    /// The same arrays, maps and structs around other types.
    pub fn map_leaves(&self, change: &impl Fn(&Type) -> Type) -> Type {
        match self {
            Type::Array { element, contains_null } => Type::array(element.map_leaves(change), *contains_null),
            Type::Map { key, value, value_contains_null } => {
                Type::map(key.map_leaves(change), value.map_leaves(change), *value_contains_null)
            }
            Type::Struct(fields) => Type::structure(
                fields.iter().map(|field| Field { data_type: field.data_type.map_leaves(change), ..field.clone() }),
            ),
            leaf => change(leaf),
        }
    }

    /// With strings in place of `char` and `varchar`.
    pub fn without_lengths(&self) -> Type {
        self.map_leaves(&|leaf| if leaf.is_string() { Type::String } else { leaf.clone() })
    }

    /// With NULL allowed at every depth, as in the columns of files.
    pub fn as_nullable(&self) -> Type {
        match self {
            Type::Array { element, .. } => Type::array(element.as_nullable(), true),
            Type::Map { key, value, .. } => Type::map(key.as_nullable(), value.as_nullable(), true),
            Type::Struct(fields) => Type::structure(fields.iter().map(Field::as_nullable)),
            leaf => leaf.clone(),
        }
    }

    /// Whether two types differ at most in nullability and in the letter case of their fields.
    pub fn is_same(&self, other: &Type) -> bool {
        self.matches(other, &|a, b| a.to_lowercase() == b.to_lowercase())
    }

    /// Whether two types differ at most in nullability and in the names of their fields.
    pub fn has_same_shape(&self, other: &Type) -> bool {
        self.matches(other, &|_, _| true)
    }

    fn matches(&self, other: &Type, same_name: &impl Fn(&str, &str) -> bool) -> bool {
        match (self, other) {
            (Type::Array { element: a, .. }, Type::Array { element: b, .. }) => a.matches(b, same_name),
            (Type::Map { key, value, .. }, Type::Map { key: other_key, value: other_value, .. }) => {
                key.matches(other_key, same_name) && value.matches(other_value, same_name)
            }
            (Type::Struct(a), Type::Struct(b)) => {
                let is_alike = |(a, b): (&Field, &Field)| {
                    same_name(&a.name, &b.name) && a.data_type.matches(&b.data_type, same_name)
                };
                a.len() == b.len() && a.iter().zip(b.iter()).all(is_alike)
            }
            _ => self == other,
        }
    }

    /// As messages and column names spell it: `ARRAY<STRUCT<a: INT>>`.
    pub fn sql(&self) -> String {
        match self {
            Type::Array { element, .. } => format!("ARRAY<{}>", element.sql()),
            Type::Map { key, value, .. } => format!("MAP<{}, {}>", key.sql(), value.sql()),
            Type::Struct(fields) => {
                let field = |field: &Field| {
                    let constraint = if field.nullable { "" } else { " NOT NULL" };
                    format!("{}: {}{constraint}", quoted(&field.name), field.data_type.sql())
                };
                format!("STRUCT<{}>", fields.iter().map(field).join(", "))
            }
            leaf => leaf.to_string().to_uppercase(),
        }
    }
}

/// As `typeof` and `DESCRIBE` spell it: `array<struct<a:int>>`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Null => f.write_str("void"),
            Type::Boolean => f.write_str("boolean"),
            Type::TinyInt => f.write_str("tinyint"),
            Type::SmallInt => f.write_str("smallint"),
            Type::Int => f.write_str("int"),
            Type::BigInt => f.write_str("bigint"),
            Type::Float => f.write_str("float"),
            Type::Double => f.write_str("double"),
            Type::Decimal(Decimal { precision, scale }) => write!(f, "decimal({precision},{scale})"),
            Type::String => f.write_str("string"),
            Type::Char(length) => write!(f, "char({length})"),
            Type::Varchar(length) => write!(f, "varchar({length})"),
            Type::Binary => f.write_str("binary"),
            Type::Date => f.write_str("date"),
            Type::Timestamp => f.write_str("timestamp"),
            Type::TimestampNtz => f.write_str("timestamp_ntz"),
            Type::Time => f.write_str("time(6)"),
            Type::YearMonth(units) | Type::DayTime(units) => write!(f, "interval {units}"),
            Type::CalendarInterval => f.write_str("interval"),
            Type::Variant => f.write_str("variant"),
            Type::Array { element, .. } => write!(f, "array<{element}>"),
            Type::Map { key, value, .. } => write!(f, "map<{key},{value}>"),
            Type::Struct(fields) => {
                let fields = fields.iter().map(|field| format!("{}:{}", field.name, field.data_type));
                write!(f, "struct<{}>", fields.format(","))
            }
        }
    }
}

impl Field {
    pub fn new(name: impl Into<String>, data_type: Type, nullable: bool) -> Self {
        Self { name: name.into(), data_type, nullable, metadata: None }
    }

    pub fn as_nullable(&self) -> Field {
        Field { data_type: self.data_type.as_nullable(), nullable: true, ..self.clone() }
    }
}

impl Decimal {
    pub const MAX_PRECISION: u8 = 38;
    /// What a string becomes where any decimal would do.
    pub const SYSTEM_DEFAULT: Decimal = Decimal { precision: 38, scale: 18 };

    /// The smallest decimal that Spark takes to hold every value of a numeric type.
    pub fn holding(data_type: &Type) -> Option<Decimal> {
        let (precision, scale) = match data_type {
            Type::TinyInt => (3, 0),
            Type::SmallInt => (5, 0),
            Type::Int => (10, 0),
            Type::BigInt => (20, 0),
            Type::Float => (14, 7),
            Type::Double => (30, 15),
            Type::Decimal(decimal) => return Some(*decimal),
            _ => return None,
        };
        Some(Decimal { precision, scale })
    }

    /// The digits before the point.
    pub fn whole_digits(self) -> u8 {
        self.precision - self.scale
    }

    /// Whether every value of `other` fits, exactly.
    pub fn holds(self, other: Decimal) -> bool {
        self.whole_digits() >= other.whole_digits() && self.scale >= other.scale
    }
}

impl Units {
    pub const fn only(unit: Unit) -> Self {
        Self { first: unit, last: unit }
    }

    /// The fields of both.
    pub fn merged(self, other: Units) -> Units {
        Units { first: self.first.min(other.first), last: self.last.max(other.last) }
    }
}

impl fmt::Display for Units {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.first == self.last { self.first.fmt(f) } else { write!(f, "{} to {}", self.first, self.last) }
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Unit::Year => "year",
            Unit::Month => "month",
            Unit::Day => "day",
            Unit::Hour => "hour",
            Unit::Minute => "minute",
            Unit::Second => "second",
        })
    }
}

/// A name in backticks, unless it is a plain word.
pub fn quoted(name: &str) -> String {
    let is_word = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if is_word && name.starts_with(|letter: char| !letter.is_ascii_digit()) {
        return name.to_owned();
    }
    format!("`{}`", name.replace('`', "``"))
}
