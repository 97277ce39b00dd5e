//! Ties a straggler to the operator that made it.

use std::collections::BTreeMap;

use super::straggler::{Parts, Straggler, median, ratio};
use crate::log::operators::{Input, Join, Reader};
use crate::log::{Stage, State};
use crate::text::shell_word;

/// A task that runs alone is only worth a finding from this many rows and this long.
const LONE_ROWS: u64 = 100_000;
const LONE_MS: u64 = 500;
/// A join explodes when it gives this many rows for each that it reads.
const EXPLOSION: u64 = 10;
const UNSPLITTABLE: [&str; 5] = [".gz", ".zst", ".snappy", ".lz4", ".deflate"];
pub const SALT: &str = "Salt the hot keys: `unskew salt` rewrites the query.";

#[derive(Default)]
pub struct Cause {
    pub kind: &'static str,
    pub reason: &'static str,
    pub operator: Option<String>,
    pub keys: Option<String>,
    pub why: String,
    pub advice: String,
    pub conf: BTreeMap<String, String>,
    pub next: Option<String>,
}

impl Cause {
    pub fn new(kind: &'static str, reason: &'static str, why: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { kind, reason, why: why.into(), advice: advice.into(), ..Self::default() }
    }

    fn within(self, operator: &str) -> Self {
        Self { operator: Some(operator.to_owned()), ..self }
    }

    /// Names a shuffle's keys, and the command that measures them.
    fn on(self, input: Option<&Input>) -> Self {
        let Some(input) = input.filter(|input| !input.keys.is_empty()) else { return self };
        Self { keys: Some(input.keys.clone()), next: Some(format!("unskew keys {}", measured(input, "--key"))), ..self }
    }
}

fn measured(input: &Input, flag: &str) -> String {
    format!("{} {flag} {}", shell_word(input.source.as_deref().unwrap_or("PATH")), shell_word(&input.keys))
}

fn sides(stage: &Stage, wanted: usize) -> Vec<&Input> {
    stage
        .operators
        .inputs
        .iter()
        .filter(|input| matches!(input.reader, Reader::Join { join, .. } if join == wanted))
        .collect()
}

pub fn explosion(parts: &Parts, found: &Straggler, imbalance: f64) -> Option<Cause> {
    let (part, joins) = (&found.part, &parts.stage.operators.joins);
    let is_uneven = match &found.typical {
        Some(typical) => ratio(part.joined_rows, typical.joined_rows) >= imbalance,
        None => parts.stage.cores > 1 && part.ms >= LONE_MS,
    };
    (is_uneven && part.joined_rows >= LONE_ROWS.max(EXPLOSION * part.size.rows)).then_some(())?;
    let gave =
        |join: &Join| part.attempts.iter().any(|task| task.counted(join.output_counter.as_slice()) == part.joined_rows);
    let number = joins.iter().rposition(gave).filter(|number| !joins[*number].is_nested_loop)?;
    Some(exploding(parts.stage, number, format!("It gave {} rows", unskew_core::units::count(part.joined_rows))))
}

fn exploding(stage: &Stage, number: usize, evidence: String) -> Cause {
    let why = format!("{evidence}, so a key repeats on both sides. Spark looks only at the bytes that a task reads.");
    let advice = format!("Check that the join is meant to be many to many, and remove duplicates if not. {SALT}");
    let join = &stage.operators.joins[number];
    let cause =
        Cause { keys: Some(join.keys.clone()), ..Cause::new("join_explosion", "hot_on_both_sides", why, advice) };
    let next = match sides(stage, number)[..] {
        [left, right] => {
            Some(format!("unskew keys {} --join {}", measured(left, "--key"), measured(right, "--join-key")))
        }
        _ => None,
    };
    Cause { next, ..cause.within(&join.name) }
}

pub fn nested_loop(stage: &Stage, found: &Straggler) -> Option<Cause> {
    let is_costly = |join: &&Join| join.is_nested_loop && join.broadcast_rows.is_none_or(|rows| rows >= 100);
    let join = stage.operators.joins.iter().find(is_costly).filter(|_| found.part.ms >= LONE_MS)?;
    let why = "The join has no equality, so every row meets every row of the other side, and Spark never splits it.";
    let advice = "Give a range join an equality on buckets: `unskew salt` rewrites the query.";
    Some(Cause::new("nested_loop_join", "nested_loop", why, advice).within(&join.name))
}

