//! Settings under Spark's keys and ours.
//!
//! A key under `spark.sql.` is obeyed (`keys.rs`), has no effect on results or files (`inert.txt`), or is refused unless
//! it is given Spark's default (`fixed.txt`). One that is in no list is refused.

mod folders;
mod keys;
mod others;
mod semantics;

use std::collections::BTreeMap;

use java_properties::PropertiesIter;
use unskew_plan::{UNSUPPORTED_FEATURE, fail};

use self::keys::{Key, Kind, Value};
use self::others::Verdict;
use crate::privacy::Secrets;

/// Every key in this namespace is known, so any other is a slip.
const OUR_NAMESPACE: &str = "unskew.";
/// A key within this many letters of a known one is taken for a misspelling.
const MAX_SLIP: usize = 2;

unskew_plan::conditions! {
    INVALID_CONF_VALUE.TYPE_MISMATCH "22022" IllegalArgument;
    INVALID_CONF_VALUE.OUT_OF_RANGE_OF_OPTIONS "22022" IllegalArgument;
}

#[derive(Debug, thiserror::Error)]
#[error("not a properties file: {0}")]
pub struct NotProperties(#[from] java_properties::PropertiesError);

/// What the user has set. Unknown keys are kept, so that `SET key` and `${key}` can read them back.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    given: BTreeMap<String, String>,
    secrets: Secrets,
}

impl Settings {
    /// Sets a key, unless it is refused. The result is a warning when the key looks like a misspelling.
    pub fn set(&mut self, key: &str, value: &str) -> unskew_plan::Result<Option<String>> {
        let key = keys::current_name(key);
        let known = find(key);
        match known {
            Some(known) => self.check_value(known, value)?,
            None => self.check_harmless(key, value)?,
        }
        self.given.insert(key.to_owned(), value.to_owned());
        if let Some(warning) = self.secrets.update(key, &self.given) {
            return Ok(Some(warning));
        }
        Ok(if known.is_some() { None } else { misspelling(key) })
    }

    fn check_value(&self, key: &Key, value: &str) -> unskew_plan::Result<()> {
        let Err(cause) = key.kind.parse(value) else { return Ok(()) };
        let shown = self.secrets.shown(key.name, value);
        let condition = if matches!(key.kind, Kind::Word(_)) { OUT_OF_RANGE_OF_OPTIONS } else { TYPE_MISMATCH };
        fail!(condition, "`{shown}` is not a valid value for {}: {}", key.name, cause.replace(value, shown))
    }

    fn check_harmless(&self, key: &str, value: &str) -> unskew_plan::Result<()> {
        let cause = match others::judge(key, value) {
            Verdict::Harmless => return Ok(()),
            Verdict::Fixed("") => {
                "it changes Spark's answers, and ours are those that Spark gives without it".to_owned()
            }
            Verdict::Fixed(usual) => format!("it changes Spark's answers, and ours are those for `{usual}`"),
            Verdict::Unknown => match nearest(key) {
                Some((distance, known)) if distance <= MAX_SLIP => format!("did you mean {known}?"),
                _ => "the key is not known to leave Spark's answers as they are".to_owned(),
            },
        };
        fail!(UNSUPPORTED_FEATURE, "{key}={} is not supported; {cause}", self.secrets.shown(key, value))
    }

    /// Every key that was set, with those that only Spark knows.
    pub fn given(&self) -> &BTreeMap<String, String> {
        &self.given
    }

