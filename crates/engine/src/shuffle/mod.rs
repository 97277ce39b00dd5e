//! How rows pass between stages.
//!
//! A task gathers its output into chunks, and sorts each chunk by bucket. Its report says where each bucket begins in
//! each chunk, so that a later task can read any range of a bucket's rows, whichever mappers wrote them.

mod blocks;
mod bounds;
mod loads;
mod packed;
mod reader;
mod routing;
mod sample;
mod writer;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use hashbrown::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unskew_core::profile::{self, HotKey};
use unskew_core::rules::Size;
use unskew_tables::{KeySet, SeenKeys};

pub use self::blocks::{BlockFile, BlockIndex, Blocks, ChunkSink, Extent};
pub use self::loads::Load;
pub use self::packed::Packed;
pub use self::reader::{Segment, ShuffleReadExec};
pub use self::routing::{Nulls, Placement, Routing, bucket_of, encode_order};
pub use self::sample::Sample;
pub use self::sample::key_value;
pub use self::writer::{CHUNK_ROWS, sort_by_bucket, write};
use crate::Plan;
use crate::slice::Stop;

/// What a task tells the driver.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// For each chunk, the row at which each bucket starts, and then the chunk's length.
    pub chunks: Vec<Vec<u32>>,
    pub bucket_bytes: Vec<u64>,
    pub sample: Sample,
    /// Only for rows that were weighed.
    pub loads: Vec<Load>,
    /// For each column that the routing watches. The shuffle takes them out.
    pub seen_keys: Vec<SeenKeys>,
    pub measured: profile::Task,
    /// `None` if the task read all its input.
    pub stop: Option<Stop>,
}

impl Report {
    fn size(&self, bucket: usize) -> Size {
        let rows = self.chunks.iter().map(|starts| u64::from(starts[bucket + 1] - starts[bucket])).sum();
        Size { rows, bytes: self.bucket_bytes[bucket] }
    }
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
    /// The values of each column that the routing watched.
    pub key_sets: Vec<Arc<KeySet>>,
    frequencies: OnceLock<Frequencies>,
    repeated_keys: OnceLock<Arc<RepeatedKeys>>,
}

/// The keys that samples show to repeat, by their hashes, with their rows.
pub type RepeatedKeys = HashMap<u64, u64>;
pub type Frequencies = HashMap<u64, Frequency>;

/// How often a key's hash was seen in the samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Frequency {
    seen: Size,
    estimate: Size,
}

impl Frequency {
    /// One or two sightings of a rare key would stand for dozens of rows each, so they count as themselves.
    pub fn size(self) -> Size {
        if self.seen.rows > 3 { self.estimate } else { self.seen }
    }

    pub fn rows(self) -> u64 {
        self.size().rows
    }
}

impl Shuffle {
    pub fn new(schema: SchemaRef, mut outputs: Vec<TaskOutput>, buckets: usize) -> Self {
        let mut sizes = vec![Size::default(); buckets];
        for Report { chunks, bucket_bytes, .. } in outputs.iter().map(|output| &output.report) {
            sizes.iter_mut().zip(bucket_bytes).for_each(|(size, bytes)| size.bytes += bytes);
            for starts in chunks {
                sizes.iter_mut().zip(starts.windows(2)).for_each(|(size, run)| size.rows += u64::from(run[1] - run[0]));
            }
        }
        let mut seen =
            outputs.iter_mut().map(|output| std::mem::take(&mut output.report.seen_keys).into_iter()).collect_vec();
        let watched = seen.first().map_or(0, ExactSizeIterator::len);
        let key_sets =
            (0..watched).map(|_| Arc::new(KeySet::union(seen.iter_mut().filter_map(Iterator::next)))).collect();
        Self { schema, outputs, sizes, key_sets, frequencies: OnceLock::new(), repeated_keys: OnceLock::new() }
    }

    pub fn buckets(&self) -> Range<usize> {
        0..self.sizes.len()
    }

    pub fn size(&self, buckets: Range<usize>) -> Size {
        self.sizes[buckets].iter().copied().sum()
    }

