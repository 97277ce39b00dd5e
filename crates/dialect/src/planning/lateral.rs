//! `LATERAL VIEW explode(...)`, which DataFusion parses but does not plan.
//!
//! It reaches the planner disguised as an UNPIVOT without columns, the one table form that holds a table, an expression
//! and two names.

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, Result, UnnestOptions, plan_err};
use datafusion::functions_nested::expr_fn::array_length;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit, when};
use datafusion::sql::sqlparser::ast::{NullInclusion, TableFactor};

use super::optimizer::forget_dependencies;
use super::relations::{unify_unions, zone};

#[derive(Debug)]
pub struct LateralViews;

impl RelationPlanner for LateralViews {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias } = relation else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        if !columns.is_empty() {
            return plan_err!("UNPIVOT is not supported");
        }
        let input = context.plan(*table)?;
        if name.value == crate::syntax::TYPED {
            let typed = unify_unions(input, &zone(context.context_provider().options()))?;
            // The SQL planner widens a GROUP BY by what it takes to depend on the keys.
            let typed = typed.transform_up(forget_dependencies)?.data;
            return Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(typed, None))));
        }
        let Expr::Unnest(exploded) = context.sql_to_expr(value, input.schema())? else {
            return plan_err!("LATERAL VIEW supports explode only");
        };
        // OUTER keeps a row whose array is NULL or empty.
        let list = when(array_length(*exploded.expr.clone()).gt(lit(0u64)), *exploded.expr).end()?;
        let options = UnnestOptions::new().with_preserve_nulls(null_inclusion == Some(NullInclusion::IncludeNulls));
        let (kept, element) = (input.schema().columns().into_iter().map(Expr::Column), Column::from_name("__element"));
        let plan = LogicalPlanBuilder::from(input.clone()).project(kept.clone().chain([list.alias(&element.name)]))?;
        let named = Expr::Column(element.clone()).alias_qualified(alias.map(|alias| alias.name.value), name.value);
        let plan = plan.unnest_column_with_options(element, options)?.project(kept.chain([named]))?.build()?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))))
    }
}
