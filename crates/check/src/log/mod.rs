//! A Spark application, from the plans, settings and stages in its event log.

mod operators;
mod stragglers;

use std::collections::BTreeMap;

use itertools::Itertools;
use unskew_core::units::counted;
use unskew_diagnose::{Application, Finding, QueryUsage};
use unskew_session::Session;

use self::operators::Verdict;
use crate::judge::Judge;
use crate::report::{Kind, Place, Report, Straggler};
use crate::ways_round::{self, JVM_FUNCTION, RDD};

pub fn check_log(session: &Session, file: &str, application: &Application, findings: &[Finding], report: &mut Report) {
    let mut judge = Judge::new(session, file, report);
    let usage = &application.usage;
    let whole = Place::of_file(file);
    for (key, value) in &usage.settings {
        judge.setting(&whole, key, value);
    }
    for (name, place) in first_uses(file, &usage.queries, |query| &query.operators) {
        judge.operator(&place, name);
    }
    for (name, place) in first_uses(file, &usage.queries, |query| &query.formats) {
        judge.format(&place, name);
    }
    for (name, place) in first_uses(file, &usage.queries, |query| &query.functions) {
        judge.printed_function(&place, name);
    }
    for (name, stage) in application.rdd_stages() {
        let place = within(file, format!("stage {stage}"));
        if name.starts_with("foreach") {
            judge.report.doubt(&place, format!("`{name}`, which is fine on a DataFrame but not on an RDD"));
        } else {
            let message = format!("`{name}` is a job on an RDD, and RDDs are not supported");
            judge.report.block(&place, Kind::Api, message, RDD);
        }
    }
    for finding in findings {
        let query = usage.queries.iter().find(|query| Some(query.id) == finding.query);
        let (divided, message) = stragglers::fate(finding, query.map(|query| &query.functions));
        let place = within(file, format!("stage {}{}", finding.stage, at(finding.line.as_ref())));
        let Finding { stage, kind, lost_ms, .. } = *finding;
        judge.report.stragglers.push(Straggler { place, stage, kind, lost_ms, divided, message });
    }
    if let Some(query) = usage.queries.iter().find(|query| query.is_abridged) {
        let place = within(file, format!("query {}", query.id));
        judge
            .report
            .doubt(&place, "expressions that Spark left out of its plans; raise spark.sql.debug.maxToStringFields");
    }
    judge
        .report
        .doubt(&whole, "what the driver's own code does, and what Spark's optimizer removed; check the scripts too");
}

/// A job may run the same query thousands of times, so each name is reported once, with the first query that has it.
fn first_uses<'a, Names>(
    file: &str,
    queries: &'a [QueryUsage],
    names: impl Fn(&'a QueryUsage) -> Names,
) -> Vec<(&'a str, Place)>
where
    Names: IntoIterator<Item = &'a String>,
{
    let mut uses: BTreeMap<&str, (&QueryUsage, usize)> = BTreeMap::new();
    for query in queries.iter().sorted_by_key(|query| query.id) {
        for name in names(query) {
            uses.entry(name).and_modify(|(_, others)| *others += 1).or_insert((query, 0));
        }
    }
    let place = |(first, others): (&QueryUsage, usize)| {
        let others = if others == 0 { String::new() } else { format!(" and {}", counted(others, "other")) };
        within(file, format!("query {}{}{others}", first.id, at(first.line.as_ref())))
    };
    uses.into_iter().map(|(name, used)| (name, place(used))).collect()
}

fn within(file: &str, part: String) -> Place {
    Place { within: Some(part), ..Place::of_file(file) }
}

fn at(line: Option<&String>) -> String {
    line.map(|line| format!(" ({line})")).unwrap_or_default()
}

impl Judge<'_> {
    fn operator(&mut self, place: &Place, name: &str) {
        match operators::verdict(name) {
            Verdict::Runs => {}
            Verdict::Refused { what, way_round } => {
                self.report.block(place, Kind::Operator, format!("{what} is not supported ({name})"), way_round);
            }
            Verdict::Doubtful(what) => self.report.doubt(place, what),
            Verdict::Unknown => self.report.doubt(place, format!("the operator {name}")),
        }
    }

    /// A plan prints Spark's internal expressions, and strings without their quotes, as it prints functions.
    fn printed_function(&mut self, place: &Place, name: &str) {
        if self.has_function(name) || operators::is_internal(name) {
            return;
        }
        if operators::is_jvm_function(name) {
            self.report.block(place, Kind::Function, "a function in Scala or Java is not supported", JVM_FUNCTION);
        } else if ways_round::of_built_in(name).is_some() {
            self.function(place, name);
        } else {
            self.report.doubt(
                place,
                format!("`{name}`, which is one of Spark's internal expressions or a function from a jar"),
            );
        }
    }
}
