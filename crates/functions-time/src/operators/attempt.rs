//! `try_add` and its like on times: the operator of ANSI mode, with NULL in each row for which it fails.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow::compute::concat;
use unskew_functions::{Builder, Call, Expr, Inputs, Kernel, Lambda};
use unskew_plan::{Result, Semantics, UNSUPPORTED_FEATURE};

use super::operands::Operator;

pub const OR_NULL: Kernel = Kernel { name: "or_null", run: evaluate };

pub fn or_null(call: &Call, operator: Operator) -> Result<Expr> {
    let semantics = Arc::new(Semantics { is_ansi: true, ..Semantics::clone(&call.semantics) });
    let strict = Builder { semantics, ..Builder::clone(call) };
    let result = operator(&strict, call.argument(0), call.argument(1))?;
    let data_type = result.data_type().clone();
    call.kernel(OR_NULL, vec![Expr::lambda(Vec::new(), result)], data_type, true)
}

fn evaluate(inputs: &Inputs) -> Result<ArrayRef> {
    let mut pieces = Vec::new();
    evaluate_rows(inputs, &inputs.lambda(0)?, 0..inputs.rows() as u32, &mut pieces)?;
    Ok(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?)
}

/// Rows that fail together are halved, until those at fault are alone.
fn evaluate_rows(inputs: &Inputs, lambda: &Lambda, rows: Range<u32>, pieces: &mut Vec<ArrayRef>) -> Result<()> {
    match lambda.on_some_rows(&UInt32Array::from_iter_values(rows.clone())) {
        Ok(values) => pieces.push(values),
        // Spark would have had a value.
        Err(error) if error.is(&UNSUPPORTED_FEATURE) => return Err(error),
        Err(_) if rows.len() == 1 => pieces.push(new_null_array(inputs.result_layout(), 1)),
        Err(_) => {
            let middle = rows.start.midpoint(rows.end);
            evaluate_rows(inputs, lambda, rows.start..middle, pieces)?;
            evaluate_rows(inputs, lambda, middle..rows.end, pieces)?;
        }
    }
    Ok(())
}
