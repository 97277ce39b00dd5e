//! Windows. Ordinary partitions run whole, and heavy ones are cut along their order.
//!
//! A running total over a key with 9 million rows becomes 90 ranges of 100,000. Each is sorted, then summed up in a
//! few rows, and then finished by a task that reads its own range and the 90 summaries.

mod chain;
mod detour;
mod translate;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, resources_err};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use itertools::Itertools;
use unskew_core::profile::Decision;
use unskew_core::rules::{Size, fair_share};
use unskew_core::units::{self, counted};

pub use self::chain::Chain;
use self::detour::Detour;
pub use self::translate::keeps_values;
use self::translate::{literal, translate, whole_number};
use super::Fragment;
use super::columns::bare_column;
use super::distribution::Distribution;
use super::fragment::Exchanged;
use super::sort::quantiles;
use super::state::Driver;
use crate::Plan;
use crate::explain::{Outline, shorten};
use crate::operators::window::{Function, WindowExec, WindowSpec, WindowStep};
use crate::shuffle::{Nulls, Placement, Routing, Shuffle, bucket_of};

/// Past this, keeping the best of each batch would discard too little to pay.
const MAX_TOP_ROWS: i64 = 10_000;

pub struct Window<'a> {
    node: &'a Plan,
    functions: &'a [Arc<dyn WindowExpr>],
    /// The filter that reads the window's output, if one does, after the projection that may lie between them.
    above: Vec<&'a Plan>,
}

impl<'a> Window<'a> {
    pub fn of(top: &'a Plan) -> Option<Self> {
        let mut node = top;
        let mut above = Vec::new();
        while (above.is_empty() && node.is::<FilterExec>()) || (above.len() == 1 && node.is::<ProjectionExec>()) {
            above.insert(0, node);
            node = node.children()[0];
        }
        let bounded = node.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::window_expr);
        Some(Self {
            node,
            above,
            functions: bounded.or(node.downcast_ref::<WindowAggExec>().map(WindowAggExec::window_expr))?,
        })
    }

    pub fn is(node: &Plan) -> bool {
        node.is::<BoundedWindowAggExec>() || node.is::<WindowAggExec>()
    }

    /// What a node computes, if it is a window.
    pub fn spec_of(node: &Plan) -> Option<WindowSpec> {
        translate(Window::of(node).filter(|_| Self::is(node))?.functions, &node.children()[0].schema()).ok()
    }

    /// Whether a node is a window that keeps rows with different values in a column apart.
    pub fn is_partitioned_by(node: &Plan, column: usize) -> bool {
        let is_column = |key: &PhysicalExprRef| bare_column(key) == Some(column);
        Window::of(node).is_some_and(|window| {
            Self::is(node) && window.functions.iter().all(|function| function.partition_by().iter().any(is_column))
        })
    }

    /// A filter such as `row_number <= 3` lets rows be dropped early, unless another function needs to see them.
    fn top(&self, spec: &WindowSpec) -> Option<WindowStep> {
        let functions = &spec.shape.functions;
        functions.iter().all(|function| matches!(function, Function::RowNumber | Function::Rank)).then_some(())?;
        let column = |expr: &PhysicalExprRef| {
            expr.downcast_ref::<CastExpr>().map_or(expr, CastExpr::expr).downcast_ref::<Column>().map(Column::index)
        };
        let projection = self.above.first()?.downcast_ref::<ProjectionExec>();
        let is_rank = |expr: &PhysicalExprRef| {
            let index =
                column(expr).and_then(|index| projection.map_or(Some(index), |p| column(&p.expr()[index].expr)));
            index.is_some_and(|index| index >= self.node.children()[0].schema().fields().len())
        };
        let most = |test: &PhysicalExprRef| {
            let test = test.downcast_ref::<BinaryExpr>().filter(|test| is_rank(test.left()))?;
            let limit = whole_number(literal(test.right())?)?;
            matches!(test.op(), Operator::Eq | Operator::LtEq | Operator::Lt)
                .then_some(limit - i64::from(*test.op() == Operator::Lt))
        };
        let tests = split_conjunction(self.above.last()?.downcast_ref::<FilterExec>()?.predicate());
        let count = tests.into_iter().filter_map(most).min().filter(|count| (1..=MAX_TOP_ROWS).contains(count))?;
        Some(WindowStep::KeepBest {
            count: count as usize,
            ties: functions.iter().any(|f| matches!(f, Function::Rank)),
        })
    }
}

