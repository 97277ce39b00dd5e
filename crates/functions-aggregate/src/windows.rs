//! The functions that exist only over a window: ranks, and the values of other rows.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion_common::ScalarValue;
use datafusion_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion_expr::{
    PartitionEvaluator, Signature, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowUDF, WindowUDFImpl,
};
use datafusion_functions_window::cume_dist::cume_dist_udwf;
use datafusion_functions_window::lead_lag::lead_udwf;
use datafusion_functions_window::nth_value::nth_value_udwf;
use datafusion_functions_window::ntile::ntile_udwf;
use datafusion_functions_window::rank::{dense_rank_udwf, percent_rank_udwf, rank_udwf};
use datafusion_functions_window::row_number::row_number_udwf;
use unskew_functions::conditions::VALUE_OUT_OF_RANGE;
use unskew_functions::{Accepts, Call, Expr, Function, Spelling, param};
use unskew_plan::{Literal, Result, Type, fail};

use crate::building::{flag, reduced};
use crate::conditions::COUNTER_DIFF_NEGATIVE_COUNTER_VALUE;
use crate::conditions::WRONG_FRAME;
use crate::folds::choice::Choice;
use arrow::array::AsArray;
use unskew_functions::Modifiers;

pub fn functions() -> Vec<Function> {
    let in_capitals = |call: &Spelling| format!("{}()", call.name.to_uppercase());
    // Spark takes arguments here, and ranks by the window's order all the same.
    let unused = || [param("expr", Accepts::Any).repeated()];
    vec![
        ranking("row_number", row_number_udwf(), Type::Int, "The row's place in its partition, from 1."),
        ranking("rank", rank_udwf(), Type::Int, "The place of the row's first peer.")
            .takes(unused())
            .named(in_capitals),
        ranking("dense_rank", dense_rank_udwf(), Type::Int, "The rank, without gaps after ties.")
            .takes(unused())
            .named(in_capitals),
        ranking("percent_rank", percent_rank_udwf(), Type::Double, "The rank, as a fraction from 0 to 1.")
            .takes(unused())
            .named(in_capitals),
        Function::window("cume_dist", "The fraction of the rows that come no later than this one's peers.")
            .uses(cume_dist_udwf())
            .frame_named(|_| "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW".to_owned())
            .build(|call| {
                check_running_frame(call, WindowFrameUnits::Range)?;
                call.finish(call.aggregate(cume_dist_udwf(), Vec::new()), Type::Double, false)
            }),
        Function::window("ntile", "Which of some equally large groups the row is in, from 1.")
            .takes([param("n", Type::Int).exactly().constant().or(1)])
            .uses(ntile_udwf())
            .build(|call| {
                check_running_frame(call, WindowFrameUnits::Rows)?;
                let tiles = positive(call, 0)?;
                call.finish(call.aggregate(ntile_udwf(), vec![tiles.into()]), Type::Int, false)
            }),
        shifting("lag", -1, "The value some rows before this one."),
        shifting("lead", 1, "The value some rows after this one."),
        Function::window(
            "counter_diff",
            "By how much a counter has grown since the row before, or NULL after a reset.",
        )
        .takes([
            param("value", Accepts::Numeric).exactly(),
            param("start_time", Accepts::Timestamp).exactly().optional(),
        ])
        .build(build_counter_difference)
        .kernel(|inputs| match inputs.array(1)?.as_boolean().has_true() {
            true => fail!(COUNTER_DIFF_NEGATIVE_COUNTER_VALUE, "a counter cannot be negative"),
            false => inputs.array(0),
        }),
        Function::window("nth_value", "The value in a row of the frame, which counts from 1.")
            .takes([
                param("input", Accepts::Any),
                param("offset", Type::Int).constant(),
                param("ignoreNulls", Type::Boolean).exactly().constant().optional(),
            ])
            .with_null_treatment()
            .uses(nth_value_udwf())
            .uses(nth_known())
            .named(|call| {
                let skips_nulls =
                    call.ignores_nulls == Some(true) || call.arguments.get(2).is_some_and(|flag| flag == "true");
                let arguments = call.arguments[..call.arguments.len().min(2)].join(", ");
                format!("nth_value({arguments}){}", if skips_nulls { " ignore nulls" } else { "" })
            })
            .frame_named(|_| "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW".to_owned())
            .build(|call| {
                let place = positive(call, 1)?;
                nth(call, place, call.modifiers.ignores_nulls.unwrap_or(flag(call, 2)?))
            }),
    ]
}

