//! `IN (subquery)` with its NULL rules, written so that no join has to know them.
//!
//! `1 NOT IN (2, NULL)` is unknown, not true. DataFusion's mark join forgets that, and its NULL-aware anti join needs
//! all rows in one task. So the answer is put together from three plain tests: whether the subquery has a match, a
//! NULL, and any row at all.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ExprSchema, Result, ScalarValue, plan_err};
use datafusion::functions_aggregate::count::count_all;
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction};
use datafusion::logical_expr::{
    Expr, ExprSchemable, Filter, LogicalPlan, LogicalPlanBuilder, exists, lit, scalar_subquery,
};

use super::Scope;

pub fn rewrite(plan: LogicalPlan, zone: &Arc<str>) -> Result<LogicalPlan> {
    let mut count = 0;
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let schema = merge_schema(&node.inputs());
        let mut rewriter = Rewriter { scope: Scope { schema: &schema, zone }, count: &mut count };
        if let LogicalPlan::Filter(filter) = node {
            let conjuncts =
                split_conjunction(&filter.predicate).into_iter().map(|test| rewriter.conjunct(test.clone()));
            let predicate = conjunction(conjuncts.collect::<Result<Vec<_>>>()?).unwrap_or(lit(true));
            return Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(predicate, filter.input)?)));
        }
        let (names, is_select) = (NamePreserver::new(&node), matches!(node, LogicalPlan::Projection(_)));
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            let expr = match is_select {
                true => rewriter.two_valued(expr, false)?.transform_data(counted)?,
                false => rewriter.three_valued(expr)?,
            };
            Ok(expr.update_data(|expr| name.restore(expr)))
        })
    });
    Ok(rewritten?.data)
}

struct Rewriter<'a> {
    scope: Scope<'a>,
    count: &'a mut usize,
}

impl Rewriter<'_> {
    /// Here false and unknown both drop the row, so the tests can stay semi and anti joins.
    fn conjunct(&mut self, test: Expr) -> Result<Expr> {
        match test {
            Expr::InSubquery(ref total) if is_one_row(&total.subquery.subquery) => Ok(self.three_valued(test)?.data),
            Expr::InSubquery(test) if test.negated => {
                self.tests(&test).map(|(matched, unknown)| (!matched).and(!unknown))
            }
            Expr::InSubquery(test) => Ok(self.tests(&test)?.0),
            other => Ok(self.three_valued(other)?.data),
        }
    }

    /// In the SELECT list Spark answers as a filter would: an unknown IN is false, and so is its negation.
    fn two_valued(&mut self, expr: Expr, is_negated: bool) -> Result<Transformed<Expr>> {
        match expr {
            Expr::InSubquery(mut test) => {
                test.negated ^= is_negated;
                let holds = self.conjunct(Expr::InSubquery(test))?.is_true();
                Ok(Transformed::yes(if is_negated { !holds } else { holds }))
            }
            Expr::Not(_) => expr.map_children(|operand| self.two_valued(operand, !is_negated)),
            Expr::BinaryExpr(ref logic) if logic.op.is_logic_operator() => {
                expr.map_children(|operand| self.two_valued(operand, is_negated))
            }
            _ => expr.map_children(|operand| self.two_valued(operand, false)),
        }
    }

    fn three_valued(&mut self, expr: Expr) -> Result<Transformed<Expr>> {
        expr.transform_up(|expr| {
            let Expr::InSubquery(test) = expr else { return Ok(Transformed::no(expr)) };
            let member = if is_one_row(&test.subquery.subquery) {
                self.scope.binary(*test.expr, "=", Expr::ScalarSubquery(test.subquery))?
            } else {
                let (matched, unknown) = self.tests(&test)?;
                matched.or(unknown.and(lit(ScalarValue::Boolean(None))))
            };
            Ok(Transformed::yes(if test.negated { !member } else { member }))
        })
    }

    /// Whether the value has a match, and whether without one the answer is unknown.
    fn tests(&mut self, test: &InSubquery) -> Result<(Expr, Expr)> {
        let source = Arc::clone(&test.subquery.subquery);
        if source.schema().fields().len() != 1 {
            return plan_err!("IN over several columns is not supported; use EXISTS");
        }
        // The same table may stand on both sides, so the subquery's column gets a name that nothing else has.
        *self.count += 1;
        let member = Column::from_name(format!("__in_{}", self.count));
        let renamed = Expr::Column(source.schema().qualified_field(0).into()).alias(&member.name);
        let rows = LogicalPlanBuilder::from(source).project([renamed])?;
        let value = test.expr.clone().transform(|expr| outer_reference(expr, self.scope.schema))?.data;
        let inner = Scope { schema: rows.schema(), zone: self.scope.zone };
        let is_match = inner.binary(value, "=", Expr::Column(member.clone()))?;
        let matched = exists(Arc::new(rows.clone().filter(is_match)?.build()?));
        let any = |rows: LogicalPlanBuilder| -> Result<Expr> {
            if !test.subquery.outer_ref_columns.is_empty() {
                return Ok(exists(Arc::new(rows.build()?)));
            }
            has_rows(rows.limit(0, Some(1))?)
        };
        let mut unknown = any(rows.clone().filter(Expr::Column(member).is_null())?)?;
        if test.expr.nullable(self.scope.schema)? {
            unknown = unknown.or(test.expr.clone().is_null().and(any(rows)?));
        }
        Ok((matched, unknown))
    }
}

fn is_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_one_row(&projection.input),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        _ => false,
    }
}

fn has_rows(rows: LogicalPlanBuilder) -> Result<Expr> {
    let count = rows.aggregate(Vec::<Expr>::new(), [count_all()])?;
    Ok(scalar_subquery(Arc::new(count.build()?)).gt(lit(0i64)))
}

/// DataFusion plans EXISTS in filters only, and a count in the SELECT list too.
fn counted(expr: Expr) -> Result<Transformed<Expr>> {
    expr.transform_up(|expr| {
        let Expr::Exists(test) = expr else { return Ok(Transformed::no(expr)) };
        let found = has_rows(test.subquery.subquery.into())?;
        Ok(Transformed::yes(if test.negated { !found } else { found }))
    })
}

fn outer_reference(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::Column(column) = expr else { return Ok(Transformed::no(expr)) };
    Ok(Transformed::yes(Expr::OuterReferenceColumn(Arc::clone(schema.field_from_column(&column)?), column)))
}
