//! Packs a scan's splits into tasks, whatever their format.
//!
//! A row group that is too much for one task is read in ranges of rows, and such a text file is cut into chunks first.
//! Where neither will do, the rows are spread afterwards.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use itertools::Itertools;
use unskew_core::profile::Decision;
use unskew_core::rules::{PIECES_PER_SLOT, Size, fair_share, scan};
use unskew_core::settings::Tuning;
use unskew_core::units::counted;
use unskew_tables::{CutExec, Narrowing, ParseExec, ScanExec, Split};

use super::Fragment;
use super::packing::outlines;
use super::state::Driver;
use crate::Plan;
use crate::explain::{Outline, shorten};
use crate::shuffle::Routing;

/// A task, and the position among the scan's splits at which it starts reading.
struct Placed {
    position: usize,
    plan: Plan,
}

/// The tasks that parse the chunks of large splits.
struct Parsers {
    tasks: Vec<Placed>,
    decisions: Vec<Decision>,
    outline: Outline,
}

/// Packs the splits at some positions. A task ends at one that is left out, so that rows keep the order of their files.
fn pack_around(scan: &ScanExec, positions: &[usize], tuning: &Tuning) -> Vec<Placed> {
    let tasks = scan::pack(&outlines(positions.iter().map(|position| &scan.splits()[*position])), tuning);
    let runs = tasks.into_iter().flat_map(|task| positions[task].chunk_by(|a, b| a + 1 == *b));
    let read = |run: &[usize]| {
        let plan = Arc::new(scan.with_splits(&scan.splits()[run[0]..run[0] + run.len()]));
        Placed { position: run[0], plan }
    };
    runs.map(read).collect()
}

fn narrowing(Narrowing { column, keys, skipped_splits, .. }: &Narrowing) -> Decision {
    let reason = format!(
        "a finished side of a join has about {} for {column}, so the scan tests its rows for them, and skips {}",
        counted(*keys, "value"),
        counted(*skipped_splits, "split")
    );
    Decision::new("filter_by_keys", true, reason)
}

impl Driver {
    pub(super) async fn scan(&self, scan: &ScanExec) -> Result<Fragment> {
        let splits = scan.splits();
        let total: Size = splits.iter().map(Split::size).sum();
        let (large, whole): (Vec<usize>, Vec<usize>) =
            (0..splits.len()).partition(|position| self.is_worth_cutting(&splits[*position], total));
        let label = shorten(displayable(scan).one_line().to_string().trim_end().to_owned());
        let weight = splits.iter().map(Split::weight).sum();
        let fragment = if large.is_empty() {
            Fragment::of_splits(scan, weight, Outline::new(label, Vec::new()))
        } else {
            let parsers = self.cut_into_chunks(scan, &large, total).await?;
            let tasks = pack_around(scan, &whole, &self.tuning).into_iter().chain(parsers.tasks);
            let tasks = tasks.sorted_by_key(|task| task.position).map(|task| vec![task.plan]).collect();
            Fragment::new(scan.schema(), tasks, weight, Outline::new(label, vec![parsers.outline]))
                .decided(parsers.decisions)
        };
        let fragment = fragment.step("scan").decided(scan.narrowings().iter().map(narrowing));
        if splits.iter().all(Split::can_be_cut) || !scan::has_giant(&outlines(splits), &self.tuning) {
            return Ok(fragment);
        }
        let decision = Decision::new("spread_scan", true, "a row group holds more than a slot's share of the rows");
        Ok(self.evened(self.exchange(fragment, Routing::whole()).await?).decided([decision]))
    }

    fn is_worth_cutting(&self, split: &Split, total: Size) -> bool {
        let size = split.size();
        let share = fair_share::share(total.rows, &self.tuning);
        let is_unfair = self.tuning.balance && self.tuning.slots > 1 && size.rows > 2 * share;
        split.can_be_cut() && (is_unfair || size.bytes > self.tuning.file_task_bytes)
    }

    async fn cut_into_chunks(&self, scan: &ScanExec, large: &[usize], total: Size) -> Result<Parsers> {
        let alone = |position: usize| scan.with_splits(&scan.splits()[position..=position]);
        let cutters = large.iter().map(|position| vec![Arc::new(CutExec::new(alone(*position))) as Plan]).collect_vec();
        let outline = Outline::new("Cut into whole records", Vec::new());
        let cutting = Fragment::new(cutters[0][0].schema(), cutters, 0, outline);
        let cut = self.exchange(cutting.step("read"), Routing::whole()).await?;

        let all_chunks = cut.shuffle.sizes[0].rows.max(1);
        let all_tasks = ((self.tuning.slots * PIECES_PER_SLOT) as u64).max(total.bytes / self.tuning.file_task_bytes);
        let mut parsers = Parsers { tasks: Vec::new(), decisions: Vec::new(), outline: cut.outline.clone() };
        let mut first_chunk = 0;
        for (cutter, &position) in large.iter().enumerate() {
            let outputs = &cut.shuffle.outputs[cut.outputs_of(cutter..cutter + 1)];
            let chunks: u64 = outputs.iter().map(|output| output.report.measured.output_rows).sum();
            let ranges = fair_share::even_ranges(chunks, (all_tasks * chunks).div_ceil(all_chunks));
            let reason = format!(
                "the file {} is large, so it is parsed by {}",
                scan.splits()[position].file.location,
                counted(ranges.len(), "task")
            );
            parsers.decisions.push(Decision::new("spread_scan", true, reason));
            for range in ranges {
                let chunks = cut.shuffle.read_rows(0..1, first_chunk + range.start..first_chunk + range.end);
                parsers.tasks.push(Placed { position, plan: Arc::new(ParseExec::new(alone(position), chunks)) });
            }
            first_chunk += chunks;
        }
        Ok(parsers)
    }
}