impl Driver {
    pub(super) async fn window(&self, window: Window<'_>) -> Result<Fragment> {
        let (node, functions) = (window.node, window.functions);
        let mut input = self.distribute(node.children()[0]).await?;
        let label = shorten(format!("Window: {}", functions.iter().map(|function| function.name()).join(", ")));
        let spec = Arc::new(translate(functions, &input.schema)?);
        if let Some(step @ WindowStep::KeepBest { count, .. }) = window.top(&spec) {
            let spec = Arc::clone(&spec);
            let keep = move |rows: Plan| Ok(WindowExec::plan(&spec, step, vec![Arc::clone(&rows)], &rows.schema()));
            let reason = format!("rows past the first {count} of a key are dropped before the shuffle");
            input = input.map(format!("Keep the first {count} of each key"), keep)?.step("top per key");
            input = input.decided([Decision::new("top_per_key", true, reason)]);
        }
        let output = if spec.shape.functions.iter().any(Function::needs_all_rows) {
            match Detour::new(&spec, &input.schema, &node.schema())? {
                Ok(detour) => self.window_by_detour(input, &spec, node.schema(), label, detour).await?,
                Err(function) => self.whole_window(input, &spec, node.schema(), label, function).await?,
            }
        } else {
            self.cut_window(input, &spec, node.schema(), label).await?
        };
        window.above.into_iter().try_fold(output.step("window"), Fragment::apply)
    }

    fn by_partition_key(&self, spec: &WindowSpec) -> Routing {
        let routing =
            if spec.shape.keys.is_empty() { Routing::whole() } else { self.hashed(spec.keys(), Nulls::Hashed) };
        Routing { order: spec.full_order(), ..routing }
    }

    /// The buckets that are too much for one task or for its memory, and the fair share.
    pub(super) fn heavy_buckets(&self, shuffle: &Shuffle) -> (Vec<usize>, u64) {
        let share = if self.tuning.balance { fair_share::share(shuffle.work(), &self.tuning) } else { u64::MAX };
        let is_heavy = |size: &Size| fair_share::pieces(size.work(), share) > 1 || size.bytes > self.build_bytes();
        (shuffle.sizes.iter().positions(is_heavy).collect(), share)
    }

    /// Appends the values of the spec's functions, which are the last columns of `schema`.
    async fn cut_window(
        &self,
        input: Fragment,
        spec: &Arc<WindowSpec>,
        schema: SchemaRef,
        label: String,
    ) -> Result<Fragment> {
        let keys = spec.keys();
        let by = keys.iter().map(bare_column).collect::<Option<_>>().into_iter().collect();
        let by_keys = Distribution::Grouped { by, fits_memory: true };
        if matches!(input.distribution(), Distribution::Grouped { fits_memory: true, .. })
            && input.can_keep_groups(&keys, &self.tuning)?
        {
            let whole = |rows| Ok(WindowExec::plan(spec, WindowStep::Whole, vec![rows], &schema));
            return Ok(input.map_groups(&keys, &self.tuning, label, whole)?.distributed(by_keys));
        }
        let rows = self.exchange(input, self.by_partition_key(spec)).await?;
        let (heavy, share) = self.heavy_buckets(&rows.shuffle);
        if heavy.is_empty() {
            let output = self.ordinary_buckets(&rows, &[], Vec::new(), spec, schema, label)?;
            return Ok(output.distributed(by_keys).decided([nothing_is_heavy()]));
        }
        let (cut, summaries) = self.cut(&rows, &heavy, spec, share, &schema).await?;
        let pieces = cut.iter().map(Vec::len).sum::<usize>();
        let reason = format!(
            "{} held too many rows for one task, so the rows were cut along the window's order into {pieces} pieces",
            counted(heavy.len(), "partition")
        );
        let label = label.replacen("Window", "Window(skew=true)", 1);
        let mut output = self.ordinary_buckets(&rows, &heavy, cut, spec, schema, label)?;
        output.outline.inputs.extend(summaries);
        Ok(output.decided([Decision::new("split_window", true, reason)]))
    }