    /// Added up by bucket, so that narrow rows in one do not hide wide rows in another.
    pub fn work(&self) -> u64 {
        self.sizes.iter().map(|size| size.work()).sum()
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

    /// A bucket's runs as sizes.
    pub fn blocks(&self, bucket: usize) -> Vec<Size> {
        let runs = self.runs(0..self.outputs.len(), bucket..bucket + 1);
        runs.map(|(output, run)| output.report.size(bucket).of_rows(run.end - run.start)).collect()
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
        let mut position = 0;
        let mut chosen = Vec::new();
        let mut size = Size::default();
        for bucket in buckets {
            let end = position + self.sizes[bucket].rows;
            let tasks = if end > rows.start && position < rows.end { 0..self.outputs.len() } else { 0..0 };
            for (output, run) in self.runs(tasks, bucket..bucket + 1) {
                let clip = |row: u64| (run.start + row.saturating_sub(position)).min(run.end);
                let wanted = clip(rows.start)..clip(rows.end);
                position += run.end - run.start;
                if !wanted.is_empty() {
                    size = size + output.report.size(bucket).of_rows(wanted.end - wanted.start);
                    chosen.push((output, wanted));
                }
            }
            position = end;
        }
        self.reader(chosen.into_iter(), size)
    }

    fn reader<'a>(&self, runs: impl Iterator<Item = (&'a TaskOutput, Range<u64>)>, size: Size) -> Plan {
        let segments = runs.map(|(output, rows)| Segment { blocks: Arc::clone(&output.blocks), rows }).collect();
        Arc::new(ShuffleReadExec::new(Arc::clone(&self.schema), segments, size))
    }

    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.outputs.iter().map(|output| &output.report.sample)
    }

    pub fn frequencies(&self) -> &Frequencies {
        self.frequencies.get_or_init(|| self.count_samples())
    }

    fn count_samples(&self) -> Frequencies {
        let mut found = Frequencies::with_capacity(self.samples().map(|sample| sample.hashes.len()).sum());
        for (hash, size) in self.samples().flat_map(|sample| sample.hashes.iter().zip(sample.sizes())) {
            let frequency = found.entry(*hash).or_default();
            frequency.seen = frequency.seen + size.of_rows(1);
            frequency.estimate = frequency.estimate + size;
        }
        found
    }

    pub fn repeated_keys(&self) -> &Arc<RepeatedKeys> {
        let repeated =
            || self.frequencies().iter().map(|(hash, seen)| (*hash, seen.rows())).filter(|(_, rows)| *rows > 1);
        self.repeated_keys.get_or_init(|| Arc::new(repeated().collect()))
    }

    /// The rows of the most frequent key.
    pub fn most_repeats(&self) -> u64 {
        self.repeated_keys().values().copied().max().unwrap_or(1)
    }

    /// The value of a key, if some task saw it often.
    pub fn key(&self, hash: u64) -> Option<&serde_json::Value> {
        self.samples().flat_map(|sample| &sample.names).find(|(named, _)| *named == hash).map(|(_, value)| value)
    }

    /// The keys that hold at least a hundredth of the work, and five times as much as the typical row's key.
    pub fn hot_keys(&self) -> Vec<HotKey> {
        let frequencies = self.frequencies();
        let total = self.work();
        let least = (total / 100).max(5 * total / frequencies.len().max(10) as u64);
        let heavy =
            frequencies.iter().filter(|(_, frequency)| frequency.rows() > 1 && frequency.size().work() >= least);
        let heavy = heavy.sorted_by_key(|(hash, frequency)| (std::cmp::Reverse(frequency.rows()), **hash));
        heavy.filter_map(|(hash, frequency)| self.named(*hash, frequency)).collect()
    }

    pub fn most_frequent_key(&self) -> Option<HotKey> {
        let (hash, frequency) = self.frequencies().iter().max_by_key(|(hash, frequency)| (frequency.rows(), **hash))?;
        self.named(*hash, frequency)
    }

    fn named(&self, hash: u64, frequency: &Frequency) -> Option<HotKey> {
        Some(HotKey::new(self.key(hash)?.clone(), frequency.rows(), frequency.seen == frequency.estimate))
    }
}
