//! Spark's SQL settings that are not obeyed. Each either cannot change a result or a file, or is refused.

use std::collections::HashMap;
use std::sync::LazyLock;

pub const NAMESPACE: &str = "spark.sql.";

/// Extensions that only add formats and statements, which are built in or else refused where they are used.
const TABLE_FORMATS: [&str; 6] = [
    "io.delta.",
    "org.apache.spark.sql.delta.",
    "org.apache.iceberg.",
    "org.apache.paimon.",
    "org.apache.spark.sql.hudi.",
    "org.projectnessie.",
];

/// By key, the one value under which our answers are Spark's. It is empty for a key that must not be set.
static FIXED: LazyLock<HashMap<&str, &str>> =
    LazyLock::new(|| entries(include_str!("fixed.txt")).filter_map(|entry| entry.split_once('=')).collect());

static INERT: LazyLock<Vec<&str>> = LazyLock::new(|| entries(include_str!("inert.txt")).collect());

fn entries(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Our results and files are Spark's under this value.
    Harmless,
    /// They are so only under the value given here, or if it is empty, only while the key is not set.
    Fixed(&'static str),
    Unknown,
}

/// For a key that is not obeyed.
pub fn judge(key: &str, value: &str) -> Verdict {
    let Some(name) = key.strip_prefix(NAMESPACE) else { return Verdict::Harmless };
    let value = value.trim();
    match FIXED.get(name) {
        Some(usual) if usual.eq_ignore_ascii_case(value) => Verdict::Harmless,
        Some(_) if name == "extensions" && value.split(',').all(is_table_format) => Verdict::Harmless,
        Some(usual) => Verdict::Fixed(usual),
        // A class of the user's may give any rows for any name.
        None if name == "catalog.spark_catalog" && !is_table_format(value) => Verdict::Fixed(""),
        None if is_inert(name) => Verdict::Harmless,
        // Each release adds and removes such switches, and one that is off asks for today's rule.
        None if name.starts_with("legacy.") && value.eq_ignore_ascii_case("false") => Verdict::Harmless,
        None => Verdict::Unknown,
    }
}

pub fn default(key: &str) -> Option<&'static str> {
    FIXED.get(key.strip_prefix(NAMESPACE)?).copied().filter(|usual| !usual.is_empty())
}

fn is_inert(name: &str) -> bool {
    INERT.iter().any(|entry| entry.strip_suffix('*').map_or(*entry == name, |prefix| name.starts_with(prefix)))
}

fn is_table_format(class: &str) -> bool {
    TABLE_FORMATS.iter().any(|package| class.trim().starts_with(package))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::keys;

    #[test]
    fn no_key_is_both_obeyed_and_fixed() {
        assert!(keys::ALL.iter().all(|key| !FIXED.contains_key(key.name.trim_start_matches(NAMESPACE))));
    }

    #[test]
    fn a_fixed_key_stands_out_from_an_inert_prefix() {
        let key = "spark.sql.optimizer.decorrelateSubqueryLegacyIncorrectCountHandling.enabled";
        assert_eq!(judge(key, "true"), Verdict::Fixed("false"));
        assert_eq!(judge(key, " False"), Verdict::Harmless);
        assert_eq!(judge("spark.sql.optimizer.dynamicPartitionPruning.enabled", "false"), Verdict::Harmless);
    }

    #[test]
    fn only_the_session_catalogs_of_table_formats_pass() {
        let key = "spark.sql.catalog.spark_catalog";
        assert_eq!(judge(key, "org.apache.spark.sql.delta.catalog.DeltaCatalog"), Verdict::Harmless);
        assert_eq!(judge(key, "org.apache.iceberg.spark.SparkSessionCatalog"), Verdict::Harmless);
        assert_eq!(judge(key, "com.example.Catalog"), Verdict::Fixed(""));
    }

    #[test]
    fn only_the_extensions_of_table_formats_pass() {
        let delta = "io.delta.sql.DeltaSparkSessionExtension";
        assert_eq!(judge("spark.sql.extensions", delta), Verdict::Harmless);
        assert_eq!(judge("spark.sql.extensions", &format!("{delta}, com.example.RowFilter")), Verdict::Fixed(""));
    }
}
