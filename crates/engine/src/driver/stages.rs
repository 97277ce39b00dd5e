//! Runs a fragment's tasks as a stage, and spreads a stage's output over the next one's tasks.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use unskew_core::profile::Decision;
use unskew_core::rules::time_slice::LEAST_SHARE_MS;
use unskew_core::rules::{self, Size, fair_share};
use unskew_core::units::counted;

use super::fragment::{Exchanged, Fragment};
use super::stage_run::StageRun;
use super::state::Driver;
use crate::Plan;
use crate::explain::{Outline, shorten};
use crate::shuffle::{CHUNK_ROWS, Nulls, Placement, Routing, Shuffle, TaskOutput};

/// Fetching and decoding a block costs about as much as shuffling so many rows again.
const ROWS_PER_BLOCK: u64 = 2048;
/// A further stage costs about as much as so many blocks.
const BLOCKS_PER_STAGE: u64 = 512;

impl Driver {
    pub(super) async fn exchange(&self, fragment: Fragment, routing: Routing) -> Result<Exchanged> {
        let written = self.exchange_until(fragment, routing.clone(), None).await?;
        match self.merging(&written, routing.buckets()) {
            Some(merging) => self.exchange_until(merging, routing, None).await,
            None => Ok(written),
        }
    }

    /// On a cluster every reader fetches a block of every mapper's. Where those would hold few rows, some tasks first
    /// merge the outputs, so that the cost follows the rows and not mappers times readers.
    fn merging(&self, written: &Exchanged, buckets: usize) -> Option<Fragment> {
        self.runner.executors()?;
        let shuffle = &written.shuffle;
        let work = shuffle.work();
        let readers = fair_share::pieces(work, fair_share::share(work, &self.tuning)).min(buckets as u64);
        let outputs = shuffle.outputs.iter().map(|output| &output.report.measured);
        let groups = fair_share::pack(
            outputs.map(|it| Size { rows: it.output_rows, bytes: it.shuffle_write_bytes }.work()),
            CHUNK_ROWS as u64,
        );
        let mappers = shuffle.outputs.iter().filter(|output| !output.report.chunks.is_empty()).count();
        let spared = mappers.saturating_sub(groups.len()) as u64 * (readers - 1);
        if spared < (work / ROWS_PER_BLOCK).max(BLOCKS_PER_STAGE) {
            return None;
        }
        let reason = format!(
            "{readers} tasks would each fetch from {mappers} small outputs, so these were first merged into {}",
            groups.len()
        );
        let tasks = groups.into_iter().map(|tasks| vec![shuffle.read_tasks(tasks)]).collect();
        let outline = Outline::new("AQEShuffleRead merged", vec![written.outline.clone()]);
        let merging = Fragment::new(Arc::clone(&shuffle.schema), tasks, 0, outline).step("merge outputs");
        Some(merging.decided([Decision::new("merge_outputs", true, reason)]))
    }

    /// With `enough`, tasks run in growing waves until they have written that many rows.
    pub(super) async fn exchange_until(
        &self,
        fragment: Fragment,
        routing: Routing,
        enough: Option<u64>,
    ) -> Result<Exchanged> {
        let buckets = routing.buckets();
        let label = describe(&routing);
        let schema = Arc::clone(&fragment.schema);
        let outline = fragment.outline.clone();
        let run = StageRun::new(self, fragment, routing, LEAST_SHARE_MS);
        let stage = run.id();
        let outputs = match enough {
            Some(enough) => run.until(enough).await?,
            None => run.all().await?,
        };
        let (origins, outputs) = outputs.into_iter().map(|(place, output)| (place.task(), output)).unzip();
        let outline = Outline {
            stage: Some(stage),
            ..Outline::new(format!("ShuffleQueryStage {stage}: {label}"), vec![outline])
        };
        Ok(Exchanged { stage, shuffle: Arc::new(Shuffle::new(schema, outputs, buckets)), origins, outline })
    }

