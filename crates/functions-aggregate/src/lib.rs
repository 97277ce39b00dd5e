//! Spark's aggregate and window functions.
//!
//! The modules here type a call and choose its aggregators: DataFusion's where they give Spark's answer, and otherwise
//! those in [`folds`]. The engine knows some aggregators by name, and cuts a hot window or group for them.

mod approximations;
mod bitmaps;
mod building;
mod choices;
mod collections;
mod conditions;
mod counts;
mod doubles;
mod folds;
mod percentiles;
mod sketches;
mod statistics;
mod sums;
mod vectors;
mod windows;

use unskew_functions::Function;

pub fn functions() -> Vec<Function> {
    let families = [
        approximations::functions(),
        bitmaps::functions(),
        choices::functions(),
        collections::functions(),
        counts::functions(),
        percentiles::functions(),
        sketches::functions(),
        statistics::functions(),
        vectors::functions(),
        sums::functions(),
        windows::functions(),
    ];
    families.into_iter().flatten().collect()
}
