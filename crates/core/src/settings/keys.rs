//! Every setting that is obeyed, with its default and the values that it takes.

use crate::units::parse_bytes;

/// Each partition costs every task a few bytes of statistics, so the count has a ceiling.
pub const MAX_PARTITIONS: i64 = 100_000;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Flag,
    Bytes {
        least: i64,
    },
    Count {
        least: i64,
        most: i64,
    },
    Factor,
    Fraction,
    /// One of some words, in any letter case.
    Word(&'static [&'static str]),
    Text,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Flag(bool),
    Whole(i64),
    Real(f64),
    Text(String),
}

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
}

impl Kind {
    pub fn parse(self, text: &str) -> Result<Value, String> {
        let trimmed = text.trim();
        let real = || trimmed.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(trimmed).parse::<f64>().ok();
        let (value, expected) = match self {
            Kind::Flag => (trimmed.to_ascii_lowercase().parse().ok().map(Value::Flag), "true or false".to_owned()),
            Kind::Bytes { least } => {
                (Some(parse_bytes(text)?).filter(|n| *n >= least).map(Value::Whole), format!("at least {least} bytes"))
            }
            Kind::Count { least, most } => (
                trimmed.parse().ok().filter(|n| (least..=most).contains(n)).map(Value::Whole),
                format!("a whole number from {least} to {most}"),
            ),
            Kind::Factor => (real().filter(|x| *x >= 0.0).map(Value::Real), "a number, zero or more".to_owned()),
            Kind::Fraction => {
                (real().filter(|x| *x > 0.0 && *x < 1.0).map(Value::Real), "a number between 0 and 1".to_owned())
            }
            Kind::Word(words) => {
                let word = words.iter().find(|word| word.eq_ignore_ascii_case(trimmed));
                (word.map(|word| Value::Text((*word).to_owned())), format!("one of {}", words.join(", ")))
            }
            Kind::Text => return Ok(Value::Text(trimmed.to_owned())),
        };
        value.ok_or_else(|| format!("expected {expected}"))
    }
}

const FLAG: Kind = Kind::Flag;
const ANY_SIZE: Kind = Kind::Bytes { least: i64::MIN };
const SIZE: Kind = Kind::Bytes { least: 1 };
const PARTITIONS: Kind = Kind::Count { least: 1, most: MAX_PARTITIONS };
const LEGACY_POLICY: Kind = Kind::Word(&["CORRECTED", "LEGACY", "EXCEPTION"]);
/// -1 lifts the limit.
const LIMIT: Kind = Kind::Count { least: -1, most: i32::MAX as i64 };
const CODEC: Kind = Kind::Word(&["none", "uncompressed", "snappy", "gzip", "brotli", "lz4", "lz4_raw", "zstd"]);
const TIMESTAMPS: Kind = Kind::Word(&["INT96", "TIMESTAMP_MICROS", "TIMESTAMP_MILLIS"]);

macro_rules! keys {
    (used { $($constant:ident: $name:literal, $kind:expr, $default:expr;)* }
     checked { $($other:literal, $other_kind:expr, $other_default:expr;)* }) => {
        $(pub const $constant: Key = Key { name: $name, kind: $kind, default: $default };)*
        pub const ALL: &[Key] = &[$($constant,)* $(Key { name: $other, kind: $other_kind, default: $other_default },)*];
    };
}

