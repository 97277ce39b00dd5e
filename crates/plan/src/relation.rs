//! Relations: the clauses of a query, and the steps of a DataFrame.

use crate::changes::Changes;
use crate::error::TIME_TRAVEL;
use crate::expr::ExprKind;
use crate::expr::{Call, Expr, SortKey};
use crate::handle::Handle;
use crate::literal::Literal;
use crate::position::Position;
use crate::python;
use crate::types::Field;
use crate::window::Window;

/// The number that a client gives each DataFrame, by which `df["x"]` finds its column.
pub type PlanId = i64;

#[derive(Clone, Debug, PartialEq)]
pub struct Relation {
    pub kind: RelationKind,
    pub id: Option<PlanId>,
    pub position: Option<Position>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RelationKind {
    /// What a `SELECT` without `FROM` reads.
    OneRow,
    /// A common table expression, a view, a table, or a format and a path.
    Table {
        name: Vec<String>,
        /// `WITH (key = 'value')`
        options: Vec<(String, String)>,
        /// `TIMESTAMP AS OF`. `VERSION AS OF` is the option `versionAsOf`.
        as_of: Option<Box<Expr>>,
    },
    /// Rows that a session has bound already, such as opened files or a client's own rows.
    Bound(Handle),
    /// Its columns are `col1`, `col2` and so on, unless the first row names them.
    Values(Vec<Vec<Expr>>),
    /// `range(10)`, or a generator such as `explode(...)`.
    Function(Box<Call>),
    Join(Box<Join>),
    Changes(Box<Changes>),
    SetOperation(Box<SetOperation>),
    /// A step, and the relation that it reads.
    Step(Box<Relation>, Step),
}

/// An operation on one relation.
///
/// `SELECT k, sum(x) FROM t WHERE a GROUP BY k HAVING b ORDER BY c LIMIT 1` is the table `t` with the steps `Filter`,
/// `Aggregate`, `Having`, `Sort` and `Limit`.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// A list that holds an aggregate function makes one group of all rows.
    Project(Vec<Expr>),
    Filter(Expr),
    Aggregate {
        grouping: Grouping,
        items: Vec<Expr>,
    },
    /// Always directly above an `Aggregate`.
    Having(Expr),
    /// Above the `Project`, `Aggregate` or `Having` of its `SELECT`.
    Qualify(Expr),
    Distinct,
    /// Also `SORT BY` and `sortWithinPartitions`: rows in one order are in that order within any part of them.
    /// A whole number is a column's position, and the name `ALL` stands for every column.
    Sort(Vec<SortKey>),
    Limit(Expr),
    Offset(Expr),
    /// `AS t(a, b)`. `toDF` gives no name, and a plain alias no columns.
    Alias {
        name: Option<String>,
        columns: Vec<String>,
    },
    /// Common table expressions, which the relation beneath may read.
    With {
        tables: Vec<CommonTable>,
        is_recursive: bool,
    },
    /// Named windows, which the relation beneath may use. It stands above its query's `Sort`.
    Windows(Vec<(String, Window)>),
    LateralView(Box<LateralView>),
    Pivot(Box<Pivot>),
    Unpivot(Box<Unpivot>),
    Sample(Sample),
    Distribute(Distribution),
    Pipe(Pipe),
    DataFrame(DataFrameStep),
    Python(Box<python::Apply>),
}

/// `DISTRIBUTE BY`, `repartition` and their like, which ask for [`Parts`](crate::Parts) if they give a count.
#[derive(Clone, Debug, PartialEq)]
pub enum Distribution {
    Unchanged,
    /// Without keys, evenly.
    Hashed {
        keys: Vec<Expr>,
        count: Option<u32>,
    },
    InRanges {
        keys: Vec<SortKey>,
        count: Option<u32>,
    },
    ById {
        id: Expr,
        count: u32,
    },
    Coalesced(u32),
    /// Stands above the `Sort` of `SORT BY`, whose rows stay in their parts.
    AsBeforeSort,
}