    /// The keys that have an effect here.
    pub fn known() -> impl Iterator<Item = &'static str> {
        keys::ALL.iter().map(|key| key.name)
    }

    pub fn knows(key: &str) -> bool {
        find(key).is_some()
    }

    /// Forgets one key, or all of them.
    pub fn reset(&mut self, key: Option<&str>) {
        let key = key.map(keys::current_name);
        let forgotten: Vec<_> = self.given.extract_if(.., |given, _| key.is_none_or(|key| key == given)).collect();
        for (key, _) in forgotten {
            self.secrets.update(&key, &self.given);
        }
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// Treats a value that is no setting, such as a variable's, as a setting of that name would be.
    pub fn notice_secret(&mut self, name: &str, value: &str) {
        self.secrets.notice(name, value);
    }

    pub fn seal_secrets(&mut self) {
        self.secrets.seal(&self.given);
    }

    pub fn substitutes_variables(&self) -> bool {
        self.flag(keys::VARIABLES)
    }

    /// The value of a key as it was written, or its default.
    pub fn get(&self, key: &str) -> Option<&str> {
        let key = keys::current_name(key);
        let default = || find(key).map_or_else(|| others::default(key), |known| known.default);
        self.given.get(key).map(String::as_str).or_else(default)
    }

    /// The known keys that were set. Others are left out, because a Spark configuration holds credentials.
    pub fn changed(&self) -> BTreeMap<String, String> {
        self.given.iter().filter(|(key, _)| find(key).is_some()).map(|(k, v)| (k.clone(), v.clone())).collect()
    }

    pub fn time_zone(&self) -> Option<&str> {
        self.get(keys::TIME_ZONE.name).map(str::trim)
    }

    /// The settings that were given for Parquet.
    pub fn for_parquet(&self) -> BTreeMap<String, String> {
        self.changed().into_iter().filter(|(key, _)| key.contains(".parquet.")).collect()
    }

    /// The settings that were given and that opening a table takes in. When they change, it is opened again.
    pub fn for_tables(&self) -> BTreeMap<String, String> {
        let taken_in = [
            keys::TIME_ZONE,
            keys::PARTITION_TYPES,
            keys::CASE_SENSITIVE,
            keys::TIMESTAMP_TYPE,
            keys::TIME_PARSER,
            keys::CORRUPT_COLUMN,
            keys::CSV_PRUNING,
        ];
        let is_taken_in = |key: &String| taken_in.iter().any(|known| known.name == key) || key.contains(".parquet.");
        self.changed().into_iter().filter(|(key, _)| is_taken_in(key)).collect()
    }

    /// The column that is given the text of a malformed CSV or JSON record.
    pub fn corrupt_column(&self) -> Option<&str> {
        self.get(keys::CORRUPT_COLUMN.name)
    }

    pub fn prunes_csv_columns(&self) -> bool {
        self.flag(keys::CSV_PRUNING)
    }

    pub fn omits_json_nulls(&self) -> bool {
        self.flag(keys::JSON_OMITS_NULLS)
    }

    /// How many partitions Spark's shuffles have.
    pub fn spark_partitions(&self) -> usize {
        let initial =
            self.whole(keys::INITIAL_PARTITIONS).filter(|_| self.flag(keys::ADAPTIVE) && self.flag(keys::COALESCE));
        initial.or(self.whole(keys::SHUFFLE_PARTITIONS)).unwrap_or(1) as usize
    }

    /// The values that the rules read. `available_slots` is what the backend has.
    pub fn tuning(&self, available_slots: usize) -> Tuning {
        let adaptive = self.flag(keys::ADAPTIVE);
        let balance = adaptive && self.flag(keys::BALANCE);
        let coalesce = adaptive && self.flag(keys::COALESCE);
        let slots = self.whole(keys::SLOTS).map_or(available_slots, |slots| slots as usize).max(1);
        let size = |key| self.whole(key).map(|bytes| bytes.max(0) as u64);
        let mut partitions = self.spark_partitions();
        let is_given = |key: Key| self.given.contains_key(key.name);
        if balance && !(coalesce && is_given(keys::INITIAL_PARTITIONS)) && !is_given(keys::SHUFFLE_PARTITIONS) {
            partitions = partitions.max(slots * crate::rules::PIECES_PER_SLOT);
        }
        let broadcast = self.whole(keys::ADAPTIVE_BROADCAST).filter(|_| adaptive).or(self.whole(keys::BROADCAST));
        let parallelism = if self.flag(keys::PARALLELISM_FIRST) { slots as u64 } else { 1 };
        let time_slices = match size(keys::SLICE_SEED) {
            _ if !balance || !self.flag(keys::TIME_SLICES) => TimeSlices::Off,
            Some(seed) => TimeSlices::Drawn { seed },
            None if slots > 1 => TimeSlices::Measured,
            None => TimeSlices::Off,
        };
        Tuning {
            slots,
            partitions,
            adaptive,
            balance,
            coalesce,
            skew_join: adaptive && self.flag(keys::SKEW_JOIN),
            skew_factor: match self.value(keys::SKEW_FACTOR) {
                Some(Value::Real(factor)) => factor,
                _ => f64::INFINITY,
            },
            skew_threshold: size(keys::SKEW_THRESHOLD).unwrap_or(0),
            advisory_bytes: size(if is_given(keys::ADVISORY) { keys::ADVISORY } else { keys::OLD_ADVISORY })
                .unwrap_or(1),
            min_partition_bytes: size(keys::MIN_PARTITION_SIZE).unwrap_or(1),
            min_partitions: size(keys::MIN_PARTITION_NUM).unwrap_or(parallelism),
            broadcast_bytes: broadcast.and_then(|bytes| u64::try_from(bytes).ok()),
            shares_large_sides: balance && !is_given(keys::BROADCAST) && !is_given(keys::ADAPTIVE_BROADCAST),
            min_task_rows: size(keys::MIN_TASK_ROWS).unwrap_or(1),
            file_task_bytes: size(keys::FILE_TASK_BYTES).unwrap_or(1),
            file_open_cost: size(keys::FILE_OPEN_COST).filter(|_| is_given(keys::FILE_OPEN_COST)),
            file_min_tasks: size(keys::FILE_MIN_TASKS),
            time_slices,
        }
    }

    fn value(&self, key: Key) -> Option<Value> {
        key.kind.parse(self.get(key.name)?).ok()
    }

    fn flag(&self, key: Key) -> bool {
        self.value(key) == Some(Value::Flag(true))
    }

    fn whole(&self, key: Key) -> Option<i64> {
        match self.value(key)? {
            Value::Whole(number) => Some(number),
            _ => None,
        }
    }
}

