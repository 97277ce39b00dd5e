//! Where a key is hot, its rows follow one another, and what depends on the key alone is worked out once for them all.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, UInt32Array};
use arrow::compute::{partition, take_arrays};
use arrow::datatypes::DataType;
use datafusion::common::Result;

/// These first rows show whether stretches are long enough to look for.
const PROBED_ROWS: usize = 64;
const MAX_PROBED_STRETCHES: usize = 8;

/// Gives what `compute` does, which is one value for each row of keys, and the same value for equal keys.
pub fn once_per_stretch<T: Copy>(
    keys: &[ArrayRef],
    compute: impl FnOnce(&[ArrayRef]) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let Some(Stretches { rows, keys: firsts }) = Stretches::find(keys)? else { return compute(keys) };
    let mut values = Vec::with_capacity(keys[0].len());
    for (stretch, value) in rows.iter().zip(compute(&firsts)?) {
        values.resize(stretch.end, value);
    }
    Ok(values)
}

/// Runs of rows with equal keys, and the keys of each.
pub struct Stretches {
    pub rows: Vec<Range<usize>>,
    pub keys: Vec<ArrayRef>,
}

impl Stretches {
    /// Gives none where they are short.
    pub fn find(keys: &[ArrayRef]) -> Result<Option<Self>> {
        let is_long = keys.first().is_some_and(|key| key.len() > PROBED_ROWS);
        let Some(plain) = keys.iter().map(cheap_to_compare).collect::<Option<Vec<_>>>().filter(|_| is_long) else {
            return Ok(None);
        };
        let probed: Vec<_> = plain.iter().map(|key| key.slice(0, PROBED_ROWS)).collect();
        if partition(&probed)?.len() > MAX_PROBED_STRETCHES {
            return Ok(None);
        }
        let rows = partition(&plain)?.ranges();
        let firsts = UInt32Array::from_iter_values(rows.iter().map(|stretch| stretch.start as u32));
        Ok(Some(Self { keys: take_arrays(keys, &firsts, None)?, rows }))
    }
}

/// Equal views are equal strings. The reverse need not hold, since a stretch may end early.
fn cheap_to_compare(key: &ArrayRef) -> Option<ArrayRef> {
    match key.data_type() {
        DataType::Utf8View => {
            let views = key.as_string_view().views().inner().clone();
            Some(Arc::new(Decimal128Array::new(views.into(), key.nulls().cloned())))
        }
        other => other.is_primitive().then(|| Arc::clone(key)),
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Int64Array, StringViewArray};
    use arrow::datatypes::Int64Type;

    use super::*;

    #[test]
    fn each_row_gets_its_own_keys_value_from_one_computation_for_each_stretch() {
        let names = StringViewArray::from(vec![Some("a rather long name, 1"), Some("a rather long name, 22"), None]);
        let choices = UInt32Array::from_iter_values((0..600).map(|row| row / 200));
        let numbers = Int64Array::from_iter((0..600).map(|row| (row % 300 < 150).then_some(0)));
        let keys = [arrow::compute::take(&names, &choices, None).unwrap(), Arc::new(numbers) as ArrayRef];
        let describe = |keys: &[ArrayRef]| -> Vec<_> {
            keys[0]
                .as_string_view()
                .iter()
                .map(|name| name.map(str::len))
                .zip(keys[1].as_primitive::<Int64Type>())
                .collect()
        };
        let found = once_per_stretch(&keys, |firsts| {
            assert_eq!(firsts[0].len(), 6);
            Ok(describe(firsts))
        });
        assert_eq!(found.unwrap(), describe(&keys));
    }
}