    /// Only the heavy buckets take the detour, with its further shuffles.
    async fn window_by_detour(
        &self,
        input: Fragment,
        spec: &Arc<WindowSpec>,
        schema: SchemaRef,
        label: String,
        detour: Detour,
    ) -> Result<Fragment> {
        let rows = self.exchange(input, self.by_partition_key(spec)).await?;
        let (heavy, share) = self.heavy_buckets(&rows.shuffle);
        let ordinary = self.ordinary_buckets(&rows, &heavy, Vec::new(), spec, Arc::clone(&schema), label)?;
        if heavy.is_empty() {
            return Ok(ordinary.decided([nothing_is_heavy()]));
        }
        let reason = format!(
            "{} held too many rows for one task, so the function was computed by {} that can be cut",
            counted(heavy.len(), "partition"),
            counted(detour.chain.windows(), "simpler window")
        );
        let spread = self.reread(&rows, &heavy, share).decided([Decision::new("spread_by_value", true, reason)]);
        let spread = self.cut_chain(spread, &detour.chain).await?;
        let spread = spread.map("Projection".to_owned(), move |rows| detour.project(rows))?;
        Ok(Fragment::union(schema, vec![spread, ordinary]))
    }

    /// After the given tasks, those that compute whole partitions in all buckets but the heavy ones.
    fn ordinary_buckets(
        &self,
        rows: &Exchanged,
        heavy: &[usize],
        mut tasks: Vec<Vec<Plan>>,
        spec: &Arc<WindowSpec>,
        schema: SchemaRef,
        label: String,
    ) -> Result<Fragment> {
        let shuffle = &rows.shuffle;
        let whole = |rows| Ok(WindowExec::plan(spec, WindowStep::Whole, vec![rows], &schema));
        tasks.extend(self.bucket_tasks(shuffle, heavy, whole)?);
        let outline = Outline::new(label, vec![rows.outline.clone()]);
        let output = Fragment::new(schema, tasks, shuffle.size(shuffle.buckets()).bytes, outline);
        Ok(output.made_from(&[shuffle]).with_hot_keys(shuffle.hot_keys()))
    }

