//! `fillna`, `dropna` and `replace`. For these, NaN counts as missing too.

use datafusion_expr::Operator;
use itertools::Itertools;
use unskew_functions::Expr;
use unskew_plan::{Literal, Result, Type, UNSUPPORTED_FEATURE, fail};

use crate::binder::Binder;
use crate::names::Names;
use crate::scope::{Attribute, Rows};
use crate::tree::Definition;

impl Binder<'_> {
    pub(super) fn fill_nulls(&self, rows: Rows, names: &[Vec<String>], values: &[Literal]) -> Result<Rows> {
        let chosen = self.chosen(&rows, names)?;
        self.change_columns(rows, |column| {
            let Some(position) = chosen.iter().position(|it| *it == column.value) else { return Ok(None) };
            let value = match values {
                [only] => Some(only).filter(|only| is_same_kind(&only.data_type(), column.data_type())),
                _ => values.get(position),
            };
            let Some(value) = value else { return Ok(None) };
            let filler = self.builder().cast(Expr::literal(value)?, column.data_type())?;
            let filled = Expr::case(vec![(self.is_present(&column.value)?, column.value.clone())], filler.clone());
            // Spark casts a lone number from a double, which might not fit.
            let may_not_fit = values.len() == 1 && column.data_type().is_integral() && column.value.nullable();
            Ok(Some(filled.with_nullable(filler.nullable() || may_not_fit)))
        })
    }

    pub(super) fn drop_nulls(&self, rows: Rows, names: &[Vec<String>], least: Option<usize>) -> Result<Rows> {
        let tests: Vec<Expr> = self.chosen(&rows, names)?.iter().map(|value| self.is_present(value)).try_collect()?;
        let test = match least.unwrap_or(tests.len()) {
            least if least == tests.len() => Expr::all(tests),
            1 => Expr::any(tests),
            least => {
                let builder = self.builder();
                let add = |count, test| builder.call("+", [count, Expr::case(vec![(test, 1i64.into())], 0i64.into())]);
                tests.into_iter().try_fold(0i64.into(), add)?.test(Operator::GtEq, (least as i64).into())
            }
        };
        Ok(Rows { plan: rows.plan.filter(vec![test]), scope: rows.scope })
    }

    pub(super) fn replace(&self, rows: Rows, names: &[Vec<String>], pairs: &[(Literal, Literal)]) -> Result<Rows> {
        let chosen = self.chosen(&rows, names)?;
        if chosen.iter().any(|value| value.as_column().is_none()) {
            return fail!(UNSUPPORTED_FEATURE, "replace works on columns, not on the fields within them");
        }
        let builder = self.builder();
        self.change_columns(rows, |column| {
            let suits = pairs.first().is_some_and(|(old, _)| is_same_kind(&old.data_type(), column.data_type()));
            if !suits || !chosen.contains(&column.value) {
                return Ok(None);
            }
            let branch = |(old, new): &(Literal, Literal)| {
                let [value, old] =
                    self.padded_pair([(column.width(), column.value.clone()), (None, Expr::literal(old)?)])?;
                let is_old = builder.compare(value, Operator::Eq, old)?;
                Ok((is_old, builder.cast(Expr::literal(new)?, column.data_type())?))
            };
            Ok(Some(Expr::case(pairs.iter().map(branch).collect::<Result<_>>()?, column.value.clone())))
        })
    }

    fn chosen(&self, rows: &Rows, names: &[Vec<String>]) -> Result<Vec<Expr>> {
        if names.is_empty() {
            return Ok(rows.scope.values());
        }
        names.iter().map(|name| Ok(self.name(name, None, &Names::of(&rows.scope))?.value)).collect()
    }

    fn is_present(&self, value: &Expr) -> Result<Expr> {
        let is_known = value.clone().not_null_test();
        if !value.data_type().is_floating() {
            return Ok(is_known);
        }
        Ok(is_known.and(!self.builder().call("isnan", [value.clone()])?))
    }

    fn change_columns(&self, rows: Rows, change: impl Fn(&Attribute) -> Result<Option<Expr>>) -> Result<Rows> {
        let mut shown = rows.scope.shown().cloned().collect_vec();
        let mut changed = Vec::new();
        for column in &mut shown {
            if let Some(value) = change(column)? {
                changed.push(Definition::new(&column.name, value));
                *column = Attribute::of(&changed[changed.len() - 1]);
            }
        }
        Ok(Rows { scope: rows.scope.replaced_by(shown), plan: rows.plan.compute(changed) })
    }
}

fn is_same_kind(a: &Type, b: &Type) -> bool {
    a == b || (a.is_numeric() && b.is_numeric())
}
