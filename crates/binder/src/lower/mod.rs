//! Writes the bound tree as DataFusion's logical plan.
//!
//! The walk goes from the root, and tells each node which columns are needed above it. So what nothing reads is never
//! computed, and cannot fail. A column is named like `amount#12`, with the numbers in the order of this walk.

mod aggregates;
mod call_python;
mod carried;
mod demands;
mod generate;
mod lowering;
mod number_rows;
mod python;
mod steps;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use unskew_plan::{FileFact, Parts};

use datafusion_catalog::TableProvider;
use datafusion_catalog::default_table_source::provider_as_source;
use datafusion_common::{JoinConstraint, JoinType, NullEquality, TableReference};
use datafusion_expr::{self as df, Extension, LogicalPlan, LogicalPlanBuilder, ident, lit};
use itertools::Itertools;
use unskew_functions::{Column, Expr, Op, SortKey};
use unskew_plan::{Error, Result};

pub use self::call_python::CallPython;
pub use self::demands::{Demand, Results, Sharing, Table};
pub use self::generate::Generate;
use self::generate::has_few_elements;
pub use self::lowering::Lowering;
use self::lowering::{Lowered, Needed, live, projection, union, with_reads, without};
pub use self::number_rows::NumberRows;
use crate::tree::{Definition, Node, Output, Plan};

impl<'a> Lowering<'a> {
    pub fn new(sharing: &'a Sharing, results: &'a Results) -> Self {
        Self { sharing, results, demands: BTreeMap::new(), steps_read: Vec::new(), names: HashMap::new() }
    }

    pub fn output(&mut self, rows: &Output) -> Result<LogicalPlan> {
        let definitions = rows.values.iter().cloned().map(Definition::of).collect_vec();
        Ok(self.select(&rows.plan, &definitions.iter().collect_vec())?.plan)
    }

    #[recursive::recursive]
    fn plan(&mut self, plan: &Plan, needed: &Needed) -> Result<Lowered> {
        let lowered = self.node(plan, needed)?;
        self.with_missing_facts(lowered, needed)
    }

    fn node(&mut self, plan: &Plan, needed: &Needed) -> Result<Lowered> {
        match plan.node() {
            Node::OneRow => Ok(Lowered { plan: LogicalPlanBuilder::empty(true).build()?, columns: Vec::new() }),
            Node::Scan { name, columns, with_facts: Some(table), .. } if carried::facts(needed).next().is_some() => {
                self.scan(name, table, &[&columns[..], &FileFact::ALL.map(Expr::file_fact)].concat(), needed)
            }
            Node::Scan { name, table, columns, .. } => self.scan(name, table, columns, needed),
            Node::Compute(input, definitions) => {
                let live = live(definitions, needed);
                let kept = without(needed, definitions);
                let reads = with_reads(&kept, live.iter().map(|it| &it.value));
                let (input, row_id) = self.numbered(input, reads, live.iter().any(|it| it.value.has_row_id()))?;
                if live.is_empty() { Ok(input) } else { self.project(input, row_id, &kept, &live) }
            }
            Node::Select(input, definitions) => {
                let passed = carried::definitions(input, needed);
                self.select(input, &live(definitions, needed).into_iter().chain(&passed).collect_vec())
            }
            Node::Filter(input, test) => {
                let (input, row_id) = self.numbered(input, with_reads(needed, [test]), test.has_row_id())?;
                self.filter(input, row_id, test)
            }
            Node::Join { left, right, kind, condition, mark } => {
                self.join([left, right], *kind, condition, mark, needed)
            }
            Node::Aggregate { input, keys, aggregates } => self.aggregate(input, keys, &live(aggregates, needed)),
            Node::Window(input, functions) => self.window(input, &live(functions, needed), &without(needed, functions)),
            Node::Generate(input, element) => self.generate(input, element, needed),
            Node::Python(step) => self.python_step(step),
            Node::Sort(input, keys) => {
                let input = self.plan(input, &with_reads(needed, keys.iter().map(|key| &key.value)))?;
                let mut keys = keys.clone();
                let input = self.with_python(input, &None, keys.iter_mut().map(|key| &mut key.value).collect())?;
                let sort = df::Sort { expr: self.sort_keys(&keys)?, input: Arc::new(input.plan), fetch: None };
                Ok(Lowered { plan: LogicalPlan::Sort(sort), columns: input.columns })
            }
            Node::Limit { input, skip, fetch } => {
                let lowered = self.plan(input, needed)?;
                self.limit_recursion(input, fetch.map(|fetch| fetch.saturating_add(*skip)));
                Ok(Lowered { plan: LogicalPlanBuilder::from(lowered.plan).limit(*skip, *fetch)?.build()?, ..lowered })
            }
            Node::Union { branches, columns } => self.union(branches, columns, needed),
            Node::Shared(shared) => self.shared(shared, needed),
            Node::Recursion(recursion) => self.recursion(plan, recursion, needed),
            Node::PreviousRound { id, columns } => self.previous_round(*id, columns, needed),
        }
    }

