//! A Spark application, read from its event log in one pass.

mod application;
mod codecs;
mod events;
mod execution;
mod expression;
mod layout;
pub mod lineage;
mod listener;
pub mod operators;
mod plan;
mod printed;
pub mod query;
pub mod scan;
mod usage;

use std::collections::BTreeMap;
use std::io::{BufRead, ErrorKind, Read};
use std::path::Path;

pub use self::application::{Application, LogError, Stage, State, Task};
pub use self::expression::identifier;
use self::listener::Listener;
pub use self::usage::QueryUsage;

const MAX_LINE_BYTES: u64 = 256 << 20;
/// The methods of an RDD that start a job or end a stage.
const RDD_METHODS: [&str; 24] = [
    "aggregate",
    "aggregateByKey",
    "collect",
    "collectAsMap",
    "combineByKey",
    "count",
    "countByKey",
    "countByValue",
    "distinct",
    "first",
    "fold",
    "foreach",
    "foreachPartition",
    "groupByKey",
    "join",
    "map",
    "reduce",
    "reduceByKey",
    "runJob",
    "saveAsTextFile",
    "sortByKey",
    "sum",
    "take",
    "treeAggregate",
];

impl Application {
    pub fn read(log: &Path) -> Result<Self, LogError> {
        let mut listener = Listener::default();
        layout::for_each_part(log, |name, stored| read_part(&mut listener, name, stored))?;
        listener.finish().ok_or_else(|| LogError::new(&log.display().to_string(), "it holds no Spark events"))
    }

    pub fn wall_ms(&self) -> u64 {
        self.latest.saturating_sub(self.started)
    }

    /// The stages that belong to no query, by names such as `reduceByKey at job.py:7`, each with the first of its ids.
    /// Those that list files or infer a schema are named after a reader's method, and are left out.
    pub fn rdd_stages(&self) -> BTreeMap<&str, u32> {
        let is_rdd_method =
            |name: &str| name.split_once(" at ").is_some_and(|(method, _)| RDD_METHODS.contains(&method));
        let stages = self.stages.iter().rev().filter(|stage| stage.query.is_none() && is_rdd_method(&stage.name));
        stages.map(|stage| (stage.name.as_str(), stage.id)).collect()
    }

    /// Major and minor. A log that does not say is taken to be recent.
    pub(crate) fn release(&self) -> (u32, u32) {
        let mut numbers = self.version.split('.').map(|number| number.parse().ok());
        numbers.next().flatten().zip(numbers.next().flatten()).unwrap_or((4, 0))
    }
}

fn read_part(listener: &mut Listener, name: &str, stored: &mut dyn BufRead) -> Result<(), LogError> {
    let mut text = codecs::decode(stored).map_err(|error| LogError::new(name, error))?;
    let mut line = Vec::new();
    let mut number = 0;
    loop {
        line.clear();
        number += 1;
        let at = |cause: &dyn std::fmt::Display| LogError::new(name, format!("line {number}: {cause}"));
        let is_cut = match (&mut text).take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line) {
            Ok(0) => return Ok(()),
            Ok(length) if length as u64 > MAX_LINE_BYTES => return Err(at(&"it is longer than the limit of 256 MiB")),
            Ok(_) => false,
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => true,
            Err(error) => return Err(at(&format!("the file is damaged: {error}"))),
        };
        if number == 1 && memchr::memmem::find(&line, b"}\r{").is_some() {
            return Err(at(&"its events are parted by carriage returns, where Spark writes line feeds"));
        }
        let event = String::from_utf8_lossy(&line);
        let event = events::without_half_characters(event.trim_start_matches('\u{feff}').trim_ascii());
        let heard = listener.hear(event.as_bytes());
        match heard {
            Ok(()) if !is_cut => {}
            Err(error) if line.ends_with(b"\n") => return Err(at(&format!("this is not a Spark event: {error}"))),
            _ => {
                listener.warn(format!("{name} stops in the middle of line {number}; the events before it were read"));
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests;
