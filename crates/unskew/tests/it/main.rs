//! All integration tests, in one binary because each binary takes long to link.

#![allow(clippy::expect_used, clippy::unwrap_used, clippy::panic)]

mod aggregates;
mod cli;
mod faults;
mod files;
mod frames;
mod generators;
mod harness;
mod joins;
mod output;
mod planning;
mod privacy;
mod queries;
mod round_trip;
mod scripts;
mod servers;
mod slices;
mod spark_answers;
mod stalls;
mod stops;
mod text;
mod tpch;
#[path = "../../examples/tpch_queries.rs"]
mod tpch_queries;
mod windows;
mod work;
