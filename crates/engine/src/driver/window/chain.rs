//! Windows that run one after another, so that each can read the columns which those before it appended.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, SchemaBuilder, SchemaRef};
use datafusion::common::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};

use super::translate::counter;
use crate::Plan;
use crate::driver::Fragment;
use crate::driver::state::Driver;
use crate::operators::window::{Function, Percentiles, Reducer, WindowExec, WindowSpec, WindowStep};

pub struct Chain {
    input: SchemaRef,
    links: Vec<Link>,
}

struct Link {
    spec: Arc<WindowSpec>,
    /// With the link's columns.
    schema: SchemaRef,
    step: &'static str,
}

impl Chain {
    pub fn new(input: SchemaRef) -> Self {
        Self { input, links: Vec::new() }
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::clone(self.links.last().map_or(&self.input, |last| &last.schema))
    }

    pub fn windows(&self) -> usize {
        self.links.len()
    }

    /// Gives a column for each of the spec's functions, whose types are `results`.
    pub fn append(&mut self, spec: WindowSpec, results: Vec<DataType>, step: &'static str) -> Vec<PhysicalExprRef> {
        let before = self.schema();
        let mut fields = SchemaBuilder::from(before.fields());
        let mut columns: Vec<PhysicalExprRef> = Vec::new();
        for (index, result) in (before.fields().len()..).zip(results) {
            let name = format!("__window{index}");
            columns.push(Arc::new(Column::new(&name, index)));
            fields.push(Field::new(name, result, true));
        }
        self.links.push(Link { spec: Arc::new(spec), schema: Arc::new(fields.finish()), step });
        columns
    }

    pub fn append_one(
        &mut self,
        mut spec: WindowSpec,
        function: Function,
        result: DataType,
        step: &'static str,
    ) -> PhysicalExprRef {
        spec.shape.functions.push(function);
        self.append(spec, vec![result], step).swap_remove(0)
    }

    pub fn row_number(
        &mut self,
        keys: &[PhysicalExprRef],
        order: &[PhysicalSortExpr],
        step: &'static str,
    ) -> PhysicalExprRef {
        self.append_one(WindowSpec::new(keys, order), Function::RowNumber, DataType::UInt64, step)
    }

    /// A column for each fraction, which holds the percentile in one row of a partition and is NULL in the others.
    pub fn percentiles(
        &mut self,
        keys: &[PhysicalExprRef],
        value: PhysicalExprRef,
        asked: &Percentiles,
        drops_rows: bool,
    ) -> Result<Vec<PhysicalExprRef>> {
        let options = SortOptions { descending: asked.is_descending, nulls_first: false };
        let mut spec = WindowSpec::new(keys, &[PhysicalSortExpr::new(Arc::clone(&value), options)]);
        let count = spec.column(counter(Arc::clone(&value))?, Reducer::Sum);
        let value = spec.column(value, Reducer::First);
        spec.shape.functions =
            asked.fractions.iter().map(|&fraction| Function::Percentile { value, count, fraction }).collect();
        spec.shape.drops_rows = drops_rows;
        Ok(self.append(spec, vec![DataType::Float64; asked.fractions.len()], "find the percentile"))
    }

    /// For rows that hold whole partitions of every window.
    pub fn in_one_piece(&self, rows: Plan) -> Plan {
        let window = |rows, link: &Link| WindowExec::plan(&link.spec, WindowStep::Whole, vec![rows], &link.schema);
        self.links.iter().fold(rows, window)
    }
}

impl Driver {
    /// Each window gets an exchange of its own, and is cut where it is heavy.
    pub(in crate::driver) async fn cut_chain(&self, mut rows: Fragment, chain: &Chain) -> Result<Fragment> {
        for Link { spec, schema, step } in &chain.links {
            rows = self.cut_window(rows, spec, Arc::clone(schema), format!("Window: {step}")).await?.step(step);
        }
        Ok(rows)
    }
}
