//! What only aggregate and window functions have: `DISTINCT`, `FILTER`, `OVER` and the like.
//!
//! A function builds the same expression for a group and for a window. `avg` of a decimal, for one, is a quotient of two
//! aggregates, and each of them gets the call's filter and window.

use std::sync::Arc;

use datafusion_expr::{AggregateUDF, WindowUDF};
use unskew_plan::{Error, Result, Type};

use crate::builder::Builder;
use crate::call::Call;
use crate::expr::{Aggregate, Aggregator, Expr, Op};
use crate::kernel::built_in;

impl From<Arc<AggregateUDF>> for Aggregator {
    fn from(function: Arc<AggregateUDF>) -> Self {
        Aggregator::Group(function)
    }
}

impl From<Arc<WindowUDF>> for Aggregator {
    fn from(function: Arc<WindowUDF>) -> Self {
        Aggregator::Window(function)
    }
}

impl Aggregate {
    /// Of a whole group, without modifiers.
    pub fn new(function: impl Into<Aggregator>, arguments: Vec<Expr>) -> Self {
        Self {
            function: function.into(),
            arguments,
            is_distinct: false,
            ignores_nulls: false,
            filter: None,
            order: Vec::new(),
            window: None,
        }
    }

    /// DataFusion's result is converted to the type's layout, which must be possible without loss.
    pub fn typed(self, result: Type, nullable: bool) -> Expr {
        Expr::new(Op::Aggregate(Box::new(self)), result, nullable)
    }
}

impl Call<'_> {
    /// An aggregator over some arguments, with the call's `DISTINCT`, filter and window. [`Builder::finish`] types it.
    pub fn aggregate(&self, function: impl Into<Aggregator>, arguments: Vec<Expr>) -> Aggregate {
        Aggregate {
            is_distinct: self.modifiers.is_distinct,
            filter: self.modifiers.filter.clone(),
            window: self.modifiers.window.clone(),
            ..Aggregate::new(function, arguments)
        }
    }
}

impl Builder<'_> {
    /// An aggregate as an expression. DataFusion's result must convert to the type without loss.
    pub fn finish(&self, mut aggregate: Aggregate, result: Type, nullable: bool) -> Result<Expr> {
        // Otherwise the call would fail only on a cluster.
        if !self.registry.aggregators().contains(&aggregate.function) {
            return Err(Error::internal("no function declares that it uses this aggregator"));
        }
        for argument in &mut aggregate.arguments {
            if let Some(filter) = aggregate.filter.as_ref().filter(|_| argument.may_fail() && !argument.is_constant()) {
                // As in `sum(1 / x) FILTER (WHERE x <> 0)`.
                *argument = argument.clone().only_if(filter.clone())?;
            }
            if aggregate.is_distinct && !argument.is_constant() {
                *argument = self.key(argument.clone())?;
            }
        }
        let value = aggregate.typed(result.clone(), nullable);
        if result.is_floating() || result.is_nested() {
            return self.kernel(built_in::CONFORM, vec![value], result, nullable);
        }
        Ok(value)
    }
}
