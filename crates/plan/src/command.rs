//! Statements: a query, or a command that changes or describes the session and its catalog.

use crate::PartitionField;
use crate::changes::ChangeRows;
use crate::expr::Expr;
pub use crate::name::Name;
use crate::relation::Relation;
use crate::types::{Field, Type};

/// `OPTIONS`, `TBLPROPERTIES` and their like, in the order written.
pub type Properties = Vec<(String, String)>;

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Query(Relation),
    Command(Box<Command>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Setting(Setting),
    Variable(Variable),
    Database(Database),
    CreateTable(CreateTable),
    AlterTable {
        name: Name,
        change: TableChange,
    },
    DropTable {
        name: Name,
        if_exists: bool,
    },
    /// All rows, or those of some partitions.
    Truncate {
        name: Name,
        partition: Partition,
    },
    /// `MSCK REPAIR TABLE` and `ALTER TABLE ... RECOVER PARTITIONS`
    Repair {
        name: Name,
        adds: bool,
        drops: bool,
    },
    /// `ANALYZE TABLE`
    Analyze(Name),
    /// `ANALYZE TABLES`, in a database.
    AnalyzeAll(Option<Name>),
    /// Several are `FROM t INSERT ... INSERT ...`.
    Insert(Vec<Insert>),
    /// `MERGE`, `UPDATE` and `DELETE`
    ChangeRows(Box<ChangeRows>),
    CreateView(CreateView),
    /// `CREATE TEMPORARY VIEW v USING csv OPTIONS (path '...')`
    CreateFileView {
        name: Name,
        lifetime: Lifetime,
        replaces: bool,
        layout: TableLayout,
    },
    AlterView {
        name: Name,
        change: ViewChange,
    },
    DropView {
        name: Name,
        if_exists: bool,
    },
    Cache(Cache),
    Show(Show),
    Describe(Describe),
    /// `EXECUTE IMMEDIATE text INTO variables USING values`. A value with an alias is a named parameter.
    Execute {
        text: Expr,
        into: Vec<Name>,
        using: Vec<Expr>,
    },
    /// With `ANALYZE`, the statement is run.
    Explain {
        statement: Statement,
        analyzes: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    Set {
        key: String,
        value: String,
    },
    /// `SET TIME ZONE`, to a string or an interval. `LOCAL` gives neither.
    SetTimeZone(Option<Expr>),
    /// One key, or all that were set.
    Show(Option<String>),
    /// `SET -v`
    ShowAll,
    Reset(Option<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Variable {
    Declare {
        names: Vec<Name>,
        data_type: Option<Type>,
        default: Option<Expr>,
        replaces: bool,
    },
    /// The query has a column for each name, and at most one row. The keyword `DEFAULT` is a name of one part.
    Set {
        names: Vec<Name>,
        query: Relation,
    },
    Drop {
        name: Name,
        if_exists: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Database {
    Create {
        name: Name,
        if_not_exists: bool,
        comment: Option<String>,
        location: Option<String>,
        properties: Properties,
    },
    SetProperties {
        name: Name,
        properties: Properties,
    },
    SetLocation {
        name: Name,
        location: String,
    },
    Drop {
        name: Name,
        if_exists: bool,
        cascades: bool,
    },
    Use(Name),
    /// `SET CATALOG`
    UseCatalog(String),
}

/// What `CREATE` does if the name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Keep,
    Replace,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateTable {
    pub name: Name,
    pub if_exists: IfExists,
    /// `REPLACE TABLE`, without `CREATE OR`.
    pub must_exist: bool,
    pub is_external: bool,
    pub layout: TableLayout,
    /// `AS SELECT ...`
    pub query: Option<Relation>,
    /// `LIKE other`
    pub like: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableLayout {
    /// Empty if the query or the files give them. Partition columns that were declared with a type come last.
    pub columns: Vec<ColumnDefinition>,
    /// `USING` or `STORED AS`
    pub format: Option<String>,
    pub options: Properties,
    pub partition_by: Vec<PartitionField>,
    pub location: Option<String>,
    pub comment: Option<String>,
    pub properties: Properties,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnDefinition {
    pub field: Field,
    pub comment: Option<String>,
    /// The text of the expression after `DEFAULT`.
    pub default: Option<String>,
}

/// `PARTITION (year = 2024, day)`. A column without a value is dynamic, and a value is a literal.
pub type Partition = Vec<(String, Option<Expr>)>;

#[derive(Clone, Debug, PartialEq)]
pub enum TableChange {
    Rename(Name),
    AddColumns(Vec<ColumnDefinition>),
    RenameColumn {
        column: Name,
        to: String,
    },
    DropColumns {
        columns: Vec<Name>,
        if_exists: bool,
    },
    AlterColumn {
        column: Name,
        change: ColumnChange,
    },
    SetProperties(Properties),
    UnsetProperties {
        keys: Vec<String>,
        if_exists: bool,
    },
    SetComment(Option<String>),
    SetLocation {
        partition: Partition,
        location: String,
    },
    /// Each with its `LOCATION`, if it has one.
    AddPartitions {
        partitions: Vec<(Partition, Option<String>)>,
        if_not_exists: bool,
    },
    DropPartitions {
        partitions: Vec<Partition>,
        if_exists: bool,
    },
    RenamePartition {
        from: Partition,
        to: Partition,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnChange {
    Comment(String),
    Type(Type),
    Nullable(bool),
    Default(Option<String>),
    /// Hive's `CHANGE COLUMN a a INT COMMENT '...'`
    Definition(ColumnDefinition),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Insert {
    pub target: InsertTarget,
    pub overwrites: bool,
    /// `REPLACE WHERE`: the rows that an overwrite removes, if not all.
    pub replaces: Option<Expr>,
    /// Those of the write, such as `mergeSchema`.
    pub options: Properties,
    /// The keyword `DEFAULT` among its values is a name of one part.
    pub query: Relation,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InsertTarget {
    Table {
        name: Name,
        partition: Partition,
        /// `PARTITION (...) IF NOT EXISTS`
        if_not_exists: bool,
        columns: Vec<String>,
        by_name: bool,
    },
    /// `INSERT OVERWRITE DIRECTORY`
    Folder { path: Option<String>, format: Option<String>, options: Properties },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    Session,
    /// `GLOBAL TEMPORARY`: as long as the process, in the database `global_temp`.
    Process,
    Warehouse,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateView {
    pub name: Name,
    pub lifetime: Lifetime,
    pub if_exists: IfExists,
    /// Names and comments.
    pub columns: Vec<(String, Option<String>)>,
    pub comment: Option<String>,
    pub properties: Properties,
    pub query: WrittenQuery,
}

/// A query with its text, which is what a view stores.
#[derive(Clone, Debug, PartialEq)]
pub struct WrittenQuery {
    pub relation: Relation,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a command is boxed as a whole")]
pub enum ViewChange {
    Rename(Name),
    Query(WrittenQuery),
    SetProperties(Properties),
    UnsetProperties { keys: Vec<String>, if_exists: bool },
}

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a command is boxed as a whole")]
pub enum Cache {
    /// With a query, the name becomes a temporary view of it.
    Table {
        name: Name,
        is_lazy: bool,
        query: Option<WrittenQuery>,
    },
    Uncache {
        name: Name,
        if_exists: bool,
    },
    Clear,
    RefreshTable(Name),
    RefreshPath(String),
}

/// A pattern has `*` for any text and `|` between choices.
#[derive(Clone, Debug, PartialEq)]
pub enum Show {
    Catalogs { pattern: Option<String> },
    CurrentDatabase,
    Databases { within: Option<Name>, pattern: Option<String> },
    Tables { database: Option<Name>, pattern: Option<String> },
    TableExtended { database: Option<Name>, pattern: String, partition: Partition },
    Views { database: Option<Name>, pattern: Option<String> },
    Columns { table: Name, database: Option<Name> },
    Partitions { table: Name, partition: Partition },
    Properties { table: Name, key: Option<String> },
    CreateTable(Name),
    Functions { pattern: Option<String>, built_in: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Describe {
    Table { name: Name, is_extended: bool, partition: Partition, column: Option<Name> },
    Query(Relation),
    History { name: Name, limit: Option<usize> },
    Database { name: Name, is_extended: bool },
}