pub fn of_big(parts: &Parts, found: &Straggler, release: (u32, u32)) -> Cause {
    let (stage, part) = (parts.stage, &found.part);
    let is_scan = part.attempts.iter().any(|task| task.input.bytes > task.shuffle_read.bytes);
    let cause = nested_loop(stage, found).or_else(|| is_scan.then(|| of_scan(parts, found)));
    cause.unwrap_or_else(|| {
        let load = |input: &&Input| part.bytes_from(input, stage).or(input.total.map(|total| total.bytes));
        of_shuffle(parts, found, stage.operators.inputs.iter().max_by_key(load), release)
    })
}

/// A stage whose work all fell to one task, while other cores had none.
pub fn of_lone(parts: &Parts, found: &Straggler, release: (u32, u32)) -> Option<Cause> {
    let (stage, part) = (parts.stage, &found.part);
    let is_all_seen = parts.all.len() == stage.task_count as usize;
    let is_long = part.ms >= LONE_MS || part.success().is_none();
    (found.typical.is_none() && is_all_seen && stage.cores > 1 && is_long).then_some(())?;
    let cause = of_big(parts, found, release);
    let (is_load, is_overfull) = (part.size.rows >= LONE_ROWS, part.size.bytes > parts.packed_bytes());
    let holds = match (cause.kind, cause.reason) {
        (_, "one_row_group") => is_overfull && part.ms >= 4 * LONE_MS,
        ("scan_skew", _) => is_overfull || (is_load && has_unsplittable_name(stage)),
        (_, "single_partition") => is_load,
        _ => {
            is_overfull
                && (is_load || part.size.bytes >= 16 << 20)
                && stage.operators.inputs.iter().any(|input| input.partitions > 1)
        }
    };
    holds.then_some(cause)
}

fn has_unsplittable_name(stage: &Stage) -> bool {
    let mut paths = stage.operators.scans.iter().filter_map(|scan| scan.path.as_ref());
    paths.any(|path| UNSPLITTABLE.iter().any(|extension| path.to_lowercase().ends_with(extension)))
}

fn of_scan(parts: &Parts, found: &Straggler) -> Cause {
    let scans = &parts.stage.operators.scans;
    let is_columnar = scans.iter().any(|scan| matches!(scan.format.as_str(), "parquet" | "orc"));
    let is_overfull = found.part.size.bytes > parts.packed_bytes();
    let (reason, why, advice) =
        if has_unsplittable_name(parts.stage) || (is_overfull && !is_columnar && !scans.is_empty()) {
            (
                "unsplittable_file",
                "Spark cannot start in the middle of a gzip or multi-line file, so one task reads it all.",
                "Save the data as several files or as Parquet. Until then, call repartition() straight after reading.",
            )
        } else if is_columnar && (is_overfull || found.typical.is_none()) {
            ("one_row_group", "Spark cannot divide a row group.", "Write the file again with smaller row groups.")
        } else {
            (
                "uneven_input",
                "The input's files or partitions differ in size.",
                "Even them out, or call repartition() after reading.",
            )
        };
    let source = scans.iter().find_map(|scan| scan.path.clone());
    Cause::new("scan_skew", reason, why, advice)
        .within(&source.map_or("a scan".to_owned(), |path| format!("the scan of {path}")))
}

