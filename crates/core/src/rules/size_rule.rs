//! Spark's rule for finding and splitting skewed partitions, which sees bytes only.
//!
//! Partitions of 10, 10, 10 and 900 MB: the last is above both 256 MB and five times the median, so its blocks are
//! packed into about fourteen pieces of 64 MB.

use crate::settings::Tuning;

/// For joins Spark fixes the share of the target below which a piece is fused with its neighbour.
pub const JOIN_SMALL_FACTOR: f64 = 0.2;
const FUSED_FACTOR: f64 = 1.2;

/// The limits for one side of a join.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub median: u64,
    /// A partition with more bytes than this is skewed.
    pub threshold: u64,
    /// The size that pieces aim for.
    pub target: u64,
}

pub fn limits(partition_bytes: &[u64], tuning: &Tuning) -> Limits {
    let mut sorted = partition_bytes.to_vec();
    sorted.sort_unstable();
    let median = match sorted.len() {
        0 => 0,
        n => (sorted[(n - 1) / 2] + sorted[n / 2]) / 2,
    }
    .max(1);
    let threshold = tuning.skew_threshold.max((median as f64 * tuning.skew_factor) as u64);
    let ordinary = &sorted[..sorted.partition_point(|bytes| *bytes <= threshold)];
    let mean = ordinary.iter().sum::<u64>().checked_div(ordinary.len() as u64).unwrap_or(0);
    Limits { median, threshold, target: tuning.advisory_bytes.max(mean) }
}

/// The index of the block at which each piece starts.
pub fn split(block_bytes: &[u64], target: u64, small_factor: f64) -> Vec<usize> {
    let mut packed: Vec<(usize, u64)> = Vec::new();
    for (index, &bytes) in block_bytes.iter().enumerate() {
        match packed.last_mut() {
            Some((_, size)) if *size + bytes <= target => *size += bytes,
            _ => packed.push((index, bytes)),
        }
    }
    let target = target as f64;
    let fuses = |previous: u64, current: u64| {
        ((previous + current) as f64) < FUSED_FACTOR * target || (previous.min(current) as f64) < small_factor * target
    };
    let mut pieces: Vec<(usize, u64)> = Vec::new();
    for (start, size) in packed {
        match pieces.last_mut() {
            Some((_, previous)) if fuses(*previous, size) => *previous += size,
            _ => pieces.push((start, size)),
        }
    }
    pieces.into_iter().map(|(start, _)| start).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    /// From Spark's ShufflePartitionsUtilSuite and AdaptiveQueryExecSuite.
    #[test]
    fn splits_match_sparks_test_vectors() {
        let vectors: [(&[u64], u64, f64, &[usize]); 10] = [
            (&[15, 90, 15, 15, 15, 90, 15], 100, 0.2, &[0, 2, 5]),
            (&[30, 15, 90, 10, 90, 15, 30], 100, 0.2, &[0, 2, 4, 5]),
            (&[15, 1000, 15, 1000], 100, 0.2, &[0, 3]),
            (&[35, 75, 90, 20, 35, 25, 35], 100, 0.2, &[0, 2, 3]),
            (&[50, 50, 40, 5], 100, 0.5, &[0]),
            (&[40, 5, 50, 45], 100, 0.5, &[0]),
            (&[50, 50, 10, 40, 5], 100, 0.5, &[0, 2]),
            (&[10, 40, 5, 50, 50], 100, 0.5, &[0, 3]),
            (&[88, 97, 97], 200, 0.5, &[0]),
            (&[88, 97, 97], 200, 0.2, &[0, 2]),
        ];
        for (blocks, target, factor, starts) in vectors {
            assert_eq!(split(blocks, target, factor), starts, "{blocks:?}");
        }
    }

    #[test]
    fn limits_count_empty_partitions_and_take_the_larger_bound() {
        let tuning = Tuning { skew_threshold: 100, advisory_bytes: 10, ..Settings::default().tuning(2) };
        assert_eq!(limits(&[0, 0, 0, 900], &tuning), Limits { median: 1, threshold: 100, target: 10 });
        assert_eq!(limits(&[30, 40, 51, 900], &tuning), Limits { median: 45, threshold: 225, target: 40 });
    }
}
