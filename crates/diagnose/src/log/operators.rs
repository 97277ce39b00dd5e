//! What diagnosis needs to know of a stage's operators, so that the plans themselves can be dropped.

use std::collections::HashMap;

use itertools::Itertools;
use unskew_core::rules::Size;

use super::plan::Node;

const JOIN_TYPES: [&str; 8] =
    ["LeftOuter", "RightOuter", "FullOuter", "LeftSemi", "LeftAnti", "ExistenceJoin", "LeftSingle", "Inner"];

/// What accumulators had come to when their stages ended.
#[derive(Default)]
pub struct Totals {
    /// With the number of the stage's tasks that wrote rows.
    pub of_stages: HashMap<u64, (u64, u32)>,
    /// Every value in order, because `partition data size` comes once for each task.
    pub of_driver: HashMap<u64, Vec<u64>>,
}

#[derive(Default)]
pub struct Operators {
    /// The main ones, first to last.
    pub names: Vec<String>,
    pub inputs: Vec<Input>,
    pub scans: Vec<Scan>,
    pub joins: Vec<Join>,
    pub writes: bool,
}

/// A shuffle that the stage reads.
pub struct Input {
    pub keys: String,
    /// 1 for `SinglePartition`.
    pub partitions: usize,
    pub is_rebalance: bool,
    pub is_coalesced: bool,
    pub is_split: bool,
    /// Known once its mappers have ended.
    pub total: Option<Size>,
    pub mappers: Option<u32>,
    /// The bytes that each task was to read, where adaptive execution planned them.
    pub planned: Vec<u64>,
    /// The accumulators that count the bytes read.
    pub counters: Vec<u64>,
    /// The files from which the keys most likely come.
    pub source: Option<String>,
    pub reader: Reader,
}

/// The operator for whose sake rows were shuffled.
pub enum Reader {
    Join { join: usize, side: usize },
    Aggregate(String),
    Window { is_ranking: bool },
    Other,
}

pub struct Scan {
    pub path: Option<String>,
    pub format: String,
}

pub struct Join {
    pub name: String,
    pub join_type: &'static str,
    pub keys: String,
    pub is_nested_loop: bool,
    pub broadcast_rows: Option<u64>,
    pub output_counter: Option<u64>,
    /// What stands between the join and a shuffle that Spark made for it.
    pub obstacle: Option<String>,
    /// A later operator of the stage that relies on the join's partitioning.
    pub dependent: Option<String>,
}

/// The accumulators whose value for each task is worth keeping.
pub fn counters(node: &Node) -> Vec<u64> {
    let names: &[&str] =
        if node.is_join() { &["number of output rows"] } else { &["local bytes read", "remote bytes read"] };
    names.iter().filter_map(|name| node.metric(name)).collect()
}

pub fn path(scan: &Node) -> Option<String> {
    let listed = scan.metadata.location.split_once('[')?.1.trim_end_matches(']');
    // Spark cuts long locations short.
    Some(listed.split(", ").next()?.trim_start_matches("file:").to_owned()).filter(|path| !path.ends_with("..."))
}

impl Operators {
    pub fn of(top: &Node, totals: &Totals) -> Self {
        let mut found = Self::default();
        let nodes = top.stage();
        let is_main =
            |node: &&&Node| !node.is_plumbing() && !["Project", "Filter", "Exchange"].iter().any(|kind| node.is(kind));
        found.names =
            nodes.iter().rev().filter(is_main).map(|node| node.node_name.trim().to_owned()).unique().collect();
        found.writes = nodes.iter().any(|node| ["Write", "InsertInto", "AppendData"].iter().any(|kind| node.is(kind)));
        let roots = if top.is_exchange() { top.children.iter().collect() } else { vec![top] };
        roots.into_iter().for_each(|root| found.visit(root, &mut vec![(top, None)], totals));
        found
    }

    /// `above` holds the ancestors, each join with its number and the side taken.
    fn visit<'a>(&mut self, node: &'a Node, above: &mut Vec<(&'a Node, Option<(usize, usize)>)>, totals: &Totals) {
        if node.is("Subquery") || node.is("BroadcastExchange") || node.is("InMemoryTableScan") {
            return;
        }
        if node.is_exchange() {
            return self.inputs.push(input(node, above, totals));
        }
        if node.is("Scan") {
            self.scans.push(Scan { path: path(node), format: node.metadata.format.to_lowercase() });
        }
        let number = node.is_join().then(|| {
            self.joins.push(join(node, above, totals));
            self.joins.len() - 1
        });
        for (side, child) in node.children.iter().enumerate() {
            above.push((node, number.map(|number| (number, side))));
            self.visit(child, above, totals);
            above.pop();
        }
    }
}

