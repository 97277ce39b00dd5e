//! Expresses window functions in the few forms that the operator computes.
//!
//! An aggregator is known by its name. A call has no `FILTER`, which its function has built into the arguments, and only
//! `count` may have `DISTINCT`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err, internal_err};
use datafusion::logical_expr::{Operator, WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, IsNotNullExpr, Literal, case, lit};
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr};
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::windows::WindowUDFExpr;

use crate::operators::window::{AggregateCall, Edge, Frame, Function, Holistic, Period, Reducer, WindowSpec};

pub fn translate(functions: &[Arc<dyn WindowExpr>], input: &Schema) -> Result<WindowSpec> {
    let mut spec = WindowSpec::new(functions[0].partition_by(), functions[0].order_by());
    for window in functions {
        if window.partition_by() != functions[0].partition_by() || window.order_by() != functions[0].order_by() {
            return internal_err!("the functions of one window have different keys");
        }
        let result = window.field()?.data_type().clone();
        let name = name_of(&**window);
        let mut call = Call { spec: &mut spec, input, frame: window.get_window_frame(), result };
        let function = match (aggregate_of(&**window), standard_of(&**window)) {
            (Some(aggregate), _) => call.aggregate(name, aggregate)?,
            (_, Some(standard)) => call.standard(name, standard.args())?,
            _ => return internal_err!("{name} is no window function"),
        };
        spec.shape.functions.push(function);
    }
    Ok(spec)
}

fn name_of(window: &dyn WindowExpr) -> &str {
    let aggregate = aggregate_of(window).map(|call| call.fun().name());
    aggregate.or(standard_of(window).map(|call| call.fun().name())).unwrap_or(window.name())
}

fn aggregate_of(window: &dyn WindowExpr) -> Option<&AggregateFunctionExpr> {
    let plain = window.as_any().downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
    plain.or(window.as_any().downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr))
}

fn standard_of(window: &dyn WindowExpr) -> Option<&WindowUDFExpr> {
    window.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr().as_any().downcast_ref()
}

/// Whether the call's partial state is a list of the values so far. That of `first` may be a list too, but is just one.
pub fn keeps_values(call: &AggregateFunctionExpr) -> Result<bool> {
    let is_choice = matches!(
        call.fun().name(),
        "first" | "last" | "first_known" | "last_known" | "first_value" | "at_least_key" | "at_greatest_key"
    );
    Ok(!is_choice && call.state_fields()?.iter().any(|part| matches!(part.data_type(), DataType::List(_))))
}

/// One for each value that is not NULL. A cast from the test would take it bit by bit.
pub fn counter(value: PhysicalExprRef) -> Result<PhysicalExprRef> {
    case(None, vec![(Arc::new(IsNotNullExpr::new(value)), lit(1i64))], Some(lit(0i64)))
}

fn cast(value: &PhysicalExprRef, to: &DataType) -> PhysicalExprRef {
    Arc::new(CastExpr::new(Arc::clone(value), to.clone(), None))
}

pub fn literal(expr: &PhysicalExprRef) -> Option<&ScalarValue> {
    expr.downcast_ref::<Literal>().map(Literal::value)
}

pub fn whole_number(value: &ScalarValue) -> Option<i64> {
    value.data_type().is_integer().then(|| value.cast_to(&DataType::Int64).ok()?.try_into().ok())?
}

fn whole_literal(expr: &PhysicalExprRef) -> Result<i64> {
    literal(expr).and_then(whole_number).ok_or_else(|| internal_datafusion_err!("{expr} is no whole literal"))
}

struct Call<'a> {
    spec: &'a mut WindowSpec,
    input: &'a Schema,
    frame: &'a WindowFrame,
    result: DataType,
}

