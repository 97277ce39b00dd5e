//! Why Spark did not split a join's partition, and the settings under which it would.
//!
//! Several reasons can hold at once. The first is reported as the reason, and the settings lift them all.

use std::collections::BTreeMap;

use itertools::Itertools;
use unskew_core::rules::size_rule;
use unskew_core::units::bytes;

use super::cause::{Cause, SALT};
use super::parts::{Part, Parts};
use super::stragglers::Stragglers;
use crate::log::Stage;
use crate::log::operators::{Input, Join, Side};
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

/// The bytes that a stage's stragglers read from one shuffle.
pub struct Hot {
    worst: u64,
    least: u64,
    most: u64,
    total: u64,
    count: usize,
}

impl Hot {
    pub fn of(stage: &Stage, found: &Stragglers, input: &Input) -> Self {
        // Without a count by side, the other side is taken to be even.
        let read = |part: &Part| part.bytes_from(input, stage).filter(|bytes| *bytes > 0).unwrap_or(part.size.bytes);
        let worst = read(found.worst);
        // A task that is hot by the other side says nothing of this one.
        let others = found.others.iter().filter(|part| 2 * read(part) >= part.size.bytes).map(|part| read(part));
        let all = others.chain([worst]).collect_vec();
        let (least, most) = all.iter().copied().minmax().into_option().unwrap_or_default();
        Self { worst, least, most, total: all.iter().sum(), count: all.len() }
    }
}

pub fn why_unsplit(
    parts: &Parts,
    found: &Stragglers,
    input: &Input,
    join: &Join,
    side: Side,
    release: (u32, u32),
) -> Cause {
    let stage = parts.stage;
    let hot = Hot::of(stage, found, input);
    let is_piece = input.is_split && is_piece(parts, found.worst, &hot);
    let mut obstacles = by_plan(stage, input, join, side, release);
    if obstacles.iter().all(|obstacle| obstacle.conf.is_some()) {
        obstacles.extend(if is_piece { vec![large_piece(stage, input, &hot)] } else { by_size(stage, input, &hot) });
    }
    let reason = obstacles.first().map_or("unknown", |obstacle| obstacle.reason);
    let why = match obstacles.iter().map(|obstacle| &obstacle.why).join("; also, ") {
        none if none.is_empty() => "The log does not show why Spark did not split it.".to_owned(),
        why if input.is_split => format!("Spark split this join, but {why}."),
        why => format!("Spark did not split it, because {why}."),
    };
    let conf: Option<Vec<_>> = obstacles.into_iter().map(|obstacle| obstacle.conf).collect();
    let mut conf: BTreeMap<_, _> = conf.into_iter().flatten().flatten().collect();
    let advice = if conf.is_empty() { SALT } else { "Run it again with the settings below." };
    if !conf.is_empty() {
        conf.extend(smaller_pieces(stage, &hot));
    }
    let advice = format!("{advice}{}", on_null_keys(stage, found, input, join, side));
    Cause { conf, ..Cause::new("join_skew", reason, why, advice) }
}

/// Spark may split one partition and leave the next hot one whole. Pieces run side by side, and are alike.
fn is_piece(parts: &Parts, part: &Part, hot: &Hot) -> bool {
    let is_sibling = |other: &Part| other.index.abs_diff(part.index) == 1 && 2 * other.size.bytes >= part.size.bytes;
    hot.worst > parts.stage.settings.tuning(1).skew_threshold || parts.all.iter().any(is_sibling)
}

fn on_null_keys(stage: &Stage, found: &Stragglers, input: &Input, join: &Join, side: Side) -> String {
    let keeps_nulls = matches!(
        (join.join_type, side),
        ("LeftOuter" | "LeftAnti", Side::Left) | ("RightOuter", Side::Right) | ("FullOuter", _)
    );
    if !keeps_nulls {
        return String::new();
    }
    if stage.task_count as usize != input.partitions || input.is_split {
        return " If a hot key is NULL, it matches nothing, and `unskew salt` isolates it at no cost.".to_owned();
    }
    match found.all().find(|part| part.index as usize == NULL_HASH % input.partitions.max(1)) {
        Some(part) => format!(
            " Task {} is the partition that NULL keys go to. They match nothing, so `unskew salt` isolates them at no cost.",
            part.index
        ),
        None => String::new(),
    }
}

