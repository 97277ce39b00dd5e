//! Spark's functions on dates, times and intervals.
//!
//! A date is days since 1970. A timestamp is microseconds since 1970: in UTC for an *instant*, and as a wall clock
//! counts them for a *clock*, which is what `TIMESTAMP_NTZ` holds.

mod buckets;
mod conditions;
mod constructors;
mod current;
mod dates;
mod epoch;
mod extract;
mod fields;
mod formatting;
mod intervals;
mod operators;
mod parsing;
mod prepared;
mod timeline;
mod truncation;
mod units;
mod windows;
mod zones;

use unskew_functions::Function;

pub fn functions() -> Vec<Function> {
    let families = [
        current::functions(),
        constructors::functions(),
        intervals::functions(),
        fields::functions(),
        extract::functions(),
        truncation::functions(),
        buckets::functions(),
        dates::functions(),
        units::functions(),
        epoch::functions(),
        windows::functions(),
        zones::functions(),
        parsing::functions(),
        formatting::functions(),
        operators::functions(),
    ];
    families.into_iter().flatten().collect()
}
