//! Stages a folder's files. A small partition value gets one file, and a hot one several, each near the advisory size.
//!
//! Within a file the rows keep the order in which they came, because a job may have sorted them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::projection::ProjectionExec;
use futures::TryStreamExt;
use itertools::Itertools;
use unskew_core::profile::Decision;
use unskew_core::rules::fair_share;
use unskew_core::rules::time_slice::LEAST_WRITE_SHARE_MS;
use unskew_core::units::counted;
use unskew_plan::Parts;
use unskew_tables::Writers;

use super::Fragment;
use super::fragment::Exchanged;
use super::parts::Part;
use super::sort::{sorted, work_in};
use super::state::Driver;
use crate::Plan;
use crate::explain::Outline;
use crate::operators::NumberRowsExec;
use crate::shuffle::{Nulls, Placement, Routing, bucket_of};

const RULE: &str = "split_write";

impl Driver {
    /// Gives the writers' output, for the folder to commit.
    pub async fn write(
        &self,
        rows: Fragment,
        writers: &Writers,
        parts: Option<Parts<usize>>,
    ) -> Result<Vec<RecordBatch>> {
        let keys = writers.partition_by().iter().map(|index| column(&rows.schema, *index)).collect_vec();
        let rows = match parts {
            None if keys.is_empty() => rows,
            None => self.by_partition(rows, keys, false).await?,
            Some(parts) if parts.count() == 1 && !keys.is_empty() => self.by_partition(rows, keys, true).await?,
            Some(parts) if keys.is_empty() && self.is_in_parts(&rows, &parts) => rows,
            Some(parts) => self.by_part(rows, &keys, parts).await?,
        };
        let label = "Write files".to_owned();
        let writer = writers.writer();
        // A time slice would begin another file.
        let written = if parts.is_some() {
            rows.fix_tasks(&self.tuning, label, |rows, task| Ok(writer(rows, &[task])))?
        } else {
            rows.map_by_task(label, Arc::new(move |rows, place| Ok(writer(rows, place.numbers()))))?
        };
        self.last_stage(written.step("write"), LEAST_WRITE_SHARE_MS).try_collect().await
    }

    /// A writer for each part that the job has asked for.
    async fn by_part(&self, rows: Fragment, keys: &[PhysicalExprRef], asked: Parts<usize>) -> Result<Fragment> {
        let (stored, parts) = self.store_in_parts(rows, asked).await?;
        let shuffle = &stored.shuffle;
        let read = |part: &Part| {
            let rows = part.read(shuffle, 0..part.rows.end - part.rows.start);
            Ok(vec![if keys.is_empty() { rows } else { grouped(keys, rows)? }])
        };
        let tasks = parts.iter().map(read).collect::<Result<_>>()?;
        let reason =
            format!("the job asked for {}, and each partition has one writer", counted(asked.count(), "partition"));
        let outline = Outline::new("AQEShuffleRead", vec![stored.outline.clone()]);
        Ok(Fragment::new(Arc::clone(&shuffle.schema), tasks, shuffle.size(shuffle.buckets()).bytes, outline)
            .decided([Decision::new(RULE, false, reason)]))
    }

    async fn by_partition(&self, rows: Fragment, keys: Vec<PhysicalExprRef>, is_one_file: bool) -> Result<Fragment> {
        let all = self.exchange(rows, self.hashed(keys.clone(), Nulls::Hashed)).await?;
        let size = all.shuffle.size(all.shuffle.buckets());
        let share = fair_share::share(all.shuffle.work(), &self.tuning).min(work_in(size, self.tuning.advisory_bytes));
        let frequencies = all.shuffle.frequencies();
        let is_hot = |work| self.tuning.balance && !is_one_file && fair_share::pieces(work, share) > 1;
        let hot =
            frequencies.iter().filter(|(_, seen)| seen.rows() > 1 && is_hot(seen.size().work())).map(|(hash, _)| *hash);
        let hot = hot.sorted().collect_vec();
        let heavy = hot.iter().map(|hash| bucket_of(*hash, self.tuning.partitions)).sorted().dedup().collect_vec();

        let mut tasks = self.bucket_tasks(&all.shuffle, &heavy, |input| grouped(&keys, input))?;
        let mut outline = Outline::new("AQEShuffleRead", Vec::new());
        let decision = if is_one_file {
            Decision::new(RULE, false, "the job asked for one file in each partition")
        } else if hot.is_empty() {
            Decision::new(RULE, false, "no partition value needs more than one writer")
        } else {
            let isolated = self.isolate_values(&all, &keys, &hot, &heavy, share).await?;
            let own = (0..hot.len()).collect_vec();
            tasks.extend(self.bucket_tasks(&isolated.shuffle, &own, |input| grouped(&keys, input))?);
            let writers = own.iter().flat_map(|key| self.even_reads(&isolated.shuffle, *key..key + 1, share));
            let writers = writers.collect_vec();
            let reason = format!(
                "{} held too many rows for one writer, so {} shared them",
                counted(hot.len(), "partition value"),
                counted(writers.len(), "writer")
            );
            tasks.extend(writers);
            outline.inputs.push(isolated.outline);
            Decision::new(RULE, true, reason)
        };
        let hot_keys = all.shuffle.hot_keys();
        outline.inputs.insert(0, all.outline);
        Ok(Fragment::new(Arc::clone(&all.shuffle.schema), tasks, size.bytes, outline)
            .with_hot_keys(hot_keys)
            .decided([decision]))
    }

    /// Shuffles the `heavy` buckets again, so that each hot value has a bucket of its own. Those come first.
    async fn isolate_values(
        &self,
        all: &Exchanged,
        keys: &[PhysicalExprRef],
        hot: &[u64],
        heavy: &[usize],
        share: u64,
    ) -> Result<Exchanged> {
        let routing = Routing::by(keys.to_vec(), Placement::Isolated { hot: hot.to_vec(), rest: heavy.len() });
        self.exchange(self.reread(all, heavy, share).step("isolate hot keys"), routing).await
    }
}

/// Makes neighbours of the rows that agree in the keys. The sort is not stable by itself, so positions break its ties.
fn grouped(keys: &[PhysicalExprRef], input: Plan) -> Result<Plan> {
    let schema = input.schema();
    let numbered: Plan = Arc::new(NumberRowsExec::new(input));
    let position = column(&numbered.schema(), schema.fields().len());
    let order = keys.iter().cloned().chain([position]).map(PhysicalSortExpr::new_default).collect_vec();
    let kept = schema.fields().iter().enumerate().map(|(index, field)| (column(&schema, index), field.name().clone()));
    Ok(Arc::new(ProjectionExec::try_new(kept, sorted(&order, numbered))?))
}

fn column(schema: &Schema, index: usize) -> PhysicalExprRef {
    Arc::new(Column::new(schema.field(index).name(), index))
}
