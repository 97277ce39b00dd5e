//! The settings that change an answer.

use std::collections::BTreeMap;

use unskew_plan::{Semantics, StoreAssignment, TimeParser};

use super::Settings;
use super::keys::{self, Key, Value};

/// What a view keeps from its creation, beside the zone, so that its text means the same to every reader.
const KEPT_BY_VIEWS: [Key; 19] = [
    keys::ANSI,
    keys::CASE_SENSITIVE,
    keys::TIMESTAMP_TYPE,
    keys::DOUBLE_QUOTES,
    keys::BACKSLASHES,
    keys::PRECISION_LOSS,
    keys::MAP_KEYS,
    keys::SIZE_OF_NULL,
    keys::CONCAT_AS_STRING,
    keys::ELT_AS_STRING,
    keys::TIME_PARSER,
    keys::STORE_ASSIGNMENT,
    keys::ORDER_BY_ORDINAL,
    keys::GROUP_BY_ORDINAL,
    keys::GROUP_BY_ALIASES,
    keys::RECURSION_LEVELS,
    keys::RECURSION_ROWS,
    keys::CORRUPT_COLUMN,
    keys::JSON_OMITS_NULLS,
];

impl Settings {
    /// `zone` is the session's, or else the machine's. The query's start and the database are left to the session.
    pub fn semantics(&self, zone: &str) -> Semantics {
        let limit = |key| self.whole(key).and_then(|limit| u64::try_from(limit).ok());
        Semantics {
            is_ansi: self.flag(keys::ANSI),
            zone: zone.into(),
            is_case_sensitive: self.is_case_sensitive(),
            prefers_ntz: self.word(keys::TIMESTAMP_TYPE) == "TIMESTAMP_NTZ",
            double_quotes_make_names: self.flag(keys::DOUBLE_QUOTES),
            keeps_backslashes: self.flag(keys::BACKSLASHES),
            allows_precision_loss: self.flag(keys::PRECISION_LOSS),
            last_map_key_wins: self.word(keys::MAP_KEYS) == "LAST_WIN",
            size_of_null_is_negative: self.flag(keys::SIZE_OF_NULL),
            concatenates_binary_as_string: self.flag(keys::CONCAT_AS_STRING),
            elt_gives_string: self.flag(keys::ELT_AS_STRING),
            time_parser: match self.word(keys::TIME_PARSER).as_str() {
                "LEGACY" => TimeParser::Legacy,
                "EXCEPTION" => TimeParser::Exception,
                _ => TimeParser::Corrected,
            },
            store_assignment: match self.word(keys::STORE_ASSIGNMENT).as_str() {
                "LEGACY" => StoreAssignment::Legacy,
                "STRICT" => StoreAssignment::Strict,
                _ => StoreAssignment::Ansi,
            },
            orders_by_ordinal: self.flag(keys::ORDER_BY_ORDINAL),
            groups_by_ordinal: self.flag(keys::GROUP_BY_ORDINAL),
            groups_by_aliases: self.flag(keys::GROUP_BY_ALIASES),
            recursion_levels: limit(keys::RECURSION_LEVELS),
            recursion_rows: limit(keys::RECURSION_ROWS),
            corrupt_column: self.corrupt_column().unwrap_or_default().into(),
            omits_json_nulls: self.omits_json_nulls(),
            ..Semantics::default()
        }
    }

    pub fn is_case_sensitive(&self) -> bool {
        self.flag(keys::CASE_SENSITIVE)
    }

    /// The settings that were given and that a view keeps.
    pub fn for_views(&self) -> BTreeMap<String, String> {
        let is_kept = |key: &String| KEPT_BY_VIEWS.iter().any(|kept| kept.name == key);
        self.changed().into_iter().filter(|(key, _)| is_kept(key)).collect()
    }

    fn word(&self, key: Key) -> String {
        match self.value(key) {
            Some(Value::Text(word)) => word,
            _ => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_agree() {
        assert_eq!(Settings::default().semantics("UTC"), Semantics::default());
    }

    #[test]
    fn each_key_changes_a_field_of_its_own() {
        let mut seen = vec![Semantics::default()];
        for key in KEPT_BY_VIEWS {
            let other = match key.kind {
                keys::Kind::Flag => (key.default != Some("true")).to_string(),
                keys::Kind::Word(words) => words[1].to_lowercase(),
                _ => "-1".to_owned(),
            };
            let mut settings = Settings::default();
            settings.set(key.name, &other).unwrap();
            assert!(!seen.contains(&settings.semantics("UTC")), "{}", key.name);
            assert_eq!(settings.for_views(), BTreeMap::from([(key.name.to_owned(), other)]));
            seen.push(settings.semantics("UTC"));
        }
    }
}
