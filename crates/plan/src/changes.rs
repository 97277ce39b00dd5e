//! `MERGE`, and `UPDATE` and `DELETE` as merges without a source.

use crate::name::Name;
use crate::relation::Step;
use crate::{Expr, Field, Relation};

#[derive(Clone, Debug, PartialEq)]
pub struct ChangeRows {
    pub table: Name,
    pub alias: Option<String>,
    pub rules: Rules,
    /// `WITH SCHEMA EVOLUTION`: the table gains the source's columns that a clause assigns.
    pub evolves_schema: bool,
    /// The `WITH` before the statement.
    pub common_tables: Option<Step>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    /// With the condition under which its rows match the table's. Without one, every row counts as matched.
    pub source: Option<(Relation, Expr)>,
    /// The first that applies to a row decides.
    pub clauses: Vec<Clause>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Clause {
    pub rows: Match,
    pub condition: Option<Expr>,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    /// `WHEN MATCHED`
    Both,
    /// `WHEN NOT MATCHED`
    OnlySource,
    /// `WHEN NOT MATCHED BY SOURCE`
    OnlyTable,
}

/// Values update a row of the table, and are inserted where there is none.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Delete,
    /// Columns or their members. The keyword `DEFAULT` is a name of one part.
    Assign(Vec<(Name, Expr)>),
    /// `SET *` and `INSERT *`
    AssignAll,
}

/// A relation with a row for each row that the rules change, and for each match.
///
/// Its columns are the [`Effect`], the table's columns after the change, and the columns of `table` before it.
#[derive(Clone, Debug, PartialEq)]
pub struct Changes {
    /// The rows of the table. Their `columns` are followed by others that identify a row and are never NULL.
    pub table: Relation,
    pub columns: Vec<ChangedColumn>,
    pub rules: Rules,
    /// Whether `*` passes over the columns that the source lacks, and structs may lack members.
    pub evolves_schema: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ChangedColumn {
    pub field: Field,
    pub default: Expr,
    /// It is computed from the others, so an update that does not assign it leaves NULL for the writer to fill.
    pub is_generated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// The row was matched, and no clause applied.
    None,
    Delete,
    Update,
    Insert,
}

impl Effect {
    pub const ALL: [Self; 4] = [Self::None, Self::Delete, Self::Update, Self::Insert];
}

impl Rules {
    pub fn has(&self, rows: Match) -> bool {
        self.clauses.iter().any(|clause| clause.rows == rows)
    }

    /// Whether a row may be matched several times, because each match would do the same.
    pub fn deletes_every_match(&self) -> bool {
        let mut matched = self.clauses.iter().filter(|clause| clause.rows == Match::Both);
        matched.next().is_some_and(|first| first.condition.is_none() && first.action == Action::Delete)
    }
}