fn ranking(name: &'static str, function: Arc<WindowUDF>, result: Type, summary: &'static str) -> Function {
    Function::window(name, summary).uses(Arc::clone(&function)).build(move |call| {
        check_running_frame(call, WindowFrameUnits::Rows)?;
        call.finish(call.aggregate(Arc::clone(&function), Vec::new()), result.clone(), false)
    })
}

fn written_frame<'a>(call: &'a Call) -> Option<&'a WindowFrame> {
    call.modifiers.window.as_ref().filter(|window| window.frame.is_written).map(|window| &window.frame.bounds)
}

fn check_running_frame(call: &Call, units: WindowFrameUnits) -> Result<()> {
    let is_running = |frame: &WindowFrame| {
        frame.units == units && frame.start_bound.is_unbounded() && frame.end_bound == WindowFrameBound::CurrentRow
    };
    if !written_frame(call).is_none_or(is_running) {
        let name = call.function.name;
        return fail!(
            WRONG_FRAME,
            "the frame of `{name}` can only be {units} BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
        );
    }
    Ok(())
}

fn positive(call: &Call, index: usize) -> Result<i64> {
    match call.constant(index)? {
        ScalarValue::Int32(Some(number)) if number > 0 => Ok(number.into()),
        other => fail!(
            VALUE_OUT_OF_RANGE,
            "argument {} of `{}` must be positive, not {other}",
            index + 1,
            call.function.name
        ),
    }
}

fn shifting(name: &'static str, direction: i64, summary: &'static str) -> Function {
    Function::window(name, summary)
        .takes([
            param("input", Accepts::Any),
            param("offset", Type::Int).constant().or(1),
            param("default", Accepts::Any).or(Literal::Null(Type::Null)),
            param("ignoreNulls", Type::Boolean).exactly().constant().optional(),
        ])
        .with_null_treatment()
        .uses(lead_udwf())
        .frame_named(|call| {
            let rows: i64 = call.arguments.get(1).and_then(|rows| rows.parse().ok()).unwrap_or(1);
            let later = if call.name == "lag" { -rows } else { rows };
            format!("ROWS BETWEEN {later} FOLLOWING AND {later} FOLLOWING")
        })
        .named(|call| format!("{}({})", call.name, call.arguments[..call.arguments.len().min(3)].join(", ")))
        .build(move |call| {
            let distance = match call.constant(1)? {
                ScalarValue::Int32(Some(rows)) => direction * i64::from(rows),
                _ => 0,
            };
            if written_frame(call).is_some_and(|frame| !is_only_row(frame, distance)) {
                return fail!(WRONG_FRAME, "`{name}` cannot have a frame");
            }
            call.convert(2, call.type_of(0).clone())?;
            call.arguments[2] = call.cast(call.argument(2), &call.type_of(0).as_nullable())?;
            let nullable = call.arguments[0].nullable() || call.arguments[2].nullable();
            let skips_nulls = distance != 0 && call.modifiers.ignores_nulls.unwrap_or(flag(call, 3)?);
            let shifted = if skips_nulls { shift_over_nulls(call, distance)? } else { shift(call, distance)? };
            Ok(shifted.with_nullable(nullable))
        })
}

