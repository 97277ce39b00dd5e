//! A lambda's body, compiled once and evaluated by its kernel on whole arrays.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion_common::DFSchema;
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::{Expr, ident};
use datafusion_physical_expr::{PhysicalExprRef, create_physical_expr};
use unskew_plan::Result;

#[derive(Clone, Debug)]
pub struct Closure {
    /// The parameters, and then what the body reads from the row.
    pub inputs: SchemaRef,
    pub body: PhysicalExprRef,
}

impl PartialEq for Closure {
    fn eq(&self, other: &Self) -> bool {
        self.inputs == other.inputs && *self.body == *other.body
    }
}

impl Hash for Closure {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.inputs.hash(state);
        self.body.hash(state);
    }
}

impl Closure {
    pub(crate) fn schema_of(types: Vec<DataType>) -> Result<DFSchema> {
        let fields = types.into_iter().enumerate().map(|(index, of)| Field::new(index.to_string(), of, true));
        Ok(DFSchema::try_from(Schema::new(fields.collect::<Vec<_>>()))?)
    }

    pub(crate) fn input(index: usize) -> Expr {
        ident(index.to_string())
    }

    pub(crate) fn compile(body: &Expr, inputs: &DFSchema) -> Result<Self> {
        let body = create_physical_expr(body, inputs, &ExecutionProps::new(), &Default::default())?;
        Ok(Self { inputs: Arc::clone(inputs.inner()), body })
    }

    pub(crate) fn evaluate(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let length = RecordBatchOptions::new().with_row_count(Some(rows)).with_match_field_names(false);
        let batch = RecordBatch::try_new_with_options(Arc::clone(&self.inputs), inputs, &length)?;
        Ok(self.body.evaluate(&batch)?.into_array(rows)?)
    }
}

/// A closure, with what it reads from the rows of one batch.
pub struct Lambda<'a> {
    pub(super) closure: &'a Closure,
    pub(super) captures: Vec<ArrayRef>,
    pub(super) row_id: Option<usize>,
    pub(super) rows: usize,
    pub(super) evaluations: Cell<u64>,
}

impl Lambda<'_> {
    /// How many parameters the user gave it. Any further ones that a kernel passes are ignored.
    pub fn arity(&self) -> usize {
        self.closure.inputs.fields().len() - self.captures.len()
    }

    /// Evaluates the body once for each row.
    pub fn on_rows(&self, parameters: &[ArrayRef]) -> Result<ArrayRef> {
        self.closure.evaluate([&parameters[..self.arity()], &self.captures].concat(), self.rows)
    }

    /// Evaluates the body once for each element. `rows` says which row of the batch each one belongs to.
    pub fn on_elements(&self, parameters: &[ArrayRef], rows: &UInt32Array) -> Result<ArrayRef> {
        let mut inputs = parameters[..self.arity()].to_vec();
        for (index, capture) in self.captures.iter().enumerate() {
            let spread = take(capture, rows, None)?;
            inputs.push(if self.row_id == Some(index) { self.element_ids(&spread) } else { spread });
        }
        self.closure.evaluate(inputs, rows.len())
    }

    /// Evaluates the body for some of the rows.
    pub fn on_some_rows(&self, rows: &UInt32Array) -> Result<ArrayRef> {
        let captures = self.captures.iter().map(|capture| take(capture, rows, None));
        self.closure.evaluate(captures.collect::<Result<_, _>>()?, rows.len())
    }

    /// Each element gets an id of its own, or all those of a row would draw the same random number. These ids
    /// are negative, unlike those of rows.
    fn element_ids(&self, row_ids: &ArrayRef) -> ArrayRef {
        let evaluation = self.evaluations.replace(self.evaluations.get() + 1);
        let elements = row_ids.as_primitive::<Int64Type>().values().chunk_by(|a, b| a == b);
        let ids = elements.flat_map(|row| row.iter().enumerate()).map(|element| {
            let mut hasher = DefaultHasher::new();
            (element, evaluation).hash(&mut hasher);
            hasher.finish() as i64 | i64::MIN
        });
        Arc::new(ids.collect::<Int64Array>())
    }
}