/// The settings of one query, with every fallback between keys resolved.
#[derive(Clone, Debug)]
pub struct Tuning {
    pub slots: usize,
    pub partitions: usize,
    pub adaptive: bool,
    pub balance: bool,
    pub coalesce: bool,
    pub skew_join: bool,
    pub skew_factor: f64,
    pub skew_threshold: u64,
    pub advisory_bytes: u64,
    pub min_partition_bytes: u64,
    pub min_partitions: u64,
    /// `None` when broadcasting is off.
    pub broadcast_bytes: Option<u64>,
    /// Whether a larger side may be broadcast too, where the memory allows. A threshold that was set forbids it.
    pub shares_large_sides: bool,
    pub min_task_rows: u64,
    pub file_task_bytes: u64,
    pub file_open_cost: Option<u64>,
    pub file_min_tasks: Option<u64>,
    pub time_slices: TimeSlices,
}

/// What makes a task stop early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeSlices {
    Off,
    Measured,
    /// Each task stops at a row drawn from the seed, which shows whether a result depends on where tasks end.
    Drawn {
        seed: u64,
    },
}

/// The entries of a `spark-defaults.conf`, in file order.
pub fn parse_properties(text: &str) -> Result<Vec<(String, String)>, NotProperties> {
    let mut entries = Vec::new();
    PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8).read_into(|key, value| {
        entries.push((key, value.trim().to_owned()));
    })?;
    Ok(entries)
}

fn find(name: &str) -> Option<&'static Key> {
    keys::ALL.iter().find(|key| key.name == name)
}

/// The known key that is most like this one, and by how many letters they differ.
fn nearest(name: &str) -> Option<(usize, &'static str)> {
    let lower: String = name.chars().take(200).map(|letter| letter.to_ascii_lowercase()).collect();
    keys::ALL.iter().map(|key| (strsim::levenshtein(&key.name.to_ascii_lowercase(), &lower), key.name)).min()
}

