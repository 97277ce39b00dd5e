//! Spark's arithmetic, and its functions on numbers, bits and hashes.

mod arithmetic;
mod bits;
mod buckets;
mod ciphers;
mod columns;
mod conditions;
mod digits;
mod generators;
mod hash;
mod logarithms;
mod math;
mod radix;
mod random;
mod rounding;
mod xorshift;

use unskew_functions::Function;

pub fn functions() -> Vec<Function> {
    let families = [
        arithmetic::functions(),
        bits::functions(),
        buckets::functions(),
        ciphers::functions(),
        hash::functions(),
        math::functions(),
        radix::functions(),
        random::functions(),
        rounding::functions(),
    ];
    families.into_iter().flatten().collect()
}
