//! Spark's rule for running small neighbouring partitions as one task.
//!
//! Partitions of 10, 0, 90, 20 and 0 bytes with a target of 100 run as two tasks: the first three, and the last two.

use std::ops::Range;

/// The size that coalesced tasks aim for. `min_tasks` keeps the slots busy, so `advisory` is only a ceiling.
pub fn target(total_bytes: u64, advisory: u64, min_tasks: u64, min_bytes: u64) -> u64 {
    total_bytes.div_ceil(min_tasks.max(1)).min(advisory).max(min_bytes)
}

/// Groups partitions into ranges. A partition that `is_split` gets a range of its own, and empty ranges are dropped.
pub fn coalesce(bytes: &[u64], is_split: impl Fn(usize) -> bool, target: u64, min_bytes: u64) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut gap_start = 0;
    for wall in (0..bytes.len()).filter(|partition| is_split(*partition)) {
        ranges.extend(coalesce_gap(bytes, gap_start..wall, target, min_bytes));
        ranges.push(wall..wall + 1);
        gap_start = wall + 1;
    }
    ranges.extend(coalesce_gap(bytes, gap_start..bytes.len(), target, min_bytes));
    if ranges.is_empty() {
        ranges.push(0..bytes.len());
    }
    ranges
}

fn coalesce_gap(bytes: &[u64], gap: Range<usize>, target: u64, min_bytes: u64) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    let mut start = gap.start;
    let mut run = 0;
    let mut previous = 0;
    for index in gap.clone() {
        let next = bytes[index];
        if index > start && run + next > target {
            if run >= min_bytes {
                if run > 0 {
                    ranges.push(start..index);
                }
                (previous, start, run) = (run, index, 0);
            } else if let Some(last) = ranges.last_mut().filter(|_| 0 < previous && previous < next) {
                last.end = index;
                (previous, start, run) = (previous + run, index, 0);
            }
        }
        run += next;
    }
    match ranges.last_mut() {
        Some(last) if run < min_bytes && previous > 0 => last.end = gap.end,
        _ if run > 0 => ranges.push(start..gap.end),
        _ => {}
    }
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From Spark's ShufflePartitionsUtilSuite: sizes per shuffle, least tasks, least bytes, split partitions, ranges.
    const VECTORS: [(&str, u64, u64, &[usize], &str); 15] = [
        ("10,0,20,0,0", 1, 0, &[], "0-5"),
        ("10,0,90,20,0", 1, 0, &[], "0-3 3-5"),
        ("110,10,100,110,0", 1, 0, &[], "0-1 1-2 2-3 3-4"),
        ("100,110,100,110,110", 1, 0, &[], "0-1 1-2 2-3 3-4 4-5"),
        ("0,10,0,20,0/30,0,70,0,30", 1, 0, &[], "0-2 2-4 4-5"),
        ("0,99,0,20,0/30,0,70,0,30", 1, 0, &[], "0-1 1-2 2-4 4-5"),
        ("0,0,0,0,0/0,0,0,0,0", 2, 0, &[], "0-5"),
        ("10,5,5,0,20/5,10,0,10,5", 2, 0, &[], "0-3 3-5"),
        ("10,50,20,80,20/40,10,0,10,30", 2, 0, &[], "0-1 1-3 3-4 4-5"),
        ("200,0,0,0,0/100,0,300,0,0", 2, 0, &[], "0-1 2-3"),
        ("10,5,300,10,8,10,10,20/10,10,10,8,10,200,7,20", 1, 0, &[2, 5], "0-2 2-3 3-5 5-6 6-8"),
        ("300,5,10,10,8,10,10,20/10,10,10,8,10,20,7,200", 1, 0, &[0, 7], "0-1 1-5 5-7 7-8"),
        ("300,90,4,16,3,24,10,60,5/10,10,5,102,4,80,200,36,3", 1, 10, &[0, 6], "0-1 1-3 3-4 4-6 6-7 7-9"),
        ("5,300,40,8,20,10,3/4,10,58,10,67,200,5", 1, 0, &[1, 5], "0-1 1-2 2-3 3-4 4-5 5-6 6-7"),
        ("0,200,0,10,0,0,400,0,0/0,30,10,300,0,0,5,0,0", 1, 0, &[1, 3, 6], "1-2 2-3 3-4 6-7"),
    ];

    #[test]
    fn ranges_match_sparks_test_vectors() {
        for (shuffles, min_tasks, min_bytes, splits, expected) in VECTORS {
            let sides: Vec<Vec<u64>> =
                shuffles.split('/').map(|side| side.split(',').map(|n| n.parse().unwrap()).collect()).collect();
            let bytes: Vec<u64> = (0..sides[0].len()).map(|p| sides.iter().map(|side| side[p]).sum()).collect();
            let target = target(bytes.iter().sum(), 100, min_tasks, min_bytes);
            let ranges = coalesce(&bytes, |partition| splits.contains(&partition), target, min_bytes);
            let ranges: Vec<_> = ranges.iter().map(|range| format!("{}-{}", range.start, range.end)).collect();
            assert_eq!(ranges.join(" "), expected, "{shuffles}");
        }
    }
}
