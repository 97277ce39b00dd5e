//! `ORDER BY` in even ranges, and `LIMIT`.
//!
//! Rows are first measured, then sent to ranges cut at the sample's quantiles. A value that holds most of the rows
//! covers several ranges, and its rows are dealt out among them.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::sorts::sort::SortExec;
use itertools::{Itertools, izip};
use unskew_core::profile::Decision;
use unskew_core::rules::{Size, fair_share, proportion};

use super::Fragment;
use super::generate::beneath_limit;
use super::state::Driver;
use crate::Plan;
use crate::explain::{Outline, label};
use crate::shuffle::{Routing, Shuffle};

/// The best rows of each task meet in one task, so a larger limit is sorted in ranges.
const MAX_TOP_ROWS: usize = 100_000;
const MAX_RANGES: u64 = 20_000;

pub fn sorted(order: &[PhysicalSortExpr], input: Plan) -> Plan {
    match LexOrdering::new(order.iter().cloned()) {
        Some(order) => Arc::new(SortExec::new(order, input)),
        None => input,
    }
}

/// Bounds that cut the sampled rows whose hash is `chosen` into ranges of equal work.
pub fn quantiles(shuffle: &Shuffle, ranges: u64, chosen: impl Fn(u64) -> bool) -> Vec<Vec<u8>> {
    let sampled =
        shuffle.samples().flat_map(|sample| izip!(&sample.positions, sample.sizes().map(Size::work), &sample.hashes));
    let sampled = sampled.filter(|(_, _, hash)| chosen(**hash)).sorted_unstable().collect_vec();
    let total: u64 = sampled.iter().map(|(_, work, _)| work).sum();
    let mut bounds = Vec::new();
    let mut seen = 0;
    for (position, work, _) in sampled {
        seen += work;
        while (bounds.len() as u64 + 1) < ranges && seen * ranges >= total * (bounds.len() as u64 + 1) {
            bounds.push(position.clone());
        }
    }
    bounds
}

/// The work of as many of these rows as fit in `bytes`.
pub fn work_in(size: Size, bytes: u64) -> u64 {
    proportion(size.work(), bytes, size.bytes).max(1)
}

impl Driver {
    pub(super) async fn sort(&self, node: &Plan, sort: &SortExec) -> Result<Fragment> {
        let input = self.distribute(sort.input()).await?;
        let order = sort.expr().to_vec();
        let keys = sort.expr().clone();
        let fetch = sort.fetch();
        let top = move |input| Ok(Arc::new(SortExec::new(keys.clone(), input).with_fetch(fetch)) as Plan);
        if fetch.is_some_and(|fetch| fetch <= MAX_TOP_ROWS) {
            let mut rows = input.narrowed(&self.tuning)?;
            if !rows.is_single() {
                rows = self.gather(rows.map(label(node), top.clone())?.step("top")).await?;
            }
            return Ok(rows.map_all(&self.tuning, label(node), top)?.step("top"));
        }
        let measured = self.exchange(input, Routing { order: order.clone(), ..Routing::whole() }).await?;
        let size = measured.shuffle.sizes[0];
        let share = fair_share::share(size.work(), &self.tuning);
        let ranges = self.range_count(size, share);
        if ranges == 1 {
            return Ok(measured.gathered().map_all(&self.tuning, label(node), top)?.step("sort"));
        }
        let bounds = quantiles(&measured.shuffle, ranges, |_| true);
        let routing = Routing::in_ranges(order.clone(), bounds);
        let cut = self.exchange(self.evened(measured).step("cut into ranges"), routing).await?;
        let pieces =
            cut.shuffle.buckets().map(|range| sorted(&order, cut.shuffle.read(range..range + 1))).collect_vec();
        let work = cut.shuffle.sizes.iter().map(|size| size.work());
        let tasks = fair_share::pack(work, share.min(work_in(size, self.tuning.advisory_bytes)));
        let tasks = tasks.into_iter().map(|task| pieces[task].to_vec()).collect();
        let decision =
            Decision::new("split_sort", true, format!("the rows were sorted in {ranges} ranges of about equal size"));
        let outline = Outline::new(label(node), vec![cut.outline]);
        let fragment = Fragment::new(node.schema(), tasks, size.bytes, outline).step("sort").decided([decision]);
        match fetch {
            Some(fetch) => self.take(fragment, 0, Some(fetch)).await,
            None => Ok(fragment),
        }
    }

    pub(super) fn rows_in(&self, size: Size, bytes: u64) -> u64 {
        (bytes / (size.bytes / size.rows.max(1)).max(1)).max(1)
    }

    /// How many ranges to sort in, so that each is a fair share at most, and fits the memory and the cache.
    pub(super) fn range_count(&self, size: Size, share: u64) -> u64 {
        let rows = self.runner.piece_rows().min(self.rows_in(size, self.build_bytes()));
        fair_share::pieces(size.rows, rows).max(fair_share::pieces(size.work(), share)).min(MAX_RANGES)
    }

    pub(super) async fn limit(&self, limit: &GlobalLimitExec) -> Result<Fragment> {
        let input = beneath_limit(limit.input(), limit.fetch())?;
        self.take(self.distribute(&input).await?, limit.skip(), limit.fetch()).await
    }

    async fn take(&self, input: Fragment, skip: usize, fetch: Option<usize>) -> Result<Fragment> {
        let label = format!("Limit: skip={skip}, fetch={}", fetch.map_or("all".to_owned(), |fetch| fetch.to_string()));
        let input = input.narrowed(&self.tuning)?;
        if input.is_single() {
            return input.map_all(&self.tuning, label, |input| Ok(Arc::new(GlobalLimitExec::new(input, skip, fetch))));
        }
        let end = fetch.map(|fetch| fetch.saturating_add(skip));
        let input = match end {
            Some(end) => input
                .map(format!("LocalLimit: fetch={end}"), move |input| Ok(Arc::new(LocalLimitExec::new(input, end))))?,
            None => input,
        };
        let found = self.exchange_until(input, Routing::whole(), end.map(|end| end as u64)).await?;
        let size = found.shuffle.sizes[0];
        let start = (skip as u64).min(size.rows);
        let end = end.map_or(size.rows, |end| size.rows.min(end as u64));
        let work = size.of_rows(end - start).work();
        let ranges =
            fair_share::even_ranges(end - start, fair_share::pieces(work, fair_share::share(work, &self.tuning)));
        let tasks =
            ranges.into_iter().map(|rows| vec![found.shuffle.read_rows(0..1, start + rows.start..start + rows.end)]);
        Ok(Fragment::new(
            found.shuffle.schema.clone(),
            tasks.collect(),
            size.bytes,
            Outline::new(label, vec![found.outline]),
        )
        .step("limit"))
    }
}
