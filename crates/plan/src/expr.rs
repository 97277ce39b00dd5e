//! Expressions whose names and types are not yet known.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::literal::Literal;
use crate::position::Position;
use crate::python::{self, TableArgument};
use crate::relation::{PlanId, Relation};
use crate::types::Type;
use crate::window::Window;

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub position: Option<Position>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Literal(Literal),
    /// `t.a.b`: a column, a field of one, a lambda's parameter or a variable. `df["a"]` has its DataFrame as origin.
    Name {
        parts: Vec<String>,
        origin: Option<PlanId>,
    },
    Star(Star),
    /// Only a generator has several names: `explode(m) AS (k, v)`.
    Alias {
        value: Box<Expr>,
        names: Vec<String>,
        metadata: Option<Arc<str>>,
    },
    Call(Box<Call>),
    /// Without a mode, the session's.
    Cast {
        value: Box<Expr>,
        to: Type,
        mode: Option<CastMode>,
    },
    /// `a[0]`, `m['key']`, or `f(x).field` with the field's name as a string.
    Extract {
        value: Box<Expr>,
        key: Box<Expr>,
    },
    /// A struct with another value for the member at a path, or without that member.
    Update {
        value: Box<Expr>,
        path: Vec<String>,
        member: Option<Box<Expr>>,
    },
    Lambda {
        parameters: Vec<String>,
        body: Box<Expr>,
    },
    /// A query of one column and at most one row, as a value.
    Subquery(Box<Relation>),
    Exists(Box<Relation>),
    /// `NOT IN` is `not` of this.
    InSubquery {
        values: Vec<Expr>,
        query: Box<Relation>,
    },
    /// Only as an argument of a Python table function.
    Table(Box<TableArgument>),
}

/// A function or an operator, under the name that Spark Connect has for it: `a + 1` calls `+`.
///
/// | SQL | Call |
/// |---|---|
/// | `-a`, `+a`, `NOT a`, `a <> b`, `a \|\| b` | `-`, `positive`, `not`, `!=`, `concat` |
/// | `a IS NULL`, `a IS TRUE`, `a IS DISTINCT FROM b` | `isnull(a)`, `a <=> true`, `not(a <=> b)` |
/// | `a IN (b, c)`, `a BETWEEN b AND c` | `in(a, b, c)`, `between(a, b, c)` |
/// | `a LIKE b ESCAPE c`, `a LIKE ANY (b, c)` | `like(a, b, c)`, `like_any(a, b, c)` |
/// | `CASE WHEN a THEN b ELSE c END`, `CASE x WHEN a THEN b END` | `when(a, b, c)`, `case_of(x, a, b)` |
/// | `(a, b)` | `struct(a, b)` |
/// | `extract(YEAR FROM a)`, `timestampadd(DAY, 1, a)` | `extract('YEAR', a)`, `timestampadd('DAY', 1, a)` |
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    pub name: String,
    pub arguments: Vec<Argument>,
    pub is_distinct: bool,
    /// `FILTER (WHERE ...)`
    pub filter: Option<Expr>,
    /// `IGNORE NULLS` or `RESPECT NULLS`
    pub ignores_nulls: Option<bool>,
    /// `WITHIN GROUP (ORDER BY ...)`
    pub within_group: Vec<SortKey>,
    pub over: Option<Window>,
    /// A function that came with the call, so that its name is not looked up.
    pub python: Option<Arc<python::Function>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    /// `name => value`
    pub name: Option<String>,
    pub value: Expr,
}

/// `*`, `t.*`, `address.*` or `df["*"]`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Star {
    pub target: Vec<String>,
    pub origin: Option<PlanId>,
    /// `EXCEPT (a, b.c)`
    pub except: Vec<Vec<String>>,
    /// `colRegex`: only the columns whose whole names match.
    pub pattern: Option<String>,
}

/// What becomes of a value that a cast cannot convert.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CastMode {
    /// An error.
    Ansi,
    /// NULL, or for a number that is too large, what Java's conversion leaves.
    Legacy,
    /// NULL wherever `Ansi` gives an error.
    Try,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub value: Expr,
    pub is_descending: bool,
    pub nulls_first: bool,
}

impl From<ExprKind> for Expr {
    fn from(kind: ExprKind) -> Self {
        Self { kind, position: None }
    }
}

impl From<Expr> for Argument {
    fn from(value: Expr) -> Self {
        Self { name: None, value }
    }
}

impl Expr {
    pub fn literal(value: impl Into<Literal>) -> Self {
        ExprKind::Literal(value.into()).into()
    }

    /// A name of one part, even if it holds a dot.
    pub fn column(name: impl Into<String>) -> Self {
        ExprKind::Name { parts: vec![name.into()], origin: None }.into()
    }

    pub fn star() -> Self {
        ExprKind::Star(Star::default()).into()
    }

    pub fn call(name: impl Into<String>, arguments: impl IntoIterator<Item = Expr>) -> Self {
        let arguments = arguments.into_iter().map(Argument::from).collect();
        ExprKind::Call(Box::new(Call { name: name.into(), arguments, ..Call::default() })).into()
    }

    pub fn alias(self, name: impl Into<String>) -> Self {
        ExprKind::Alias { value: Box::new(self), names: vec![name.into()], metadata: None }.into()
    }

    pub fn cast(self, to: Type) -> Self {
        ExprKind::Cast { value: Box::new(self), to, mode: None }.into()
    }

    pub fn at(self, position: Position) -> Self {
        Self { position: Some(position), ..self }
    }

    /// Without its aliases.
    pub fn unaliased(&self) -> &Expr {
        match &self.kind {
            ExprKind::Alias { value, .. } => value.unaliased(),
            _ => self,
        }
    }
}

impl SortKey {
    pub fn ascending(value: Expr) -> Self {
        Self { value, is_descending: false, nulls_first: true }
    }
}
