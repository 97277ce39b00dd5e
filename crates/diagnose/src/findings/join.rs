//! Why Spark did not split a join's partition, and the settings under which it would.
//!
//! Several reasons can hold at once. The first is reported as the reason, and the settings lift them all.

use std::collections::BTreeMap;

use itertools::Itertools;
use unskew_core::rules::size_rule;
use unskew_core::units::bytes;

use super::causes::{Cause, SALT};
use super::straggler::{Parts, Straggler};
use crate::log::Stage;
use crate::log::operators::{Input, Join};
use crate::text::size_setting as size;

const ADAPTIVE: &str = "spark.sql.adaptive";
/// Above this many partitions, mappers report an average for their ordinary blocks.
const EXACT_PARTITIONS: usize = 2000;
/// Spark's hash of a row of NULLs is its seed.
const NULL_HASH: usize = 42;
const PIECES: u64 = 16;

struct Obstacle {
    reason: &'static str,
    why: String,
    /// `None` where no setting helps.
    conf: Option<Vec<(String, String)>>,
}

fn setting(key: &str, value: impl ToString) -> (String, String) {
    (format!("{ADAPTIVE}.{key}"), value.to_string())
}

pub fn why_unsplit(
    parts: &Parts,
    found: &Straggler,
    input: &Input,
    join: &Join,
    side: usize,
    release: (u32, u32),
) -> Cause {
    let stage = parts.stage;
    // Without a count by side, the other side is taken to be even.
    let hot = found.part.bytes_from(input, stage).filter(|bytes| *bytes > 0).unwrap_or(found.part.size.bytes);
    let mut obstacles = by_plan(stage, input, join, side, release);
    if obstacles.iter().all(|obstacle| obstacle.conf.is_some()) {
        obstacles.extend(by_size(stage, input, hot));
    }
    let reason = obstacles.first().map_or("unknown", |obstacle| obstacle.reason);
    let why = match obstacles.iter().map(|obstacle| &obstacle.why).join("; also, ") {
        none if none.is_empty() => "The log does not show why Spark did not split it.".to_owned(),
        why if input.is_split => format!("Spark split this join, but {why}."),
        why => format!("Spark did not split it, because {why}."),
    };
    let conf: Option<Vec<_>> = obstacles.into_iter().map(|obstacle| obstacle.conf).collect();
    let mut conf: BTreeMap<_, _> = conf.into_iter().flatten().flatten().collect();
    let mut advice = if conf.is_empty() { SALT } else { "Run it again with the settings below." }.to_owned();
    if !conf.is_empty() {
        conf.extend(smaller_pieces(stage, hot));
    }
    if matches!((join.join_type, side), ("LeftOuter" | "LeftAnti", 0) | ("RightOuter", 1) | ("FullOuter", _)) {
        let is_by_index = stage.task_count as usize == input.partitions && !input.is_split;
        advice += match is_by_index.then(|| found.part.index as usize == NULL_HASH % input.partitions.max(1)) {
            Some(true) => {
                " This is the partition that NULL keys go to. They match nothing, so `unskew salt` isolates them at no cost."
            }
            Some(false) => "",
            None => " If the hot key is NULL, it matches nothing, and `unskew salt` isolates it at no cost.",
        };
    }
    Cause { conf, ..Cause::new("join_skew", reason, why, advice) }
}

