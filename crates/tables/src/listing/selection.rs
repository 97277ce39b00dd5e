//! Spark's options that choose among the files of a folder.

use chrono::NaiveDateTime;
use datafusion::common::{Result, not_impl_err, plan_datafusion_err, plan_err};
use unskew_stores::Location;
use unskew_values::Zone;

use super::glob::Glob;
use crate::conditions::raised;
use crate::context::Context;
use crate::data_file::DataFile;
use crate::options::Options;

pub struct Selection {
    /// The folder from which partition columns are counted, in place of the one that is read.
    pub base_path: Option<Location>,
    /// Whether to read all sub-folders, and take no columns from their names.
    pub is_recursive: Option<bool>,
    name_filter: Option<Glob>,
    /// In microseconds since 1970.
    modified_after: Option<i64>,
    modified_before: Option<i64>,
}

impl Selection {
    pub fn take(context: &Context, options: &mut Options) -> Result<Self> {
        for name in ["ignoreCorruptFiles", "ignoreMissingFiles", "ignoreInvalidPartitionPaths"] {
            if options.flag(name)? == Some(true) {
                return not_impl_err!("the option {name}=true, which drops rows in silence");
            }
        }
        let zone = options.get("timeZone").unwrap_or(&context.zone).to_owned();
        let mut time = |name| options.take(name).map(|text| instant(name, &text, &zone)).transpose();
        let modified_after = time("modifiedAfter")?;
        let modified_before = time("modifiedBefore")?;
        let glob =
            |pattern: String| Glob::new(&pattern).map_err(|cause| plan_datafusion_err!("pathGlobFilter: {cause}"));
        Ok(Self {
            base_path: options.take("basePath").map(|path| Location::parse(&path)).transpose()?,
            is_recursive: options.flag("recursiveFileLookup")?,
            name_filter: options.take("pathGlobFilter").map(glob).transpose()?,
            modified_after,
            modified_before,
        })
    }

    pub fn accepts(&self, listed: &DataFile) -> bool {
        let modified = listed.modified.timestamp_millis() * 1000;
        self.name_filter.as_ref().is_none_or(|glob| glob.matches(listed.location.name()))
            && self.modified_after.is_none_or(|after| modified > after)
            && self.modified_before.is_none_or(|before| modified < before)
    }
}

fn instant(option: &str, text: &str, zone: &str) -> Result<i64> {
    let Ok(clock) = NaiveDateTime::parse_from_str(text, "%Y-%m-%dT%H:%M:%S") else {
        return plan_err!("the option {option} is a time such as 2024-01-31T13:00:00, not `{text}`");
    };
    let instant = Zone::parse(zone).map_err(raised)?.instant(clock.and_utc().timestamp_micros());
    instant.ok_or_else(|| plan_datafusion_err!("the option {option} is out of range: `{text}`"))
}
