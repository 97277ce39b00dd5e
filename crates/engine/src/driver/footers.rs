//! Answers `count`, `min` and `max` over a whole Parquet table from its footers.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::{Literal, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::projection::ProjectionExec;
use unskew_core::profile::Decision;
use unskew_core::units::counted;
use unskew_tables::ScanExec;

use super::Fragment;
use super::columns::bare_column;
use super::state::Driver;
use crate::Plan;
use crate::explain::{Outline, label};

impl Driver {
    /// `last` is the second half of an aggregate. `None` unless the footers give every one of its values.
    pub(super) async fn answer_from_footers(&self, last: &AggregateExec) -> Result<Option<Fragment>> {
        let Some((scan, values)) = answers(last) else { return Ok(None) };
        scan.check_versions(&self.stores).await?;
        let nothing = Arc::new(PlaceholderRowExec::new(Arc::new(arrow::datatypes::Schema::empty())));
        let named = values
            .into_iter()
            .map(lit)
            .zip(last.schema().fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>());
        let row: Plan = Arc::new(ProjectionExec::try_new(named, nothing)?);
        let source = Outline::new(label(&(Arc::new(scan.clone()) as Plan)), Vec::new());
        let reason =
            format!("the footers of {} give the answer, so no row is read", counted(scan.splits().len(), "row group"));
        let fragment =
            Fragment::new(last.schema(), vec![vec![row]], 0, Outline::new("Aggregate from footers", vec![source]));
        Ok(Some(fragment.step("aggregate").decided([Decision::new("answer_from_footers", true, reason)])))
    }
}

fn answers(last: &AggregateExec) -> Option<(&ScanExec, Vec<ScalarValue>)> {
    let first = last.input().downcast_ref::<AggregateExec>().filter(|first| *first.mode() == AggregateMode::Partial)?;
    if !first.group_expr().is_empty() || first.filter_expr().iter().any(Option::is_some) {
        return None;
    }
    let projection = first.input().downcast_ref::<ProjectionExec>();
    let scan = projection.map_or(first.input(), ProjectionExec::input).downcast_ref::<ScanExec>()?;
    let rows = scan.counted_rows()?;
    let answer = |call: &Arc<AggregateFunctionExpr>| {
        let [operand] = &call.expressions()[..] else { return None };
        let column = bare_column(operand)
            .and_then(|at| projection.map_or(Some(at), |outer| bare_column(&outer.expr()[at].expr)));
        let is_constant = operand.downcast_ref::<Literal>().is_some_and(|constant| !constant.value().is_null());
        let number = match call.fun().name() {
            _ if call.is_distinct() => return None,
            "count" if is_constant => Some(i64::try_from(rows).ok()?),
            "count" => Some(i64::try_from(scan.counted_values(column?)?).ok()?),
            "min" => scan.extremes(column?)?.map(|range| *range.start()),
            "max" => scan.extremes(column?)?.map(|range| *range.end()),
            _ => return None,
        };
        typed(number, call.field().data_type())
    };
    Some((scan, first.aggr_expr().iter().map(answer).collect::<Option<_>>()?))
}

fn typed(number: Option<i64>, data_type: &DataType) -> Option<ScalarValue> {
    match data_type {
        DataType::Decimal128(precision, scale) => {
            Some(ScalarValue::Decimal128(number.map(i128::from), *precision, *scale))
        }
        _ => ScalarValue::Int64(number).cast_to(data_type).ok(),
    }
}
