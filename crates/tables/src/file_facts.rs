//! The values of `input_file_name()` and `_metadata`.

use arrow::datatypes::Field;
use datafusion::common::{Result, ScalarValue};
use unskew_plan::FileFact;
use unskew_values::to_arrow;
use url::Url;

use crate::data_file::DataFile;
use crate::location::about;

pub fn field(fact: FileFact) -> Field {
    Field::new(fact.column(), to_arrow(&fact.data_type()), true)
}

/// As in Spark, names are percent-encoded. A file counts as one block. `None` for the row's index, which varies.
pub fn value(fact: FileFact, file: &DataFile) -> Result<Option<ScalarValue>> {
    let text = |text: &str| ScalarValue::Utf8View(Some(text.to_owned()));
    Ok(Some(match fact {
        FileFact::Url => text(url(file)?.as_str()),
        FileFact::Path => text(&url(file)?.as_str().replacen("file:///", "file:/", 1)),
        FileFact::Name => text(url(file)?.as_str().rsplit('/').next().unwrap_or_default()),
        FileFact::Size | FileFact::BlockLength => file.size.cast_signed().into(),
        FileFact::BlockStart => 0i64.into(),
        FileFact::Modified => {
            ScalarValue::TimestampMicrosecond(Some(file.modified.timestamp_millis() * 1000), Some("UTC".into()))
        }
        FileFact::RowIndex => return Ok(None),
    }))
}

pub fn url(file: &DataFile) -> Result<Url> {
    let location = &file.location;
    if let Some(Ok(url)) = location.local().map(Url::from_file_path) {
        return Ok(url);
    }
    let key = location.path()?;
    let bucket = location.as_str().strip_suffix(key.as_ref()).unwrap_or(location.as_str());
    let mut url = Url::parse(bucket).map_err(|error| about(location, error))?;
    url.set_path(&key.as_ref().replace('%', "%25"));
    Ok(url)
}
