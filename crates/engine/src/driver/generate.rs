//! Spreads a generator's rows by what they will emit.
//!
//! A million contracts of 15 days lie beside one of 3 million. That one becomes 367 rows of 8,192 days, and all rows are
//! stored with their lengths. On 32 slots, 108 tasks then read the short contracts and 20 the long one.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;
use unskew_core::profile::Decision;
use unskew_core::rules::fair_share;
use unskew_core::units::counted;

use super::Fragment;
use super::state::Driver;
use crate::Plan;
use crate::explain::Outline;
use crate::operators::{BATCH_ROWS, GenerateExec, Generator, GeneratorStep};
use crate::shuffle::{Load, Placement, Routing, Shuffle};

/// Rows are shortened and weighed in this many grains to a least task.
const GRAINS_IN_LEAST_TASK: u64 = 4;
/// A greater limit is worth spreading for.
const MAX_STREAMED_ROWS: usize = 100_000;

impl Driver {
    pub(super) async fn generate(&self, node: &Plan, generator: Generator) -> Result<Fragment> {
        let input = self.distribute(node.children()[0]).await?;
        if !generator.may_be_uneven || !self.tuning.balance || self.tuning.slots == 1 {
            return input.apply(node);
        }
        let grain = (self.tuning.min_task_rows / GRAINS_IN_LEAST_TASK).clamp(1, BATCH_ROWS as u64);
        let shortener = Generator { step: GeneratorStep::Shorten(grain), ..generator };
        let shorten = move |rows: Plan| Ok(GenerateExec::plan(Arc::clone(&rows), shortener, rows.schema()));
        let input = input.map(format!("Cut arrays into parts of {grain}"), shorten)?.step("weigh");
        let source = Column::new(input.schema.field(generator.column).name(), generator.column);
        let weighed = self.exchange(input, Routing::by(vec![Arc::new(source)], Placement::Weighed { grain })).await?;

        let shuffle = &weighed.shuffle;
        let loads = shuffle.outputs.iter().flat_map(|output| &output.report.loads).copied().collect_vec();
        let tasks =
            self.even_loads(shuffle, &loads).into_iter().map(|rows| vec![shuffle.read_rows(0..1, rows)]).collect_vec();
        let elements: u64 = loads.iter().map(|load| load.elements).sum();
        let reason = format!(
            "the rows expand to {}, which are spread over {}",
            counted(elements, "element"),
            counted(tasks.len(), "task")
        );
        let decision = Decision::new("split_generator", tasks.len() > 1, reason);
        let size = shuffle.sizes[0];
        // A join takes this for the size of its side, so it counts the repeats.
        let weight = (size.bytes / size.rows.max(1)).saturating_mul(elements).clamp(size.bytes, 1 << 50);
        let outline = Outline::new("AQEShuffleRead by elements", vec![weighed.outline]);
        Fragment::new(Arc::clone(&shuffle.schema), tasks, weight, outline)
            .step("generate")
            .decided([decision])
            .apply(node)
    }

    /// Ranges of the stored rows, each with a fair share of the work.
    fn even_loads(&self, shuffle: &Shuffle, loads: &[Load]) -> Vec<Range<u64>> {
        let work: u64 = loads.iter().map(|load| load.work()).sum();
        let fair_tasks = fair_share::pieces(work, fair_share::share(work, &self.tuning));
        let tasks = fair_tasks.max(shuffle.sizes[0].bytes.div_ceil(self.tuning.advisory_bytes));
        let mut end = 0;
        let rows_of = |task: Range<usize>| {
            let start = end;
            end += loads[task].iter().map(|load| load.rows).sum::<u64>();
            start..end
        };
        fair_share::pack(loads.iter().map(|load| load.work()), work.div_ceil(tasks)).into_iter().map(rows_of).collect()
    }
}

/// The input of a limit. To weigh all rows would undo what a small limit saves, so the generators beneath it only stream.
pub fn beneath_limit(input: &Plan, fetch: Option<usize>) -> Result<Plan> {
    if fetch.is_none_or(|fetch| fetch > MAX_STREAMED_ROWS) {
        return Ok(Arc::clone(input));
    }
    let streamed = Arc::clone(input).transform_down(|node| {
        if let Some(exec) = node.downcast_ref::<GenerateExec>() {
            let generator = Generator { may_be_uneven: false, ..exec.generator };
            return Ok(Transformed::yes(GenerateExec::plan(Arc::clone(node.children()[0]), generator, node.schema())));
        }
        let streams = node.is::<ProjectionExec>() || node.is::<FilterExec>() || node.is::<LocalLimitExec>();
        Ok(Transformed::new(node, false, if streams { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Jump }))
    });
    Ok(streamed?.data)
}
