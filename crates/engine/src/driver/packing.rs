//! Packs a scan's splits into tasks, whatever their format.

use std::sync::Arc;

use itertools::Itertools;
use unskew_core::profile::Decision;
use unskew_core::rules::{fair_share, scan};
use unskew_core::settings::Tuning;
use unskew_core::units::counted;
use unskew_tables::{ScanExec, Split};

use crate::Plan;

/// Text has no ranges of rows, so a task's files make several pieces, between which it can stop.
const TEXT_PIECES: usize = 16;

/// The tasks of a scan that needs no stage before it.
pub(super) fn packed(scan: &ScanExec, tuning: &Tuning) -> Vec<Vec<Plan>> {
    let in_ranges = |(split, count): (&Split, u64)| {
        let ranges = fair_share::even_ranges(split.size().rows, count).into_iter();
        let parts: Option<Vec<Split>> = ranges.map(|rows| split.rows(rows)).collect();
        parts.unwrap_or_else(|| vec![split.clone()])
    };
    let counts = scan::ranges(&outlines(scan.splits()), tuning);
    let splits = scan.splits().iter().zip(counts).flat_map(in_ranges).collect_vec();
    let tasks = scan::pack(&outlines(&splits), tuning).into_iter();
    let pieces = |splits: &[Split]| {
        let count = if scan.length().is_some() { 1 } else { TEXT_PIECES };
        splits.chunks(splits.len().div_ceil(count)).map(|piece| Arc::new(scan.with_splits(piece)) as Plan).collect()
    };
    tasks.map(|task| pieces(&splits[task])).collect()
}

/// Says so, if `packed` cuts inside a row group.
pub(super) fn cutting(scan: &ScanExec, tuning: &Tuning) -> Option<Decision> {
    let cut = scan::ranges(&outlines(scan.splits()), tuning).into_iter().filter(|count| *count > 1).collect_vec();
    let ranges: u64 = cut.iter().sum();
    let reason = format!(
        "{} held too many rows for one task, so the rows were read in {ranges} ranges",
        counted(cut.len(), "row group")
    );
    (ranges > 0).then(|| Decision::new("split_scan", true, reason))
}

pub fn outlines<'a>(splits: impl IntoIterator<Item = &'a Split>) -> Vec<scan::Part> {
    splits.into_iter().map(Split::outline).collect()
}
