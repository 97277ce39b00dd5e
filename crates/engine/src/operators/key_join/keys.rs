//! The keys of some rows, in a form in which one row's are quickly compared with another's.

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::Result;
use datafusion::common::utils::normalize_float_zero;
use unskew_tables::whole_numbers;

/// Strings up to this length lie inside their view.
const INLINE_BYTES: u32 = 12;

enum Values {
    Numbers(ScalarBuffer<i64>),
    Strings(StringViewArray),
    Encoded(Rows),
}

impl Values {
    fn new(column: &ArrayRef) -> Result<Self> {
        if let Some(numbers) = whole_numbers(column) {
            return Ok(Self::Numbers(numbers));
        }
        if *column.data_type() == DataType::Utf8View {
            return Ok(Self::Strings(column.as_string_view().clone()));
        }
        let converter = RowConverter::new(vec![SortField::new(column.data_type().clone())])?;
        Ok(Self::Encoded(converter.convert_columns(&[normalize_float_zero(column)])?))
    }

    #[inline(always)]
    fn are_equal(&self, row: usize, other: &Self, other_row: usize) -> bool {
        match (self, other) {
            (Self::Numbers(a), Self::Numbers(b)) => a[row] == b[other_row],
            (Self::Strings(a), Self::Strings(b)) if a.views()[row] as u32 <= INLINE_BYTES => {
                a.views()[row] == b.views()[other_row]
            }
            (Self::Strings(a), Self::Strings(b)) => a.value(row) == b.value(other_row),
            (Self::Encoded(a), Self::Encoded(b)) => a.row(row).data() == b.row(other_row).data(),
            _ => false,
        }
    }
}

pub struct Keys {
    /// Each with its NULLs, where those match each other.
    columns: Vec<(Values, Option<NullBuffer>)>,
    /// Where NULL matches nothing: the rows that have none.
    pub matchable: Option<NullBuffer>,
}

impl Keys {
    pub fn new(columns: &[ArrayRef], nulls_match: bool) -> Result<Self> {
        let mut keys = Self { columns: Vec::new(), matchable: None };
        for column in columns {
            let mut nulls = column.logical_nulls().filter(|nulls| nulls.null_count() > 0);
            if !nulls_match {
                keys.matchable = NullBuffer::union(keys.matchable.as_ref(), nulls.take().as_ref());
            }
            keys.columns.push((Values::new(column)?, nulls));
        }
        Ok(keys)
    }

    /// The keys, if each is one whole number.
    pub fn as_numbers(&self) -> Option<&[i64]> {
        if let [(Values::Numbers(numbers), _)] = &self.columns[..] { Some(numbers) } else { None }
    }

    #[inline]
    pub fn can_match(&self, row: usize) -> bool {
        self.matchable.as_ref().is_none_or(|matchable| matchable.is_valid(row))
    }

    /// For two rows that can match.
    #[inline(always)]
    pub fn are_equal(&self, row: usize, other: &Self, other_row: usize) -> bool {
        let is_null = |nulls: &Option<NullBuffer>, row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        self.columns.iter().zip(&other.columns).all(|((values, nulls), (others, other_nulls))| {
            match (is_null(nulls, row), is_null(other_nulls, other_row)) {
                (false, false) => values.are_equal(row, others, other_row),
                (first, second) => first == second,
            }
        })
    }
}
