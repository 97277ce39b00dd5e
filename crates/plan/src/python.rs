//! Python functions, as a client sends them and as an operator runs them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::expr::{Expr, SortKey};
use crate::parts::Parts;
use crate::relation::Relation;
use crate::types::{Field, Type};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub shape: Shape,
    pub form: Form,
    pub pickle: Blob,
    /// Such as `3.12`. A pickle holds bytecode, which no other version can run.
    pub python_version: String,
    /// A struct, if it gives rows. `None` for a table function whose `analyze` says which.
    pub result: Option<Type>,
    pub is_deterministic: bool,
    /// The pickled result of `analyze`, once that has run.
    pub analysis: Blob,
}

/// What a function is called with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Scalar,
    ScalarIterator,
    Aggregate,
    AggregateIterator,
    Map,
    GroupMap,
    GroupMapIterator,
    CogroupMap,
    Table,
}

/// In what form it takes and gives values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// Python objects. A result of the wrong type is NULL.
    Pickled,
    /// Python objects. A result of the wrong type is cast.
    Objects,
    Pandas,
    Arrow,
}

/// Bytes that only Python reads.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Blob(pub Bytes);

/// `mapInPandas`, `applyInPandas` and their like.
#[derive(Clone, Debug, PartialEq)]
pub struct Apply {
    pub function: Arc<Function>,
    pub keys: Vec<Expr>,
    /// The right side of a cogroup, and its keys.
    pub other: Option<(Relation, Vec<Expr>)>,
    /// Whether all partitions must run at once, so that they can talk to each other.
    pub is_barrier: bool,
}

/// `TABLE(t) PARTITION BY a ORDER BY b`, as a table function's argument.
#[derive(Clone, Debug, PartialEq)]
pub struct TableArgument {
    pub rows: Relation,
    pub layout: TableLayout,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableLayout {
    /// No keys at all are `WITH SINGLE PARTITION`.
    pub partition: Option<Vec<Expr>>,
    pub order: Vec<SortKey>,
}

/// A function as one place in a query calls it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Callee {
    pub function: Arc<Function>,
    /// For each argument, the name that it is passed under.
    pub keywords: Vec<Option<String>>,
    /// Tells apart the calls of a nondeterministic function, of which each is run.
    pub occurrence: Option<usize>,
}

/// What one operator has a worker do.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Work {
    pub mode: Mode,
    pub invocations: Vec<Invocation>,
    /// The columns that the worker is sent.
    pub inputs: Vec<Field>,
    /// One for each invocation. Rows come back as structs.
    pub results: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Invocation {
    pub callee: Arc<Callee>,
    /// Places among the inputs.
    pub arguments: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Mode {
    /// A value for each row.
    Rows,
    /// For each row, an array of what a table function gives for it.
    Lateral,
    /// A value for each row of a group. With a frame, the first two inputs are the numbers of its first and last row.
    Window { has_frame: bool },
    /// A value for each group.
    Aggregate,
    /// Any rows for any rows. A barrier stage has one partition.
    Map { is_barrier: bool },
    /// Any rows for each group. The inputs start with so many keys.
    GroupMap { keys: usize },
    /// The inputs are the keys, whether a row is of the right side, and each side's columns. Left rows come first.
    Cogroup { keys: usize, left_columns: usize },
    /// A table function's rows.
    Table { table_argument: Option<usize> },
}

/// Which rows must reach a function together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Division<C> {
    Any,
    /// Those of a part that the job has asked for.
    Parts(Parts<C>),
    /// Those that agree in a column, among others: `repartition("k")`.
    Together(C),
    /// Those that agree in the keys, and no others.
    Groups {
        keys: Vec<C>,
        order: Vec<Ordered<C>>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ordered<C> {
    pub column: C,
    pub is_descending: bool,
    pub nulls_first: bool,
}

impl Work {
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.invocations.iter().map(|invocation| &*invocation.callee.function)
    }

    pub fn names(&self) -> String {
        self.functions().map(|function| &function.name).join(", ")
    }

    /// Whether each batch's results follow from that batch alone.
    pub fn is_per_batch(&self) -> bool {
        self.functions().all(|function| function.shape == Shape::Scalar)
    }
}

impl Mode {
    /// Whether the results are further columns of the input's rows.
    pub fn keeps_rows(self) -> bool {
        matches!(self, Mode::Rows | Mode::Lateral | Mode::Window { .. })
    }

    /// Whether its one result is a struct, whose members are the operator's columns.
    pub fn gives_rows(self) -> bool {
        !self.keeps_rows() && self != Mode::Aggregate
    }
}

impl<C> Division<C> {
    pub fn keys(&self) -> Option<&[C]> {
        if let Division::Groups { keys, .. } = self { Some(keys) } else { None }
    }

    pub fn columns(&self) -> Vec<&C> {
        match self {
            Division::Any => Vec::new(),
            Division::Parts(parts) => parts.column().into_iter().collect(),
            Division::Together(column) => vec![column],
            Division::Groups { keys, order } => keys.iter().chain(order.iter().map(|key| &key.column)).collect(),
        }
    }

    pub fn try_map<D, E>(&self, mut rename: impl FnMut(&C) -> Result<D, E>) -> Result<Division<D>, E> {
        Ok(match self {
            Division::Any => Division::Any,
            Division::Parts(Parts::Even(count)) => Division::Parts(Parts::Even(*count)),
            Division::Parts(Parts::AtMost(count)) => Division::Parts(Parts::AtMost(*count)),
            Division::Parts(Parts::Numbered(count, column)) => {
                Division::Parts(Parts::Numbered(*count, rename(column)?))
            }
            Division::Together(column) => Division::Together(rename(column)?),
            Division::Groups { keys, order } => {
                let keys = keys.iter().map(&mut rename).try_collect()?;
                let renamed = |&Ordered { ref column, is_descending, nulls_first }| {
                    Ok(Ordered { column: rename(column)?, is_descending, nulls_first })
                };
                Division::Groups { keys, order: order.iter().map(renamed).try_collect()? }
            }
        })
    }
}

/// A pickle may hold a model, and every expression around its call is hashed.
impl Hash for Blob {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.len().hash(state);
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)?;
        Ok(Self(bytes.into()))
    }
}