keys! {
    used {
        ADAPTIVE: "spark.sql.adaptive.enabled", FLAG, Some("true");
        SKEW_JOIN: "spark.sql.adaptive.skewJoin.enabled", FLAG, Some("true");
        SKEW_FACTOR: "spark.sql.adaptive.skewJoin.skewedPartitionFactor", Kind::Factor, Some("5.0");
        SKEW_THRESHOLD: "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes", ANY_SIZE, Some("256MB");
        ADVISORY: "spark.sql.adaptive.advisoryPartitionSizeInBytes", SIZE, Some("64MB");
        OLD_ADVISORY: "spark.sql.adaptive.shuffle.targetPostShuffleInputSize", SIZE, Some("64MB");
        COALESCE: "spark.sql.adaptive.coalescePartitions.enabled", FLAG, Some("true");
        PARALLELISM_FIRST: "spark.sql.adaptive.coalescePartitions.parallelismFirst", FLAG, Some("true");
        MIN_PARTITION_SIZE: "spark.sql.adaptive.coalescePartitions.minPartitionSize", SIZE, Some("1MB");
        MIN_PARTITION_NUM: "spark.sql.adaptive.coalescePartitions.minPartitionNum", PARTITIONS, None;
        INITIAL_PARTITIONS: "spark.sql.adaptive.coalescePartitions.initialPartitionNum", PARTITIONS, None;
        ADAPTIVE_BROADCAST: "spark.sql.adaptive.autoBroadcastJoinThreshold", ANY_SIZE, None;
        BROADCAST: "spark.sql.autoBroadcastJoinThreshold", ANY_SIZE, Some("10MB");
        SHUFFLE_PARTITIONS: "spark.sql.shuffle.partitions", PARTITIONS, Some("200");
        FILE_TASK_BYTES: "spark.sql.files.maxPartitionBytes", SIZE, Some("128MB");
        FILE_ROWS: "spark.sql.files.maxRecordsPerFile", Kind::Count { least: i64::MIN, most: i64::MAX }, Some("0");
        DEFAULT_FORMAT: "spark.sql.sources.default", Kind::Text, Some("parquet");
        OVERWRITE_MODE: "spark.sql.sources.partitionOverwriteMode", Kind::Word(&["STATIC", "DYNAMIC"]), Some("STATIC");
        PARTITION_TYPES: "spark.sql.sources.partitionColumnTypeInference.enabled", FLAG, Some("true");
        MARKS_SUCCESS: "spark.hadoop.mapreduce.fileoutputcommitter.marksuccessfuljobs", FLAG, Some("true");
        FILE_OPEN_COST: "spark.sql.files.openCostInBytes", Kind::Bytes { least: 0 }, Some("4MB");
        FILE_MIN_TASKS: "spark.sql.files.minPartitionNum", PARTITIONS, None;
        CORRUPT_COLUMN: "spark.sql.columnNameOfCorruptRecord", Kind::Text, Some("_corrupt_record");
        CSV_PRUNING: "spark.sql.csv.parser.columnPruning.enabled", FLAG, Some("true");
        JSON_OMITS_NULLS: "spark.sql.jsonGenerator.ignoreNullFields", FLAG, Some("true");
        TIME_ZONE: "spark.sql.session.timeZone", Kind::Text, None;
        PARQUET_MERGE: "spark.sql.parquet.mergeSchema", FLAG, Some("false");
        ORC_MERGE: "spark.sql.orc.mergeSchema", FLAG, Some("false");
        ORC_CODEC: "spark.sql.orc.compression.codec", Kind::Text, Some("zstd");
        AVRO_CODEC: "spark.sql.avro.compression.codec", Kind::Text, Some("snappy");
        AVRO_READ_DATES: "spark.sql.avro.datetimeRebaseModeInRead", LEGACY_POLICY, Some("CORRECTED");
        PARQUET_BINARY_AS_STRING: "spark.sql.parquet.binaryAsString", FLAG, Some("false");
        PARQUET_INFER_NTZ: "spark.sql.parquet.inferTimestampNTZ.enabled", FLAG, Some("true");
        PARQUET_INT96_CONVERSION: "spark.sql.parquet.int96TimestampConversion", FLAG, Some("false");
        PARQUET_NANOS_AS_LONG: "spark.sql.legacy.parquet.nanosAsLong", FLAG, Some("false");
        PARQUET_FIELD_IDS: "spark.sql.parquet.fieldId.read.enabled", FLAG, Some("false");
        PARQUET_READ_DATES: "spark.sql.parquet.datetimeRebaseModeInRead", LEGACY_POLICY, Some("CORRECTED");
        PARQUET_READ_INT96: "spark.sql.parquet.int96RebaseModeInRead", LEGACY_POLICY, Some("CORRECTED");
        PARQUET_WRITE_DATES: "spark.sql.parquet.datetimeRebaseModeInWrite", LEGACY_POLICY, Some("CORRECTED");
        PARQUET_WRITE_INT96: "spark.sql.parquet.int96RebaseModeInWrite", LEGACY_POLICY, Some("CORRECTED");
        PARQUET_CODEC: "spark.sql.parquet.compression.codec", CODEC, Some("snappy");
        PARQUET_TIMESTAMPS: "spark.sql.parquet.outputTimestampType", TIMESTAMPS, Some("INT96");
        PARQUET_LEGACY_FORMAT: "spark.sql.parquet.writeLegacyFormat", FLAG, Some("false");
        VARIABLES: "spark.sql.variable.substitute", FLAG, Some("true");
        WAREHOUSE: "spark.sql.warehouse.dir", Kind::Text, Some("spark-warehouse");
        DEFAULT_CATALOG: "spark.sql.defaultCatalog", Kind::Text, Some("spark_catalog");
        ANSI: "spark.sql.ansi.enabled", FLAG, Some("true");
        CASE_SENSITIVE: "spark.sql.caseSensitive", FLAG, Some("false");
        TIMESTAMP_TYPE: "spark.sql.timestampType", Kind::Word(&["TIMESTAMP_LTZ", "TIMESTAMP_NTZ"]), Some("TIMESTAMP_LTZ");
        DOUBLE_QUOTES: "spark.sql.ansi.doubleQuotedIdentifiers", FLAG, Some("false");
        BACKSLASHES: "spark.sql.parser.escapedStringLiterals", FLAG, Some("false");
        PRECISION_LOSS: "spark.sql.decimalOperations.allowPrecisionLoss", FLAG, Some("true");
        MAP_KEYS: "spark.sql.mapKeyDedupPolicy", Kind::Word(&["EXCEPTION", "LAST_WIN"]), Some("EXCEPTION");
        SIZE_OF_NULL: "spark.sql.legacy.sizeOfNull", FLAG, Some("true");
        CONCAT_AS_STRING: "spark.sql.function.concatBinaryAsString", FLAG, Some("false");
        ELT_AS_STRING: "spark.sql.function.eltOutputAsString", FLAG, Some("false");
        TIME_PARSER: "spark.sql.legacy.timeParserPolicy", LEGACY_POLICY, Some("CORRECTED");
        STORE_ASSIGNMENT: "spark.sql.storeAssignmentPolicy", Kind::Word(&["ANSI", "LEGACY", "STRICT"]), Some("ANSI");
        ORDER_BY_ORDINAL: "spark.sql.orderByOrdinal", FLAG, Some("true");
        GROUP_BY_ORDINAL: "spark.sql.groupByOrdinal", FLAG, Some("true");
        GROUP_BY_ALIASES: "spark.sql.groupByAliases", FLAG, Some("true");
        RECURSION_LEVELS: "spark.sql.cteRecursionLevelLimit", LIMIT, Some("100");
        RECURSION_ROWS: "spark.sql.cteRecursionRowLimit", LIMIT, Some("1000000");
        SLOTS: "unskew.slots", Kind::Count { least: 1, most: 10_000 }, None;
        BALANCE: "unskew.balance.enabled", FLAG, Some("true");
        MIN_TASK_ROWS: "unskew.balance.minTaskRows", Kind::Count { least: 1, most: i64::MAX }, Some("32768");
        TIME_SLICES: "unskew.balance.timeSlices.enabled", FLAG, Some("true");
        SLICE_SEED: "unskew.balance.timeSlices.seed", Kind::Count { least: 0, most: i64::MAX }, None;
    }
    // Real Spark keys that steer machinery which this engine does not need. A bad value is still an error, as in Spark.
    checked {
        "spark.sql.adaptive.forceOptimizeSkewedJoin", FLAG, Some("false");
        "spark.sql.adaptive.optimizeSkewsInRebalancePartitions.enabled", FLAG, Some("true");
        "spark.sql.adaptive.rebalancePartitionsSmallPartitionFactor", Kind::Fraction, Some("0.2");
        "spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold", ANY_SIZE, Some("0");
        "spark.sql.adaptive.nonEmptyPartitionRatioForBroadcastJoin", Kind::Factor, Some("0.2");
        "spark.sql.adaptive.localShuffleReader.enabled", FLAG, Some("true");
        "spark.sql.adaptive.fetchShuffleBlocksInBatch", FLAG, Some("true");
        "spark.sql.adaptive.applyFinalStageShuffleOptimizations", FLAG, Some("true");
        "spark.sql.adaptive.forceApply", FLAG, Some("false");
        "spark.sql.adaptive.optimizer.excludedRules", Kind::Text, None;
        "spark.sql.adaptive.customCostEvaluatorClass", Kind::Text, None;
        "spark.sql.adaptive.logLevel", Kind::Text, Some("debug");
    }
}

/// The name under which a key is kept. Spark 3.0 and 3.1 had `legacy` in four that jobs still set.
pub fn current_name(name: &str) -> &str {
    let rest = name.strip_prefix("spark.sql.legacy.");
    let renamed = [PARQUET_READ_DATES, PARQUET_READ_INT96, PARQUET_WRITE_DATES, PARQUET_WRITE_INT96];
    renamed.iter().find(|key| key.name.strip_prefix("spark.sql.") == rest).map_or(name, |key| key.name)
}