impl Distribution {
    /// What a hint such as `REPARTITION(4, day)` asks for. Other hints are advice on speed, which is not needed.
    pub fn of_hint(name: &str, mut keys: Vec<Expr>) -> Self {
        let count = match keys.first().map(|first| &first.kind) {
            Some(ExprKind::Literal(Literal::Int(count @ 1..))) => Some(count.unsigned_abs()),
            _ => None,
        };
        keys.drain(..usize::from(count.is_some()));
        for key in &mut keys {
            if let ExprKind::Literal(Literal::String(name)) = &key.kind {
                *key = Expr::column(name);
            }
        }
        match (name.to_lowercase().as_str(), count) {
            ("repartition", _) => Self::Hashed { keys, count },
            ("repartition_by_range", _) => {
                Self::InRanges { keys: keys.into_iter().map(SortKey::ascending).collect(), count }
            }
            ("rebalance", _) => Self::Hashed { keys, count: None },
            ("coalesce", Some(count)) => Self::Coalesced(count),
            _ => Self::Unchanged,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub left: Relation,
    pub right: Relation,
    pub kind: JoinKind,
    pub criteria: JoinCriteria,
    /// Whether the right side may read the left side's columns.
    pub is_lateral: bool,
}

/// A cross join is an inner one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JoinCriteria {
    None,
    On(Expr),
    Using(Vec<String>),
    Natural,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SetOperation {
    pub left: Relation,
    pub right: Relation,
    pub operator: SetOperator,
    /// Whether duplicates count.
    pub is_all: bool,
    pub pairing: Pairing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

/// How the columns of two sides are paired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    ByPosition,
    ByName,
    /// A column that one side lacks is NULL there.
    ByNameOrNull,
}

/// Each element gives some grouping sets, and the query has every combination of them.
///
/// `GROUP BY a, ROLLUP(b, c)` has the sets `(a, b, c)`, `(a, b)` and `(a)`. No element at all makes one group.
pub type Grouping = Vec<GroupingElement>;

/// A whole number is a position in the `SELECT` list, and a lone name `ALL` stands for the items without an aggregate.
#[derive(Clone, Debug, PartialEq)]
pub enum GroupingElement {
    Key(Expr),
    /// `(a, b)` or `()`, within `GROUPING SETS`.
    Keys(Vec<Expr>),
    Rollup(Vec<Vec<Expr>>),
    Cube(Vec<Vec<Expr>>),
    /// `keys` are those of `GROUP BY a, b GROUPING SETS (...)`, and empty otherwise.
    Sets {
        sets: Vec<GroupingElement>,
        keys: Vec<Expr>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct CommonTable {
    pub name: String,
    pub columns: Vec<String>,
    pub query: Relation,
    /// `MAX RECURSION LEVEL n`
    pub max_level: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LateralView {
    pub generator: Call,
    /// Whether a row for which the generator gives nothing is kept.
    pub is_outer: bool,
    pub name: String,
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pivot {
    /// Without them, every column that the rest does not use.
    pub keys: Option<Vec<Expr>>,
    /// A `struct` call for several columns.
    pub column: Expr,
    /// Constants, each perhaps with an alias.
    pub values: Vec<Expr>,
    pub aggregates: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unpivot {
    /// The columns that are kept. Without them, every column that no group uses.
    pub kept: Option<Vec<Expr>>,
    /// Without them, a group for each column that is not kept.
    pub groups: Option<Vec<UnpivotGroup>>,
    pub name_column: String,
    pub value_columns: Vec<String>,
    /// Whether a row whose values are all NULL is kept.
    pub includes_nulls: bool,
}

/// The columns that become one row.
#[derive(Clone, Debug, PartialEq)]
pub struct UnpivotGroup {
    pub values: Vec<Expr>,
    pub alias: Option<String>,
}

/// Keeps each row whose random number, from 0 to 1, is at least `lower` and less than `upper`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub lower: f64,
    pub upper: f64,
    /// Whether a row is instead repeated a random number of times, `upper - lower` on average.
    pub with_replacement: bool,
    pub seed: Option<i64>,
}

/// The operators after `|>` that have rules of their own. The others are ordinary steps.
#[derive(Clone, Debug, PartialEq)]
pub enum Pipe {
    Select(Vec<Expr>),
    Extend(Vec<Expr>),
    /// Each assignment sees those before it.
    Set(Vec<(String, Expr)>),
    Drop(Vec<Vec<String>>),
    /// The keys come first in the result. A whole number among them is a position in the input.
    Aggregate {
        keys: Vec<Expr>,
        items: Vec<Expr>,
    },
    /// Stands beneath `WHERE` and `ORDER BY`, which cannot reach the columns or groups of an earlier operator.
    Boundary,
}

/// Steps that SQL has no clause for.
#[derive(Clone, Debug, PartialEq)]
pub enum DataFrameStep {
    /// Aliases. Each replaces the columns of its name, or else is added.
    WithColumns(Vec<Expr>),
    /// Old and new names, applied one after another.
    Rename(Vec<(String, String)>),
    /// What matches no column is passed over.
    Drop { names: Vec<String>, columns: Vec<Expr> },
    /// Keeps one row for each value of the named columns.
    DropDuplicates(Vec<String>),
    /// One value for each named column, or else one for all those of a type that suits it. No names mean all columns.
    FillNulls { columns: Vec<Vec<String>>, values: Vec<Literal> },
    /// Keeps the rows in which at least `least` of the columns, or else all, are neither NULL nor NaN.
    DropNulls { columns: Vec<Vec<String>>, least: Option<usize> },
    /// Old and new values.
    Replace { columns: Vec<Vec<String>>, pairs: Vec<(Literal, Literal)> },
    /// These columns, found by name and converted as for a table.
    To(Vec<Field>),
    /// The same columns, with their rows read from a cache.
    Cached(Handle),
}

/// The options that read an earlier state of a table.
pub const VERSION_AS_OF: &str = "versionAsOf";
pub const TIMESTAMP_AS_OF: &str = "timestampAsOf";

/// Fails if the options ask for an earlier state of something that keeps none.
pub fn refuse_time_travel(name: &str, options: &[(String, String)]) -> crate::Result<()> {
    let travels =
        |(key, _): &(String, String)| [VERSION_AS_OF, TIMESTAMP_AS_OF].iter().any(|it| it.eq_ignore_ascii_case(key));
    match options.iter().any(travels) {
        true => crate::fail!(TIME_TRAVEL, "{name} keeps no earlier versions; only Delta and Iceberg tables do"),
        false => Ok(()),
    }
}

impl From<RelationKind> for Relation {
    fn from(kind: RelationKind) -> Self {
        Self { kind, id: None, position: None }
    }
}

impl Relation {
    pub fn table(name: Vec<String>) -> Self {
        RelationKind::Table { name, options: Vec::new(), as_of: None }.into()
    }

    pub fn then(self, step: Step) -> Self {
        RelationKind::Step(Box::new(self), step).into()
    }

    pub fn at(self, position: Position) -> Self {
        Self { position: Some(position), ..self }
    }
}