fn of_shuffle(parts: &Parts, found: &Straggler, input: Option<&Input>, release: (u32, u32)) -> Cause {
    let (operators, is_single) = (&parts.stage.operators, input.is_some_and(|input| input.partitions == 1));
    let writes = operators.writes || parts.stage.tasks.iter().any(|task| task.output.bytes > 0);
    let cause = match input.map(|input| (input, &input.reader)) {
        Some((input, Reader::Join { join, side })) => {
            let join = &operators.joins[*join];
            super::join::why_unsplit(parts, found, input, join, *side, release).within(&join.name)
        }
        Some((_, Reader::Window { .. })) if is_single => {
            let why = "A window without PARTITION BY runs as one task.";
            Cause::new(
                "window_skew",
                "single_partition",
                why,
                "Partition the window if you can, or run the query on unskew.",
            )
            .within("Window")
        }
        Some((_, Reader::Window { is_ranking })) => {
            let advice = match is_ranking {
                true => "If only the first rows of each key are kept, `unskew salt` ranks them in two steps.",
                false => {
                    "Spark has no remedy for an ordered window. Filter the hot key out, or run the query on unskew."
                }
            };
            Cause::new("window_skew", "window", "Spark never splits a window's partition.", advice).within("Window")
        }
        Some((_, Reader::Aggregate(functions))) => {
            let why = format!("Spark never splits a group, and the state of {functions} grew with this one.");
            let advice =
                "Use an aggregate whose state stays small, such as percentile_approx, or run the query on unskew.";
            Cause::new("aggregate_skew", if is_single { "single_partition" } else { "aggregate" }, why, advice)
                .within("Aggregate")
        }
        Some((input, _)) if writes && input.is_rebalance => {
            let why = "REBALANCE splits only partitions above the advisory size.";
            let conf = super::join::smaller_pieces(parts.stage, found.part.size.bytes);
            Cause {
                conf,
                ..Cause::new("write_skew", "below_threshold", why, "Lower the advisory size.").within("a write")
            }
        }
        _ if writes => {
            let why = "Spark never splits a partition that repartition() made.";
            let advice =
                "Use the hint REBALANCE in place of repartition(), so that Spark gives a hot value several writers.";
            Cause::new("write_skew", if is_single { "single_partition" } else { "user_repartition" }, why, advice)
                .within("a write")
        }
        _ => {
            let advice = "Find the key by which the rows were partitioned, and spread or filter its hot values.";
            Cause::new(
                "shuffle_skew",
                "unknown_operator",
                "No join, aggregate or window is known to read this shuffle.",
                advice,
            )
        }
    };
    cause.on(input)
}

pub fn of_slow(parts: &Parts, found: &Straggler) -> Cause {
    let (stage, part) = (parts.stage, &found.part);
    // An unfinished task has no output count, but planned sizes can show a key that repeats on both sides.
    let is_hot = |input: &&Input| {
        let typical =
            median(parts.all.iter().filter_map(|other| other.bytes_from(input, stage)).filter(|bytes| *bytes > 0));
        part.bytes_from(input, stage).zip(typical).is_some_and(|(own, typical)| own >= 3 * typical)
    };
    let is_hot_twice =
        |join: &usize| part.success().is_none() && sides(stage, *join).into_iter().filter(is_hot).count() == 2;
    if let Some(join) = (0..stage.operators.joins.len()).find(is_hot_twice) {
        return exploding(stage, join, "Both of its inputs are larger than the others'".to_owned());
    }
    let spent = |measure: fn(&crate::log::Task) -> u64| {
        3 * part.attempts.iter().map(|task| measure(task)).sum::<u64>() > part.ms
    };
    let host = part.attempts.first().map_or("its host", |task| &task.host);
    let (reason, why, advice) = if part.had(State::Failed) || part.had(State::OutOfMemory) {
        ("failed_attempts", "attempts at it failed".to_owned(), "Read the failure in the executor's log.")
    } else if spent(|task| task.gc_ms) {
        (
            "garbage_collection",
            "it spent over a third of its time collecting garbage".to_owned(),
            "Give executors more memory.",
        )
    } else if spent(|task| task.fetch_wait_ms) {
        (
            "fetch_wait",
            "it spent over a third of its time waiting for blocks".to_owned(),
            "Look at the network and the other hosts' disks.",
        )
    } else {
        (
            "unknown",
            format!("look at {host}, at start-up costs, or at costly rows"),
            "If the host is at fault, speculation runs a second copy elsewhere.",
        )
    };
    let conf = (reason == "unknown").then(|| ("spark.speculation".to_owned(), "true".to_owned())).into_iter().collect();
    Cause { conf, ..Cause::new("slow_task", reason, format!("It was slow without being big: {why}."), advice) }
}
