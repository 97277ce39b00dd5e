//! Values as a Delta log spells them: a file's statistics, and its partition's values.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use datafusion::common::{Result, ScalarValue};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use unskew_plan::{CastMode, Type};
use unskew_values::{cast::cast, from_arrow};

use crate::conditions::raised;
use crate::lake::version::Bounds;
use crate::parquet::Mapping;
use crate::scalar::Scalar;
use crate::types::in_zone;
use crate::write::{ColumnSummary, NewFile};

/// Some writers pass a decimal through a double, which keeps this many digits.
const RELIABLE_DIGITS: u8 = 15;
/// A log has times in milliseconds, cut off.
const CUT_MICROSECONDS: i64 = 999;

/// Numbers stay text, because a decimal has more digits than a double.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Statistics {
    pub num_records: Option<u64>,
    min_values: HashMap<String, Box<RawValue>>,
    max_values: HashMap<String, Box<RawValue>>,
    null_count: HashMap<String, Box<RawValue>>,
}

impl Statistics {
    /// Those that are missing or damaged say nothing.
    pub fn parse(json: Option<&str>) -> Self {
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn of(file: &NewFile, mapping: &Mapping) -> Result<String> {
        let mut statistics = Self { num_records: Some(file.summary.rows), ..Self::default() };
        for ColumnSummary { name, nulls, nans, least, greatest, .. } in &file.summary.columns {
            let Some(column) = mapping.columns.iter().find(|column| column.name == *name) else { continue };
            let entry = |json: Option<String>| Some((column.stored_name.clone(), RawValue::from_string(json?).ok()?));
            statistics.null_count.extend(entry(Some(nulls.to_string())));
            // NaN is the greatest value, and has no place in JSON.
            if *nans == 0 {
                statistics.min_values.extend(entry(least.as_ref().and_then(|bound| bound_json(bound, false))));
                statistics.max_values.extend(entry(greatest.as_ref().and_then(|bound| bound_json(bound, true))));
            }
        }
        serde_json::to_string(&statistics).map_err(|error| raised(error.into()))
    }
}

fn bound_json(Scalar(bound): &Scalar, is_greatest: bool) -> Option<String> {
    let quoted = |text: String| serde_json::to_string(&text).ok();
    match bound {
        ScalarValue::TimestampMicrosecond(micros, zone) => {
            // Not every reader allows for what is cut off.
            let time = chrono::DateTime::from_timestamp_micros((*micros)?.checked_add(if is_greatest {
                CUT_MICROSECONDS
            } else {
                0
            })?)?;
            quoted(
                time.format(if zone.is_some() { "%Y-%m-%dT%H:%M:%S%.3fZ" } else { "%Y-%m-%dT%H:%M:%S%.3f" })
                    .to_string(),
            )
        }
        ScalarValue::Utf8View(_) | ScalarValue::Date32(_) => quoted(text_of(bound).ok()??),
        // Read as a float or as a double, this is the same number.
        ScalarValue::Float32(number) => Some(f64::from((*number)?).to_string()),
        ScalarValue::Decimal128(..) => arrow::util::display::array_value_to_string(&bound.to_array().ok()?, 0).ok(),
        _ if bound.data_type().is_numeric() => text_of(bound).ok()?,
        _ => None,
    }
}

/// Those of one column in some files.
pub fn bounds(files: &[Statistics], stored_name: &str, data_type: &Type) -> Vec<Bounds> {
    let is_reliable = match data_type {
        Type::Decimal(decimal) => decimal.precision <= RELIABLE_DIGITS,
        other => other.is_numeric() || other.is_string() || other.is_datetime(),
    };
    let ends = |pick: fn(&Statistics) -> &HashMap<String, Box<RawValue>>| {
        let text = |json: &RawValue| serde_json::from_str(json.get()).unwrap_or_else(|_| Some(json.get().to_owned()));
        let texts = files.iter().map(|file| text(pick(file).get(stored_name).filter(|_| is_reliable)?));
        values_of(texts.collect(), data_type, "UTC", CastMode::Try)
            .unwrap_or_default()
            .into_iter()
            .filter(|_| is_reliable)
    };
    let (mut least, mut greatest) = (ends(|file| &file.min_values), ends(|file| &file.max_values));
    let bounds = |file: &Statistics| Bounds {
        least: least.next().filter(|least| !is_nan(least)),
        greatest: greatest.next().map(|greatest| match greatest {
            ScalarValue::TimestampMicrosecond(micros, zone) => {
                ScalarValue::TimestampMicrosecond(micros.and_then(|it| it.checked_add(CUT_MICROSECONDS)), zone)
            }
            // A long string is cut, and not every writer rounds it up.
            ScalarValue::Utf8View(text) => {
                ScalarValue::Utf8View(text.map(|text| match text.strip_suffix(['\u{7f}', '\u{fffd}']) {
                    None if text.len() < 32 => text,
                    start => format!("{}{}", start.unwrap_or(&text), char::MAX),
                }))
            }
            other => other,
        }),
        nulls: file.null_count.get(stored_name).and_then(|count| count.get().parse().ok()),
    };
    files.iter().map(bounds).collect()
}

fn is_nan(value: &ScalarValue) -> bool {
    matches!(value, ScalarValue::Float64(Some(value)) if value.is_nan())
        || matches!(value, ScalarValue::Float32(Some(value)) if value.is_nan())
}

pub fn values_of(texts: StringViewArray, data_type: &Type, zone: &str, mode: CastMode) -> Result<Vec<ScalarValue>> {
    let values =
        cast(&(Arc::new(texts) as ArrayRef), &Type::String, &data_type.without_lengths(), mode, &in_zone(zone))
            .map_err(raised)?;
    (0..values.len()).map(|row| ScalarValue::try_from_array(&values, row)).collect()
}

fn text_of(value: &ScalarValue) -> Result<Option<String>> {
    let data_type = from_arrow(&value.data_type()).unwrap_or(Type::Null);
    let text = cast(&value.to_array()?, &data_type, &Type::String, CastMode::Ansi, &in_zone("UTC")).map_err(raised)?;
    Ok(ScalarValue::try_from_array(&text, 0)?.try_as_str().flatten().map(str::to_owned))
}

pub fn partition_values(stored_names: &[String], file: &NewFile) -> Result<BTreeMap<String, Option<String>>> {
    let text = |value: &ScalarValue| match value {
        // With its zone, it means the same to every reader.
        ScalarValue::TimestampMicrosecond(Some(micros), Some(_)) => {
            Ok(chrono::DateTime::from_timestamp_micros(*micros)
                .map(|time| time.format("%Y-%m-%dT%H:%M:%S%.6fZ").to_string()))
        }
        ScalarValue::BinaryView(Some(bytes)) => {
            Ok(Some(String::from_utf8(bytes.clone()).map_err(|error| raised(error.into()))?))
        }
        other => text_of(other),
    };
    stored_names
        .iter()
        .zip(&file.summary.partition)
        .map(|(name, Scalar(value))| Ok((name.clone(), text(value)?)))
        .collect()
}
