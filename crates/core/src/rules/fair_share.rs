//! Our rule: no piece of a stage holds much more than its fair share of the work.
//!
//! Work is rows in plus predicted rows out, where a wide row counts as several. A stage with 12.8 million rows of work
//! on 32 slots is cut into pieces of 100,000, whatever the median partition looks like.

use std::ops::Range;

use super::size::{PIECES_PER_SLOT, Size, proportion};
use crate::settings::Tuning;

/// The work that one piece should hold.
pub fn share(total_work: u64, tuning: &Tuning) -> u64 {
    total_work.div_ceil((tuning.slots * PIECES_PER_SLOT) as u64).max(tuning.min_task_rows)
}

/// How many pieces `work` makes. A little more than a share stays whole, because cutting has a price too.
pub fn pieces(work: u64, share: u64) -> u64 {
    (work.saturating_add(share / 2) / share.max(1)).max(1)
}

/// Cuts `0..rows` into at most `pieces` ranges that differ by at most one row. There is always at least one.
pub fn even_ranges(rows: u64, pieces: u64) -> Vec<Range<u64>> {
    let pieces = pieces.min(rows).max(1);
    let edge = |piece: u64| (u128::from(rows) * u128::from(piece) / u128::from(pieces)) as u64;
    (0..pieces).map(|piece| edge(piece)..edge(piece + 1)).collect()
}

/// Cuts the rows of `blocks`, counted one block after another, into at most `pieces` ranges of about equal work.
pub fn ranges_of_even_work(blocks: &[Size], pieces: u64) -> Vec<Range<u64>> {
    let mut ends = Vec::new();
    let mut rows_before = 0;
    let mut work_before = 0;
    let total_work = blocks.iter().map(|block| block.work()).sum();
    let mut edges = even_ranges(total_work, pieces).into_iter().map(|range| range.end).peekable();
    for block in blocks {
        while let Some(edge) = edges.next_if(|edge| *edge <= work_before + block.work()) {
            ends.push(rows_before + proportion(block.rows, edge - work_before, block.work()));
        }
        rows_before += block.rows;
        work_before += block.work();
    }
    ends.retain(|end| *end > 0 && *end < rows_before);
    ends.dedup();
    let starts = [0].into_iter().chain(ends.clone());
    starts.zip(ends.into_iter().chain([rows_before])).map(|(start, end)| start..end).collect()
}

/// Groups neighbours so that each group's weight is as near to `target` as whole items allow.
pub fn pack(weights: impl IntoIterator<Item = u64>, target: u64) -> Vec<Range<usize>> {
    let mut groups: Vec<Range<usize>> = Vec::new();
    let mut load = 0u64;
    for (index, weight) in weights.into_iter().enumerate() {
        match groups.last_mut() {
            Some(group) if load == 0 || load.saturating_add(weight / 2) <= target => group.end = index + 1,
            _ => {
                groups.push(index..index + 1);
                load = 0;
            }
        }
        load = load.saturating_add(weight);
    }
    groups
}

/// How many ways to cut each side so that about `tasks` tiles cover every pair while copying the fewest rows.
pub fn grid(left_rows: u64, right_rows: u64, tasks: u64) -> [u64; 2] {
    if left_rows < right_rows {
        let [right, left] = grid(right_rows, left_rows, tasks);
        return [left, right];
    }
    let ideal = (tasks as f64 * right_rows as f64 / left_rows.max(1) as f64).sqrt();
    let right = (ideal.round() as u64).min(tasks).min(right_rows).max(1);
    [(tasks / right).min(left_rows).max(1), right]
}

/// A tile with an index costs about what it reads, so a finer grid is a dearer one. Each slot gets as many tiles as
/// copy no more than half the input, and at least one.
pub fn indexed_tiles(left_rows: u64, right_rows: u64, slots: usize) -> u64 {
    let is_cheap = |tiles: &u64| {
        let [left, right] = grid(left_rows, right_rows, *tiles);
        left_rows * (right - 1) + right_rows * (left - 1) <= (left_rows + right_rows) / 2
    };
    (2..=PIECES_PER_SLOT).rev().map(|each| (each * slots) as u64).find(is_cheap).unwrap_or(slots as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_follows_the_shape_of_its_sides() {
        assert_eq!(grid(5_000_000, 1, 32), [32, 1]);
        assert_eq!(grid(1, 5_000_000, 32), [1, 32]);
        assert_eq!(grid(20_000, 10_000, 32), [8, 4]);
        assert_eq!(grid(2, 2, 100), [2, 2]);
    }

    #[test]
    fn indexed_tiles_are_fewer_where_copying_would_outweigh_the_join() {
        assert_eq!(indexed_tiles(2_000_000, 10_000, 2), 8);
        assert_eq!(indexed_tiles(2_000_000, 10_000, 100), 100);
        assert_eq!(grid(1_000_000, 1_000_000, indexed_tiles(1_000_000, 1_000_000, 32)), [5, 6]);
    }

    #[test]
    fn packing_keeps_order_and_leaves_heavy_items_alone() {
        assert_eq!(pack([4, 4, 3, 30, 1, 9, 5], 10), [0..3, 3..4, 4..6, 6..7]);
    }

    #[test]
    fn wide_rows_make_short_ranges() {
        let blocks = [Size { rows: 100, bytes: 800 }, Size { rows: 3, bytes: 3 * 12_800 }];
        assert_eq!(ranges_of_even_work(&blocks, 4), [0..100, 100..101, 101..102, 102..103]);
        assert_eq!(ranges_of_even_work(&blocks[..1], 3), even_ranges(100, 3));
    }

    proptest::proptest! {
        #[test]
        fn ranges_of_even_work_cover_every_row_once(
            blocks in proptest::collection::vec((0u64..50, 0u64..5000), 0..6),
            pieces in 0u64..200,
        ) {
            let blocks: Vec<_> = blocks.into_iter().map(|(rows, width)| Size { rows, bytes: rows * width }).collect();
            let rows = blocks.iter().map(|block| block.rows).sum::<u64>();
            let ranges = ranges_of_even_work(&blocks, pieces);
            assert_eq!((ranges[0].start, ranges[ranges.len() - 1].end), (0, rows));
            assert!(ranges.windows(2).all(|pair| pair[0].end == pair[1].start));
            assert!(rows == 0 || ranges.iter().all(|range| !range.is_empty()));
        }

        #[test]
        fn even_ranges_cover_every_row_once(rows in 0u64..10_000, pieces in 0u64..200) {
            let ranges = even_ranges(rows, pieces);
            assert_eq!((ranges[0].start, ranges[ranges.len() - 1].end), (0, rows));
            assert!(ranges.windows(2).all(|pair| pair[0].end == pair[1].start));
            assert!(ranges.iter().all(|range| range.end - range.start <= rows.div_ceil(pieces.max(1))));
        }
    }
}
