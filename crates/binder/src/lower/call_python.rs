//! The node that has Python functions called. It is no expression, which the optimizer would fold or copy.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion_common::{DFSchema, DFSchemaRef, Result, internal_err};
use datafusion_expr::{Expr, LogicalPlan, UserDefinedLogicalNodeCore, ident};
use itertools::Itertools;
use unskew_plan::python::{Division, Mode, Work};

/// Its columns are those that it passes on, and then its results.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct CallPython {
    input: LogicalPlan,
    pub work: Arc<Work>,
    /// The column for each of the work's inputs.
    pub sent: Vec<String>,
    pub division: Division<String>,
    results: Vec<Field>,
    schema: DFSchemaRef,
}

impl CallPython {
    pub(super) fn new(
        input: LogicalPlan,
        work: Arc<Work>,
        sent: Vec<String>,
        division: Division<String>,
        results: Vec<Field>,
    ) -> Result<Self> {
        let mut fields = Vec::new();
        if work.mode.keeps_rows() {
            fields.extend(input.schema().fields().iter().cloned());
        } else if work.mode == Mode::Aggregate {
            for key in division.keys().unwrap_or_default() {
                fields.push(Arc::clone(input.schema().field_with_unqualified_name(key)?));
            }
        }
        fields.extend(results.iter().cloned().map(Arc::new));
        let schema = Arc::new(DFSchema::try_from(Schema::new(fields))?);
        Ok(Self { input, work, sent, division, results, schema })
    }

    /// Whether no row's result depends on which other rows there are.
    fn is_row_by_row(&self) -> bool {
        matches!(self.work.mode, Mode::Rows | Mode::Lateral)
    }
}

impl PartialOrd for CallPython {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.results, &self.input).partial_cmp(&(&other.results, &other.input))
    }
}

impl UserDefinedLogicalNodeCore for CallPython {
    fn name(&self) -> &str {
        "CallPython"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.sent.iter().chain(self.division.columns()).unique().map(ident).collect()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        if self.is_row_by_row() && self.work.functions().all(|function| function.is_deterministic) {
            return self.results.iter().map(|field| field.name().clone()).collect();
        }
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    fn supports_limit_pushdown(&self) -> bool {
        self.work.mode == Mode::Rows
    }

    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        let passed = if self.work.mode.keeps_rows() { self.input.schema().fields().len() } else { 0 };
        Some(vec![output_columns.iter().copied().filter(|column| *column < passed).collect()])
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "CallPython: {}", self.work.names())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let Some(input) = inputs.pop() else { return internal_err!("CallPython has no input") };
        Self::new(input, Arc::clone(&self.work), self.sent.clone(), self.division.clone(), self.results.clone())
    }
}
