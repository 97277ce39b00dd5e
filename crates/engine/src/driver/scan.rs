//! Divides a table's files among tasks. A part that only one task can decode has its rows spread afterwards.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use unskew_core::profile::Decision;
use unskew_core::rules::{PIECES_PER_SLOT, Size, fair_share, scan};
use unskew_files::{Listed, ParseExec, RecordsExec, RowGroup, TextFile};

use super::{Driver, Fragment};
use crate::Plan;
use crate::explain::{Outline, shorten};
use crate::operators::ScanExec;
use crate::shuffle::Routing;

/// Guesses that turn the size of a text file into rows, to size tasks before anything is read.
const TEXT_ROW_BYTES: u64 = 64;
const INFLATION: u64 = 4;

impl Driver {
    pub(super) async fn scan_parquet(&self, node: &Plan, config: &FileScanConfig) -> Result<Fragment> {
        let files = config.file_groups.iter().flat_map(FileGroup::iter).collect_vec();
        // The byte ranges tile each file, so every row group is read exactly once, wherever it is taken to start.
        let mut parts = Vec::new();
        for (index, file) in files.iter().enumerate() {
            let groups = file
                .extension::<Vec<RowGroup>>()
                .into_iter()
                .flatten()
                .sorted_by_key(|group| group.start)
                .collect_vec();
            let edges = groups.iter().skip(1).map(|group| group.start);
            let ranges = [0].into_iter().chain(edges).chain([i64::MAX]).tuple_windows::<(_, _)>();
            let size = |at: usize| {
                groups.get(at).map_or(Size::default(), |group| Size { rows: group.rows, bytes: group.bytes })
            };
            parts.extend(ranges.enumerate().map(|(at, range)| (index, range, size(at))));
        }
        let sizes = parts.iter().map(|(_, _, size)| *size).collect_vec();
        let packing = scan::pack(&sizes, &self.tuning);
        let bare = FileScanConfigBuilder::from(config.clone()).with_file_groups(Vec::new());
        let piece = |run: &[(usize, (i64, i64), Size)]| -> Plan {
            let mut file = files[run[0].0].clone().with_range(run[0].1.0, run[run.len() - 1].1.1);
            let listed = file.extension::<Listed>().cloned();
            file.extensions = Default::default();
            let config = bare.clone().with_file(file);
            Arc::new(ScanExec::new(DataSourceExec::from_data_source(config.build()), listed))
        };
        let tasks = packing.tasks.into_iter().map(|task| parts[task].chunk_by(|a, b| a.0 == b.0).map(piece).collect());
        let outline = scan_outline("Parquet", files.len(), node.as_ref());
        let fragment =
            Fragment::new(node.schema(), tasks.collect(), sizes.iter().map(|size| size.bytes).sum(), outline)
                .step("scan");
        if !packing.has_giant {
            return Ok(fragment);
        }
        let decision = Decision::new("spread_scan", true, "a row group holds more than a slot's share of the rows");
        Ok(self.evened(self.exchange(fragment, Routing::whole()).await?).decided([decision]))
    }

    pub(super) async fn scan_text(&self, parse: &ParseExec) -> Result<Fragment> {
        let size = |file: &TextFile| {
            let bytes = if file.is_compressed() { file.size * INFLATION } else { file.size };
            Size { rows: bytes.div_ceil(TEXT_ROW_BYTES), bytes }
        };
        let files = &parse.reading.files;
        let total: Size = files.iter().map(size).sum();
        let share = fair_share::share(total.rows, &self.tuning);
        let is_giant = |file: &TextFile| {
            let is_unfair = self.tuning.balance && self.tuning.slots > 1 && size(file).rows > 2 * share;
            is_unfair || size(file).bytes > self.tuning.file_task_bytes
        };
        let (giants, small): (Vec<TextFile>, Vec<TextFile>) = files.iter().cloned().partition(is_giant);
        let parser = |files: &[TextFile], chunks: Plan| -> Plan {
            Arc::new(ScanExec::new(Arc::new(parse.for_files(files.to_vec(), chunks)), None))
        };
        let records = |files: &[TextFile], shared| -> Plan { Arc::new(RecordsExec::new(files.to_vec(), shared)) };
        let packing = scan::pack(&small.iter().map(size).collect_vec(), &self.tuning);
        let whole = |files: &[TextFile]| vec![parser(files, records(files, false))];
        let mut tasks = packing.tasks.into_iter().map(|task| whole(&small[task])).collect_vec();
        let (mut outline, mut decisions) = (scan_outline("text", files.len(), parse), Vec::new());
        if !giants.is_empty() {
            let cutters = giants.chunks(1).map(|file| vec![records(file, true)]).collect_vec();
            let cutting =
                Fragment::new(cutters[0][0].schema(), cutters, 0, Outline::new("Cut into whole records", Vec::new()));
            let cut = self.exchange(cutting.step("read"), Routing::whole()).await?;
            let chunks = cut.shuffle.sizes[0].rows;
            let count = ((self.tuning.slots * PIECES_PER_SLOT) as u64).max(total.bytes / self.tuning.file_task_bytes);
            let mut first = 0;
            for (file, output) in giants.chunks(1).zip(&cut.shuffle.outputs) {
                let own = output.report.measured.output_rows;
                let ranges = fair_share::even_ranges(own, (count * own).div_ceil(chunks.max(1)));
                let reason = format!("{} is parsed by {} task(s)", file[0].name(), ranges.len());
                decisions.push(Decision::new("spread_scan", true, reason));
                let reads =
                    ranges.into_iter().map(|rows| cut.shuffle.read_rows(0..1, first + rows.start..first + rows.end));
                tasks.extend(reads.map(|chunks| vec![parser(file, chunks)]));
                first += own;
            }
            outline.inputs.push(cut.outline);
        }
        Ok(Fragment::new(parse.schema(), tasks, total.bytes / INFLATION, outline).step("scan").decided(decisions))
    }
}

fn scan_outline(format: &str, files: usize, node: &dyn ExecutionPlan) -> Outline {
    let columns = node.schema().fields().iter().map(|field| field.name()).join(", ");
    Outline::new(shorten(format!("Scan {format}: files={files}, columns=[{columns}]")), Vec::new())
}