type Ancestors<'a> = [(&'a Node, Option<(usize, usize)>)];

fn input(exchange: &Node, above: &Ancestors, totals: &Totals) -> Input {
    let text = exchange.text();
    let arguments = text.split_once("partitioning(").and_then(|(_, rest)| enclosed(rest));
    let (keys, partitions) = arguments.and_then(|list| list.rsplit_once(", ")).unwrap_or_default();
    let total = |name| totals.of_stages.get(&exchange.metric(name)?).copied();
    let (bytes, rows) = (total("shuffle bytes written"), total("shuffle records written"));
    let read = above.iter().rev().take(3).map(|(node, _)| *node).find(|node| node.is("ShuffleRead"));
    let has_label = |label| read.is_some_and(|read| read.text().contains(label));
    let planned = read.and_then(|read| totals.of_driver.get(&read.metric("partition data size")?));
    let reader = above.iter().rev().find_map(|(node, join)| match join {
        Some((join, side)) if node.is_shuffled_join() => Some(Reader::Join { join: *join, side: *side }),
        _ if node.is("Aggregate") && !node.text().contains("partial_") => {
            let text = node.text();
            Some(Reader::Aggregate(text.split_once("functions=[").and_then(|(_, rest)| enclosed(rest))?.to_owned()))
        }
        _ if node.is("Window") => {
            Some(Reader::Window { is_ranking: ["row_number(", "rank("].iter().any(|f| node.text().contains(f)) })
        }
        _ => None,
    });
    let first_key = keys.split(", ").next().unwrap_or_default();
    let has_key = |scan: &&Node| scan.text().split(['[', ',', ']']).any(|column| column == first_key);
    Input {
        keys: keys.replace(" ASC NULLS FIRST", "").replace(" DESC NULLS LAST", ""),
        partitions: if text.contains("SinglePartition") { 1 } else { partitions.parse().unwrap_or(0) },
        is_rebalance: text.contains("REBALANCE"),
        is_coalesced: has_label("coalesced"),
        is_split: has_label("skewed"),
        total: bytes.zip(rows).map(|((bytes, _), (rows, _))| Size { rows, bytes }),
        mappers: bytes.map(|(_, tasks)| tasks),
        planned: planned.cloned().unwrap_or_default(),
        counters: counters(exchange),
        source: exchange.all().into_iter().filter(|node| node.is("Scan")).find(has_key).and_then(path),
        reader: reader.unwrap_or(Reader::Other),
    }
}

fn join(node: &Node, above: &Ancestors, totals: &Totals) -> Join {
    let text = node.text();
    let obstacle = |side: &Node| {
        let first = side.all().into_iter().find(|node| !node.is_plumbing() && node.node_name != "Sort")?;
        match first.is_exchange() {
            true => ["REPARTITION", "REBALANCE"]
                .iter()
                .any(|by| first.text().contains(by))
                .then(|| "repartition".to_owned()),
            false => Some(first.node_name.trim().to_owned()),
        }
    };
    let aggregates = above.iter().filter(|(node, _)| node.is("Aggregate")).count();
    let is_final_aggregate = |node: &Node, text: &str| {
        // Without functions the two halves look alike, and one alone before an exchange is the first.
        let is_first_half =
            text.contains("partial_") || (text.contains("functions=[]") && aggregates == 1 && above[0].0.is_exchange());
        node.is("Aggregate") && !is_first_half && !text.contains("keys=[]") && !text.contains("key=[]")
    };
    let relies =
        |node: &&Node| node.is_shuffled_join() || node.node_name == "Window" || is_final_aggregate(node, &node.text());
    let broadcast = node.stage().into_iter().find(|node| node.is("BroadcastExchange"));
    Join {
        name: node.node_name.clone(),
        join_type: JOIN_TYPES.into_iter().find(|name| text.contains(&format!(", {name}"))).unwrap_or("Inner"),
        keys: text.split_once('[').and_then(|(_, rest)| enclosed(rest)).unwrap_or_default().to_owned(),
        is_nested_loop: node.is("NestedLoop") || node.is("CartesianProduct"),
        broadcast_rows: broadcast
            .and_then(|node| totals.of_driver.get(&node.metric("number of output rows")?)?.last().copied()),
        output_counter: counters(node).pop(),
        obstacle: node.children.iter().take(2).find_map(obstacle),
        dependent: above.iter().rev().map(|(node, _)| *node).find(relies).map(|node| node.node_name.clone()),
    }
}

/// The text up to the bracket that closes one opened just before it.
fn enclosed(text: &str) -> Option<&str> {
    let mut depth = 1;
    let closes = |c: char| {
        depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
        depth == 0
    };
    text.find(closes).map(|end| &text[..end])
}
