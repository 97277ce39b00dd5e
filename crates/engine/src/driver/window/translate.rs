//! Expresses DataFusion's window functions in the forms that can be cut.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::{DataFusionError, ScalarValue};
use datafusion::logical_expr::{Operator, WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, IsNotNullExpr, Literal, case, lit};
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr};
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::windows::WindowUDFExpr;

use crate::operators::window::{Edge, Frame, Function, Reducer, WindowSpec};

/// The error is the name of a function that has no such form.
pub fn translate(functions: &[Arc<dyn WindowExpr>], input: &Schema) -> Result<WindowSpec, String> {
    let mut spec = WindowSpec::new(functions[0].partition_by(), functions[0].order_by());
    for window in functions {
        let any = window.as_any();
        let plain = any.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
        let aggregate = plain.or(any.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr));
        let standard = any
            .downcast_ref::<StandardWindowExpr>()
            .and_then(|w| w.get_standard_func_expr().as_any().downcast_ref::<WindowUDFExpr>());
        let (name, arguments, skips_nulls) = match (aggregate, standard) {
            (Some(call), _) if !call.is_distinct() => (call.fun().name(), call.expressions(), call.ignore_nulls()),
            (_, Some(call)) => (call.fun().name(), call.args().to_vec(), false),
            _ => return Err(window.name().to_owned()),
        };
        let result = window.field().map_err(|_| name)?.data_type().clone();
        let mut call = Call { spec: &mut spec, input, frame: window.get_window_frame(), arguments, result };
        let is_alike =
            window.partition_by() == functions[0].partition_by() && window.order_by() == functions[0].order_by();
        let function = call.function(name, skips_nulls).filter(|_| is_alike).ok_or(name)?;
        spec.shape.functions.push(function);
    }
    Ok(spec)
}

/// One for each value that is not NULL. A cast from the test would take it bit by bit.
pub fn counter(value: PhysicalExprRef) -> Result<PhysicalExprRef, DataFusionError> {
    case(None, vec![(Arc::new(IsNotNullExpr::new(value)), lit(1i64))], Some(lit(0i64)))
}

fn cast(value: PhysicalExprRef, to: &DataType) -> PhysicalExprRef {
    Arc::new(CastExpr::new(value, to.clone(), None))
}

pub fn literal(expr: &PhysicalExprRef) -> Option<&ScalarValue> {
    expr.downcast_ref::<Literal>().map(Literal::value)
}

pub fn whole_number(value: &ScalarValue) -> Option<i64> {
    value.data_type().is_integer().then(|| value.cast_to(&DataType::Int64).ok()?.try_into().ok())?
}

struct Call<'a> {
    spec: &'a mut WindowSpec,
    input: &'a Schema,
    frame: &'a WindowFrame,
    arguments: Vec<PhysicalExprRef>,
    result: DataType,
}

