//! How rows pass between stages.
//!
//! A task gathers its output into chunks, and sorts each chunk by bucket. Its report says where each bucket begins in
//! each chunk, so that a later task can read any range of a bucket's rows, whichever mappers wrote them.

mod blocks;
mod bounds;
mod packed;
mod reader;
mod routing;
mod sample;
mod writer;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unskew_core::profile::{self, HotKey};
use unskew_core::rules::Size;

pub use self::blocks::{BlockFile, BlockIndex, Blocks, ChunkSink, Extent};
pub use self::packed::Packed;
pub use self::reader::{Segment, ShuffleReadExec};
pub use self::routing::{Nulls, Placement, Routing, bucket_of, encode_order};
pub use self::sample::Sample;
pub use self::sample::key_value;
pub use self::writer::{batch_bytes, sort_by_bucket, write};
use crate::Plan;

/// What a task tells the driver.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// For each chunk, the row at which each bucket starts, and then the chunk's length.
    pub chunks: Vec<Vec<u32>>,
    pub bucket_bytes: Vec<u64>,
    pub sample: Sample,
    pub measured: profile::Task,
}

#[derive(Clone, Debug)]
pub struct TaskOutput {
    pub report: Report,
    pub blocks: Arc<dyn Blocks>,
}

/// The output of a finished stage. Its blocks are freed when the last reader of them is dropped.
#[derive(Debug)]
pub struct Shuffle {
    pub schema: SchemaRef,
    pub outputs: Vec<TaskOutput>,
    pub sizes: Vec<Size>,
}

/// How often a key's hash was seen in the samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Frequency {
    hits: u64,
    estimate: u64,
}

impl Frequency {
    /// One or two sightings of a rare key would stand for dozens of rows each, so they count as themselves.
    pub fn rows(self) -> u64 {
        if self.hits > 3 { self.estimate } else { self.hits }
    }
}

impl Shuffle {
    pub fn new(schema: SchemaRef, outputs: Vec<TaskOutput>, buckets: usize) -> Self {
        let mut sizes = vec![Size::default(); buckets];
        for Report { chunks, bucket_bytes, .. } in outputs.iter().map(|output| &output.report) {
            sizes.iter_mut().zip(bucket_bytes).for_each(|(size, bytes)| size.bytes += bytes);
            for starts in chunks {
                sizes.iter_mut().zip(starts.windows(2)).for_each(|(size, run)| size.rows += u64::from(run[1] - run[0]));
            }
        }
        Self { schema, outputs, sizes }
    }

    pub fn buckets(&self) -> Range<usize> {
        0..self.sizes.len()
    }

    pub fn size(&self, buckets: Range<usize>) -> Size {
        self.sizes[buckets].iter().copied().sum()
    }

    /// The run of rows that some neighbouring buckets have in each chunk, in mapper order.
    fn runs(&self, tasks: Range<usize>, buckets: Range<usize>) -> impl Iterator<Item = (&TaskOutput, Range<u64>)> {
        let (first, last) = (buckets.start, buckets.end);
        let runs = self.outputs[tasks].iter().flat_map(move |output| {
            output.report.chunks.iter().scan(0, move |base, starts| {
                let run = *base + u64::from(starts[first])..*base + u64::from(starts[last]);
                *base += u64::from(starts[starts.len() - 1]);
                Some((output, run))
            })
        });
        runs.filter(|(_, run)| !run.is_empty())
    }

    /// A bucket's runs as sizes, for Spark's rule.
    pub fn blocks(&self, bucket: usize) -> Vec<Size> {
        let mut blocks = Vec::new();
        for (task, output) in self.outputs.iter().enumerate() {
            let runs = self.runs(task..task + 1, bucket..bucket + 1).map(|(_, run)| run.end - run.start).collect_vec();
            let (total, bytes) = (runs.iter().sum::<u64>(), u128::from(output.report.bucket_bytes[bucket]));
            let share = |rows: u64| (bytes * u128::from(rows) / u128::from(total)) as u64;
            blocks.extend(runs.into_iter().map(|rows| Size { rows, bytes: share(rows) }));
        }
        blocks
    }

