//! The operations that a typed expression is made of.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use unskew_plan::FileFact;

use datafusion_common::ScalarValue;
use datafusion_expr::{AggregateUDF, Operator, WindowFrame, WindowUDF};
use unskew_plan::python::Callee;
use unskew_plan::{Handle, Position, Semantics};

use super::Expr;
use crate::kernel::Kernel;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Literal(ScalarValue),
    Column(Column),
    /// In a subquery, a value from the enclosing query's row.
    Outer(Column),
    /// A lambda's parameter.
    Variable(u64),
    /// A `bigint` that identifies the row: its task's number, then 33 bits for its place in that task.
    /// Random numbers are computed from it, so a task that runs again draws the same.
    RowId,

    /// DataFusion's own, which it can use to prune files and to choose a join. Both operands have one type.
    Binary(Expr, Operator, Expr),
    Not(Expr),
    IsNull(Expr),
    In(Expr, Vec<Expr>),
    /// Its pattern is a valid literal, with `\` as the escape.
    Like(Expr, Expr),
    /// A result is computed only for the rows that choose it.
    Case(Vec<(Expr, Expr)>, Expr),
    /// The member of a struct that alone has this name.
    Member(Expr, String),
    /// Arrow's cast, where that cannot fail. Between types of one layout it only changes the type.
    Convert(Expr),

    Kernel {
        kernel: Kernel,
        arguments: Vec<Expr>,
        semantics: Arc<Semantics>,
        position: Option<Position>,
    },
    /// Only as a kernel's argument. It has the type of its body.
    Lambda {
        parameters: Vec<Expr>,
        body: Expr,
    },

    // The binder turns the rest into relations.
    Aggregate(Box<Aggregate>),
    Python {
        callee: Arc<Callee>,
        arguments: Vec<Expr>,
    },
    /// A bit for each key, or for every key if none is given. It is set where the row's grouping set leaves the key out.
    GroupingId(Vec<Expr>),
    /// A row for each element of an array, whose type it has. The flag keeps a row for an empty array too.
    Generate(Expr, Generated, bool),
    /// The arguments are what the subquery takes from the row.
    Subquery {
        query: Handle,
        arguments: Vec<Expr>,
    },
}

/// A column is its id, so duplicates, letter case and self joins need no renaming. The name is for reading plans.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Column {
    id: u64,
    name: Arc<str>,
}

impl Column {
    /// No other column in the process has its id, so plans that were bound apart can be joined.
    pub fn new(name: &str) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT.fetch_add(1, Ordering::Relaxed), name: name.into() }
    }

    /// It has the same id in every plan, and means the files that the rows at hand come from.
    pub fn of_files(fact: FileFact) -> Self {
        Self { id: u64::MAX - fact as u64, name: fact.member().into() }
    }

    pub fn file_fact(&self) -> Option<FileFact> {
        FileFact::ALL.get(usize::try_from(u64::MAX - self.id).ok()?).copied()
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

/// The columns that a generator gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Generated {
    /// The element, under this name.
    Element(&'static str),
    /// The element is a struct, and these are its members.
    Members,
}

/// A function of a group's rows, or of a window's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    pub function: Aggregator,
    pub arguments: Vec<Expr>,
    pub is_distinct: bool,
    pub ignores_nulls: bool,
    pub filter: Option<Expr>,
    /// The order in which the function needs a group's rows.
    pub order: Vec<SortKey>,
    pub window: Option<Window>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Aggregator {
    Group(Arc<AggregateUDF>),
    Window(Arc<WindowUDF>),
    Python(Arc<Callee>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub frame: Frame,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// An offset in a range over dates or times is an interval of months, days and nanoseconds.
    pub bounds: WindowFrame,
    /// Whether the query gave the frame.
    pub is_written: bool,
    /// Where the key is an instant, the zone in which an offset's months and days are counted.
    pub zone: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SortKey {
    pub value: Expr,
    pub is_descending: bool,
    pub nulls_first: bool,
}

/// One list of the operands serves for reading and for changing them.
macro_rules! operands {
    ($op:expr, $iter:ident, $($borrow:tt)+) => {
        match $op {
            Op::Literal(_) | Op::Column(_) | Op::Outer(_) | Op::Variable(_) | Op::RowId => Vec::new(),
            Op::Not(value) | Op::IsNull(value) | Op::Member(value, _) | Op::Convert(value) => vec![value],
            Op::Generate(value, ..) | Op::Lambda { body: value, .. } => vec![value],
            Op::Binary(left, _, right) | Op::Like(left, right) => vec![left, right],
            Op::In(value, list) => [value].into_iter().chain(list).collect(),
            Op::Case(branches, otherwise) => {
                branches.$iter().flat_map(|(test, result)| [test, result]).chain([otherwise]).collect()
            }
            Op::Kernel { arguments, .. } | Op::Python { arguments, .. } | Op::Subquery { arguments, .. } | Op::GroupingId(arguments) => {
                arguments.$iter().collect()
            }
            Op::Aggregate(call) => {
                let Aggregate { arguments, filter, order, window, .. } = $($borrow)+ **call;
                let mut operands: Vec<_> = arguments.$iter().chain(filter).collect();
                operands.extend(order.$iter().map(|key| $($borrow)+ key.value));
                if let Some(Window { partition, order, .. }) = window {
                    operands.extend(partition);
                    operands.extend(order.$iter().map(|key| $($borrow)+ key.value));
                }
                operands
            }
        }
    };
}

impl Op {
    pub fn children(&self) -> Vec<&Expr> {
        operands!(self, iter, &)
    }

    pub(super) fn children_mut(&mut self) -> Vec<&mut Expr> {
        operands!(self, iter_mut, &mut)
    }

    /// Whether the value comes from the plan around the expression.
    pub(super) fn is_leaf(&self) -> bool {
        matches!(
            self,
            Op::Column(_)
                | Op::Outer(_)
                | Op::Variable(_)
                | Op::RowId
                | Op::Aggregate(_)
                | Op::Python { .. }
                | Op::GroupingId(_)
                | Op::Generate(..)
                | Op::Subquery { .. }
        )
    }

    pub(super) fn may_propagate_nulls(&self) -> bool {
        !matches!(self, Op::IsNull(_) | Op::Binary(_, Operator::IsNotDistinctFrom, _) | Op::Aggregate(_))
    }
}