fn by_plan(stage: &Stage, input: &Input, join: &Join, side: Side, release: (u32, u32)) -> Vec<Obstacle> {
    let is_on = |key: &str| {
        stage.settings.get(&format!("{ADAPTIVE}.{key}")).is_some_and(|on| on.trim().eq_ignore_ascii_case("true"))
    };
    let mut obstacles = Vec::new();
    let mut add = |holds: bool, reason, why: String, key: Option<&str>| {
        if holds {
            obstacles.push(Obstacle { reason, why, conf: key.map(|key| vec![setting(key, true)]) });
        }
    };
    add(release < (3, 0), "no_adaptive_execution", "Spark before 3.0 splits nothing".to_owned(), None);
    let splits_side = matches!(
        (join.join_type, side),
        ("Inner", _) | ("LeftOuter" | "LeftSemi" | "LeftAnti", Side::Left) | ("RightOuter", Side::Right)
    );
    let why = format!(
        "it cannot split the {} side of a {} join",
        if side == Side::Left { "left" } else { "right" },
        join.join_type
    );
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

fn lower_threshold(hot: &Hot) -> (String, String) {
    setting("skewJoin.skewedPartitionThresholdInBytes", size(hot.least / 4))
}

fn large_piece(stage: &Stage, input: &Input, hot: &Hot) -> Obstacle {
    let tuning = stage.settings.tuning(stage.cores as usize);
    let why = format!(
        "a piece still holds {}: pieces aim for {}, and never divide a mapper's block",
        bytes(hot.worst),
        bytes(tuning.advisory_bytes)
    );
    let mapper_bytes = input.total.zip(input.mappers).map(|(total, mappers)| total.bytes / u64::from(mappers.max(1)));
    let is_one_block = mapper_bytes.is_some_and(|written| hot.worst < 2 * written);
    let mut conf = smaller_pieces(stage, hot).into_iter().collect_vec();
    if hot.least <= tuning.skew_threshold {
        conf.push(lower_threshold(hot));
    }
    Obstacle { reason: "split_not_enough", why, conf: (!is_one_block).then_some(conf) }
}

/// The settings must reach down to the least of the hot partitions.
fn by_size(stage: &Stage, input: &Input, hot: &Hot) -> Vec<Obstacle> {
    let tuning = stage.settings.tuning(stage.cores as usize);
    let mut obstacles = Vec::new();
    let threshold = bytes(tuning.skew_threshold);
    if hot.least <= tuning.skew_threshold {
        let why = if hot.worst <= tuning.skew_threshold {
            format!("the partition's {} is under the threshold of {threshold}", bytes(hot.worst))
        } else {
            format!("a lesser hot partition's {} is under the threshold of {threshold}", bytes(hot.least))
        };
        obstacles.push(Obstacle { reason: "below_threshold", why, conf: Some(vec![lower_threshold(hot)]) });
    }
    // Tasks may be several partitions each, so the other partitions are taken to be equal.
    let other_bytes = input.total.map_or(0, |total| total.bytes.saturating_sub(hot.total));
    let other_count = input.partitions.saturating_sub(hot.count);
    let mut sizes = vec![other_bytes / other_count.max(1) as u64; other_count.min(hot.count + 1)];
    sizes.extend(std::iter::repeat_n(hot.least, hot.count));
    let median = size_rule::limits(&sizes, &tuning).median;
    let limit = median as f64 * tuning.skew_factor;
    if hot.least as f64 <= limit {
        let which = if hot.worst as f64 <= limit { "the partition" } else { "a lesser hot partition" };
        let why = format!("{which} is under {} times the median of about {}", tuning.skew_factor, bytes(median));
        let factor = setting("skewJoin.skewedPartitionFactor", (hot.least / median / 2).max(1));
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

/// The settings that cut the hot partitions into pieces, and keep the others from being merged past that size.
pub fn smaller_pieces(stage: &Stage, hot: &Hot) -> BTreeMap<String, String> {
    let tuning = stage.settings.tuning(stage.cores as usize);
    let piece = hot.most / PIECES;
    let sizes = [
        ("advisoryPartitionSizeInBytes", tuning.advisory_bytes),
        ("coalescePartitions.minPartitionSize", tuning.min_partition_bytes),
    ];
    sizes.into_iter().filter(|(_, now)| *now > piece).map(|(key, _)| setting(key, size(piece))).collect()
}
