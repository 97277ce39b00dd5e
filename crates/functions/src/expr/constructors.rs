//! Expressions from operands that already have the right types.

use arrow::datatypes::IntervalMonthDayNano;
use datafusion_common::ScalarValue;
use datafusion_expr::Operator;
use unskew_plan::FileFact;
use unskew_plan::{Decimal, Error, Literal, Result, Type};
use unskew_values::to_arrow;

use super::{Column, Expr, Op};

pub fn scalar_of(literal: &Literal) -> Result<ScalarValue> {
    Ok(match literal.clone() {
        Literal::Null(data_type) => ScalarValue::try_new_null(&to_arrow(&data_type))?,
        Literal::Boolean(value) => value.into(),
        Literal::TinyInt(value) => value.into(),
        Literal::SmallInt(value) => value.into(),
        Literal::Int(value) => value.into(),
        Literal::BigInt(value) => value.into(),
        Literal::Float(value) => if value.is_nan() { f32::NAN } else { value }.into(),
        Literal::Double(value) => if value.is_nan() { f64::NAN } else { value }.into(),
        Literal::Decimal(digits, of) => ScalarValue::Decimal128(Some(digits), of.precision, of.scale as i8),
        Literal::String(text) => ScalarValue::Utf8View(Some(text)),
        Literal::Binary(bytes) => ScalarValue::BinaryView(Some(bytes)),
        Literal::Date(days) => ScalarValue::Date32(Some(days)),
        Literal::Timestamp(micros) => ScalarValue::TimestampMicrosecond(Some(micros), Some("UTC".into())),
        Literal::TimestampNtz(micros) => ScalarValue::TimestampMicrosecond(Some(micros), None),
        Literal::YearMonth(months, _) => ScalarValue::IntervalYearMonth(Some(months)),
        Literal::DayTime(micros, _) => ScalarValue::DurationMicrosecond(Some(micros)),
        Literal::CalendarInterval { months, days, micros } => {
            let nanos = micros.checked_mul(1000).ok_or_else(|| Error::internal("the interval is too long"))?;
            ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(months, days, nanos)))
        }
    })
}

macro_rules! expr_from {
    ($($native:ty => $data_type:ident,)*) => {$(
        impl From<$native> for Expr {
            fn from(value: $native) -> Self {
                Expr::scalar(value.into(), Type::$data_type)
            }
        }
    )*};
}

expr_from! {
    bool => Boolean,
    i32 => Int,
    i64 => BigInt,
    f64 => Double,
}

impl From<&str> for Expr {
    fn from(text: &str) -> Self {
        Expr::scalar(ScalarValue::Utf8View(Some(text.to_owned())), Type::String)
    }
}

impl std::ops::Not for Expr {
    type Output = Expr;

    fn not(self) -> Expr {
        let nullable = self.nullable();
        Expr::new(Op::Not(self), Type::Boolean, nullable)
    }
}

impl Expr {
    pub fn literal(literal: &Literal) -> Result<Self> {
        Ok(Self::scalar(scalar_of(literal)?, literal.data_type()))
    }

    /// The value is in its type's layout.
    pub fn scalar(value: ScalarValue, data_type: Type) -> Self {
        let nullable = value.is_null();
        Self::new(Op::Literal(value), data_type, nullable)
    }

    pub fn null(data_type: &Type) -> Result<Self> {
        Self::literal(&Literal::Null(data_type.clone()))
    }

    pub fn column(column: Column, data_type: Type, nullable: bool) -> Self {
        Self::new(Op::Column(column), data_type, nullable)
    }

    /// NULL for a row that comes from no file.
    pub fn file_fact(fact: FileFact) -> Self {
        Self::column(Column::of_files(fact), fact.data_type(), true)
    }

    pub fn row_id() -> Self {
        Self::new(Op::RowId, Type::BigInt, false)
    }

    /// A comparison, `AND` or `OR`. [`Builder::compare`](crate::Builder::compare) takes operands of any types.
    pub fn test(self, operator: Operator, other: Expr) -> Self {
        let nullable = operator != Operator::IsNotDistinctFrom && (self.nullable() || other.nullable());
        Self::new(Op::Binary(self, operator, other), Type::Boolean, nullable)
    }

    pub fn equals(self, other: impl Into<Expr>) -> Self {
        self.test(Operator::Eq, other.into())
    }

    /// `<=>`
    pub fn is_not_distinct_from(self, other: impl Into<Expr>) -> Self {
        self.test(Operator::IsNotDistinctFrom, other.into())
    }

    pub fn and(self, other: Expr) -> Self {
        self.test(Operator::And, other)
    }

    pub fn or(self, other: Expr) -> Self {
        self.test(Operator::Or, other)
    }

    /// True if there are no tests.
    pub fn all(tests: impl IntoIterator<Item = Expr>) -> Self {
        tests.into_iter().reduce(Expr::and).unwrap_or_else(|| true.into())
    }

    /// False if there are no tests.
    pub fn any(tests: impl IntoIterator<Item = Expr>) -> Self {
        tests.into_iter().reduce(Expr::or).unwrap_or_else(|| false.into())
    }

    pub fn null_test(self) -> Self {
        Self::new(Op::IsNull(self), Type::Boolean, false)
    }

    pub fn not_null_test(self) -> Self {
        !self.null_test()
    }

    /// All results have the type of `otherwise`.
    pub fn case(branches: Vec<(Expr, Expr)>, otherwise: Expr) -> Self {
        if branches.is_empty() {
            return otherwise;
        }
        let nullable = otherwise.nullable() || branches.iter().any(|(_, result)| result.nullable());
        let data_type = otherwise.data_type().clone();
        Self::new(Op::Case(branches, otherwise), data_type, nullable)
    }

    /// The value where the test holds, and NULL elsewhere.
    pub fn only_if(self, test: Expr) -> Result<Self> {
        let null = Self::null(self.data_type())?;
        Ok(Self::case(vec![(test, self)], null))
    }

    /// Arrow's cast, which must be one that cannot fail.
    pub fn converted(self, to: Type) -> Self {
        let nullable = self.nullable();
        Self::new(Op::Convert(self), to, nullable)
    }

    pub fn lambda(parameters: Vec<Expr>, body: Expr) -> Self {
        let data_type = body.data_type().clone();
        let nullable = body.nullable();
        Self::new(Op::Lambda { parameters, body }, data_type, nullable)
    }

    /// The decimal type that just holds a whole literal.
    pub fn literal_digits(&self) -> Option<Decimal> {
        let number = self.as_literal().filter(|number| self.data_type().is_integral() && !number.is_null())?;
        Some(Decimal { precision: number.to_string().trim_start_matches('-').len() as u8, scale: 0 })
    }

    /// The tests that are joined by `AND`, from left to right.
    pub fn conjuncts(&self) -> Vec<Expr> {
        let mut conjuncts = Vec::new();
        let mut pending = vec![self];
        while let Some(test) = pending.pop() {
            match test.op() {
                Op::Binary(left, Operator::And, right) => pending.extend([right, left]),
                _ => conjuncts.push(test.clone()),
            }
        }
        conjuncts
    }
}
