//! Builds expressions under a session's rules, from operands of any types.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use datafusion_expr::Operator;
use unskew_plan::{CastMode, Error, Literal, Position, Result, Semantics, Type, fail};
use unskew_values::{cast, literals, to_arrow};

use crate::coercion::{comparable, no_common_type, wider_decimal, widest};
use crate::conditions::{BINARY_OP_DIFF_TYPES, GROUP_EXPRESSION_TYPE_IS_NOT_ORDERABLE, INVALID_ORDERING_TYPE};
use crate::expr::{Expr, Op};
use crate::kernel::{Kernel, built_in};
use crate::registry::Registry;

/// An operand up to this size is written out for each use, which keeps it in the optimizer's sight.
const MAX_COPIED_SIZE: usize = 12;

#[derive(Clone)]
pub struct Builder<'a> {
    pub registry: &'a Registry,
    pub semantics: Arc<Semantics>,
    /// Where the errors of the kernels that it calls are reported.
    pub position: Option<Position>,
}

impl Builder<'_> {
    /// A call of a kernel that the registry knows.
    pub fn kernel(&self, kernel: Kernel, arguments: Vec<Expr>, result: Type, nullable: bool) -> Result<Expr> {
        // Otherwise the call would fail only on a cluster.
        let Some(kernel) = self.registry.kernel(kernel.name) else {
            return Err(Error::internal(format!("no function declares the kernel {}", kernel.name)));
        };
        let semantics = Arc::clone(&self.semantics);
        Ok(Expr::new(Op::Kernel { kernel, arguments, semantics, position: self.position.clone() }, result, nullable))
    }

    /// An implicit cast, which leaves a value of the right type as it is.
    pub fn cast(&self, value: Expr, to: &Type) -> Result<Expr> {
        if value.data_type() == to {
            return Ok(value);
        }
        self.cast_in(self.semantics.cast_mode(), value, to)
    }

    pub fn cast_in(&self, mode: CastMode, value: Expr, to: &Type) -> Result<Expr> {
        let from = value.data_type();
        let to = to.without_lengths();
        cast::check(from, &to, mode)?;
        let nullable = value.nullable() || cast::makes_nulls(from, &to, mode);
        if *from == Type::Null && value.as_literal().is_some() {
            return Ok(Expr::null(&to)?.converted(to));
        }
        if let Some(time) = self.special_time(&value, &to) {
            return Ok(Expr::literal(&time)?.converted(to).with_nullable(nullable));
        }
        let is_same = from.is_same(&to) && to_arrow(from) == to_arrow(&to);
        if is_same || cast::is_native(from, &to) {
            return Ok(value.converted(to).with_nullable(nullable));
        }
        let kernel = match mode {
            CastMode::Ansi => built_in::CAST,
            CastMode::Legacy => built_in::LEGACY_CAST,
            CastMode::Try => built_in::TRY_CAST,
        };
        self.kernel(kernel, vec![value], to, nullable)
    }

    /// What a constant such as `'epoch'` or `'today'` stands for. In a column, these words are no dates.
    fn special_time(&self, value: &Expr, to: &Type) -> Option<Literal> {
        if !value.data_type().is_string() || !to.is_datetime() || !value.is_constant() {
            return None;
        }
        literals::special(value.evaluate().ok()?.try_as_str()??, to, &self.semantics)
    }

    /// Casts values to their widest type. `what` names them in the error.
    pub fn unify(&self, values: Vec<Expr>, what: &str) -> Result<Vec<Expr>> {
        let Some(common) = widest(values.iter().map(Expr::data_type), &self.semantics) else {
            return Err(no_common_type(values.iter().map(Expr::data_type), what));
        };
        values.into_iter().map(|value| self.cast(value, &common)).collect()
    }

    /// `=`, `<`, `<=>` and their like.
    pub fn compare(&self, left: Expr, operator: Operator, right: Expr) -> Result<Expr> {
        let [left, right] = self.comparable(left, operator, right)?;
        Ok(left.test(operator, right))
    }

    /// Two values in the form in which they are compared.
    pub fn comparable(&self, left: Expr, operator: Operator, right: Expr) -> Result<[Expr; 2]> {
        let (a, b) = (left.data_type(), right.data_type());
        let is_equality = matches!(operator, Operator::Eq | Operator::NotEq | Operator::IsNotDistinctFrom);
        let common = match (a, b) {
            // A whole literal counts with the digits that it has, not those of its type.
            (Type::Decimal(decimal), _) if let Some(digits) = right.literal_digits() => {
                Some(Type::Decimal(wider_decimal(*decimal, digits)))
            }
            (_, Type::Decimal(decimal)) if let Some(digits) = left.literal_digits() => {
                Some(Type::Decimal(wider_decimal(*decimal, digits)))
            }
            (Type::Boolean, number) | (number, Type::Boolean)
                if number.is_numeric() && is_equality && !self.semantics.is_ansi =>
            {
                Some(number.clone())
            }
            (Type::Null, Type::Null) => Some(Type::Boolean),
            _ => comparable(a, b, &self.semantics),
        };
        let Some(common) = common else {
            return fail!(BINARY_OP_DIFF_TYPES, "{} cannot be compared with {}", a.sql(), b.sql());
        };
        self.check_orderable(&common)?;
        let operand = |value| {
            let value = self.cast(value, &common)?;
            // DataFusion knows that zero has no sign, unless it is within an array or a struct.
            if common.is_nested() { self.key(value) } else { Ok(value) }
        };
        Ok([operand(left)?, operand(right)?])
    }

    pub fn check_orderable(&self, data_type: &Type) -> Result<()> {
        if !data_type.is_orderable() {
            return fail!(INVALID_ORDERING_TYPE, "values of the type {} have no order", data_type.sql());
        }
        Ok(())
    }

    /// A value to group, partition or sort by: equal values get equal bits.
    pub fn key(&self, value: Expr) -> Result<Expr> {
        if value.data_type().has_variant() {
            return fail!(GROUP_EXPRESSION_TYPE_IS_NOT_ORDERABLE, "variants cannot be compared, so none can be a key");
        }
        if !value.data_type().contains(&|part| part.is_floating() || matches!(part, Type::Map { .. })) {
            return Ok(value);
        }
        let data_type = value.data_type().clone();
        let nullable = value.nullable();
        self.kernel(built_in::NORMALIZE, vec![value], data_type, nullable)
    }

    /// A struct's member by its position.
    pub fn member(&self, value: Expr, position: usize) -> Result<Expr> {
        let Type::Struct(fields) = value.data_type().clone() else {
            return Err(Error::internal(format!("{} has no members", value.data_type())));
        };
        let field = &fields[position];
        let nullable = value.nullable() || field.nullable;
        if fields.iter().filter(|other| other.name == field.name).count() == 1 && !field.name.is_empty() {
            return Ok(Expr::new(Op::Member(value, field.name.clone()), field.data_type.clone(), nullable));
        }
        self.kernel(built_in::MEMBER, vec![value, (position as i32).into()], field.data_type.clone(), nullable)
    }

    /// The value of a subquery that has a number of rows, which is an error if that is more than one.
    pub fn only_value(&self, value: Expr, rows: Expr) -> Result<Expr> {
        let data_type = value.data_type().clone();
        self.kernel(built_in::ONLY_VALUE, vec![value, rows], data_type, true)
    }

    /// Builds an expression that uses a value several times, but computes it once.
    ///
    /// Copying the value instead would double the expression with each level of `coalesce(nullif(...))`.
    pub fn once(&self, value: Expr, body: impl FnOnce(Expr) -> Result<Expr>) -> Result<Expr> {
        if value.size() <= MAX_COPIED_SIZE {
            return body(value);
        }
        // Named after its value, so that two spellings of one expression stay equal.
        let mut name = DefaultHasher::new();
        value.hash(&mut name);
        let variable = Expr::new(Op::Variable(name.finish()), value.data_type().clone(), value.nullable());
        let lambda = Expr::lambda(vec![variable.clone()], body(variable)?);
        let result = lambda.data_type().clone();
        let nullable = lambda.nullable();
        self.kernel(built_in::LET, vec![value, lambda], result, nullable)
    }
}
