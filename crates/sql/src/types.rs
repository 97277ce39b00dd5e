//! Data types, and lists of columns with their types.

use unskew_plan::{Decimal, Error, Field, Result, Type, UNSUPPORTED_FEATURE, Unit, Units};

use crate::conditions::{
    ARRAY, DATATYPE_MISSING_SIZE, DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION, MAP, STRUCT, UNNAMED, UNSUPPORTED_DATATYPE,
};
use crate::parser::{Mark, Parser};

const UNITS: [(&str, Unit); 6] = [
    ("YEAR", Unit::Year),
    ("MONTH", Unit::Month),
    ("DAY", Unit::Day),
    ("HOUR", Unit::Hour),
    ("MINUTE", Unit::Minute),
    ("SECOND", Unit::Second),
];

impl Parser<'_> {
    pub(crate) fn data_type(&mut self) -> Result<Type> {
        self.nested(|parser| match parser.eat_any(&["ARRAY <", "MAP <", "STRUCT <", "STRUCT <>", "INTERVAL"]) {
            Some("ARRAY <") => {
                let element = parser.data_type()?;
                parser.expect(">")?;
                Ok(Type::array(element, true))
            }
            Some("MAP <") => {
                let key = parser.data_type()?;
                parser.expect(",")?;
                let value = parser.data_type()?;
                parser.expect(">")?;
                Ok(Type::map(key, value, true))
            }
            Some("STRUCT <") => {
                let fields = if parser.is(">") { Vec::new() } else { parser.list(Self::field)? };
                parser.expect(">")?;
                Ok(Type::structure(fields))
            }
            Some("STRUCT <>") => Ok(Type::structure([])),
            Some(_) => parser.interval_type(),
            None => parser.named_type(),
        })
    }

    pub(crate) fn schema(&mut self) -> Result<Vec<Field>> {
        if self.is_any(&["STRUCT <", "STRUCT <>"])
            && let Type::Struct(fields) = self.data_type()?
        {
            return Ok(fields.to_vec());
        }
        self.list(Self::field)
    }

    /// `a: INT NOT NULL COMMENT 'why'`
    fn field(&mut self) -> Result<Field> {
        let name = self.name()?;
        self.eat(":");
        let data_type = self.data_type()?;
        let is_required = self.ahead(1).is("NULL") && self.eat_not()? && self.eat("NULL");
        let comment = self.after("COMMENT", Self::string)?;
        let metadata = comment.map(|comment| serde_json::json!({ "comment": comment }).to_string().into());
        Ok(Field { name, data_type, nullable: !is_required, metadata })
    }

    fn named_type(&mut self) -> Result<Type> {
        let start = self.mark();
        if !self.peek().is_name() {
            return Err(self.unexpected("a type"));
        }
        let name = self.advance().text.to_lowercase();
        let sizes: Vec<i32> = if self.is("(") { self.parenthesized_list(Self::integer)? } else { Vec::new() };
        let data_type = match (name.as_str(), &sizes[..]) {
            ("void", []) => Type::Null,
            ("boolean", []) => Type::Boolean,
            ("tinyint" | "byte", []) => Type::TinyInt,
            ("smallint" | "short", []) => Type::SmallInt,
            ("int" | "integer", []) => Type::Int,
            ("bigint" | "long", []) => Type::BigInt,
            ("float" | "real", []) => Type::Float,
            ("double", []) => Type::Double,
            ("decimal" | "dec" | "numeric", []) => Type::decimal(10, 0),
            ("decimal" | "dec" | "numeric", [precision]) => Type::Decimal(self.decimal_digits(*precision, 0, start)?),
            ("decimal" | "dec" | "numeric", [precision, scale]) => {
                Type::Decimal(self.decimal_digits(*precision, *scale, start)?)
            }
            ("string", []) => Type::String,
            ("char" | "character", [length]) => Type::Char(length.unsigned_abs()),
            ("varchar", [length]) => Type::Varchar(length.unsigned_abs()),
            ("binary", []) => Type::Binary,
            ("date", []) => Type::Date,
            ("variant", []) => Type::Variant,
            ("timestamp", []) if self.eat("WITHOUT TIME ZONE") => Type::TimestampNtz,
            ("timestamp", []) if self.eat("WITH LOCAL TIME ZONE") => Type::Timestamp,
            ("timestamp", []) => self.semantics.timestamp_type(),
            ("timestamp_ltz", []) => Type::Timestamp,
            ("timestamp_ntz", []) => Type::TimestampNtz,
            _ => return Err(self.unknown_type(&name, !sizes.is_empty(), start)),
        };
        if data_type.is_string() && self.eat("COLLATE") && !self.eat("UTF8_BINARY") {
            return Err(self.error(UNSUPPORTED_FEATURE, start, "the only collation is UTF8_BINARY"));
        }
        Ok(data_type)
    }

    fn unknown_type(&self, name: &str, has_sizes: bool, start: Mark) -> Error {
        let (condition, problem) = match name {
            "char" | "character" | "varchar" if !has_sizes => {
                (DATATYPE_MISSING_SIZE, "needs a length, as in VARCHAR(10)")
            }
            "array" if !has_sizes => (ARRAY, "needs the type of its elements, as in ARRAY<INT>"),
            "map" if !has_sizes => (MAP, "needs the types of its keys and values, as in MAP<STRING, INT>"),
            "struct" if !has_sizes => (STRUCT, "needs its fields, as in STRUCT<a: INT>"),
            "time" | "geometry" | "geography" => (UNSUPPORTED_FEATURE, "is not supported"),
            _ => (UNSUPPORTED_DATATYPE, "does not exist"),
        };
        self.error(condition, start, format!("the type {} {problem}", self.text_since(start).to_uppercase()))
    }

    pub(crate) fn decimal_digits(&self, precision: i32, scale: i32, start: Mark) -> Result<Decimal> {
        let (condition, problem) = match (u8::try_from(precision), u8::try_from(scale)) {
            _ if scale > precision => (UNNAMED, "has a scale greater than its precision"),
            (Ok(0), _) => (UNSUPPORTED_FEATURE, "has no digits"),
            (Ok(precision @ ..=Decimal::MAX_PRECISION), Ok(scale)) => return Ok(Decimal { precision, scale }),
            _ => (DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION, "has more than 38 digits"),
        };
        Err(self.error(condition, start, format!("DECIMAL({precision},{scale}) {problem}")))
    }

    fn interval_type(&mut self) -> Result<Type> {
        let start = self.mark();
        let Some(first) = self.eat_unit() else { return Ok(Type::CalendarInterval) };
        let mut last = first;
        if self.eat("TO") {
            last = self.unit()?;
            if first >= last || (first <= Unit::Month) != (last <= Unit::Month) {
                return Err(self.error(UNNAMED, start, format!("there is no interval from {first} to {last}")));
            }
        }
        Ok(if first <= Unit::Month {
            Type::YearMonth(Units { first, last })
        } else {
            Type::DayTime(Units { first, last })
        })
    }

    pub(crate) fn unit(&mut self) -> Result<Unit> {
        self.eat_unit().ok_or_else(|| self.unexpected("YEAR, MONTH, DAY, HOUR, MINUTE or SECOND"))
    }

    fn eat_unit(&mut self) -> Option<Unit> {
        UNITS.into_iter().find(|(spelling, _)| self.eat(spelling)).map(|(_, unit)| unit)
    }
}
