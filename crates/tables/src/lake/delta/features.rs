//! Delta's protocol: the features that a definition needs, and those under which we can write.

use std::collections::BTreeSet;

use datafusion::common::Result;
use unskew_plan::Type;

use super::actions::Protocol;
use super::schema::{MAPPING_MODE, MAX_COLUMN_ID};
use crate::conditions::refuse;
use crate::lake::Definition;
use crate::lake::conditions::{DELTA_CANNOT_MODIFY_APPEND_ONLY, UNSUPPORTED_FEATURE};
use crate::lake::definition::{CONSTRAINT_PREFIX, GENERATION_KEY, INVARIANT_KEY, note, with_members};

pub const CHANGE_FEED: &str = "delta.enableChangeDataFeed";
const APPEND_ONLY: &str = "delta.appendOnly";

/// The versions from which a protocol names its features.
const NAMING_READER: i32 = 3;
const NAMING_WRITER: i32 = 7;

/// The features that we honour, with the least versions of reader and writer that have them.
const FEATURES: [(&str, i32, i32); 18] = [
    ("appendOnly", 1, 2),
    ("invariants", 1, 2),
    ("checkConstraints", 1, 3),
    ("changeDataFeed", 1, 4),
    ("generatedColumns", 1, 4),
    ("columnMapping", 2, 5),
    ("identityColumns", 1, 6),
    ("allowColumnDefaults", 1, 7),
    ("clustering", 1, 7),
    ("domainMetadata", 1, 7),
    ("inCommitTimestamp", 1, 7),
    ("deletionVectors", 3, 7),
    ("timestampNtz", 3, 7),
    ("typeWidening", 3, 7),
    ("typeWidening-preview", 3, 7),
    ("v2Checkpoint", 3, 7),
    ("vacuumProtocolCheck", 3, 7),
    ("variantType", 3, 7),
];

/// Properties that need a feature when they are `true`.
const SWITCHES: [(&str, &str); 4] = [
    (APPEND_ONLY, "appendOnly"),
    (CHANGE_FEED, "changeDataFeed"),
    ("delta.enableDeletionVectors", "deletionVectors"),
    ("delta.enableTypeWidening", "typeWidening"),
];

/// How the other properties begin that may be set here. They tune writers, or are obeyed by whoever cleans up.
const SETTABLE: [&str; 14] = [
    MAPPING_MODE,
    MAX_COLUMN_ID,
    "delta.autoOptimize",
    "delta.checkpointInterval",
    "delta.checkpoint.",
    "delta.dataSkipping",
    "delta.deletedFileRetentionDuration",
    "delta.enableExpiredLogCleanup",
    "delta.isolationLevel",
    "delta.logRetentionDuration",
    "delta.minReaderVersion",
    "delta.minWriterVersion",
    "delta.targetFileSize",
    "delta.tuneFileSizesForRewrites",
];

impl Protocol {
    pub fn basic() -> Self {
        Self { min_reader_version: 1, min_writer_version: 2, reader_features: None, writer_features: None }
    }

    fn features(&self) -> BTreeSet<String> {
        let implied = FEATURES
            .iter()
            .filter(|(_, reader, writer)| *reader <= self.min_reader_version && *writer <= self.min_writer_version);
        self.writer_features.clone().unwrap_or_else(|| implied.map(|(name, ..)| (*name).to_owned()).collect())
    }

    /// The least protocol that has this one's features, and those that a definition needs.
    pub fn allowing(&self, definition: &Definition) -> Self {
        let mut features = self.features();
        let known = features.len();
        features.extend(needed_by(definition).into_iter().map(str::to_owned));
        if features.len() == known {
            return self.clone();
        }
        let used = || FEATURES.iter().filter(|(name, ..)| features.contains(*name));
        let reader = used().map(|(_, reader, _)| *reader).fold(self.min_reader_version, i32::max);
        let writer = used().map(|(.., writer)| *writer).fold(self.min_writer_version, i32::max);
        let for_readers = used().filter(|(_, reader, _)| *reader > 1).map(|(name, ..)| (*name).to_owned());
        Self {
            min_reader_version: reader,
            min_writer_version: writer,
            reader_features: (reader >= NAMING_READER)
                .then(|| for_readers.chain(self.reader_features.iter().flatten().cloned()).collect()),
            writer_features: (writer >= NAMING_WRITER).then(|| features.clone()),
        }
    }

