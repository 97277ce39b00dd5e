//! `rand(seed)`. A value depends only on the seed, the task's number in its stage, and how many values the task has drawn.
//! So a task that is run again draws the same.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::Float64Array;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};

thread_local! {
    /// The task that has this thread to itself, and its draws under each seed.
    static DRAWS: RefCell<(usize, HashMap<i64, u64>)> = RefCell::default();
}

pub fn begin_task(number: usize) {
    DRAWS.set((number, HashMap::new()));
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Random(Signature);

impl Default for Random {
    fn default() -> Self {
        Self(Signature::exact(vec![DataType::Int64], Volatility::Volatile))
    }
}

impl ScalarUDFImpl for Random {
    fn name(&self) -> &str {
        "ansi_rand"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [ColumnarValue::Scalar(ScalarValue::Int64(Some(seed)))] = call.args[..] else {
            return internal_err!("rand has no seed");
        };
        DRAWS.with_borrow_mut(|(task, draws)| {
            let drawn = draws.entry(seed).or_default();
            let values = (*drawn..).take(call.number_rows).map(|position| {
                let mut hasher = DefaultHasher::new();
                (seed, *task, position).hash(&mut hasher);
                (hasher.finish() >> 11) as f64 / (1u64 << 53) as f64
            });
            let values = Float64Array::from_iter_values(values);
            *drawn += call.number_rows as u64;
            Ok(ColumnarValue::Array(Arc::new(values)))
        })
    }
}
