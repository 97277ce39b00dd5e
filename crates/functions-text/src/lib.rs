//! Spark's functions on strings and bytes, with Java's regular expressions.
//!
//! Positions and lengths count code points. A string is always valid UTF-8: where Spark would make one that is not, the
//! function fails.

mod base32;
mod characters;
mod charsets;
mod conditions;
mod cutting;
mod encodings;
mod formats;
mod joining;
mod letters;
mod like;
mod matching;
mod output;
mod padding;
mod regex;
mod search;
mod similarity;
mod uri;
mod urls;

use unskew_functions::Function;

pub fn functions() -> Vec<Function> {
    let families = [
        base32::functions(),
        charsets::functions(),
        cutting::functions(),
        encodings::functions(),
        formats::functions(),
        joining::functions(),
        letters::functions(),
        like::functions(),
        matching::functions(),
        padding::functions(),
        search::functions(),
        similarity::functions(),
        urls::functions(),
    ];
    families.into_iter().flatten().collect()
}
