//! Literals, arithmetic and comparison, with Spark's result types.

use arrow::datatypes::DataType::{self, *};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use super::library::kernel;
use super::{Scope, is_interval};
use crate::kernels;
use crate::types::{CLOCK_TIME, MAX_PRECISION, common, decimal, digits, type_name};

/// Spark keeps this many decimals when a result outgrows 38 digits.
const LEAST_SCALE: i32 = 6;
const DAY_NANOS: i64 = 86_400_000_000_000;

pub fn number(text: &str) -> Result<ScalarValue> {
    let written = text.trim_end_matches(char::is_alphabetic);
    let exact = || {
        let (whole, fraction) = written.split_once('.').unwrap_or((written, ""));
        let precision = whole.trim_start_matches(['-', '0']).len() + fraction.len();
        let fits = precision <= MAX_PRECISION as usize && !written.contains(['e', 'E']);
        fits.then_some(Decimal128(precision.max(1) as u8, fraction.len() as i8))
    };
    let data_type = match &text[written.len()..] {
        "y" => Some(Int8),
        "s" => Some(Int16),
        "l" => Some(Int64),
        "f" => Some(Float32),
        "d" => Some(Float64),
        "bd" => exact(),
        "" if written.contains(['e', 'E']) => Some(Float64),
        "" if written.parse::<i32>().is_ok() => Some(Int32),
        "" if written.parse::<i64>().is_ok() => Some(Int64),
        "" => exact(),
        _ => None,
    };
    let value = data_type.and_then(|to| kernels::cast(&ScalarValue::from(written).to_array().ok()?, &to, false).ok());
    ScalarValue::try_from_array(&value.ok_or_else(|| plan_datafusion_err!("{text} is not a valid number"))?, 0)
}

