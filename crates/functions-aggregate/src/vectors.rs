//! Aggregates of vectors, element by element.

use unskew_functions::{Function, param};
use unskew_plan::Type;

use crate::building::reduced;
use crate::folds::vector::Total;

pub fn functions() -> Vec<Function> {
    vec![
        of_vectors(Total::Sum, "The sum of vectors, element by element."),
        of_vectors(Total::Mean, "The mean of vectors, element by element."),
    ]
}

fn of_vectors(total: Total, summary: &'static str) -> Function {
    Function::aggregate(total.name(), summary)
        .takes([param("array", Type::array(Type::Float, true)).exactly()])
        .uses(total.aggregator())
        .build(move |call| reduced(call, total.aggregator(), vec![call.argument(0)], Type::array(Type::Float, false)))
}
