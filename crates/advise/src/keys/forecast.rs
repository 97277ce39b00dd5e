//! What Spark's skew rule would make of a shuffle on the key.

use std::collections::BTreeMap;

use serde::Serialize;
use unskew_core::rules::size_rule;
use unskew_core::settings::Settings;
use unskew_core::units::bytes;
use unskew_diagnose::text::size_setting;

use crate::census::Tally;

const PIECES: u64 = 16;

#[derive(Serialize)]
pub struct Forecast {
    pub partitions: usize,
    /// The rows of each partition are exact. Their bytes are estimates.
    #[serde(skip)]
    pub partition_rows: Vec<u64>,
    pub row_bytes: f64,
    pub largest_partition_rows: u64,
    pub largest_partition_bytes: u64,
    pub median_partition_bytes: u64,
    pub threshold_bytes: u64,
    pub would_split: bool,
    pub reason: String,
    /// The settings under which it would split.
    pub conf: BTreeMap<String, String>,
}

impl Forecast {
    pub fn new(tally: &Tally, row_bytes: f64, settings: &Settings) -> Self {
        let sizes: Vec<u64> = tally.partitions.iter().map(|rows| (*rows as f64 * row_bytes) as u64).collect();
        let tuning = settings.tuning(1);
        let largest = sizes.iter().copied().max().unwrap_or(0);
        let size_rule::Limits { median, threshold, target } = size_rule::limits(&sizes, &tuning);
        let obstacles = [
            (!tuning.adaptive, "adaptive execution is off".to_owned(), "enabled", "true".to_owned()),
            (
                settings
                    .get("spark.sql.adaptive.skewJoin.enabled")
                    .is_some_and(|on| on.trim().eq_ignore_ascii_case("false")),
                "skew join handling is off".to_owned(),
                "skewJoin.enabled",
                "true".to_owned(),
            ),
            (
                largest <= tuning.skew_threshold,
                format!("it is under the threshold of {}", bytes(tuning.skew_threshold)),
                "skewJoin.skewedPartitionThresholdInBytes",
                size_setting(largest / 4),
            ),
            (
                largest as f64 <= median as f64 * tuning.skew_factor,
                format!("it is under {} times the median", tuning.skew_factor),
                "skewJoin.skewedPartitionFactor",
                (largest / median / 2).max(1).to_string(),
            ),
            (
                largest < 2 * target,
                format!("pieces aim for {}", bytes(target)),
                "advisoryPartitionSizeInBytes",
                size_setting(largest / PIECES),
            ),
        ];
        let obstacles: Vec<_> = obstacles.into_iter().filter(|obstacle| obstacle.0).collect();
        let is_uneven = largest >= 2 * median && tally.hot().next().is_some();
        let reason = match &obstacles[..] {
            [] => format!(
                "Spark would split it into about {} pieces, if the join's type and plan allow",
                largest / target
            ),
            _ if !is_uneven => "No key makes it stand out, so there is nothing to split".to_owned(),
            _ => format!(
                "Spark would not split it: {}",
                itertools::join(obstacles.iter().map(|obstacle| &obstacle.1), ", and ")
            ),
        };
        Self {
            partitions: sizes.len(),
            partition_rows: tally.partitions.clone(),
            row_bytes,
            largest_partition_rows: tally.partitions.iter().copied().max().unwrap_or(0),
            largest_partition_bytes: largest,
            median_partition_bytes: median,
            threshold_bytes: threshold,
            would_split: obstacles.is_empty(),
            reason,
            conf: obstacles
                .into_iter()
                .filter(|_| is_uneven)
                .map(|(_, _, key, value)| (format!("spark.sql.adaptive.{key}"), value))
                .collect(),
        }
    }

    /// The largest partition over the median of those that have rows.
    pub fn imbalance(&self) -> f64 {
        let mut rows: Vec<u64> = self.partition_rows.iter().copied().filter(|rows| *rows > 0).collect();
        rows.sort_unstable();
        rows.get(rows.len().saturating_sub(1) / 2)
            .map_or(1.0, |median| self.largest_partition_rows as f64 / *median as f64)
    }
}
