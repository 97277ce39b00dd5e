//! Which state of a table a reader's options ask for.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::TimestampMicrosecondType;
use datafusion::common::Result;
use itertools::Itertools;
use unskew_plan::relation::{TIMESTAMP_AS_OF, VERSION_AS_OF};
use unskew_plan::{CastMode, Type};
use unskew_records::options::Options;
use unskew_values::cast::cast;

use super::conditions::INVALID_TIME_TRAVEL_SPEC;
use crate::conditions::{raised, refuse};
use crate::context::Context;
use crate::types::in_zone;

#[derive(Clone, PartialEq)]
pub enum Travel {
    Latest,
    /// Delta's version, or the id, tag or branch of an Iceberg snapshot.
    Version(String),
    /// Milliseconds since 1970.
    Instant(i64),
}

impl Travel {
    pub fn take(context: &Context, options: &mut Options) -> Result<Self> {
        let versions =
            [VERSION_AS_OF, "snapshot-id", "tag", "branch"].into_iter().filter_map(|name| options.take(name));
        let mut asked = versions.map(|version| Self::Version(version.trim().to_owned())).collect_vec();
        if let Some(text) = options.take(TIMESTAMP_AS_OF) {
            let texts: ArrayRef = Arc::new(StringViewArray::from(vec![text]));
            let instants = cast(&texts, &Type::String, &Type::Timestamp, CastMode::Ansi, &in_zone(&context.zone))
                .map_err(raised)?;
            asked.push(Self::Instant(instants.as_primitive::<TimestampMicrosecondType>().value(0).div_euclid(1000)));
        }
        if let Some(text) = options.take("as-of-timestamp") {
            let Ok(instant) = text.trim().parse() else {
                return refuse(
                    INVALID_TIME_TRAVEL_SPEC,
                    format!("as-of-timestamp is milliseconds since 1970, not `{text}`"),
                );
            };
            asked.push(Self::Instant(instant));
        }
        match asked.into_iter().at_most_one() {
            Ok(asked) => Ok(asked.unwrap_or(Self::Latest)),
            Err(_) => refuse(
                INVALID_TIME_TRAVEL_SPEC,
                "a table is read as of one version or one time, and several were given",
            ),
        }
    }
}

/// For messages.
pub fn spelt(milliseconds: i64) -> String {
    chrono::DateTime::from_timestamp_millis(milliseconds)
        .map_or_else(|| milliseconds.to_string(), |instant| instant.to_string())
}
