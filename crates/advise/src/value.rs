//! A key's value, for JSON and for SQL.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_err};
use unskew_dialect::{type_name, written};

#[derive(Clone, Debug)]
pub struct Value(pub Vec<ScalarValue>);

impl Value {
    pub fn at(columns: &[ArrayRef], row: usize) -> Result<Self> {
        columns.iter().map(|column| ScalarValue::try_from_array(column, row)).collect::<Result<_>>().map(Self)
    }

    pub fn json(&self) -> serde_json::Value {
        let columns: Result<Vec<_>> = self.0.iter().map(ScalarValue::to_array).collect();
        columns.ok().and_then(|columns| unskew_engine::shuffle::key_value(&columns, 0)).unwrap_or_default()
    }

    pub fn label(&self) -> String {
        match self.json() {
            serde_json::Value::Null => "NULL".to_owned(),
            json => unskew_diagnose::text::brief(&json.to_string(), 60),
        }
    }

    /// One literal for each part.
    pub fn literals(&self) -> Result<Vec<String>> {
        self.0.iter().map(literal).collect()
    }
}

fn literal(value: &ScalarValue) -> Result<String> {
    let data_type = value.data_type();
    let cast = |text: &str| format!("CAST({text} AS {})", type_name(&data_type));
    Ok(match &data_type {
        _ if value.is_null() => cast("NULL"),
        DataType::Timestamp(_, Some(_)) => format!("timestamp_micros({})", value.cast_to(&DataType::Int64)?),
        _ if data_type.is_integer() || data_type == DataType::Boolean => value.to_string(),
        _ if data_type.is_string() => written::string(&value.to_string()),
        _ if data_type.is_numeric() || data_type.is_temporal() => {
            cast(&written::string(&value.cast_to(&DataType::Utf8)?.to_string()))
        }
        _ => return plan_err!("a key of type {} cannot be written as a literal", type_name(&data_type)),
    })
}
