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

    fn numbers(&self) -> Option<&[i64]> {
        if let Self::Numbers(numbers) = self { Some(numbers) } else { None }
    }

    fn views(&self) -> Option<&[u128]> {
        if let Self::Strings(strings) = self { Some(strings.views()) } else { None }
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

/// A streamed row, and the row of one of a table's parts that probably has its key.
pub struct Candidate {
    pub row: u32,
    pub part: u8,
    pub held: u32,
}

/// Clears the verdicts of the candidates that fail a test. It has no branch, so the cache misses overlap.
fn confirm<T: Copy>(
    verdicts: &mut [bool],
    candidates: &[Candidate],
    own: &[T],
    held: &[&[T]],
    test: impl Fn(T, T) -> bool,
) {
    for (verdict, it) in verdicts.iter_mut().zip(candidates) {
        *verdict &= test(own[it.row as usize], held[usize::from(it.part)][it.held as usize]);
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
        if let [(values, _)] = &self.columns[..] { values.numbers() } else { None }
    }

    #[inline]
    pub fn can_match(&self, row: usize) -> bool {
        self.matchable.as_ref().is_none_or(|matchable| matchable.is_valid(row))
    }

    /// For each candidate, true only if its keys are equal. Where a quick look cannot tell, it is false.
    pub fn surely_equal(&self, parts: &[&Self], candidates: &[Candidate]) -> Vec<bool> {
        let mut verdicts = vec![true; candidates.len()];
        for (column, (values, nulls)) in self.columns.iter().enumerate() {
            let held = parts.iter().map(|part| &part.columns[column]).filter(|(_, nulls)| nulls.is_none());
            let numbers: Vec<_> = held.clone().filter_map(|(values, _)| values.numbers()).collect();
            let views: Vec<_> = held.filter_map(|(values, _)| values.views()).collect();
            match (values.numbers(), values.views(), nulls) {
                (Some(own), _, None) if numbers.len() == parts.len() => {
                    confirm(&mut verdicts, candidates, own, &numbers, |a, b| a == b)
                }
                (_, Some(own), None) if views.len() == parts.len() => {
                    confirm(&mut verdicts, candidates, own, &views, |a, b| (a == b) & (a as u32 <= INLINE_BYTES))
                }
                _ => verdicts.fill(false),
            }
        }
        verdicts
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
