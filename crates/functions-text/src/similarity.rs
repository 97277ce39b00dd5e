//! Jaro and Winkler's similarity. Unlike most libraries, Spark rewards a common prefix however unlike the rest is.

use itertools::Itertools;
use unskew_functions::{Function, param};
use unskew_plan::Type;

const MAX_PREFIX: usize = 4;

pub fn functions() -> Vec<Function> {
    vec![
        Function::scalar("jaro_winkler_similarity", "How alike two strings are, from 0 to 1.")
            .takes([param("str1", Type::String), param("str2", Type::String)])
            .returns(Type::Double)
            .kernel(|inputs| inputs.map2(jaro_winkler)),
    ]
}

/// Spark compares UTF-16 units.
fn jaro_winkler(a: &str, b: &str) -> f64 {
    if a == b {
        return 1.0;
    }
    let [a, b] = [a, b].map(|text| text.encode_utf16().collect_vec());
    let prefix = a.iter().zip(&b).take(MAX_PREFIX).take_while(|(a, b)| a == b).count();
    let jaro = jaro(&a, &b);
    jaro + prefix as f64 * 0.1 * (1.0 - jaro)
}

fn jaro(a: &[u16], b: &[u16]) -> f64 {
    let reach = (a.len().max(b.len()) / 2).saturating_sub(1);
    let mut is_taken = vec![false; b.len()];
    let mut matched = Vec::new();
    for (place, unit) in a.iter().enumerate() {
        let mut near = place.saturating_sub(reach)..b.len().min(place + reach + 1);
        if let Some(partner) = near.find(|other| !is_taken[*other] && b[*other] == *unit) {
            is_taken[partner] = true;
            matched.push(unit);
        }
    }
    if matched.is_empty() {
        return 0.0;
    }
    let partners = b.iter().zip(is_taken).filter_map(|(unit, is_taken)| is_taken.then_some(unit));
    let transposed = partners.zip(&matched).filter(|(partner, unit)| partner != *unit).count() as f64 / 2.0;
    let count = matched.len() as f64;
    (count / a.len() as f64 + count / b.len() as f64 + (count - transposed) / count) / 3.0
}