fn build_counter_difference(call: &mut Call) -> Result<Expr> {
    let counter = call.argument(0);
    // Rows without a count are passed over.
    let previous = |value: Expr| {
        let modifiers = Modifiers { ignores_nulls: Some(true), ..call.modifiers.clone() };
        call.apply(
            call.registry.find("lag")?,
            vec![value.only_if(counter.clone().not_null_test())?.into()],
            modifiers,
            None,
        )
    };
    let before = previous(counter.clone())?;
    let mut goes_on = call.call(">=", [counter.clone(), before.clone()])?;
    if let Some(start) = call.arguments.get(1) {
        let has_restarted = call.call(">", [start.clone(), previous(start.clone())?])?;
        goes_on = goes_on.and(!has_restarted.is_not_distinct_from(true));
    }
    let growth = call.call("-", [counter.clone(), before])?.only_if(goes_on)?;
    call.arguments = vec![growth, call.call("<", [counter, 0.into()])?];
    call.run(call.type_of(0).clone())
}

fn is_only_row(frame: &WindowFrame, distance: i64) -> bool {
    let rows = ScalarValue::UInt64(Some(distance.unsigned_abs()));
    let bound = if distance < 0 { WindowFrameBound::Preceding(rows) } else { WindowFrameBound::Following(rows) };
    frame.units == WindowFrameUnits::Rows && frame.start_bound == bound && frame.end_bound == bound
}

/// The value `distance` rows later.
fn shift(call: &Call, distance: i64) -> Result<Expr> {
    let (value, default) = (call.argument(0), call.argument(2));
    let data_type = value.data_type().clone();
    let lead = |arguments: Vec<Expr>, result| call.finish(call.aggregate(lead_udwf(), arguments), result, true);
    if default.is_constant() {
        return lead(vec![value, distance.into(), default], data_type);
    }
    // DataFusion takes only a literal as the default.
    let has_row = lead(vec![true.into(), distance.into()], Type::Boolean)?.not_null_test();
    Ok(Expr::case(vec![(has_row, lead(vec![value, distance.into()], data_type)?)], default))
}

/// Counts the values that are not NULL, outwards from the row.
fn shift_over_nulls(call: &mut Call, distance: i64) -> Result<Expr> {
    let one = ScalarValue::UInt64(Some(1));
    let unbounded = ScalarValue::UInt64(None);
    let (start, end) = if distance < 0 {
        (WindowFrameBound::Preceding(unbounded), WindowFrameBound::Preceding(one))
    } else {
        (WindowFrameBound::Following(one), WindowFrameBound::Following(unbounded))
    };
    if let Some(window) = &mut call.modifiers.window {
        window.frame.bounds = WindowFrame::new_bounds(WindowFrameUnits::Rows, start, end);
    }
    call.call("coalesce", [nth(call, distance, true)?, call.argument(2)])
}

/// The first argument in a row of the frame. A negative place counts from its end.
fn nth(call: &Call, place: i64, skips_nulls: bool) -> Result<Expr> {
    let value = call.argument(0);
    let result = call.type_of(0).clone();
    // The engine can cut a hot partition for the first and the last.
    match (place, skips_nulls) {
        (1, false) => reduced(call, Choice::First.aggregator(), vec![value], result),
        (1, true) => reduced(call, Choice::FirstKnown.aggregator(), vec![value], result),
        (-1, true) => reduced(call, Choice::LastKnown.aggregator(), vec![value], result),
        (_, true) => reduced(call, nth_known(), vec![value, place.into()], result),
        (_, false) => reduced(call, nth_value_udwf(), vec![value, place.into()], result),
    }
}

fn nth_known() -> Arc<WindowUDF> {
    Arc::new(NthKnown(nth_value_udwf()).into())
}

/// `nth_value` with `IGNORE NULLS`, a flag that DataFusion's physical plan does not show.
#[derive(Debug, PartialEq, Eq, Hash)]
struct NthKnown(Arc<WindowUDF>);

impl WindowUDFImpl for NthKnown {
    fn name(&self) -> &str {
        "nth_known"
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn field(&self, call: WindowUDFFieldArgs) -> datafusion_common::Result<FieldRef> {
        self.0.field(call)
    }

    fn partition_evaluator(
        &self,
        call: PartitionEvaluatorArgs,
    ) -> datafusion_common::Result<Box<dyn PartitionEvaluator>> {
        let call = PartitionEvaluatorArgs::new(call.input_exprs(), call.input_fields(), call.is_reversed(), true);
        self.0.partition_evaluator_factory(call)
    }
}
