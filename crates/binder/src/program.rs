//! A query as steps that run one after another.
//!
//! A scalar subquery runs first and becomes a literal, which can prune files. A shared plan runs first and becomes a
//! table. A recursion is a loop of such tables. Each plan is lowered only when the results that it reads are known.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion_catalog::TableProvider;
use datafusion_common::ScalarValue;
use datafusion_expr::LogicalPlan;
use datafusion_optimizer::OptimizerConfig;
use unskew_functions::Expr;
use unskew_functions::conditions::SCALAR_SUBQUERY_TOO_MANY_ROWS;
use unskew_plan::{Result, fail};
use unskew_values::to_arrow;

use crate::conditions::{RECURSION_LEVEL_LIMIT_EXCEEDED, RECURSION_ROW_LIMIT_EXCEEDED};
use crate::lower::{Demand, Lowering, Results, Sharing, Table};
use crate::optimizer::optimize;
use crate::tree::{Node, Output, Recursion, StepId};

/// Runs the plans that a result waits for.
#[async_trait]
pub trait Executor: Sync {
    /// For plans that have at most two rows each. They may run at the same time.
    async fn collect(&self, drafts: Vec<Draft>) -> Result<Vec<Vec<RecordBatch>>>;

    /// Keeps the rows, for any number of later plans to read.
    async fn store(&self, draft: Draft) -> Result<Stored>;
}

pub struct Stored {
    pub table: Arc<dyn TableProvider>,
    pub rows: u64,
}

pub struct Program {
    /// Each reads only those before it.
    steps: Vec<(StepId, Demand)>,
    /// For each step, those that it reads.
    reads: HashMap<StepId, Vec<StepId>>,
    result: Output,
    sharing: Arc<Sharing>,
}

/// One plan, with the results that were known when it was asked for.
#[derive(Clone)]
pub struct Draft {
    rows: Output,
    sharing: Arc<Sharing>,
    results: Results,
}

impl Draft {
    /// Ready for DataFusion's physical planner. No other rule may run on it.
    pub fn optimized(&self, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
        optimize(Lowering::new(&self.sharing, &self.results).output(&self.rows)?, config)
    }
}

impl Program {
    pub(crate) fn new(result: Output) -> Result<Self> {
        let sharing = Arc::new(Sharing::of(&result.plan));
        let mut steps = Vec::new();
        let mut reads = HashMap::new();
        if sharing.has_steps() {
            // A step is looked at after all that read it, which have said by then which of its columns they need.
            let results = Results::default();
            let mut lowering = Lowering::new(&sharing, &results);
            lowering.output(&result)?;
            while let Some((id, demand)) = lowering.demands.pop_last() {
                lowering.steps_read.clear();
                for rows in demand.plans() {
                    lowering.output(&rows)?;
                }
                reads.insert(id, lowering.steps_read.clone());
                steps.push((id, demand));
            }
            steps.reverse();
        }
        Ok(Self { steps, reads, result, sharing })
    }

    /// Every plan, with placeholders for the results of others. The last is the result's.
    pub fn drafts(&self) -> Vec<Draft> {
        let plans = self.steps.iter().flat_map(|(_, demand)| demand.plans()).chain([self.result.clone()]);
        plans.map(|rows| self.draft(rows, &Results::default())).collect()
    }

    /// Runs all that the result waits for.
    pub async fn prepare(&self, executor: &dyn Executor) -> Result<Draft> {
        let mut results = Results::default();
        for (id, demand) in &self.steps {
            match demand {
                Demand::Value(..) if results.values.contains_key(id) => {}
                Demand::Value(..) => self.find_values(&mut results, executor).await?,
                Demand::Table(rows) => {
                    let stored = executor.store(self.draft(rows.clone(), &results)).await?;
                    results.tables.insert(*id, Table { columns: rows.values.clone(), parts: vec![stored.table] });
                }
                Demand::Recursion { plan, rows_wanted } => {
                    if let Node::Recursion(recursion) = plan.node() {
                        let parts = self.recurse(recursion, *rows_wanted, results.clone(), executor).await?;
                        results.tables.insert(*id, Table { columns: recursion.columns.clone(), parts });
                    }
                }
            }
        }
        Ok(self.draft(self.result.clone(), &results))
    }

    /// Runs all scalar subqueries together that wait for nothing more.
    async fn find_values(&self, results: &mut Results, executor: &dyn Executor) -> Result<()> {
        let has_run = |id: &StepId| results.values.contains_key(id) || results.tables.contains_key(id);
        let mut ready = Vec::new();
        let mut drafts = Vec::new();
        for (id, demand) in self.steps.iter().filter(|(id, _)| !has_run(id) && self.reads[id].iter().all(has_run)) {
            let Demand::Value(rows, position) = demand else { continue };
            drafts.push(
                self.draft(Output { plan: rows.plan.clone().limit(0, Some(2)), values: rows.values.clone() }, results),
            );
            ready.push((*id, &rows.values[0], position));
        }
        for ((id, column, position), batches) in ready.into_iter().zip(executor.collect(drafts).await?) {
            results.values.insert(id, only_value(&batches, column).map_err(|error| error.at(position))?);
        }
        Ok(())
    }

    /// The rows of each round.
    async fn recurse(
        &self,
        recursion: &Recursion,
        rows_wanted: Option<u64>,
        mut results: Results,
        executor: &dyn Executor,
    ) -> Result<Vec<Arc<dyn TableProvider>>> {
        let mut round = executor.store(self.draft(recursion.anchor.clone(), &results)).await?;
        let mut rounds = Vec::new();
        let mut rows = 0;
        loop {
            rounds.push(Arc::clone(&round.table));
            rows += round.rows;
            if round.rows == 0 || rows_wanted.is_some_and(|wanted| rows >= wanted) {
                return Ok(rounds);
            }
            if let Some(most) = recursion.max_levels.filter(|most| rounds.len() as u64 > *most) {
                return fail!(
                    RECURSION_LEVEL_LIMIT_EXCEEDED,
                    "the recursion has not ended after {most} levels; raise spark.sql.cteRecursionLevelLimit if it will"
                );
            }
            if let Some(most) = recursion.max_rows.filter(|most| rows > *most) {
                return fail!(
                    RECURSION_ROW_LIMIT_EXCEEDED,
                    "the recursion has not ended after {most} rows; raise spark.sql.cteRecursionRowLimit if it will"
                );
            }
            results.previous_rounds.insert(recursion.previous_round, round.table);
            round = executor.store(self.draft(recursion.round.clone(), &results)).await?;
        }
    }

    fn draft(&self, rows: Output, results: &Results) -> Draft {
        Draft { rows, sharing: Arc::clone(&self.sharing), results: results.clone() }
    }
}

fn only_value(batches: &[RecordBatch], column: &Expr) -> Result<ScalarValue> {
    let layout = to_arrow(column.data_type());
    match batches.iter().filter(|batch| batch.num_rows() > 0).collect::<Vec<_>>()[..] {
        [] => Ok(ScalarValue::try_new_null(&layout)?),
        [only] if only.num_rows() == 1 => {
            Ok(ScalarValue::try_from_array(&unskew_values::conform(only.column(0), &layout)?, 0)?)
        }
        _ => fail!(SCALAR_SUBQUERY_TOO_MANY_ROWS, "a subquery that is used as a value gave more than one row"),
    }
}
