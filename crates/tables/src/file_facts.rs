//! The values of `input_file_name()` and `_metadata`.

use arrow::datatypes::Field;
use datafusion::common::{Result, ScalarValue};
use unskew_plan::FileFact;
use unskew_values::to_arrow;

use crate::data_file::DataFile;

pub fn field(fact: FileFact) -> Field {
    Field::new(fact.column(), to_arrow(&fact.data_type()), true)
}

/// As in Spark, names are percent-encoded. A file counts as one block. `None` for the row's index, which varies.
pub fn value(fact: FileFact, file: &DataFile) -> Result<Option<ScalarValue>> {
    let text = |text: &str| ScalarValue::Utf8View(Some(text.to_owned()));
    Ok(Some(match fact {
        FileFact::Url => text(file.location.url()?.as_str()),
        FileFact::Path => text(&file.location.url()?.as_str().replacen("file:///", "file:/", 1)),
        FileFact::Name => text(file.location.url()?.as_str().rsplit('/').next().unwrap_or_default()),
        FileFact::Size | FileFact::BlockLength => file.size.cast_signed().into(),
        FileFact::BlockStart => 0i64.into(),
        FileFact::Modified => {
            ScalarValue::TimestampMicrosecond(Some(file.modified.timestamp_millis() * 1000), Some("UTC".into()))
        }
        FileFact::RowIndex => return Ok(None),
    }))
}
