//! How many rows a join or a grouping gives, if values are spread evenly.
//!
//! A million rows with 1,000 keys meet 50 rows with 50 of those keys. One key in twenty has a partner, so there are
//! 50,000 pairs. Hot keys break the assumption, and are counted apart once both sides have been sampled.

use std::ops::RangeInclusive;

/// A key of which nothing is known is taken to repeat so often.
const ROWS_PER_UNKNOWN_GROUP: f64 = 10.0;

/// What is known of a column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Values {
    pub distinct: Option<f64>,
    /// The least and the greatest, of whole numbers.
    pub range: Option<[f64; 2]>,
    /// The share of rows that are not NULL.
    pub valued: f64,
    /// The rows of the table that it comes from, before any filter.
    pub table_rows: f64,
}

impl Values {
    pub fn unknown(table_rows: f64) -> Self {
        Self { distinct: None, range: None, valued: 1.0, table_rows }
    }

    pub fn in_table(rows: f64, range: Option<RangeInclusive<i64>>, distinct: Option<u64>, null_share: f64) -> Self {
        let range = range.map(|range| [*range.start() as f64, *range.end() as f64]);
        let distinct = distinct.map(|count| count as f64).or(range.map(width));
        Self { distinct, range, valued: 1.0 - null_share, table_rows: rows }.among(rows)
    }

    /// In so many rows.
    pub fn among(self, rows: f64) -> Self {
        Self { distinct: self.distinct.map(|distinct| distinct.min(rows).max(1.0)), ..self }
    }

    /// In the rows of a union.
    pub fn or(&self, other: &Self) -> Self {
        let range = self.range.zip(other.range).map(|(a, b)| [a[0].min(b[0]), a[1].max(b[1])]);
        let distinct = self.distinct.zip(other.distinct).map(|(a, b)| (a + b).min(range.map_or(f64::MAX, width)));
        Self { distinct, range, valued: self.valued.max(other.valued), table_rows: self.table_rows + other.table_rows }
    }

    /// Keeps the values between two bounds, and gives their share if the range is known.
    pub fn keep(&mut self, least: f64, greatest: f64) -> Option<f64> {
        let before = self.range?;
        let after = [before[0].max(least), before[1].min(greatest)];
        let share = width(after) / width(before);
        self.range = Some(after);
        self.distinct = self.distinct.map(|distinct| (distinct * share).max(1.0));
        Some(share)
    }

    /// One side of a join is usually the table that defines the key, and that is the smaller.
    fn distinct_beside(&self, other: &Self) -> f64 {
        self.distinct.unwrap_or(self.table_rows.min(other.table_rows)).max(1.0)
    }

    /// The values that both have.
    pub fn matching(&self, other: &Self) -> Self {
        let within = |values: &Self, other: &Self| {
            let mut kept = Self { distinct: Some(values.distinct_beside(other)), ..*values };
            other.range.and_then(|[least, greatest]| kept.keep(least, greatest));
            kept
        };
        let own = within(self, other);
        Self { distinct: own.distinct.zip(within(other, self).distinct).map(|(a, b)| a.min(b)), valued: 1.0, ..own }
    }

    /// The share of these values that the other column has too.
    pub fn share_among(&self, other: &Self) -> f64 {
        self.matching(other).distinct_beside(other) / self.distinct_beside(other)
    }
}

fn width([least, greatest]: [f64; 2]) -> f64 {
    (greatest - least + 1.0).max(1.0)
}

pub fn pairs(rows: [f64; 2], keys: &[[Values; 2]]) -> f64 {
    let chance = |[left, right]: &[Values; 2]| {
        left.share_among(right) / right.distinct_beside(left) * left.valued * right.valued
    };
    let together: f64 = keys.iter().map(chance).product();
    let rarest = keys.iter().map(chance).fold(1.0, f64::min);
    // The parts of a key depend on each other. Together they have no more values than the larger table has rows.
    let most_values = keys.iter().flatten().map(|values| values.table_rows).fold(1.0, f64::max);
    rows[0] * rows[1] * together.max(rarest.min(most_values.recip()))
}

pub fn groups(rows: f64, keys: &[Values]) -> f64 {
    let distinct = |key: &Values| key.distinct.unwrap_or(key.table_rows / ROWS_PER_UNKNOWN_GROUP).max(1.0);
    keys.iter().map(distinct).product::<f64>().min(rows).max(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(rows: f64, range: RangeInclusive<i64>) -> Values {
        Values::in_table(rows, Some(range), None, 0.0)
    }

    #[test]
    fn a_dimension_keeps_the_share_of_the_facts_keys_that_it_has() {
        let days = numbers(1e6, 1..=1000);
        assert_eq!(pairs([1e6, 50.0], &[[days, numbers(50.0, 101..=150)]]).round(), 50_000.0);
        assert_eq!(pairs([1e6, 70_000.0], &[[days, numbers(70_000.0, 1..=70_000)]]).round(), 1e6);
        assert_eq!(pairs([1e6, 9000.0], &[[days, numbers(9000.0, 901..=9900)]]).round(), 100_000.0);
    }

    #[test]
    fn a_key_without_statistics_is_taken_to_be_that_of_the_smaller_table() {
        let some_accounts = Values { distinct: Some(100.0), ..Values::unknown(2000.0) };
        assert_eq!(pairs([1e6, 100.0], &[[Values::unknown(1e6), some_accounts]]).round(), 50_000.0);
    }

    #[test]
    fn a_key_of_several_parts_finds_each_return_its_sale() {
        let part = |most| [numbers(1e6, 1..=most), numbers(1e5, 1..=most)];
        assert_eq!(pairs([1e6, 1e5], &[part(20_000), part(80_000)]).round(), 1e5);
    }
}