    /// A table's column that is in another layout than its type's is converted.
    fn scan(
        &mut self,
        name: &str,
        table: &Arc<dyn TableProvider>,
        columns: &[Expr],
        needed: &Needed,
    ) -> Result<Lowered> {
        let name = TableReference::bare(name);
        let schema = table.schema();
        let mut read = Vec::new();
        let mut values = Vec::new();
        let mut given = Vec::new();
        for (index, (value, field)) in columns.iter().zip(schema.fields()).enumerate() {
            let Some(column) = value.as_column().filter(|column| needed.contains(column)) else { continue };
            let stored = df::Expr::Column(datafusion_common::Column::new(Some(name.clone()), field.name()));
            values.push(value.in_layout(stored, field.data_type()).alias(self.name(column)));
            read.push(index);
            given.push(column.clone());
        }
        let scan = LogicalPlanBuilder::scan(name, provider_as_source(Arc::clone(table)), Some(read))?.build()?;
        Ok(Lowered { plan: projection(scan, values)?, columns: given })
    }

    fn select(&mut self, input: &Plan, definitions: &[&Definition]) -> Result<Lowered> {
        let reads = with_reads(&Needed::new(), definitions.iter().map(|it| &it.value));
        let (input, row_id) = self.numbered(input, reads, definitions.iter().any(|it| it.value.has_row_id()))?;
        self.project(input, row_id, &Needed::new(), definitions)
    }

    /// Those of the input's columns that are kept, and then the definitions.
    fn project(
        &mut self,
        input: Lowered,
        row_id: Option<Column>,
        kept: &Needed,
        definitions: &[&Definition],
    ) -> Result<Lowered> {
        let mut definitions = definitions.iter().copied().cloned().collect_vec();
        let input = self.with_python(input, &row_id, definitions.iter_mut().map(|it| &mut it.value).collect())?;
        let mut columns = input.columns.into_iter().filter(|column| kept.contains(column)).collect_vec();
        let mut values = columns.iter().map(|column| ident(self.name(column))).collect_vec();
        for Definition { column, value } in &definitions {
            let lowered = self.expr(value, row_id.as_ref())?;
            values.push(if value.as_column() == Some(column) { lowered } else { lowered.alias(self.name(column)) });
            columns.push(column.clone());
        }
        Ok(Lowered { plan: projection(input.plan, values)?, columns })
    }

    fn filter(&mut self, input: Lowered, row_id: Option<Column>, test: &Expr) -> Result<Lowered> {
        let mut test = test.clone();
        let input = self.with_python(input, &row_id, vec![&mut test])?;
        let filter = df::Filter::try_new(self.expr(&test, row_id.as_ref())?, Arc::new(input.plan))?;
        Ok(Lowered { plan: LogicalPlan::Filter(filter), columns: input.columns })
    }

    fn only(&mut self, input: Lowered, needed: &Needed) -> Result<Lowered> {
        if input.columns.iter().all(|column| needed.contains(column)) {
            Ok(input)
        } else {
            self.project(input, None, needed, &[])
        }
    }

    /// Rows get their ids directly beneath the node that draws random numbers, and no filter or limit moves across that.
    fn numbered(&mut self, input: &Plan, mut reads: Needed, has_row_id: bool) -> Result<(Lowered, Option<Column>)> {
        if !has_row_id {
            return Ok((self.plan(input, &reads)?, None));
        }
        let parts = input.parts.as_ref();
        reads.extend(parts.and_then(Parts::column).cloned());
        let mut input = self.plan(input, &reads)?;
        let row_id = Column::new("row_id");
        let parts = parts.map(|parts| parts.renamed(|column| Some(self.name(column))));
        let node = Arc::new(NumberRows::new(input.plan, self.name(&row_id), parts)?);
        input.columns.push(row_id.clone());
        Ok((Lowered { plan: LogicalPlan::Extension(Extension { node }), columns: input.columns }, Some(row_id)))
    }

