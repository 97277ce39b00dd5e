//! Gives each expression its type.

mod calls;
mod clauses;
mod column_names;
mod extraction;
mod fixed_width;
mod names;
mod origins;
mod python;
mod stars;
mod subqueries;
mod updates;
mod windows;

use unskew_functions::conditions::NON_HIGHER_ORDER_FUNCTION;
use unskew_functions::{Expr, SortKey};
use unskew_plan::{self as plan, ExprKind, Result, UNSUPPORTED_FEATURE, fail};

pub use self::clauses::Clause;
pub use self::python::check_keywords;
pub use self::stars::Expanded;
use crate::binder::Binder;
use crate::conditions::{INVALID_USAGE_OF_STAR_OR_REGEX, MULTI_ALIAS_WITHOUT_GENERATOR};
use crate::names::Names;

impl Binder<'_> {
    #[recursive::recursive]
    pub fn expr(&self, expr: &plan::Expr, names: &Names) -> Result<Expr> {
        let value = self.expr_kind(expr, &names.for_expr(expr)).map_err(|error| error.at(&expr.position))?;
        self.notes.values.borrow_mut().insert(expr, value.clone());
        Ok(value)
    }

    fn expr_kind(&self, expr: &plan::Expr, names: &Names) -> Result<Expr> {
        let builder = self.builder_at(&expr.position);
        match &expr.kind {
            ExprKind::Literal(literal) => Expr::literal(literal),
            ExprKind::Name { parts, origin } => Ok(self.name(parts, *origin, names)?.value),
            ExprKind::Alias { names: aliases, .. } if aliases.len() != 1 => {
                fail!(MULTI_ALIAS_WITHOUT_GENERATOR, "only a generator, such as explode, can have several aliases")
            }
            ExprKind::Alias { value, .. } => self.expr(value, names),
            ExprKind::Call(call) => self.call(call, &builder, names),
            ExprKind::Cast { value, to, mode } => {
                builder.cast_in(mode.unwrap_or(self.semantics().cast_mode()), self.expr(value, names)?, to)
            }
            ExprKind::Extract { value, key } => {
                extraction::extract(&builder, self.expr(value, names)?, self.expr(key, names)?)
            }
            ExprKind::Update { value, path, member } => {
                let member = member.as_ref().map(|member| self.expr(member, names)).transpose()?;
                updates::update(&builder, self.expr(value, names)?, path, member)
            }
            ExprKind::Subquery(query) => self.scalar_subquery(query, &builder, names),
            ExprKind::Exists(query) => self.exists(query, names),
            ExprKind::InSubquery { values, query } => self.in_subquery(values, query, &builder, names),
            ExprKind::Star(_) => fail!(INVALID_USAGE_OF_STAR_OR_REGEX, "`*` cannot stand here"),
            ExprKind::Table(_) => {
                fail!(UNSUPPORTED_FEATURE, "only a Python table function takes a table as an argument")
            }
            ExprKind::Lambda { .. } => {
                fail!(NON_HIGHER_ORDER_FUNCTION, "a lambda can only be passed to a function such as transform")
            }
        }
    }

    pub fn sort_key(&self, key: &plan::SortKey, names: &Names) -> Result<SortKey> {
        self.ordered_by(self.expr(&key.value, names)?, key)
    }

    /// A value in the direction of a written key.
    pub fn ordered_by(&self, value: Expr, key: &plan::SortKey) -> Result<SortKey> {
        let builder = self.builder();
        builder.check_orderable(value.data_type()).map_err(|error| error.at(&key.value.position))?;
        Ok(SortKey { value: builder.key(value)?, is_descending: key.is_descending, nulls_first: key.nulls_first })
    }
}
