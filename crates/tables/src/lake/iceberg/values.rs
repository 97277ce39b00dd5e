//! Single values, between Iceberg's types and ours.

use datafusion::common::ScalarValue;
use iceberg::spec::{Datum, Literal, PrimitiveLiteral, PrimitiveType};

/// A value that was written as an int or a float may be read as a wider type. `None` if the two do not fit.
pub fn scalar(value: &PrimitiveLiteral, data_type: &PrimitiveType) -> Option<ScalarValue> {
    use {PrimitiveLiteral as Is, PrimitiveType as As};
    Some(match (value, data_type) {
        (Is::Boolean(value), As::Boolean) => (*value).into(),
        (Is::Int(value), As::Int) => (*value).into(),
        (Is::Int(value), As::Long) => i64::from(*value).into(),
        (Is::Int(days), As::Date) => ScalarValue::Date32(Some(*days)),
        (Is::Long(value), As::Long) => (*value).into(),
        (Is::Long(micros), As::Time) => ScalarValue::Time64Microsecond(Some(*micros)),
        (Is::Long(micros), As::Timestamp) => ScalarValue::TimestampMicrosecond(Some(*micros), None),
        (Is::Long(micros), As::Timestamptz) => ScalarValue::TimestampMicrosecond(Some(*micros), Some("UTC".into())),
        (Is::Float(value), As::Float) => value.0.into(),
        (Is::Float(value), As::Double) => f64::from(value.0).into(),
        (Is::Double(value), As::Double) => value.0.into(),
        (Is::String(text), As::String) => ScalarValue::Utf8View(Some(text.clone())),
        (Is::Binary(bytes), As::Binary | As::Fixed(_)) => ScalarValue::BinaryView(Some(bytes.clone())),
        (Is::Int128(digits), As::Decimal { precision, scale }) => {
            ScalarValue::Decimal128(Some(*digits), *precision as u8, *scale as i8)
        }
        (Is::UInt128(id), As::Uuid) => ScalarValue::Utf8View(Some(uuid::Uuid::from_u128(*id).to_string())),
        _ => return None,
    })
}

/// `None` for NULL.
pub fn literal(value: &ScalarValue) -> Option<Literal> {
    Some(match value.clone() {
        ScalarValue::Boolean(value) => Literal::bool(value?),
        ScalarValue::Int32(value) | ScalarValue::Date32(value) => Literal::int(value?),
        ScalarValue::Int64(value)
        | ScalarValue::Time64Microsecond(value)
        | ScalarValue::TimestampMicrosecond(value, _) => Literal::long(value?),
        ScalarValue::Float32(value) => Literal::float(value?),
        ScalarValue::Float64(value) => Literal::double(value?),
        ScalarValue::Utf8View(text) => Literal::string(text?),
        ScalarValue::BinaryView(bytes) => Literal::binary(bytes?),
        ScalarValue::Decimal128(digits, ..) => Literal::decimal(digits?),
        _ => return None,
    })
}

pub fn datum(value: &ScalarValue, data_type: &PrimitiveType) -> Option<Datum> {
    let bytes = match literal(value)?.as_primitive_literal()? {
        PrimitiveLiteral::Boolean(value) => vec![value.into()],
        PrimitiveLiteral::Int(value) => value.to_le_bytes().into(),
        PrimitiveLiteral::Long(value) => value.to_le_bytes().into(),
        PrimitiveLiteral::Float(value) => value.to_le_bytes().into(),
        PrimitiveLiteral::Double(value) => value.to_le_bytes().into(),
        PrimitiveLiteral::String(text) => text.into_bytes(),
        PrimitiveLiteral::Binary(bytes) => bytes,
        PrimitiveLiteral::Int128(digits) => digits.to_be_bytes().into(),
        _ => return None,
    };
    Datum::try_from_bytes(&bytes, data_type.clone()).ok().filter(|datum| !datum.is_nan())
}