    fn join(
        &mut self,
        [left, right]: [&Plan; 2],
        kind: JoinType,
        condition: &Option<Expr>,
        mark: &Option<Column>,
        needed: &Needed,
    ) -> Result<Lowered> {
        if mark.as_ref().is_some_and(|mark| !needed.contains(mark)) {
            return self.plan(left, needed);
        }
        let has_pairs = !matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark);
        let mut of_left = with_reads(needed, condition);
        let mut of_right = if has_pairs { of_left.clone() } else { with_reads(&Needed::new(), condition) };
        carried::choose_side(&mut of_right, left, right, has_pairs)?;
        // A subquery that is joined twice has its inner columns on both sides. The ones that are still read are the right's.
        let right = self.plan(right, &of_right)?;
        let mut right = self.only(right, &of_right)?;
        if mark.is_some() && right.columns.is_empty() {
            // DataFusion takes the mark for the right side's first column.
            right = self.project(right, None, &of_right, &[&Definition::of(true.into())])?;
        }
        of_left.retain(|column| !right.columns.contains(column));
        let left = self.plan(left, &of_left)?;
        let left = self.only(left, &of_left)?;
        let (mut condition, of_one_side) = python::tests_of_one_side(condition.clone(), kind, &left.columns);
        let left = self.with_python(left, &None, condition.iter_mut().collect())?;
        let right = self.with_python(right, &None, condition.iter_mut().collect())?;
        let (condition, of_both_sides) = python::tests_of_both_sides(condition, kind)?;
        let later = [of_one_side, of_both_sides].concat();

        let filter = condition.as_ref().map(|condition| self.expr(condition, None)).transpose()?;
        let filter = filter.or_else(|| (kind != JoinType::Inner).then(|| lit(true)));
        let (ours, theirs) = (Arc::new(left.plan), Arc::new(right.plan));
        let join = df::Join::try_new(
            ours,
            theirs,
            Vec::new(),
            filter,
            kind,
            JoinConstraint::On,
            NullEquality::NullEqualsNothing,
            false,
        )?;
        let mut columns = left.columns;
        let Some(mark) = mark else {
            columns.extend(right.columns.into_iter().filter(|_| has_pairs));
            let pairs = Lowered { plan: LogicalPlan::Join(join), columns };
            return if later.is_empty() { Ok(pairs) } else { self.filter(pairs, None, &Expr::all(later)) };
        };
        let mut values = join.schema.columns().into_iter().map(df::Expr::Column).collect_vec();
        values[columns.len()] = values[columns.len()].clone().alias(self.name(mark));
        columns.push(mark.clone());
        Ok(Lowered { plan: projection(LogicalPlan::Join(join), values)?, columns })
    }

    fn generate(&mut self, input: &Plan, element: &Definition, needed: &Needed) -> Result<Lowered> {
        let Op::Generate(array, _, is_outer) = element.value.op() else {
            return Err(Error::internal("a generator has no array"));
        };
        let kept = without(needed, std::slice::from_ref(element));
        let (input, row_id) = self.numbered(input, with_reads(&kept, [array]), array.has_row_id())?;
        let rows = self.project(
            input,
            row_id,
            &kept,
            &[&Definition { column: element.column.clone(), value: array.clone() }],
        )?;
        let layout = unskew_values::to_arrow(element.value.data_type());
        let node = Generate::new(rows.plan, &self.name(&element.column), layout, *is_outer, !has_few_elements(array))?;
        Ok(Lowered { plan: LogicalPlan::Extension(Extension { node: Arc::new(node) }), ..rows })
    }

    fn union(&mut self, branches: &[Output], columns: &[Expr], needed: &Needed) -> Result<Lowered> {
        let facts = carried::facts(needed).collect_vec();
        let columns = [columns, &facts].concat();
        let wanted = columns
            .iter()
            .enumerate()
            .filter_map(|(at, value)| Some((at, value.as_column().filter(|it| needed.contains(it))?)));
        let mut inputs = Vec::new();
        for branch in branches {
            let definition = |(at, column): (usize, &Column)| Definition {
                column: column.clone(),
                value: branch.values.get(at).unwrap_or(&columns[at]).clone(),
            };
            inputs.push(
                self.select(&branch.plan, &wanted.clone().map(definition).collect_vec().iter().collect_vec())?.plan,
            );
        }
        Ok(Lowered { plan: union(inputs)?, columns: wanted.map(|(_, column)| column.clone()).collect() })
    }

    fn sort_keys(&mut self, keys: &[SortKey]) -> Result<Vec<df::SortExpr>> {
        keys.iter().map(|key| Ok(self.expr(&key.value, None)?.sort(!key.is_descending, key.nulls_first))).collect()
    }

    fn expr(&mut self, expr: &Expr, row_id: Option<&Column>) -> Result<df::Expr> {
        expr.lower(&mut |leaf| match (leaf.op(), row_id) {
            (Op::Column(column), _) | (Op::RowId, Some(column)) => Ok(ident(self.name(column))),
            (Op::Subquery { .. }, _) => self.subquery(leaf),
            _ => Err(Error::internal("an expression stands where it cannot be computed")),
        })
    }

    fn name(&mut self, column: &Column) -> String {
        let number = self.names.len();
        // A name that spells an expression may hold its literals, which profiles must be able to leave out.
        let plain = || {
            column
                .name()
                .chars()
                .take_while(|letter| letter.is_alphanumeric() || *letter == '_')
                .take(40)
                .collect::<String>()
        };
        self.names.entry(column.clone()).or_insert_with(|| format!("{}#{number}", plain())).clone()
    }
}
