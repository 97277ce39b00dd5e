//! Splits an aggregate call into partial results, and the expression that merges them.
//!
//! `avg(x)` has the parts `sum(x) AS a` and `count(x) AS b`, and is merged as `sum(a) / sum(b)`.

use itertools::Itertools;
use sqlparser::ast::*;
use unskew_functions::{Kind, Registry};
use unskew_plan::Type;

use super::salter::Salter;
use super::tree;
use super::unknown::is_unknown;
use crate::Result;

pub fn aggregate_call<'e>(registry: &Registry, expr: &'e Expr) -> Option<&'e Function> {
    if let Expr::Function(call) = expr
        && call.over.is_none()
        && registry.get(&tree::function_name(call)).is_some_and(|function| function.kind == Kind::Aggregate)
    {
        Some(call)
    } else {
        None
    }
}

/// The arguments, and whether they follow DISTINCT.
pub fn arguments(call: &Function) -> (String, bool) {
    match &call.args {
        FunctionArguments::List(list) => {
            (list.args.iter().join(", "), list.duplicate_treatment == Some(DuplicateTreatment::Distinct))
        }
        _ => (String::new(), false),
    }
}

impl Salter<'_> {
    /// The calls that we cannot run and that may be aggregates: they have arguments, and none is in or around them.
    pub(super) async fn foreign_calls<T: VisitMut + Clone>(&mut self, node: &T, from: &str) -> Vec<Expr> {
        let registry = self.session.registry().clone();
        let is_bare = |expr: &Expr| {
            matches!(expr, Expr::Function(call) if call.over.is_none() && !arguments(call).0.is_empty())
                && !tree::any(expr, |part| aggregate_call(&registry, part).is_some())
        };
        let mut foreign = Vec::new();
        for call in tree::outermost(node, |expr| aggregate_call(&registry, expr).is_some() || is_bare(expr)) {
            if is_bare(&call) && self.is_unknown_over(&call, from).await {
                foreign.push(call);
            }
        }
        foreign
    }

    /// How sums are merged depends on their type.
    pub(super) async fn has_unknown_sum(&mut self, call: &Function, from: &str) -> bool {
        ["sum", "avg", "mean"].contains(&tree::function_name(call).as_str())
            && is_unknown(&self.result_type(call, from).await)
    }

    /// A cast settles the type, whatever is inside it.
    async fn result_type(&mut self, call: &Function, from: &str) -> Type {
        let probe = match tree::expr(&arguments(call).0) {
            Ok(Expr::Cast { data_type, .. }) => format!("{}(CAST(NULL AS {data_type}))", call.name),
            _ => call.to_string(),
        };
        self.type_over(probe, from).await.unwrap_or(Type::Null)
    }

    /// Adds a call's partial results to `inner`, and gives the expression that merges them.
    pub(super) async fn split(
        &mut self,
        call: &Function,
        from: &str,
        inner: &mut Vec<String>,
    ) -> Result<Option<String>> {
        let name = tree::function_name(call);
        let result = self.result_type(call, from).await;
        let mut part = |partial: String| {
            let alias = self.fresh("part");
            inner.push(format!("{partial} AS {alias}"));
            alias
        };
        let (values, is_distinct) = arguments(call);
        let filter = call.filter.iter().map(|test| format!(" FILTER (WHERE {test})")).join("");
        Ok(Some(match name.as_str() {
            "sum" if matches!(result, Type::Decimal(_)) => {
                format!("CAST(sum({}) AS {result})", part(call.to_string()))
            }
            "sum" | "count" | "count_if" => format!("sum({})", part(call.to_string())),
            "min" | "max" | "bool_and" | "bool_or" | "every" | "any" | "some" | "bit_and" | "bit_or" => {
                format!("{name}({})", part(call.to_string()))
            }
            // Of decimals the quotient would be rounded twice.
            "avg" | "mean" if result == Type::Double && !is_distinct => {
                let sum = part(format!("sum(CAST({values} AS DOUBLE)){filter}"));
                let count = part(format!("count({values}){filter}"));
                format!("(sum({sum}) / nullif(sum({count}), 0))")
            }
            _ => return Ok(None),
        }))
    }
}