    /// Reads whole buckets.
    pub fn read(&self, buckets: Range<usize>) -> Plan {
        self.reader(self.runs(0..self.outputs.len(), buckets.clone()), self.size(buckets))
    }

    /// Reads all that some tasks wrote.
    pub fn read_tasks(&self, tasks: Range<usize>) -> Plan {
        let bytes = self.outputs[tasks.clone()].iter().flat_map(|output| &output.report.bucket_bytes).sum();
        let rows = self.outputs[tasks.clone()].iter().map(|output| output.report.measured.output_rows).sum();
        self.reader(self.runs(tasks, self.buckets()), Size { rows, bytes })
    }

    /// Reads a range of rows, counted through one bucket after another.
    pub fn read_rows(&self, buckets: Range<usize>, rows: Range<u64>) -> Plan {
        let whole = self.size(buckets.clone());
        let (mut position, mut chosen) = (0, Vec::new());
        for bucket in buckets {
            let end = position + self.sizes[bucket].rows;
            let tasks = if end > rows.start && position < rows.end { 0..self.outputs.len() } else { 0..0 };
            for (output, run) in self.runs(tasks, bucket..bucket + 1) {
                let clip = |row: u64| (run.start + row.saturating_sub(position)).min(run.end);
                chosen.extend(Some((output, clip(rows.start)..clip(rows.end))).filter(|(_, run)| !run.is_empty()));
                position += run.end - run.start;
            }
            position = end;
        }
        let rows = rows.end - rows.start;
        let bytes = (u128::from(whole.bytes) * u128::from(rows) / u128::from(whole.rows.max(1))) as u64;
        self.reader(chosen.into_iter(), Size { rows, bytes })
    }

    fn reader<'a>(&self, runs: impl Iterator<Item = (&'a TaskOutput, Range<u64>)>, size: Size) -> Plan {
        let segments = runs.map(|(output, rows)| Segment { blocks: Arc::clone(&output.blocks), rows }).collect();
        Arc::new(ShuffleReadExec::new(Arc::clone(&self.schema), segments, size))
    }

    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.outputs.iter().map(|output| &output.report.sample)
    }

    pub fn frequencies(&self) -> HashMap<u64, Frequency> {
        let mut found: HashMap<u64, Frequency> = HashMap::new();
        for (hash, weight) in self.samples().flat_map(|sample| sample.hashes.iter().zip(&sample.weights)) {
            let frequency = found.entry(*hash).or_default();
            *frequency = Frequency { hits: frequency.hits + 1, estimate: frequency.estimate + u64::from(*weight) };
        }
        found
    }

    /// The value of a key, if some task saw it often.
    pub fn key(&self, hash: u64) -> Option<&serde_json::Value> {
        self.samples().flat_map(|sample| &sample.names).find(|(named, _)| *named == hash).map(|(_, value)| value)
    }

    /// The keys that hold at least a hundredth of the rows, and five times as many as the typical row's key.
    pub fn hot_keys(&self, frequencies: &HashMap<u64, Frequency>) -> Vec<HotKey> {
        let total = self.size(self.buckets()).rows;
        let least = (total / 100).max(5 * total / frequencies.len().max(10) as u64).max(2);
        let heavy = frequencies.iter().filter(|(_, frequency)| frequency.rows() >= least);
        let heavy = heavy.sorted_by_key(|(hash, frequency)| (std::cmp::Reverse(frequency.rows()), **hash));
        let named = |(hash, frequency): (&u64, &Frequency)| {
            Some(HotKey::new(self.key(*hash)?.clone(), frequency.rows(), frequency.hits == frequency.estimate))
        };
        heavy.filter_map(named).collect()
    }
}
