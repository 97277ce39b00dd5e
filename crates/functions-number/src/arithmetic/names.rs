//! The name of an operator's column. On dates and intervals, Spark names it after what it computes instead.

use unskew_functions::Spelling;
use unskew_plan::{Type, Unit, Units};

use super::operands::is_temporal;

const WHOLE_DAYS: Type = Type::DayTime(Units::only(Unit::Day));

pub fn of_operator(call: &Spelling) -> String {
    match (call.arguments, call.types) {
        ([operand], _) => format!("({} {operand})", call.name),
        ([a, b], [of_a, of_b]) => {
            let turned = || matches!(call.name, "+" | "*").then(|| on_times(call.name, (b, of_b), (a, of_a))).flatten();
            on_times(call.name, (a, of_a), (b, of_b)).or_else(turned).unwrap_or_else(|| call.as_operator(call.name))
        }
        _ => call.as_operator(call.name),
    }
}

fn on_times(operator: &str, (a, of_a): (&str, &Type), (b, of_b): (&str, &Type)) -> Option<String> {
    let is_interval = |of: &Type| is_temporal(of) && !of.is_datetime();
    let shifts = is_interval(of_b) || (of_a.is_datetime() && *of_b == Type::Null && operator == "+");
    Some(match (operator, of_a) {
        ("+", Type::Date) if of_b.is_integral() => format!("date_add({a}, {b})"),
        ("-", Type::Date) if of_b.is_integral() => format!("date_sub({a}, {b})"),
        ("+", Type::Date) if *of_b == WHOLE_DAYS => format!("date_add({a}, extractansiintervaldays({b}))"),
        ("-", Type::Date) if *of_b == WHOLE_DAYS => format!("date_add({a}, (- extractansiintervaldays({b})))"),
        ("+" | "-", time) if shifts && (time.is_datetime() || time.is_string()) => format!("{a} {operator} {b}"),
        ("*", Type::CalendarInterval) => format!("multiply_interval({a}, {b})"),
        ("/", Type::CalendarInterval) => format!("divide_interval({a}, {b})"),
        ("*", interval) if interval.is_ansi_interval() => format!("({a} * {b})"),
        _ => return None,
    })
}