fn misspelling(name: &str) -> Option<String> {
    let (distance, known) = nearest(name)?;
    let is_suspect = distance <= MAX_SLIP || name.to_ascii_lowercase().starts_with(OUR_NAMESPACE);
    is_suspect.then(|| format!("{name} is not a known setting and has no effect; did you mean {known}?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(entries: &[(&str, &str)]) -> Settings {
        let mut settings = Settings::default();
        for (key, value) in entries {
            settings.set(key, value).unwrap();
        }
        settings
    }

    #[test]
    fn defaults_are_sparks() {
        let tuning = Settings::default().tuning(8);
        assert_eq!((tuning.skew_factor, tuning.skew_threshold, tuning.advisory_bytes), (5.0, 256 << 20, 64 << 20));
        assert_eq!((tuning.partitions, tuning.min_partitions, tuning.broadcast_bytes), (200, 8, Some(10 << 20)));
    }

    #[test]
    fn keys_fall_back_on_each_other() {
        let given = [
            (keys::OLD_ADVISORY.name, "1m"),
            (keys::INITIAL_PARTITIONS.name, "7"),
            (keys::ADAPTIVE_BROADCAST.name, "-1"),
            (keys::SKEW_FACTOR.name, "2d"),
        ];
        let mut settings = settings(&given);
        let on = settings.tuning(2);
        assert_eq!((on.advisory_bytes, on.partitions, on.broadcast_bytes, on.skew_factor), (1 << 20, 7, None, 2.0));
        settings.set(keys::ADAPTIVE.name, " FALSE ").unwrap();
        let off = settings.tuning(2);
        assert_eq!((off.partitions, off.broadcast_bytes), (200, Some(10 << 20)));
        assert!(!off.skew_join && !off.balance && !off.coalesce);
    }

    #[test]
    fn a_bad_value_names_its_key_and_changes_nothing() {
        let mut settings = Settings::default();
        let bad = [(keys::ADAPTIVE, "yes"), (keys::SHUFFLE_PARTITIONS, "auto"), (keys::SKEW_FACTOR, "NaN")];
        for (key, value) in bad.into_iter().chain([(keys::ADVISORY, "0"), (keys::ADVISORY, "1.5g")]) {
            assert!(settings.set(key.name, value).unwrap_err().to_string().contains(key.name));
        }
        assert!(settings.changed().is_empty());
    }

    #[test]
    fn only_likely_slips_get_a_warning() {
        let mut settings = Settings::default();
        let warning = settings.set("spark.sql.adaptive.skewjoin.enable", "true").unwrap().unwrap();
        assert!(warning.ends_with("did you mean spark.sql.adaptive.skewJoin.enabled?"));
        assert_eq!(settings.set("spark.hadoop.fs.s3a.secret.key", "hush").unwrap(), None);
        assert!(settings.changed().is_empty());
    }

    #[test]
    fn a_refused_key_never_holds() {
        let mut settings = Settings::default();
        let refused = [
            ("spark.sql.files.ignoreCorruptFiles", "true", Some("false")),
            ("spark.sql.legacy.setopsPrecedence.enabled", "true", Some("false")),
            ("spark.sql.legacy.followThreeValuedLogicInArrayExists", "false", Some("true")),
            ("spark.sql.binaryOutputStyle", "HEX", None),
            ("spark.sql.ofALaterRelease", "true", None),
        ];
        for (key, value, holding) in refused {
            assert!(settings.set(key, value).unwrap_err().is(&UNSUPPORTED_FEATURE), "{key}");
            assert_eq!(settings.get(key), holding);
        }
        assert!(settings.given().is_empty());
        let slip = settings.set("spark.sql.ansi.enable", "false").unwrap_err();
        assert!(slip.message().ends_with("did you mean spark.sql.ansi.enabled?"));
    }

    #[test]
    fn a_usual_job_is_accepted() {
        let settings = settings(&[
            ("spark.executor.memory", "8g"),
            ("spark.sql.broadcastTimeout", "1200"),
            ("spark.sql.cbo.enabled", "true"),
            ("spark.sql.codegen.wholeStage", "false"),
            ("spark.sql.execution.arrow.pyspark.enabled", "true"),
            ("spark.sql.files.ignoreCorruptFiles", "FALSE"),
            ("spark.sql.hive.convertMetastoreParquet", "false"),
            ("spark.sql.legacy.ofAnotherRelease", "false"),
            ("spark.sql.files.maxPartitionBytes", "64MiB"),
            ("spark.sql.legacy.parquet.int96RebaseModeInRead", "LEGACY"),
        ]);
        assert_eq!(settings.tuning(1).file_task_bytes, 64 << 20);
        assert_eq!(settings.for_parquet()[keys::PARQUET_READ_INT96.name], "LEGACY");
    }

    #[test]
    fn a_default_that_the_rules_may_pass_over_can_be_read() {
        let settings = Settings::default();
        assert_eq!(settings.get(keys::ADVISORY.name), Some("64MB"));
        assert_eq!(settings.get(keys::FILE_OPEN_COST.name), Some("4MB"));
        assert_eq!(settings.tuning(1).file_open_cost, None);
    }

    #[test]
    fn properties_follow_the_jdk_format() {
        let text = "# note\r\nspark.a  1 \r\nspark.b=é#x\nspark.c: long\\\n  er\nother=1\n";
        let entries = parse_properties(text).unwrap();
        let entries: Vec<_> = entries.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        assert_eq!(entries, [("spark.a", "1"), ("spark.b", "é#x"), ("spark.c", "longer"), ("other", "1")]);
    }
}