    /// Runs the last stage only a few tasks ahead of its reader, so that the result is never held whole.
    pub fn stream(&self, fragment: Fragment) -> BoxStream<'static, Result<RecordBatch>> {
        self.last_stage(fragment, LEAST_SHARE_MS)
    }

    pub(super) fn last_stage(
        &self,
        fragment: Fragment,
        least_share_ms: f64,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let schema = Arc::clone(&fragment.schema);
        self.record.update(|profile| profile.plan += &fragment.outline.render());
        let run = StageRun::new(self, fragment, Routing::whole(), least_share_ms);
        let outputs =
            stream::try_unfold(
                run,
                |mut run| async move { Result::<_>::Ok(run.next().await?.map(|output| (output, run))) },
            );
        let read = move |output: Result<TaskOutput>| {
            Shuffle::new(Arc::clone(&schema), vec![output?], 1).read(0..1).execute(0, Arc::new(TaskContext::default()))
        };
        outputs.map(read).try_flatten().boxed()
    }

    /// The same rows in one task, through an exchange unless they are there already.
    pub(super) async fn gather(&self, rows: Fragment) -> Result<Fragment> {
        let rows = rows.narrowed(&self.tuning)?;
        if rows.is_single() { Ok(rows) } else { Ok(self.exchange(rows, Routing::whole()).await?.gathered()) }
    }

    pub(super) fn hashed(&self, keys: Vec<PhysicalExprRef>, nulls: Nulls) -> Routing {
        Routing::by(keys, Placement::Hash { buckets: self.tuning.partitions, nulls })
    }

    /// Cuts a task's buckets into the groups that it handles one at a time.
    pub(super) fn pieces(&self, buckets: Range<usize>, size: impl Fn(usize) -> Size) -> Vec<Range<usize>> {
        let rows = self.runner.piece_rows();
        let bytes = self.build_bytes();
        let weight = |size: Size| size.rows.max((u128::from(size.bytes) * u128::from(rows) / u128::from(bytes)) as u64);
        let groups = fair_share::pack(buckets.clone().map(size).map(weight), rows);
        groups.into_iter().map(|group| buckets.start + group.start..buckets.start + group.end).collect()
    }

    /// Tasks that apply an operator to whole buckets. Buckets that are `left_out` are the caller's to read.
    pub(super) fn bucket_tasks(
        &self,
        shuffle: &Shuffle,
        left_out: &[usize],
        operator: impl Fn(Plan) -> Result<Plan>,
    ) -> Result<Vec<Vec<Plan>>> {
        let (work, bytes): (Vec<u64>, Vec<u64>) = shuffle.sizes.iter().map(|size| (size.work(), size.bytes)).unzip();
        let share = fair_share::share(shuffle.work(), &self.tuning);
        let tasks = rules::tasks(&bytes, &work, share, |bucket| left_out.contains(&bucket), &self.tuning);
        let task = |buckets| {
            let pieces = self.pieces(buckets, |bucket| shuffle.sizes[bucket]).into_iter();
            pieces
                .filter(|piece| shuffle.size(piece.clone()).rows > 0)
                .map(|piece| operator(shuffle.read(piece)))
                .collect()
        };
        tasks.into_iter().filter(|buckets| !left_out.contains(&buckets.start)).map(task).collect()
    }

    /// A fragment of `bucket_tasks`.
    pub(super) fn by_bucket(
        &self,
        input: Exchanged,
        label: String,
        schema: SchemaRef,
        operator: impl Fn(Plan) -> Result<Plan>,
    ) -> Result<Fragment> {
        let tasks = self.bucket_tasks(&input.shuffle, &[], operator)?;
        let coalescing = self.coalescing(input.shuffle.sizes.len(), tasks.len());
        let read = Outline::new(
            if coalescing.applied { "AQEShuffleRead coalesced" } else { "AQEShuffleRead" },
            vec![input.outline],
        );
        let weight = input.shuffle.size(input.shuffle.buckets()).bytes;
        Ok(Fragment::new(schema, tasks, weight, Outline::new(label, vec![read]))
            .made_from(&[&input.shuffle])
            .decided([coalescing]))
    }

    pub(super) fn coalescing(&self, partitions: usize, tasks: usize) -> Decision {
        match self.tuning.coalesce {
            true => {
                let reason = match tasks < partitions {
                    true => format!("small partitions were merged into {}", counted(tasks, "task")),
                    false => "no partitions are small enough to merge".to_owned(),
                };
                Decision::new("coalesce", tasks < partitions, reason)
            }
            false => Decision::new("coalesce", false, "coalescing is off"),
        }
    }

    /// Reads some buckets in ranges of about `share` work, whatever their keys.
    pub(super) fn even_reads(&self, shuffle: &Shuffle, buckets: Range<usize>, share: u64) -> Vec<Vec<Plan>> {
        let size = shuffle.size(buckets.clone());
        let blocks = buckets.clone().flat_map(|bucket| shuffle.blocks(bucket)).collect_vec();
        let count = fair_share::pieces(blocks.iter().map(|block| block.work()).sum(), share);
        let count = count.max(size.bytes.div_ceil(self.tuning.advisory_bytes).min(10_000));
        let ranges = fair_share::ranges_of_even_work(&blocks, count).into_iter();
        ranges.map(|rows| vec![shuffle.read_rows(buckets.clone(), rows)]).collect()
    }

    /// Some buckets in even tasks, to be shuffled more finely.
    pub(super) fn reread(&self, input: &Exchanged, buckets: &[usize], most_work: u64) -> Fragment {
        let size: Size = buckets.iter().map(|bucket| input.shuffle.sizes[*bucket]).sum();
        let share = fair_share::share(size.work(), &self.tuning).min(most_work);
        let tasks = buckets.iter().flat_map(|bucket| self.even_reads(&input.shuffle, *bucket..bucket + 1, share));
        let outline =
            Outline::new(format!("AQEShuffleRead of {} heavy partition(s)", buckets.len()), vec![input.mention()]);
        Fragment::new(Arc::clone(&input.shuffle.schema), tasks.collect(), size.bytes, outline)
    }

    /// The same rows in even tasks.
    pub(super) fn evened(&self, input: Exchanged) -> Fragment {
        let all = input.shuffle.buckets();
        let shuffle = input.shuffle;
        let size = shuffle.size(all.clone());
        let tasks = self.even_reads(&shuffle, all, fair_share::share(shuffle.work(), &self.tuning));
        Fragment::new(
            Arc::clone(&shuffle.schema),
            tasks,
            size.bytes,
            Outline::new("AQEShuffleRead even", vec![input.outline]),
        )
    }
}

fn describe(routing: &Routing) -> String {
    let keys = shorten(routing.keys.iter().join(", "));
    let buckets = routing.buckets();
    match &routing.placement {
        Placement::Dealt { buckets: 1 } => "Exchange SinglePartition".to_owned(),
        Placement::Numbered { .. } => format!("the {buckets} partitions that the job asked for"),
        Placement::Weighed { .. } => format!("Exchange weighed({keys})"),
        Placement::Dealt { .. } => format!("Exchange RoundRobinPartitioning({buckets})"),
        Placement::Hash { buckets, .. } => format!("Exchange hashpartitioning({keys}, {buckets})"),
        Placement::Isolated { hot, rest } => {
            format!("Exchange hashpartitioning({keys}, {rest}) and {} hot key(s)", hot.len())
        }
        Placement::Ranges { .. } => {
            format!("Exchange rangepartitioning({}, {buckets})", shorten(routing.order.iter().join(", ")))
        }
    }
}
