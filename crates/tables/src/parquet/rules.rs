//! The settings and options that decide how a file's values are understood.

use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::calendar::Mode;
use super::mapping::Mapping;
use crate::conditions::raised;
use crate::context::{Context, Manner};
use crate::options::Options;

pub const DATES_SETTING: &str = "spark.sql.parquet.datetimeRebaseModeInRead";
pub const INT96_SETTING: &str = "spark.sql.parquet.int96RebaseModeInRead";
pub const FIELD_IDS_SETTING: &str = "spark.sql.parquet.fieldId.read.enabled";

/// Options of other formats that jobs often give for Parquet too. Spark passes over them.
pub const OTHER_FORMATS_OPTIONS: &[&str] =
    &["delimiter", "encoding", "header", "inferSchema", "mode", "multiLine", "overwriteSchema", "sep"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rules {
    /// Whether a column must have exactly the type that Spark gives it, and not only its values.
    pub is_as_spark: bool,
    pub obeys_spark_schema: bool,
    pub session_zone: String,
    /// Spark takes a file in the old calendar that names no zone to be from the machine's.
    pub machine_zone: String,
    /// The calendar of files that Spark did not write.
    pub dates: Mode,
    pub int96: Mode,
    /// Whether their INT96 values are what a clock showed in the session's zone, as Impala writes.
    pub int96_is_clock_time: bool,
    pub binary_as_string: bool,
    pub infers_timestamp_ntz: bool,
    pub nanos_as_long: bool,
    pub matches_field_ids: bool,
    pub is_case_sensitive: bool,
    /// For the files of a Delta or Iceberg table.
    pub mapping: Option<Mapping>,
}

impl Rules {
    pub fn new(context: &Context, options: &mut Options) -> Result<Self> {
        let mut mode = |option: &str, setting: &str| match options.take(option) {
            Some(value) => Mode::parse(option, &value),
            None => rebase_mode(context, setting),
        };
        let dates = mode("datetimeRebaseMode", DATES_SETTING)?;
        let int96 = mode("int96RebaseMode", INT96_SETTING)?;
        Ok(Self {
            is_as_spark: context.manner == Manner::Spark,
            obeys_spark_schema: options.flag("sparkSchema")?.unwrap_or(true),
            session_zone: context.zone.clone(),
            machine_zone: unskew_values::time_zone(None).map_err(raised)?,
            dates,
            int96,
            int96_is_clock_time: is_on(context, "spark.sql.parquet.int96TimestampConversion"),
            binary_as_string: is_on(context, "spark.sql.parquet.binaryAsString"),
            infers_timestamp_ntz: is_on(context, "spark.sql.parquet.inferTimestampNTZ.enabled"),
            nanos_as_long: is_on(context, "spark.sql.legacy.parquet.nanosAsLong"),
            matches_field_ids: is_on(context, FIELD_IDS_SETTING),
            is_case_sensitive: context.settings.is_case_sensitive(),
            mapping: None,
        })
    }

    /// The table's log says what its columns are, whatever its files note.
    pub fn mapped(self, mapping: Mapping) -> Self {
        Self {
            obeys_spark_schema: false,
            matches_field_ids: false,
            is_case_sensitive: false,
            mapping: Some(mapping),
            ..self
        }
    }
}

pub fn is_on(context: &Context, setting: &str) -> bool {
    context.settings.get(setting).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

pub fn rebase_mode(context: &Context, setting: &str) -> Result<Mode> {
    context.settings.get(setting).map_or(Ok(Mode::Corrected), |value| Mode::parse(setting, value))
}
