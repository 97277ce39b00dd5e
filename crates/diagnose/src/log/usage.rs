//! The settings, operators, functions and formats that an application used, for judging whether it could run elsewhere.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::events::Properties;
use super::plan::Node;
use super::printed;

/// `name(`, or `HiveSimpleUDF#some.Class(`. A column's name ends in its id, and so is never before a bracket.
static CALL: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?:^|[^\w#.$])([A-Za-z_]\w*)(?:#[A-Za-z][\w.$]*)?\(").ok());
/// The formats that a plan names only by the class that reads or writes them.
const CLASSES: [(&str, &str); 7] = [
    ("JDBCRelation", "jdbc"),
    ("JDBCScan", "jdbc"),
    ("JdbcRelationProvider", "jdbc"),
    ("KafkaRelation", "kafka"),
    ("KafkaSourceProvider", "kafka"),
    ("org.apache.hudi", "hudi"),
    ("NoopWrite", "noop"),
];
/// The operators whose descriptions consist of expressions.
const COMPUTING: [&str; 8] = ["Project", "Filter", "Aggregate", "Window", "Generate", "Join", "Sort", "Expand"];
const AGGREGATE_PHASES: [&str; 3] = ["partial_", "merge_", "finalmerge_"];

#[derive(Default)]
pub struct Usage {
    /// Those of Spark SQL, with every value that each had.
    pub settings: BTreeSet<(String, String)>,
    pub queries: Vec<QueryUsage>,
}

#[derive(Default)]
pub struct QueryUsage {
    pub id: u64,
    /// Of the user's program.
    pub line: Option<String>,
    pub operators: BTreeSet<String>,
    /// In lower case, without those in Python.
    pub functions: BTreeSet<String>,
    pub formats: BTreeSet<String>,
    /// Whether Spark cut a list of expressions short.
    pub is_abridged: bool,
}

impl Usage {
    pub(super) fn note_settings(&mut self, properties: &Properties) {
        let own = properties.iter().filter(|(key, _)| key.starts_with("spark.sql."));
        self.settings.extend(own.filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
    }
}

impl QueryUsage {
    pub(super) fn of(id: u64, line: Option<String>, plan: &Node) -> Self {
        let mut usage = Self { id, line, ..Self::default() };
        let mut in_python = BTreeSet::new();
        for node in plan.all() {
            usage.operators.insert(node.node_name.trim().to_owned());
            usage.formats.extend(format(node));
            if ["Python", "Pandas", "Arrow"].iter().any(|kind| node.is(kind)) {
                in_python.extend(calls(node));
            } else if !node.is_scan() && COMPUTING.iter().any(|kind| node.is(kind)) {
                usage.functions.extend(calls(node));
                usage.is_abridged |= node.printed().contains(" more fields");
            }
        }
        usage.functions.retain(|name| !in_python.contains(name));
        usage
    }
}

fn calls(node: &Node) -> impl Iterator<Item = String> {
    // The description starts with the operator's own name.
    let arguments = node.printed().trim_start_matches(|letter: char| letter.is_alphanumeric() || letter == '!');
    let mut from = 0;
    std::iter::from_fn(move || {
        let name = CALL.as_ref()?.captures_at(arguments, from)?.get(1)?;
        // The bracket may be what the next name follows.
        from = name.end();
        let name = name.as_str();
        Some(AGGREGATE_PHASES.iter().find_map(|phase| name.strip_prefix(phase)).unwrap_or(name).to_lowercase())
    })
}

fn format(node: &Node) -> Option<String> {
    if !node.is_scan() && !node.is_write() {
        return None;
    }
    if let Some((_, format)) = CLASSES.iter().find(|(class, _)| node.printed().contains(class)) {
        return Some((*format).to_owned());
    }
    if node.is("InsertIntoHadoopFsRelationCommand") {
        // The format stands before the options, which are the first list without a column.
        let items = printed::split(node.printed(), ", ");
        let name = items.into_iter().skip(2).find(|item| item.chars().all(|letter| letter.is_ascii_alphabetic()))?;
        return Some(name.to_lowercase());
    }
    let format = node.metadata.format.to_lowercase();
    Some(format).filter(|format| !format.is_empty() && format.chars().all(|letter| letter.is_ascii_alphabetic()))
}
