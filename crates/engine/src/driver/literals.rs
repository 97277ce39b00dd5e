//! Rows that a client has sent. Each task carries only its own, because on a cluster they travel in its plan.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use unskew_core::rules::fair_share;

use super::Fragment;
use super::state::Driver;
use crate::Plan;
use crate::explain::Outline;
use crate::operators::{batch_bytes, compact_batch};

const TASK_BYTES: u64 = 4 << 20;

impl Driver {
    /// `None` if the node is something else, or one task will do.
    pub(super) fn many_literal_rows(&self, node: &Plan) -> Result<Option<Fragment>> {
        let source = node.downcast_ref::<DataSourceExec>().filter(|_| node.fetch().is_none());
        let Some(source) = source.and_then(|exec| exec.data_source().downcast_ref::<MemorySourceConfig>()) else {
            return Ok(None);
        };
        let batches = source.partitions().concat();
        let rows: u64 = batches.iter().map(|batch| batch.num_rows() as u64).sum();
        let bytes: u64 = batches.iter().map(batch_bytes).sum();
        let count = fair_share::pieces(rows, fair_share::share(rows, &self.tuning)).max(bytes.div_ceil(TASK_BYTES));
        if count <= 1 {
            return Ok(None);
        }
        let task_rows = rows.div_ceil(count) as usize;
        let mut tasks = vec![Vec::new()];
        let mut room = task_rows;
        for batch in batches {
            let mut rest = source.projection().as_ref().map_or(Ok(batch.clone()), |columns| batch.project(columns))?;
            while rest.num_rows() > 0 {
                if room == 0 {
                    tasks.push(Vec::new());
                    room = task_rows;
                }
                let taken = rest.num_rows().min(room);
                let piece = MemorySourceConfig::try_new_exec(
                    &[vec![compact_batch(&rest.slice(0, taken))?]],
                    node.schema(),
                    None,
                )?;
                let last = tasks.len() - 1;
                tasks[last].push(piece as Arc<_>);
                rest = rest.slice(taken, rest.num_rows() - taken);
                room -= taken;
            }
        }
        Ok(Some(Fragment::new(
            node.schema(),
            tasks,
            bytes,
            Outline::new(format!("Local rows: rows={rows}"), Vec::new()),
        )))
    }
}