    pub fn check_writable(&self, definition: &Definition, removes_rows: bool) -> Result<()> {
        let is_identity = |column: &unskew_plan::Field| note(column, "delta.identity.start").is_some();
        let unknown =
            match self.features().into_iter().find(|feature| FEATURES.iter().all(|(known, ..)| known != feature)) {
                _ if self.min_writer_version > NAMING_WRITER => {
                    format!("the writer version {}", self.min_writer_version)
                }
                Some(feature) => format!("the feature {feature}"),
                None if definition.columns.iter().any(is_identity) => "an identity column".to_owned(),
                None if removes_rows && definition.is_on(APPEND_ONLY) => {
                    return refuse(
                        DELTA_CANNOT_MODIFY_APPEND_ONLY,
                        format!("rows can only be added, since the table has {APPEND_ONLY}"),
                    );
                }
                None => return Ok(()),
            };
        refuse(UNSUPPORTED_FEATURE, format!("writing a Delta table with {unknown} is not supported"))
    }
}

fn needed_by(definition: &Definition) -> Vec<&'static str> {
    let fields = with_members(&definition.columns);
    let has_note = |key: &str| fields.iter().any(|field| note(field, key).is_some());
    let has_type =
        |wanted: Type| definition.columns.iter().any(|column| column.data_type.contains(&|part| *part == wanted));
    let needs = [
        ("invariants", has_note(INVARIANT_KEY) || fields.iter().any(|field| !field.nullable)),
        ("checkConstraints", definition.properties.keys().any(|key| key.starts_with(CONSTRAINT_PREFIX))),
        ("generatedColumns", has_note(GENERATION_KEY)),
        ("columnMapping", definition.property(MAPPING_MODE).is_some_and(|mode| mode != "none")),
        ("allowColumnDefaults", has_note("CURRENT_DEFAULT")),
        ("timestampNtz", has_type(Type::TimestampNtz)),
        ("variantType", has_type(Type::Variant)),
    ];
    let switched = SWITCHES.map(|(property, feature)| (feature, definition.is_on(property)));
    needs.into_iter().chain(switched).filter_map(|(feature, is_needed)| is_needed.then_some(feature)).collect()
}

pub fn properties() -> impl Iterator<Item = &'static str> {
    SETTABLE.into_iter().chain(SWITCHES.map(|(key, _)| key))
}

/// Refuses a new value for a property of Delta's that would promise what we do not do.
pub fn check_properties(old: Option<&Definition>, new: &Definition) -> Result<()> {
    for (key, value) in
        new.properties.iter().filter(|(key, value)| old.is_none_or(|old| old.properties.get(*key) != Some(value)))
    {
        let is_settable = properties().any(|known| key.starts_with(known))
            || (key.starts_with(CONSTRAINT_PREFIX) && old.is_none())
            || (key.starts_with("delta.enable") && value == "false")
            || key == "delta.feature.allowColumnDefaults";
        if key.to_lowercase().starts_with("delta.") && !is_settable {
            return refuse(UNSUPPORTED_FEATURE, format!("setting the table property {key} is not supported"));
        }
    }
    Ok(())
}

impl Definition {
    /// A property of Delta's in its proper letter case, from what follows `delta.` in any.
    pub fn delta_property(name: &str) -> String {
        let key = format!("delta.{name}");
        properties().find(|known| known.eq_ignore_ascii_case(&key)).map_or(key, str::to_owned)
    }
}
