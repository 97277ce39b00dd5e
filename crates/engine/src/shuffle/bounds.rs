//! Finds an encoded row's place among sorted bounds.
//!
//! Bounds within a hot key all begin with that key, so comparing whole rows would read it again at every step. They are
//! searched by the eight bytes that follow what they share instead, and what they share is compared once.

use std::ops::Range;

/// Bounds that are not told apart after this many words are compared whole.
const MAX_DEPTH: usize = 8;

/// The bounds that share a beginning, without it.
pub struct Bounds<'a> {
    /// How many other bounds come before them.
    before: usize,
    tails: Vec<&'a [u8]>,
    root: Node<'a>,
}

/// Neighbouring bounds, in groups by the word that follows their common prefix.
struct Node<'a> {
    prefix: &'a [u8],
    words: Vec<u64>,
    /// Where each group starts among all bounds, and then where the last ends.
    starts: Vec<usize>,
    children: Vec<Option<Box<Node<'a>>>>,
}

impl<'a> Node<'a> {
    fn new(bounds: &[&'a [u8]], mut start: usize, depth: usize) -> Self {
        let [first, last] = [bounds.first(), bounds.last()].map(|bound| bound.copied().unwrap_or_default());
        let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        let mut node = Self { prefix: &first[..shared], words: Vec::new(), starts: vec![start], children: Vec::new() };
        for group in bounds.chunk_by(|a, b| word(a, shared) == word(b, shared)) {
            let is_mixed = depth < MAX_DEPTH && group.len() > 1 && group.first() != group.last();
            node.children.push(is_mixed.then(|| Box::new(Self::new(group, start, depth + 1))));
            node.words.push(word(group[0], shared));
            start += group.len();
            node.starts.push(start);
        }
        node
    }
}

impl<'a> Bounds<'a> {
    /// For the rows that begin with `head`.
    pub fn new(all: &'a [Vec<u8>], head: &[u8]) -> Self {
        let before = all.partition_point(|bound| bound.as_slice() < head);
        let tails: Vec<_> = all[before..].iter().map_while(|bound| bound.strip_prefix(head)).collect();
        Self { before, root: Node::new(&tails, 0, 0), tails }
    }

    /// The bounds that equal the head followed by `row`. All before them are less, and all after them greater.
    pub fn equal_to(&self, row: &[u8]) -> Range<usize> {
        let mut node = &self.root;
        let close = loop {
            let word = word(row, node.prefix.len());
            let group = node.words.partition_point(|other| *other < word);
            let is_found = node.words.get(group) == Some(&word);
            match node.children.get(group) {
                Some(Some(child)) if is_found => node = child,
                _ if row.starts_with(node.prefix) => {
                    break node.starts[group]..node.starts[group + usize::from(is_found)];
                }
                _ => break 0..self.tails.len(),
            }
        };
        let end = |is_before: fn(&[u8], &[u8]) -> bool| {
            self.before + close.start + self.tails[close.clone()].partition_point(|bound| is_before(bound, row))
        };
        end(|bound, row| bound < row)..end(|bound, row| bound <= row)
    }
}

/// Zeros follow the last byte, which never contradicts the order.
fn word(bytes: &[u8], start: usize) -> u64 {
    let rest = bytes.get(start..).unwrap_or_default();
    match (rest.first_chunk(), bytes.last_chunk()) {
        (Some(word), _) => u64::from_be_bytes(*word),
        (None, Some(last)) => u64::from_be_bytes(*last).unbounded_shl(8 * (8 - rest.len() as u32)),
        (None, None) => rest.iter().rev().fold(0, |word, byte| word >> 8 | u64::from(*byte) << 56),
    }
}

#[cfg(test)]
mod tests {
    use itertools::{Itertools, iproduct};

    use super::*;

    #[test]
    fn a_search_by_words_agrees_with_comparing_whole_rows() {
        let endings: [&[u8]; 6] = [&[], &[0], &[0, 0], &[7], &[7, 9], &[255]];
        let rows = iproduct!([0, 3, 7, 8, 16, 25, 34, 43, 52, 63, 64, 73, 82, 91, 100], endings)
            .map(|(shared, end)| [&vec![7; shared], end].concat());
        let rows = rows.sorted().collect_vec();
        for (skipped, step) in iproduct!(0..=rows.len(), 1..4) {
            let bounds = rows.iter().skip(skipped).step_by(step).cloned().collect_vec();
            for row in &rows {
                let expected =
                    bounds.partition_point(|bound| bound < row)..bounds.partition_point(|bound| bound <= row);
                for (head, tail) in [0, 3, 8, 17].into_iter().filter_map(|length| row.split_at_checked(length)) {
                    assert_eq!(Bounds::new(&bounds, head).equal_to(tail), expected);
                }
            }
        }
    }
}
