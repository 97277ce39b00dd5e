//! Literals as SQL.

use arrow::datatypes::Date32Type;
use itertools::Itertools;
use unskew_dialect::{type_name, written};

use crate::error::{Result, given, invalid, unsupported, variant};
use crate::proto::expression::Literal;
use crate::proto::expression::literal::LiteralType::*;
use crate::types;

pub fn literal(value: &Literal) -> Result<std::string::String> {
    let cast = |text: &str, to: &str| format!("CAST({} AS {to})", written::string(text));
    let sql = match given(&value.literal_type)? {
        Null(of) => match types::from_proto(of)? {
            arrow::datatypes::DataType::Null => "NULL".to_owned(),
            of => format!("CAST(NULL AS {})", type_name(&of)),
        },
        Boolean(flag) => flag.to_string(),
        Byte(number) => format!("{number}Y"),
        Short(number) => format!("{number}S"),
        Integer(number) => number.to_string(),
        Long(number) => format!("{number}L"),
        Float(number) if number.is_finite() => format!("{number:?}F"),
        Double(number) if number.is_finite() => format!("{number:?}D"),
        Float(number) => cast(&number.to_string(), "FLOAT"),
        Double(number) => cast(&number.to_string(), "DOUBLE"),
        Decimal(number)
            if number.value.chars().all(|c| c.is_ascii_digit() || "-.".contains(c))
                && number.value.ends_with(|c: char| c.is_ascii_digit()) =>
        {
            // As in Spark, the type is that of the value's own digits.
            let (whole, decimals) = number.value.split_once('.').unwrap_or((&number.value, ""));
            let (whole, decimals) = (whole.trim_start_matches(['-', '0']).len() as i32, decimals.len() as i32);
            cast(&number.value, &format!("DECIMAL({},{decimals})", (whole + decimals).max(1)))
        }
        Decimal(number) => cast(&number.value, "DECIMAL(38,18)"),
        String(text) => written::string(text),
        Binary(bytes) => format!("X'{:02x}'", bytes.iter().format("")),
        Date(days) => Date32Type::to_naive_date_opt(*days)
            .map_or_else(|| invalid("a date is out of range"), |date| Ok(format!("DATE '{date}'")))?,
        Timestamp(micros) => format!("timestamp_micros({micros}L)"),
        TimestampNtz(micros) => {
            let Some(time) = chrono::DateTime::from_timestamp_micros(*micros) else {
                return invalid("a time is out of range");
            };
            cast(&time.naive_utc().to_string(), "TIMESTAMP_NTZ")
        }
        DayTimeInterval(micros) if micros % 86_400_000_000 == 0 => {
            format!("INTERVAL '{}' DAY", micros / 86_400_000_000)
        }
        DayTimeInterval(micros) => format!("INTERVAL '{micros} microseconds'"),
        YearMonthInterval(months) => format!("INTERVAL '{months}' MONTH"),
        Array(array) => {
            format!("array({})", array.elements.iter().map(literal).collect::<Result<Vec<_>>>()?.join(", "))
        }
        other => return unsupported(format!("literals of type {}", variant(other))),
    };
    Ok(if sql.starts_with('-') { format!("({sql})") } else { sql })
}
