//! The settings that change an answer. They are compiled into a plan, so a running task reads none.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::expr::CastMode;
use crate::types::Type;

/// Each field is the `spark.sql.*` key that its comment names. The default is Spark 4's, in UTC.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Semantics {
    /// `ansi.enabled`: whether overflow, division by zero and a failed cast are errors.
    pub is_ansi: bool,
    /// `session.timeZone`
    pub zone: Arc<str>,
    /// `caseSensitive`
    pub is_case_sensitive: bool,
    /// `timestampType=TIMESTAMP_NTZ`: whether a plain `TIMESTAMP` is a time on the clock.
    pub prefers_ntz: bool,
    /// `ansi.doubleQuotedIdentifiers`, which counts only in ANSI mode.
    pub double_quotes_make_names: bool,
    /// `parser.escapedStringLiterals`: whether a backslash in a string stands for itself.
    pub keeps_backslashes: bool,
    /// `decimalOperations.allowPrecisionLoss`
    pub allows_precision_loss: bool,
    /// `mapKeyDedupPolicy=LAST_WIN`
    pub last_map_key_wins: bool,
    /// `legacy.sizeOfNull`: whether `size(NULL)` is -1 outside ANSI mode.
    pub size_of_null_is_negative: bool,
    /// `function.concatBinaryAsString`
    pub concatenates_binary_as_string: bool,
    /// `function.eltOutputAsString`
    pub elt_gives_string: bool,
    /// `legacy.timeParserPolicy`
    pub time_parser: TimeParser,
    /// `storeAssignmentPolicy`
    pub store_assignment: StoreAssignment,
    /// `orderByOrdinal`
    pub orders_by_ordinal: bool,
    /// `groupByOrdinal`
    pub groups_by_ordinal: bool,
    /// `groupByAliases`
    pub groups_by_aliases: bool,
    /// `cteRecursionLevelLimit`
    pub recursion_levels: Option<u64>,
    /// `cteRecursionRowLimit`
    pub recursion_rows: Option<u64>,
    /// `columnNameOfCorruptRecord`: the member in which `from_json` and `from_csv` keep a malformed text.
    pub corrupt_column: Arc<str>,
    /// `jsonGenerator.ignoreNullFields`: whether `to_json` leaves out the members that are NULL.
    pub omits_json_nulls: bool,
    /// What `now()` gives throughout the query, in microseconds since 1970.
    pub query_start: i64,
    /// The current database of the warehouse, or else `catalog.namespace`.
    pub database: Arc<str>,
}

/// What happens to a text or a pattern that Spark 2 read, and later versions do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TimeParser {
    Corrected,
    Exception,
    Legacy,
}

/// Which types may be inserted into a column of another type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum StoreAssignment {
    Ansi,
    Legacy,
    Strict,
}

impl Default for Semantics {
    fn default() -> Self {
        Self {
            is_ansi: true,
            zone: "UTC".into(),
            is_case_sensitive: false,
            prefers_ntz: false,
            double_quotes_make_names: false,
            keeps_backslashes: false,
            allows_precision_loss: true,
            last_map_key_wins: false,
            size_of_null_is_negative: true,
            concatenates_binary_as_string: false,
            elt_gives_string: false,
            time_parser: TimeParser::Corrected,
            store_assignment: StoreAssignment::Ansi,
            orders_by_ordinal: true,
            groups_by_ordinal: true,
            groups_by_aliases: true,
            recursion_levels: Some(100),
            recursion_rows: Some(1_000_000),
            corrupt_column: "_corrupt_record".into(),
            omits_json_nulls: true,
            query_start: 0,
            database: "default".into(),
        }
    }
}

impl Semantics {
    /// The current catalog and database.
    pub fn current(&self) -> (&str, &str) {
        self.database.split_once('.').unwrap_or(("spark_catalog", &self.database))
    }

    /// What a plain `CAST` does.
    pub fn cast_mode(&self) -> CastMode {
        if self.is_ansi { CastMode::Ansi } else { CastMode::Legacy }
    }

    /// What a plain `TIMESTAMP` means.
    pub fn timestamp_type(&self) -> Type {
        if self.prefers_ntz { Type::TimestampNtz } else { Type::Timestamp }
    }

    /// Whether two spellings name the same column or field.
    pub fn same_name(&self, a: &str, b: &str) -> bool {
        if self.is_case_sensitive {
            return a == b;
        }
        if a.is_ascii() && b.is_ascii() {
            return a.eq_ignore_ascii_case(b);
        }
        a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
    }
}