impl Scope<'_> {
    pub fn binary(&self, left: Expr, operator: &str, right: Expr) -> Result<Expr> {
        let native = match operator {
            "+" | "-" | "*" | "/" | "%" | "DIV" => return self.arithmetic(left, operator, right),
            "||" => return self.call("concat", vec![left, right]),
            "<<" => return self.call("shiftleft", vec![left, right]),
            ">>" => return self.call("shiftright", vec![left, right]),
            "=" => Operator::Eq,
            "<>" => Operator::NotEq,
            "<" => Operator::Lt,
            "<=" => Operator::LtEq,
            ">" => Operator::Gt,
            ">=" => Operator::GtEq,
            "<=>" => Operator::IsNotDistinctFrom,
            "&" => Operator::BitwiseAnd,
            "|" => Operator::BitwiseOr,
            "^" => Operator::BitwiseXor,
            _ => return plan_err!("the operator {operator} is not supported"),
        };
        let (a, b) = (self.type_of(&left)?, self.type_of(&right)?);
        // DataFusion compares exact numbers as Spark does, and knows how to prune files by them.
        if digits(&a).is_some() && digits(&b).is_some() {
            return Ok(binary_expr(left, native, right));
        }
        if is_interval(&a) || is_interval(&b) {
            return Ok(binary_expr(self.duration(left)?, native, self.duration(right)?));
        }
        let mut pair = self.unify(vec![left, right])?;
        let right = pair.remove(1);
        Ok(binary_expr(pair.remove(0), native, right))
    }

    /// Arrow compares intervals field by field, so that a day would be longer than any number of hours.
    fn duration(&self, expr: Expr) -> Result<Expr> {
        match expr.as_literal() {
            Some(ScalarValue::IntervalMonthDayNano(Some(length))) if length.months == 0 => {
                let nanos = i128::from(length.days) * i128::from(DAY_NANOS) + i128::from(length.nanoseconds);
                Ok(lit(ScalarValue::DurationMicrosecond(i64::try_from(nanos / 1000).ok())))
            }
            _ if matches!(self.type_of(&expr)?, Duration(_)) => Ok(expr),
            _ => plan_err!("only the difference of two times and a literal interval of days or less can be compared"),
        }
    }

    fn arithmetic(&self, left: Expr, operator: &str, right: Expr) -> Result<Expr> {
        let (a, b) = (self.type_of(&left)?, self.type_of(&right)?);
        if a.is_temporal() || b.is_temporal() {
            return self.time_arithmetic(left, operator, right);
        }
        let operands = match common(&a, &b) {
            Some(Null) => Float64,
            Some(number) if number.is_numeric() && !(operator == "DIV" && number.is_floating()) => number,
            _ => return plan_err!("`{operator}` cannot be applied to {} and {}", type_name(&a), type_name(&b)),
        };
        let (name, native) = match operator {
            "+" => ("ansi_add", Some(Operator::Plus)),
            "-" => ("ansi_subtract", Some(Operator::Minus)),
            "*" => ("ansi_multiply", Some(Operator::Multiply)),
            "/" => ("ansi_divide", None),
            "%" => ("ansi_remainder", None),
            _ => ("ansi_div", None),
        };
        if operands.is_decimal() {
            let own = digits(&operands).unwrap_or_default();
            let [x, y] =
                [(&left, &a), (&right, &b)].map(|(expr, of)| literal_digits(expr).or(digits(of)).unwrap_or(own));
            let result = kernel(name, vec![left, right], &decimal_result(x, operator, y))?;
            return if operator == "DIV" { self.cast(result, &Int64) } else { Ok(result) };
        }
        let result = match operator {
            "/" => Float64,
            "DIV" => Int64,
            _ => operands.clone(),
        };
        let (left, right) =
            (self.cast(self.cast(left, &operands)?, &result)?, self.cast(self.cast(right, &operands)?, &result)?);
        match native.filter(|_| result.is_floating()) {
            Some(native) => Ok(binary_expr(left, native, right)),
            None => kernel(name, vec![left, right], &result),
        }
    }

    fn time_arithmetic(&self, left: Expr, operator: &str, right: Expr) -> Result<Expr> {
        let (a, b) = (self.type_of(&left)?, self.type_of(&right)?);
        let native = if operator == "+" { Operator::Plus } else { Operator::Minus };
        let is_time = |data_type: &DataType| matches!(data_type, Date32 | Timestamp(..));
        let has_whole_days =
            matches!(&right, Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(i)), _) if i.nanoseconds == 0);
        match (&a, operator, &b) {
            (_, "+", Date32 | Timestamp(..)) if !is_time(&a) => self.time_arithmetic(right, operator, left),
            (Date32, "+", Int8 | Int16 | Int32 | Null) => self.call("date_add", vec![left, right]),
            (Date32, "-", Int8 | Int16 | Int32) => self.call("date_sub", vec![left, right]),
            (Date32, "+" | "-", _) if is_interval(&b) && !has_whole_days => {
                Ok(binary_expr(self.cast(left, &self.timestamp())?, native, in_days(right)))
            }
            (_, "+" | "-", _) if is_interval(&b) && a.is_temporal() => Ok(binary_expr(left, native, in_days(right))),
            (_, "-", _) if is_time(&a) && is_time(&b) => {
                Ok(self.cast(left, &CLOCK_TIME)? - self.cast(right, &CLOCK_TIME)?)
            }
            _ => plan_err!("`{operator}` cannot be applied to {} and {}", type_name(&a), type_name(&b)),
        }
    }

    /// Gives the branches of a CASE, or the members of an IN, one type.
    pub fn unify_branches(&self, planned: Expr) -> Result<Expr> {
        match planned {
            Expr::Case(mut case) => {
                let results = case.when_then_expr.iter().map(|(_, then)| then).chain(&case.else_expr);
                let mut results = self.unify(results.map(|result| *result.clone()).collect())?.into_iter();
                let subject = case.expr.take();
                for ((condition, then), result) in case.when_then_expr.iter_mut().zip(results.by_ref()) {
                    **then = result;
                    if let Some(subject) = &subject {
                        **condition = self.binary(*subject.clone(), "=", *condition.clone())?;
                    }
                }
                case.else_expr = results.next().map(Box::new);
                Ok(Expr::Case(case))
            }
            // DataFusion takes NULL fields of a struct to be equal, where SQL leaves the answer unknown.
            Expr::InList(list) if self.type_of(&list.expr)?.is_nested() => {
                plan_err!("IN over several columns is not supported")
            }
            Expr::InList(list) => {
                let mut members = self.unify([*list.expr].into_iter().chain(list.list).collect())?;
                Ok(members.remove(0).in_list(members, list.negated))
            }
            other => Ok(other),
        }
    }
}

/// Spark takes 24 hours for a day on the calendar, which differs where the clocks change.
fn in_days(mut interval: Expr) -> Expr {
    if let Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(length)), _) = &mut interval {
        length.days = length.days.saturating_add((length.nanoseconds / DAY_NANOS) as i32);
        length.nanoseconds %= DAY_NANOS;
    }
    interval
}

/// A whole literal counts with the digits that it has, not those of its type.
fn literal_digits(expr: &Expr) -> Option<(i32, i32)> {
    let value = expr.as_literal().filter(|value| value.data_type().is_integer() && !value.is_null())?;
    Some((value.to_string().trim_start_matches('-').len() as i32, 0))
}

fn decimal_result((p1, s1): (i32, i32), operator: &str, (p2, s2): (i32, i32)) -> DataType {
    let (whole, scale) = match operator {
        "*" => (p1 - s1 + p2 - s2 + 1, s1 + s2),
        "/" => (p1 - s1 + s2, LEAST_SCALE.max(s1 + p2 + 1)),
        "%" => ((p1 - s1).min(p2 - s2), s1.max(s2)),
        "DIV" => (MAX_PRECISION, 0),
        _ => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
    };
    decimal(whole + scale, scale, LEAST_SCALE)
}

pub fn null_of(data_type: &DataType) -> Result<Expr> {
    Ok(lit(ScalarValue::try_from(data_type)?))
}
