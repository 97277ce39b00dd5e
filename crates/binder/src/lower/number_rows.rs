//! The node that gives each row its id.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;
use unskew_plan::Parts;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::{DFSchema, DFSchemaRef, Result, internal_err};
use datafusion_expr::{Expr, LogicalPlan, UserDefinedLogicalNodeCore};

/// Its last column is the task's number in its stage, followed by 33 bits for the row's place in the task.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct NumberRows {
    input: LogicalPlan,
    name: String,
    /// Where the job has asked for parts, they count in place of tasks.
    pub parts: Option<Parts<String>>,
    schema: DFSchemaRef,
}

impl NumberRows {
    pub(super) fn new(input: LogicalPlan, name: String, parts: Option<Parts<String>>) -> Result<Self> {
        let row_id = DFSchema::try_from(Schema::new(vec![Field::new(&name, DataType::Int64, false)]))?;
        Ok(Self { schema: Arc::new(input.schema().join(&row_id)?), input, name, parts })
    }
}

impl PartialOrd for NumberRows {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.name, &self.input).partial_cmp(&(&other.name, &other.input))
    }
}

impl UserDefinedLogicalNodeCore for NumberRows {
    fn name(&self) -> &str {
        "NumberRows"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.parts.iter().filter_map(Parts::column).map(datafusion_expr::ident).collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "NumberRows: {}", self.name)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        match inputs.pop() {
            Some(input) => Self::new(input, self.name.clone(), self.parts.clone()),
            None => internal_err!("NumberRows has no input"),
        }
    }
}
