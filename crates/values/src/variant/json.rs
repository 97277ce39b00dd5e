//! A variant as JSON text.

use std::fmt::Write;

use base64::Engine;
use parquet_variant::Variant;

use super::scalars::{days, decimal_digits, micros};
use crate::spelling::{Zone, write_clock, write_date, write_decimal, write_float, write_shifted_clock};

/// Instants are written in the zone, with their offsets.
#[recursive::recursive]
pub fn write_json(out: &mut String, value: &Variant, zone: Zone) {
    match value {
        Variant::Object(object) => {
            out.push('{');
            for (position, (key, member)) in object.iter().enumerate() {
                let separator = if position > 0 { "," } else { "" };
                let _ = write!(out, "{separator}{}:", serde_json::Value::from(key));
                write_json(out, &member, zone);
            }
            out.push('}');
        }
        Variant::List(list) => {
            out.push('[');
            for (position, element) in list.iter().enumerate() {
                out.push_str(if position > 0 { "," } else { "" });
                write_json(out, &element, zone);
            }
            out.push(']');
        }
        Variant::Null => out.push_str("null"),
        Variant::BooleanTrue => out.push_str("true"),
        Variant::BooleanFalse => out.push_str("false"),
        Variant::Float(number) if number.is_finite() => write_float(out, *number),
        Variant::Double(number) if number.is_finite() => write_float(out, *number),
        _ if let Some((digits, scale)) = decimal_digits(value) => write_decimal(out, digits, scale),
        _ if let Some(text) = value.as_string() => out.push_str(&serde_json::Value::from(text).to_string()),
        _ => {
            out.push('"');
            write_quoted(out, value, zone);
            out.push('"');
        }
    }
}

/// The values for which JSON has only strings.
fn write_quoted(out: &mut String, value: &Variant, zone: Zone) {
    match (value, micros(value)) {
        (Variant::TimestampMicros(_) | Variant::TimestampNanos(_), Some(instant)) => {
            let offset = zone.offset_at(instant);
            write_shifted_clock(out, instant, offset);
            let minutes = offset.abs() / 60;
            let _ = write!(out, "{}{:02}:{:02}", if offset < 0 { '-' } else { '+' }, minutes / 60, minutes % 60);
        }
        (_, Some(clock)) => write_clock(out, clock),
        (Variant::Date(date), _) => write_date(out, days(*date)),
        (Variant::Float(number), _) => write_float(out, *number),
        (Variant::Double(number), _) => write_float(out, *number),
        (Variant::Binary(bytes), _) => base64::prelude::BASE64_STANDARD.encode_string(bytes, out),
        (Variant::Uuid(id), _) => out.push_str(&id.to_string()),
        (Variant::Time(time), _) => out.push_str(&time.to_string()),
        _ => {}
    }
}
