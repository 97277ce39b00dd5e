//! Spark's physical operators and internal expressions, by the names that its plans print.

use crate::ways_round::{JVM_FUNCTION, STREAMING};

pub enum Verdict {
    Runs,
    Refused { what: &'static str, way_round: &'static str },
    Doubtful(&'static str),
    Unknown,
}

/// Each of these three lists holds parts of names.
const STREAMS: [&str; 6] = ["MicroBatch", "Continuous", "StateStore", "Streaming", "EventTimeWatermark", "WithState"];
const TYPED: [&str; 6] =
    ["SerializeFromObject", "MapElements", "MapPartitions", "MapGroups", "AppendColumns", "CoGroup"];
const ORDINARY: [&str; 52] = [
    "AdaptiveSparkPlan",
    "Aggregate",
    "Alter",
    "Analyze",
    "AppendData",
    "AsSelect",
    "Cache",
    "CartesianProduct",
    "Coalesce",
    "CollectMetrics",
    "Columnar",
    "CommandResult",
    "Create",
    "Delete",
    "Describe",
    "Drop",
    "EmptyRelation",
    "Exchange",
    "Expand",
    "Filter",
    "Generate",
    "InMemory",
    "InputAdapter",
    "InsertInto",
    "Join",
    "Limit",
    "Merge",
    "Overwrite",
    "Project",
    "QueryStage",
    "Range",
    "Refresh",
    "Repair",
    "Replace",
    "Reset",
    "Sample",
    "SaveAsV1",
    "SaveIntoDataSource",
    "Scan",
    "Set",
    "Show",
    "ShuffleRead",
    "Sort",
    "Subquery",
    "TakeOrdered",
    "Truncate",
    "Uncache",
    "Union",
    "Update",
    "WholeStageCodegen",
    "Window",
    "Write",
];

/// What the planner writes in place of SQL that we have.
const INTERNAL_FUNCTIONS: [&str; 28] = [
    "ansi_cast",
    "atleastnnonnulls",
    "cast",
    "check_overflow",
    "checkoverflow",
    "currentrow",
    "dynamicpruningexpression",
    "invoke",
    "knownfloatingpointnormalized",
    "knownnotnull",
    "knownnullable",
    "knownnotcontainsnull",
    "lambdafunction",
    "makedecimal",
    "might_contain",
    "bloom_filter_agg",
    "normalizenanandzero",
    "pivotfirst",
    "precisetimestampconversion",
    "promote_precision",
    "specifiedwindowframe",
    "static_invoke",
    "structfield",
    "structtype",
    "toprettystring",
    "try_cast",
    "unscaledvalue",
    "windowspecdefinition",
];
const WORDS: [&str; 12] =
    ["and", "or", "not", "in", "as", "then", "else", "when", "where", "distinct", "like", "gettimestamp"];

pub fn verdict(name: &str) -> Verdict {
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    if name.starts_with("Scan ExistingRDD") {
        Verdict::Doubtful(
            "rows from an RDD, which is fine if they came from `createDataFrame` of local data or from a checkpoint",
        )
    } else if name.starts_with("Scan hive") || name.contains("HiveTable") {
        let way_round = "Declare the table in unskew's catalog: CREATE TABLE ... USING parquet LOCATION '...'.";
        Verdict::Refused { what: "a table of Hive's own formats", way_round }
    } else if name.starts_with("Scan ") || name.starts_with("BatchScan ") {
        // The rest of its name is a table's.
        Verdict::Runs
    } else if has(&STREAMS) {
        Verdict::Refused { what: "streaming", way_round: STREAMING }
    } else if has(&["Python", "Pandas", "Arrow"]) {
        Verdict::Runs
    } else if name == "DeserializeToObject" {
        // Spark infers a CSV file's types so. What a job does with the objects shows as another operator or a stage.
        Verdict::Runs
    } else if has(&TYPED) {
        Verdict::Refused { what: "Scala or Java code on a Dataset's objects", way_round: JVM_FUNCTION }
    } else if has(&["ScriptTransformation"]) {
        Verdict::Refused { what: "TRANSFORM with a script", way_round: "Use `mapInPandas`, or a Python function." }
    } else if has(&["AddJar", "CreateFunction"]) {
        Verdict::Refused { what: "a function from a jar", way_round: JVM_FUNCTION }
    } else if has(&ORDINARY) {
        Verdict::Runs
    } else {
        Verdict::Unknown
    }
}

pub fn is_internal(function: &str) -> bool {
    INTERNAL_FUNCTIONS.contains(&function) || WORDS.contains(&function) || function.ends_with("evaluator")
}

pub fn is_jvm_function(function: &str) -> bool {
    function == "udf"
        || ["hivesimpleudf", "hivegenericud", "hiveudaf", "scalaudaf", "scalaaggregator"]
            .iter()
            .any(|it| function.starts_with(it))
}
