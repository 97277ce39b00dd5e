//! Which of Spark's stragglers our rules divide.

use std::collections::BTreeSet;

use unskew_diagnose::Finding;

/// Their one value holds all of a group's.
const COLLECTING: [&str; 4] = ["collect_list", "collect_set", "listagg", "mode"];

/// Whether it would be divided, and why. `functions` are those of the finding's query.
pub fn fate(finding: &Finding, functions: Option<&BTreeSet<String>>) -> (Option<bool>, String) {
    let collecting = COLLECTING.into_iter().find(|name| functions.is_some_and(|used| used.contains(*name)));
    let (divided, reason) = match (finding.kind, finding.reason, collecting) {
        ("join_skew", ..) => (Some(true), "A hot key's rows are split among tasks, for every type of join."),
        ("join_explosion", ..) => (Some(true), "The hot key's pairs are split among tasks, though there are as many."),
        ("nested_loop_join", ..) => (Some(true), "The pairs are split among tasks, and inequalities get an index."),
        ("aggregate_skew", _, Some(function)) => {
            return (
                Some(false),
                format!("The query's {function} gives one value for a group, which one task must hold."),
            );
        }
        ("aggregate_skew", ..) => {
            (Some(true), "A hot group is reduced in many tasks, also for DISTINCT and percentiles.")
        }
        ("window_skew", _, Some(function)) => {
            return (
                None,
                format!("A window is cut along its order, unless it has {function} over an unbounded frame."),
            );
        }
        ("window_skew", ..) => (Some(true), "A hot partition is cut along the window's order."),
        ("scan_skew", "unsplittable_file", _) => (Some(true), "One task inflates the file, and many parse it."),
        ("scan_skew", ..) => (Some(true), "Large files and row groups are read in ranges."),
        ("write_skew", "user_repartition", _) => {
            (None, "A hot value gets several writers, unless the job asks for a number of partitions.")
        }
        ("write_skew", "single_partition", _) => (Some(false), "The job asks for one file, which has one writer."),
        ("write_skew", ..) => (Some(true), "A hot value gets several writers."),
        ("slow_task", ..) => (None, "It had no more rows than others. A time slice divides it if its rows are costly."),
        _ => (None, "The log does not show which operator read these rows."),
    };
    (divided, reason.to_owned())
}