impl Call<'_> {
    fn function(&mut self, name: &str, skips_nulls: bool) -> Option<Function> {
        let value = self.arguments.first().cloned();
        let reducer = match name {
            "row_number" => return Some(Function::RowNumber),
            "rank" => return Some(Function::Rank),
            "dense_rank" => return Some(Function::DenseRank),
            "percent_rank" => return Some(Function::PercentRank),
            "cume_dist" => return Some(Function::CumeDist),
            "ntile" => {
                return Some(Function::Ntile(whole_number(literal(&value?)?).filter(|tiles| *tiles > 0)? as u64));
            }
            "lag" | "lead" => {
                let distance = self.arguments.get(1).map_or(Some(1), |distance| whole_number(literal(distance)?))?;
                let row = Edge::Rows(if name == "lag" { distance.checked_neg()? } else { distance });
                let default = self
                    .arguments
                    .get(2)
                    .map(|default| self.spec.column(cast(Arc::clone(default), &self.result), Reducer::First));
                let column = self.spec.column(cast(value?, &self.result), Reducer::First);
                return Some(Function::Reduce { column, frame: [row, row], default });
            }
            "count" if self.arguments.len() == 1 => {
                let (column, zero) = (
                    self.spec.column(counter(value?).ok()?, Reducer::Sum),
                    self.spec.column(lit(0i64), Reducer::First),
                );
                return Some(Function::Reduce { column, frame: self.frame()?, default: Some(zero) });
            }
            "avg" if self.result == DataType::Float64 => {
                let sum = self.spec.column(cast(value.clone()?, &self.result), Reducer::Sum);
                return Some(Function::Average {
                    sum,
                    count: self.spec.column(counter(value?).ok()?, Reducer::Sum),
                    frame: self.frame()?,
                });
            }
            "var" | "var_pop" | "stddev" | "stddev_pop" => {
                let value = cast(value?, &DataType::Float64);
                let count = self.spec.column(counter(Arc::clone(&value)).ok()?, Reducer::Sum);
                let mean = self.spec.column(Arc::clone(&value), Reducer::Mean { count });
                // Zero, but NaN for an infinity, as in Spark.
                let alone = Arc::new(BinaryExpr::new(Arc::clone(&value), Operator::Minus, value));
                let deviations = self.spec.column(alone, Reducer::Deviations { count, mean });
                let (is_sample, is_root) = (!name.ends_with("_pop"), name.starts_with("stddev"));
                return Some(Function::Variance { deviations, count, frame: self.frame()?, is_sample, is_root });
            }
            "sum" if matches!(self.result, DataType::Int64 | DataType::Float64 | DataType::Decimal128(..)) => {
                Reducer::Sum
            }
            "min" | "bool_and" => Reducer::Min,
            "max" | "bool_or" => Reducer::Max,
            "first_value" => [Reducer::First, Reducer::FirstKnown][usize::from(skips_nulls)],
            "last_value" => [Reducer::Last, Reducer::LastKnown][usize::from(skips_nulls)],
            _ => return None,
        };
        let column = self.spec.column(cast(value?, &self.result), reducer);
        Some(Function::Reduce { column, frame: self.frame()?, default: None })
    }

    fn frame(&mut self) -> Option<Frame> {
        Some([self.edge(&self.frame.start_bound)?, self.edge(&self.frame.end_bound)?])
    }

    fn edge(&mut self, bound: &WindowFrameBound) -> Option<Edge> {
        let (offset, is_following) = match bound {
            _ if bound.is_unbounded() => return Some(Edge::Partition),
            WindowFrameBound::CurrentRow if self.frame.units == WindowFrameUnits::Rows => return Some(Edge::Rows(0)),
            WindowFrameBound::CurrentRow => return Some(Edge::Peers),
            WindowFrameBound::Preceding(offset) => (offset, false),
            WindowFrameBound::Following(offset) => (offset, true),
        };
        match (self.frame.units, &self.spec.shape.order[..]) {
            (WindowFrameUnits::Rows, _) => Some(Edge::Rows(whole_number(offset)? * if is_following { 1 } else { -1 })),
            (WindowFrameUnits::Range, &[order]) => {
                let (mut key, mut offset) = (Arc::clone(&self.spec.exprs[order.column]), lit(offset.clone()));
                if key.data_type(self.input).ok()?.is_integer() {
                    // The limit may lie beyond the key's own type.
                    [key, offset] = [key, offset].map(|number| cast(number, &DataType::Decimal128(20, 0)));
                }
                let operator = if is_following == order.descending { Operator::Minus } else { Operator::Plus };
                let limit: PhysicalExprRef = Arc::new(BinaryExpr::new(Arc::clone(&key), operator, offset));
                let key = cast(key, &limit.data_type(self.input).ok()?);
                Some(Edge::Range {
                    key: self.spec.column(key, Reducer::First),
                    limit: self.spec.column(limit, Reducer::First),
                })
            }
            _ => None,
        }
    }
}
