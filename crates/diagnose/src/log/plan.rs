//! A query's physical plan as the log has it, and the part of it that one stage runs.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use serde::Deserialize;
use serde::de::Error;
use serde_json::value::RawValue;

use super::printed;

const MAX_DEPTH: usize = 2000;
/// Nodes that do nothing to rows but pass them on.
const PLUMBING: [&str; 10] = [
    "AdaptiveSparkPlan",
    "WholeStageCodegen",
    "InputAdapter",
    "QueryStage",
    "ShuffleRead",
    "ShuffleReader",
    "Reused",
    "ColumnarToRow",
    "RowToColumnar",
    "CoalesceBatches",
];
const WRITERS: [&str; 8] =
    ["Write", "InsertInto", "AppendData", "Overwrite", "ReplaceData", "AsSelect", "SaveIntoDataSource", "SaveAsV1"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Info<Child> {
    pub node_name: String,
    #[serde(default)]
    simple_string: String,
    #[serde(default = "Vec::new")]
    pub children: Vec<Child>,
    #[serde(default)]
    pub metadata: Metadata,
    #[serde(default)]
    metrics: Vec<Metric>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Metadata {
    pub location: String,
    pub format: String,
    pub partition_filters: String,
    pub read_schema: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metric {
    name: String,
    accumulator_id: u64,
}

#[derive(Deserialize)]
pub struct Node(Info<Node>);

impl std::ops::Deref for Node {
    type Target = Info<Node>;

    fn deref(&self) -> &Info<Node> {
        &self.0
    }
}

impl Node {
    /// The JSON parser stops at 64 levels of a plan, so the top of a deeper one is taken a level at a time.
    pub fn parse(json: &RawValue, depth: usize) -> serde_json::Result<Node> {
        serde_json::from_str(json.get()).or_else(|_| {
            if depth > MAX_DEPTH {
                return Err(serde_json::Error::custom(format!("a plan is deeper than the limit of {MAX_DEPTH}")));
            }
            let Info::<&RawValue> { node_name, simple_string, children, metadata, metrics } =
                serde_json::from_str(json.get())?;
            let children = children.into_iter().map(|child| Node::parse(child, depth + 1)).collect::<Result<_, _>>()?;
            Ok(Node(Info { node_name, simple_string, children, metadata, metrics }))
        })
    }

    /// By a part of the name, because accelerators add prefixes and Spark adds `(skew=true)`.
    pub fn is(&self, kind: &str) -> bool {
        self.node_name.contains(kind)
    }

    pub fn is_exchange(&self) -> bool {
        self.is("Exchange") && !self.is("Reused")
    }

    pub fn is_plumbing(&self) -> bool {
        PLUMBING.iter().any(|kind| self.is(kind))
    }

    pub fn is_scan(&self) -> bool {
        self.is("Scan") && !self.is("InMemoryTableScan")
    }

    pub fn is_write(&self) -> bool {
        // A scan's name ends in that of its table, which may be anything.
        !self.is("Scan") && WRITERS.iter().any(|kind| self.is(kind))
    }

    pub fn is_join(&self) -> bool {
        self.is("Join") || self.is("CartesianProduct")
    }

    pub fn is_shuffled_join(&self) -> bool {
        self.is("SortMergeJoin") || self.is("ShuffledHashJoin")
    }

    /// Whether its children run in stages of their own.
    fn ends_stage(&self) -> bool {
        self.is_exchange() || self.is("Subquery") || self.is("InMemoryTableScan")
    }

    /// The description as Spark printed it.
    pub fn printed(&self) -> &str {
        &self.simple_string
    }

    /// The description, without the numbers that Spark gives to columns.
    pub fn text(&self) -> String {
        printed::without_ids(&self.simple_string)
    }

    pub fn metric(&self, name: &str) -> Option<u64> {
        self.metrics.iter().find(|metric| metric.name == name).map(|metric| metric.accumulator_id)
    }

    /// This node and all below it, parents first.
    pub fn all(&self) -> Vec<&Node> {
        self.walk(|_| true)
    }

    /// The nodes of the stage that has this one on top, with the exchanges that it reads.
    pub fn stage(&self) -> Vec<&Node> {
        self.walk(|node| std::ptr::eq(node, self) || !node.ends_stage())
    }

    fn walk(&self, enters: impl Fn(&Node) -> bool) -> Vec<&Node> {
        let mut found = Vec::new();
        let mut waiting = vec![self];
        while let Some(node) = waiting.pop() {
            found.push(node);
            waiting.extend(node.children.iter().rev().filter(|_| enters(node)));
        }
        found
    }

    pub fn render(&self, text: &mut String, depth: usize) {
        let is_shown = !self.is_plumbing() || self.is("ShuffleRead");
        if is_shown {
            let _ = writeln!(text, "{}{}", "  ".repeat(depth), crate::text::brief(&self.text(), 200));
        }
        self.children.iter().for_each(|child| child.render(text, depth + usize::from(is_shown)));
    }
}

/// The top node of each stage in the versions of one query's plan.
pub struct Tops<'a> {
    /// Each with its version.
    tops: Vec<(usize, &'a Node)>,
    by_accumulator: HashMap<u64, Vec<usize>>,
}

impl<'a> Tops<'a> {
    pub fn new(versions: &'a [Node]) -> Self {
        let mut tops = Vec::new();
        for (version, plan) in versions.iter().enumerate() {
            let inner = plan.all().into_iter().filter(|node| node.ends_stage());
            tops.extend([plan].into_iter().chain(inner).map(|top| (version, top)));
        }
        let mut by_accumulator: HashMap<u64, Vec<usize>> = HashMap::new();
        for (index, (_, top)) in tops.iter().enumerate() {
            for node in top.stage() {
                // An exchange's writing belongs to one stage, and its reading to the next.
                let is_own = |name: &str| !node.is_exchange() || name.contains("written") == std::ptr::eq(node, *top);
                for metric in node.metrics.iter().filter(|metric| is_own(&metric.name)) {
                    by_accumulator.entry(metric.accumulator_id).or_default().push(index);
                }
            }
        }
        Self { tops, by_accumulator }
    }

    /// Finds a stage by the accumulators that its tasks updated. While none has ended, the names of its RDDs' scopes
    /// must do, within the version that it was submitted under.
    pub fn find(&self, accumulators: &HashSet<u64>, scopes: &[String], version: usize) -> Option<&'a Node> {
        let mut votes: HashMap<usize, usize> = HashMap::new();
        for index in accumulators.iter().filter_map(|id| self.by_accumulator.get(id)).flatten() {
            *votes.entry(*index).or_default() += 1;
        }
        let voted =
            votes.into_iter().max_by_key(|(index, votes)| (*votes, *index)).map(|(index, _)| self.tops[index].1);
        let weight = |node: &&Node| usize::from(scopes.contains(&node.node_name)) << (8 * u8::from(node.is("Codegen")));
        let likeness = |top: &&Node| top.stage().iter().map(weight).sum::<usize>();
        let current = self.tops.iter().filter(|(own, _)| *own == version).map(|(_, top)| *top);
        voted.or_else(|| current.filter(|top| likeness(top) > 0).max_by_key(likeness))
    }
}
