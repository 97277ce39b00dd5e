//! What a footer says of a column of whole numbers: its least and greatest value, and its NULLs.

use std::ops::RangeInclusive;

use arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::parquet::file::statistics::Statistics;

use super::footer::Footer;
use super::shape::{Found, Shape};

/// One column of one row group.
#[derive(Clone, Debug, Default)]
pub struct ColumnFacts {
    /// Of integers, dates, times, and the digits of decimals.
    pub range: Option<RangeInclusive<i64>>,
    /// Whether both ends of the range are values of the column.
    pub is_exact: bool,
    pub nulls: Option<u64>,
    /// Few writers note it.
    pub distinct: Option<u64>,
}

pub fn column_facts(footer: &Footer, group: usize, column: &Field) -> Option<ColumnFacts> {
    let layout = &footer.summary.layout;
    let Found::At(at) = layout.names.find(column.name()) else { return None };
    let Shape::Leaf(leaf) = &layout.columns[at].shape else { return None };
    let statistics =
        footer.metadata.row_groups().get(group)?.columns().get(layout.columns[at].leaves.start)?.statistics()?;
    let is_unchanged =
        leaf.rebase.is_none() && leaf.clock_zone.is_none() && keeps_number(&leaf.stored, column.data_type());
    let ends = match statistics {
        Statistics::Int32(known) => known.min_opt().zip(known.max_opt()).map(|(a, b)| ((*a).into(), (*b).into())),
        Statistics::Int64(known) => known.min_opt().copied().zip(known.max_opt().copied()),
        _ => None,
    };
    Some(ColumnFacts {
        range: ends
            .filter(|(least, greatest)| is_unchanged && least <= greatest)
            .map(|(least, greatest)| least..=greatest),
        is_exact: statistics.min_is_exact() && statistics.max_is_exact(),
        nulls: statistics.null_count_opt(),
        distinct: statistics.distinct_count_opt(),
    })
}

/// Whether a stored number is the same number in the table's type.
fn keeps_number(stored: &DataType, wanted: &DataType) -> bool {
    use DataType::{Date32, Decimal128, Timestamp};
    match (stored, wanted) {
        (Date32, Date32) | (Timestamp(TimeUnit::Microsecond, _), Timestamp(TimeUnit::Microsecond, _)) => true,
        (Decimal128(..), _) => stored == wanted,
        _ => {
            stored.is_signed_integer()
                && wanted.is_signed_integer()
                && stored.primitive_width() <= wanted.primitive_width()
        }
    }
}