    /// The tasks that finish the heavy buckets, and the outlines of the stages that prepared them.
    async fn cut(
        &self,
        rows: &Exchanged,
        heavy: &[usize],
        spec: &Arc<WindowSpec>,
        share: u64,
        schema: &SchemaRef,
    ) -> Result<(Vec<Vec<Plan>>, [Outline; 2])> {
        let input = &rows.shuffle.schema;
        let size = heavy.iter().map(|bucket| rows.shuffle.sizes[*bucket]).sum::<Size>();
        let own_share = fair_share::share(size.work(), &self.tuning);
        let count = match spec.reads_whole_frames() {
            // Each piece reads its frames' rows again, so there are no more than balance and memory ask for.
            true => fair_share::pieces(size.work(), own_share).max(size.bytes.div_ceil(self.build_bytes())),
            false => self.range_count(size, own_share),
        };
        let is_heavy = |hash| heavy.binary_search(&bucket_of(hash, rows.shuffle.sizes.len())).is_ok();
        let placement = match spec.full_order().is_empty() {
            true => Placement::Dealt { buckets: count as usize },
            false => Placement::Ranges { bounds: quantiles(&rows.shuffle, count, is_heavy) },
        };
        let routing = Routing { order: spec.full_order(), ..Routing::by(Vec::new(), placement) };
        let mut ranges = self.exchange(self.reread(rows, heavy, own_share).step("cut into ranges"), routing).await?;
        let filled = ranges.shuffle.sizes.iter().positions(|size| size.rows > 0).collect_vec();
        let lengths = filled.iter().map(|range| ranges.shuffle.sizes[*range].rows).collect_vec();
        let work = filled.iter().map(|range| ranges.shuffle.sizes[*range].work()).collect_vec();
        let stage = |step: &dyn Fn(usize) -> Plan, share| {
            fair_share::pack(work.iter().copied(), share)
                .into_iter()
                .map(|task| task.map(step).collect_vec())
                .collect_vec()
        };

        let mut pieces = filled.iter().map(|range| ranges.shuffle.read(*range..range + 1)).collect_vec();
        // Sorted pieces are kept, which settles the order of ties once for all who read them. A percentile only needs
        // order in the piece that holds it.
        if spec.lone_percentile().is_none() {
            let sort = |piece: usize| WindowExec::plan(spec, WindowStep::Sort, vec![Arc::clone(&pieces[piece])], input);
            let outline = Outline::new("Sort each range", vec![ranges.outline.clone()]);
            let sorting = Fragment::new(Arc::clone(input), stage(&sort, own_share), size.bytes, outline);
            drop((ranges, pieces));
            ranges = self.exchange(sorting.step("sort"), Routing::whole()).await?;
            let ends = lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end));
            pieces = ends.map(|rows| ranges.shuffle.read_rows(0..1, rows)).collect_vec();
        }

        let summary = WindowExec::summary_schema(spec, input)?;
        let summarise = |piece: usize| {
            WindowExec::plan(
                spec,
                WindowStep::Summarise { piece: piece as u32 },
                vec![Arc::clone(&pieces[piece])],
                &summary,
            )
        };
        let summing = Fragment::new(
            Arc::clone(&summary),
            stage(&summarise, own_share),
            0,
            Outline::new("Summarise each range", vec![ranges.mention()]),
        );
        // Every piece reads all summaries, so they are put in one place first.
        let summaries = self.exchange(summing.step("summarise"), Routing::whole()).await?;
        let summaries = self.exchange(summaries.gathered().step("gather summaries"), Routing::whole()).await?;

        let all = summaries.shuffle.read(0..1);
        let others = if spec.reach().1 { &pieces[..] } else { &[] };
        let finish = |piece: usize| {
            let inputs = [&pieces[piece], &all].into_iter().chain(others).cloned().collect();
            WindowExec::plan(spec, WindowStep::Finish { piece: piece as u32 }, inputs, schema)
        };
        Ok((stage(&finish, share.min(own_share.saturating_mul(2))), [ranges.outline.clone(), summaries.outline]))
    }

    /// For a function that cannot be cut.
    async fn whole_window(
        &self,
        input: Fragment,
        spec: &Arc<WindowSpec>,
        schema: SchemaRef,
        label: String,
        function: &str,
    ) -> Result<Fragment> {
        let rows = self.exchange(input, self.by_partition_key(spec)).await?;
        let largest = rows.shuffle.sizes.iter().map(|size| size.bytes).max().unwrap_or(0);
        // The operator holds its rows twice. Refusing here can name the function, which the memory pool cannot.
        let room = self.runner.task_memory() / 2;
        if largest > room {
            let (largest, room) = (units::bytes(largest), units::bytes(room));
            return resources_err!(
                "{function} over a window needs a partition of {largest} in one task, which has {room} for it"
            );
        }
        let reason =
            format!("{function} must hold all values up to an end of its partition, so each partition stays whole");
        let hot_keys = rows.shuffle.hot_keys();
        let operator = |rows| Ok(WindowExec::plan(spec, WindowStep::Whole, vec![rows], &schema));
        let output = self.by_bucket(rows, label, Arc::clone(&schema), operator)?;
        Ok(output.with_hot_keys(hot_keys).decided([Decision::new("split_window", false, reason)]))
    }
}

fn nothing_is_heavy() -> Decision {
    Decision::new("split_window", false, "no partition holds too many rows for one task")
}