impl Call<'_> {
    fn standard(&mut self, name: &str, arguments: &[PhysicalExprRef]) -> Result<Function> {
        Ok(match (name, arguments) {
            ("row_number", []) => Function::RowNumber,
            ("rank", []) => Function::Rank,
            ("dense_rank", []) => Function::DenseRank,
            ("percent_rank", []) => Function::PercentRank,
            ("cume_dist", []) => Function::CumeDist,
            ("ntile", [tiles]) => Function::Ntile(whole_literal(tiles)?.max(1).unsigned_abs()),
            ("lead", [value, distance, default @ ..]) => {
                let row = Edge::Rows(whole_literal(distance)?);
                let default = default.first().filter(|default| !literal(default).is_some_and(ScalarValue::is_null));
                let default = default.map(|default| self.result_column(default, Reducer::First));
                Function::Reduce { column: self.result_column(value, Reducer::First), frame: [row, row], default }
            }
            ("nth_value" | "nth_known", [value, place]) => Function::Nth {
                column: self.result_column(value, Reducer::First),
                count: if name == "nth_known" {
                    self.count_column(value)?
                } else {
                    self.spec.column(lit(1i64), Reducer::Sum)
                },
                frame: self.frame()?,
                place: whole_literal(place)?,
            },
            _ => return internal_err!("there is no window function {name}"),
        })
    }

    fn aggregate(&mut self, name: &str, call: &AggregateFunctionExpr) -> Result<Function> {
        let frame = self.frame()?;
        let arguments = call.expressions();
        let (value, reducer) = match (name, &arguments[..]) {
            ("count", [_]) if call.is_distinct() => return Ok(self.holistic(Holistic::DistinctCount, call, frame)),
            ("count", [value]) => {
                let zero = self.spec.column(lit(0i64), Reducer::First);
                return Ok(Function::Reduce { column: self.count_column(value)?, frame, default: Some(zero) });
            }
            ("avg", [value]) => {
                let sum = self.result_column(value, Reducer::Sum);
                return Ok(Function::Average { sum, count: self.count_column(value)?, frame });
            }
            ("var_samp" | "var_pop" | "stddev_samp" | "stddev_pop", [value]) => {
                return self.variance(name, value, frame);
            }
            ("sum" | "exact_sum", [value]) => (value, Reducer::Sum),
            ("min" | "bool_and", [value]) => (value, Reducer::Min),
            ("max" | "bool_or", [value]) => (value, Reducer::Max),
            ("first", [value]) => (value, Reducer::First),
            ("last", [value]) => (value, Reducer::Last),
            ("first_known", [value]) => (value, Reducer::FirstKnown),
            ("last_known", [value]) => (value, Reducer::LastKnown),
            ("at_least_key" | "at_greatest_key", [key, value]) => {
                let is_greatest = name == "at_greatest_key";
                let key = self.spec.column(Arc::clone(key), if is_greatest { Reducer::Max } else { Reducer::Min });
                (value, Reducer::AtExtreme { key, is_greatest })
            }
            ("mode" | "greatest_mode", _) => {
                return Ok(self.holistic(Holistic::Mode { is_greatest: name == "greatest_mode" }, call, frame));
            }
            ("percentile_cont" | "percentile_disc", _) => {
                return Ok(self.holistic(Holistic::Percentile { is_discrete: name == "percentile_disc" }, call, frame));
            }
            _ if keeps_values(call)? => return Ok(self.holistic(Holistic::Collection, call, frame)),
            _ => return self.accumulate(call, frame),
        };
        Ok(Function::Reduce { column: self.result_column(value, reducer), frame, default: None })
    }

    fn holistic(&mut self, kind: Holistic, call: &AggregateFunctionExpr, frame: Frame) -> Function {
        Function::Holistic { call: self.add_call(call), kind, frame }
    }

    fn accumulate(&mut self, call: &AggregateFunctionExpr, frame: Frame) -> Result<Function> {
        let parts = call.state_fields()?.into_iter().enumerate();
        let parts = parts.map(|(index, part)| Field::new(format!("s{index}"), part.data_type().clone(), true));
        let no_state = lit(ScalarValue::try_from(DataType::Struct(parts.collect()))?);
        let call = self.add_call(call);
        Ok(Function::Accumulate { call, state: self.spec.column(no_state, Reducer::State { call }), frame })
    }

    fn add_call(&mut self, call: &AggregateFunctionExpr) -> usize {
        let arguments = call.expressions().into_iter().map(|value| self.spec.column(value, Reducer::First)).collect();
        self.spec.shape.calls.push(AggregateCall { arguments, ignores_nulls: call.ignore_nulls() });
        self.spec.aggregators.push(Arc::new(call.fun().clone()));
        self.spec.aggregators.len() - 1
    }

    fn variance(&mut self, name: &str, value: &PhysicalExprRef, frame: Frame) -> Result<Function> {
        let count = self.count_column(value)?;
        let mean = self.spec.column(Arc::clone(value), Reducer::Mean { count });
        // Zero, but NaN for an infinity, as in Spark.
        let alone = Arc::new(BinaryExpr::new(Arc::clone(value), Operator::Minus, Arc::clone(value)));
        let deviations = self.spec.column(alone, Reducer::Deviations { count, mean });
        let is_sample = name.ends_with("_samp");
        let is_root = name.starts_with("stddev");
        Ok(Function::Variance { deviations, count, frame, is_sample, is_root })
    }

    fn result_column(&mut self, value: &PhysicalExprRef, reducer: Reducer) -> usize {
        self.spec.column(cast(value, &self.result), reducer)
    }

    fn count_column(&mut self, value: &PhysicalExprRef) -> Result<usize> {
        Ok(self.spec.column(counter(Arc::clone(value))?, Reducer::Sum))
    }

    fn frame(&mut self) -> Result<Frame> {
        Ok([self.edge(&self.frame.start_bound)?, self.edge(&self.frame.end_bound)?])
    }

    fn edge(&mut self, bound: &WindowFrameBound) -> Result<Edge> {
        let (offset, is_following) = match bound {
            _ if bound.is_unbounded() => return Ok(Edge::Partition),
            WindowFrameBound::CurrentRow if self.frame.units == WindowFrameUnits::Rows => return Ok(Edge::Rows(0)),
            WindowFrameBound::CurrentRow => return Ok(Edge::Peers),
            WindowFrameBound::Preceding(offset) => (offset, false),
            WindowFrameBound::Following(offset) => (offset, true),
        };
        match (self.frame.units, whole_number(offset), &self.spec.shape.order[..]) {
            (WindowFrameUnits::Rows, Some(rows), _) => Ok(Edge::Rows(if is_following { rows } else { -rows })),
            (WindowFrameUnits::Range, _, &[order]) => {
                self.range_edge(order.column, offset, is_following != order.descending)
            }
            _ => internal_err!("a frame cannot end at {bound}"),
        }
    }

    fn range_edge(&mut self, key: usize, offset: &ScalarValue, is_added: bool) -> Result<Edge> {
        let key = Arc::clone(&self.spec.exprs[key]);
        let key_type = key.data_type(self.input)?;
        if key_type.is_temporal() {
            return Ok(Edge::Later(period(offset, if is_added { 1 } else { -1 })?));
        }
        // The limit may lie beyond the key's own type.
        let wide = match key_type {
            DataType::Decimal128(precision @ 37.., scale) => DataType::Decimal256(precision + 2, scale),
            _ if key_type.is_integer() => DataType::Decimal128(20, 0),
            _ => key_type,
        };
        let operator = if is_added { Operator::Plus } else { Operator::Minus };
        let offset =
            if wide.is_decimal() && offset.data_type().is_decimal() && !matches!(wide, DataType::Decimal256(..)) {
                offset.clone()
            } else {
                offset.cast_to(&wide)?
            };
        let limit: PhysicalExprRef = Arc::new(BinaryExpr::new(cast(&key, &wide), operator, lit(offset)));
        let key = cast(&key, &limit.data_type(self.input)?);
        Ok(Edge::Range { key: self.spec.column(key, Reducer::First), limit: self.spec.column(limit, Reducer::First) })
    }
}

fn period(offset: &ScalarValue, sign: i64) -> Result<Period> {
    let (months, days, micros) = match (offset, whole_number(offset)) {
        (ScalarValue::IntervalMonthDayNano(Some(length)), _) => {
            (length.months, length.days.into(), length.nanoseconds / 1000)
        }
        (ScalarValue::IntervalYearMonth(Some(months)), _) => (*months, 0, 0),
        (ScalarValue::DurationMicrosecond(Some(micros)), _) => (0, 0, *micros),
        (_, Some(days)) => (0, days, 0),
        _ => return internal_err!("{offset} is no period"),
    };
    Ok(Period {
        months: sign * i64::from(months),
        days: days.saturating_mul(sign),
        micros: micros.saturating_mul(sign),
    })
}