fn by_plan(stage: &Stage, input: &Input, join: &Join, side: usize, release: (u32, u32)) -> Vec<Obstacle> {
    let is_on = |key: &str| {
        stage.settings.get(&format!("{ADAPTIVE}.{key}")).is_some_and(|on| on.trim().eq_ignore_ascii_case("true"))
    };
    let mut obstacles = Vec::new();
    let mut add = |holds: bool, reason, why: String, key: Option<&str>| {
        obstacles.extend(holds.then(|| Obstacle { reason, why, conf: key.map(|key| vec![setting(key, true)]) }));
    };
    add(release < (3, 0), "no_adaptive_execution", "Spark before 3.0 splits nothing".to_owned(), None);
    let splits_side =
        matches!((join.join_type, side), ("Inner", _) | ("LeftOuter" | "LeftSemi" | "LeftAnti", 0) | ("RightOuter", 1));
    let why =
        format!("it cannot split the {} side of a {} join", if side == 0 { "left" } else { "right" }, join.join_type);
    add(!splits_side && !input.is_split, "join_type", why, None);
    match join.obstacle.as_deref().filter(|_| !input.is_split) {
        Some("repartition") => {
            add(true, "user_repartition", "it never splits a shuffle that repartition() made".to_owned(), None)
        }
        Some(other) => add(
            true,
            "plan_shape",
            format!("both sides must come straight from a shuffle, and one comes from {other}"),
            None,
        ),
        None => {}
    }
    let why = "one mapper wrote all the hot side, and Spark never divides a mapper's block".to_owned();
    add(input.mappers == Some(1), "single_mapper", why, None);
    add(
        release >= (3, 0) && !is_on("enabled"),
        "adaptive_disabled",
        "adaptive execution is off".to_owned(),
        Some("enabled"),
    );
    add(
        !is_on("skewJoin.enabled"),
        "skew_join_disabled",
        "skew join handling is off".to_owned(),
        Some("skewJoin.enabled"),
    );
    if let Some(dependent) = join.dependent.as_ref().filter(|_| !is_on("forceOptimizeSkewedJoin")) {
        let why = format!("the {dependent} after it would need an extra shuffle");
        let mut conf = vec![setting("forceOptimizeSkewedJoin", true)];
        // Without a partial aggregate before that shuffle, the hot key would meet in one task again.
        if dependent.contains("Aggregate") && release >= (4, 2) {
            conf.push(("spark.sql.execution.combineAdjacentAggregation".to_owned(), "false".to_owned()));
        }
        obstacles.push(Obstacle { reason: "needs_extra_shuffle", why, conf: Some(conf).filter(|_| release >= (3, 3)) });
    }
    obstacles
}

fn by_size(stage: &Stage, input: &Input, hot: u64) -> Vec<Obstacle> {
    let tuning = stage.settings.tuning(stage.cores as usize);
    let threshold = setting("skewJoin.skewedPartitionThresholdInBytes", size(hot / 4));
    if input.is_split {
        let why = format!(
            "a piece still holds {}: pieces aim for {}, and never divide a mapper's block",
            bytes(hot),
            bytes(tuning.advisory_bytes)
        );
        let is_one_block = input
            .total
            .zip(input.mappers)
            .is_some_and(|(total, mappers)| hot < 2 * total.bytes / u64::from(mappers.max(1)));
        let conf = [threshold].into_iter().filter(|_| hot <= tuning.skew_threshold).chain(smaller_pieces(stage, hot));
        return vec![Obstacle { reason: "split_not_enough", why, conf: (!is_one_block).then(|| conf.collect()) }];
    }
    let mut obstacles = Vec::new();
    if hot <= tuning.skew_threshold {
        let why = format!("the partition's {} is under the threshold of {}", bytes(hot), bytes(tuning.skew_threshold));
        obstacles.push(Obstacle { reason: "below_threshold", why, conf: Some(vec![threshold]) });
    }
    // Tasks may be several partitions each, so the other partitions are taken to be equal.
    let other = input.total.map_or(0, |total| total.bytes.saturating_sub(hot))
        / input.partitions.saturating_sub(1).max(1) as u64;
    let median = size_rule::limits(&[hot, other, other][..input.partitions.clamp(1, 3)], &tuning).median;
    if hot as f64 <= median as f64 * tuning.skew_factor {
        let why = format!("the partition is under {} times the median of about {}", tuning.skew_factor, bytes(median));
        let factor = setting("skewJoin.skewedPartitionFactor", (hot / median / 2).max(1));
        obstacles.push(Obstacle { reason: "below_factor", why, conf: Some(vec![factor]) });
    }
    if input.partitions > EXACT_PARTITIONS {
        let why =
            format!("above {EXACT_PARTITIONS} partitions, mappers report only the average of blocks under 100 MiB");
        let exact = ("spark.shuffle.accurateBlockSkewedFactor".to_owned(), "5".to_owned());
        obstacles.push(Obstacle { reason: "sizes_hidden", why, conf: Some(vec![exact]) });
    }
    obstacles
}

/// The settings that cut a partition into many pieces, and keep the other partitions from being merged past that size.
pub fn smaller_pieces(stage: &Stage, hot: u64) -> BTreeMap<String, String> {
    let (tuning, piece) = (stage.settings.tuning(stage.cores as usize), hot / PIECES);
    let sizes = [
        ("advisoryPartitionSizeInBytes", tuning.advisory_bytes),
        ("coalescePartitions.minPartitionSize", tuning.min_partition_bytes),
    ];
    sizes.into_iter().filter(|(_, now)| *now > piece).map(|(key, _)| setting(key, size(piece))).collect()
}
