//! The parts of PySpark that the Connect client refuses by itself, or sends as a message that `serve` refuses.

use crate::ways_round::{JVM_FUNCTION, RDD, STREAMING, TEXT_FOR_TYPE};

pub struct Refusal {
    pub message: String,
    pub way_round: &'static str,
}

pub const MASTER: &str = "Remove it. SPARK_REMOTE says where the job runs, and the client refuses to have both.";
const NO_CONTEXT: &str = "Use the SparkSession alone: `SparkSession.builder.getOrCreate()`.";
const NO_JVM: &str = "There is no JVM. Use the public API, or a Python library for files and stores.";
const ML: &str = "Prepare the data here, and train on Spark or with a Python library.";

/// By a module or a class, with all that lies within it.
const IMPORTS: [(&[&str], &str, &str); 10] = [
    (
        &[
            "pyspark.SparkContext",
            "pyspark.context",
            "pyspark.SparkFiles",
            "pyspark.files",
            "pyspark.Broadcast",
            "pyspark.broadcast",
        ],
        "the Connect client has no SparkContext, nor what belongs to one",
        "Remove the import.",
    ),
    (&["pyspark.RDD", "pyspark.rdd"], "the Connect client has no RDDs", RDD),
    (&["pyspark.ml", "pyspark.mllib"], "Spark's machine learning is not supported", ML),
    (&["pyspark.streaming", "pyspark.sql.streaming"], "streaming is not supported", STREAMING),
    (
        &["pyspark.sql.datasource"],
        "Python data sources are not supported",
        "Read the data in Python, and pass it to `createDataFrame` or write it as Parquet.",
    ),
    (
        &["pyspark.pipelines", "dlt"],
        "declarative pipelines are not supported",
        "Write each table from an ordinary script.",
    ),
    (&["pyspark.sql.types.UserDefinedType", "pyspark.sql.types.TimeType"], "this type is not supported", TEXT_FOR_TYPE),
    (
        &["delta.tables", "delta.DeltaTable"],
        "the class DeltaTable needs Delta's own server",
        "Use SQL's MERGE, UPDATE and DELETE, or `df.mergeInto`.",
    ),
    (
        &["awsglue"],
        "AWS Glue's library needs a JVM",
        "Use a SparkSession and DataFrames in place of GlueContext and DynamicFrames.",
    ),
    (
        &["graphframes", "pydeequ", "sparknlp", "sedona", "synapse.ml"],
        "this library needs a JVM",
        "Keep this step on Spark.",
    ),
];

/// An attribute, an earlier link of its chain that tells it from others of that name, and the way round.
const ATTRIBUTES: [(&[&str], Option<&str>, &str); 16] = [
    (&["TimeType", "UserDefinedType"], Some("pyspark"), TEXT_FOR_TYPE),
    (&["master"], Some("builder"), MASTER),
    (&["setMaster"], None, MASTER),
    (&["rdd", "toJavaRDD"], None, RDD),
    (&["_jvm", "_jsc", "_jdf", "_jc", "_jconf", "_jsparkSession", "_gateway"], None, NO_JVM),
    (&["readStream", "writeStream", "withWatermark", "dropDuplicatesWithinWatermark"], None, STREAMING),
    (&["applyInPandasWithState", "transformWithState", "transformWithStateInPandas"], None, STREAMING),
    (&["streams"], Some("spark"), STREAMING),
    (&["registerJavaFunction", "registerJavaUDAF"], None, JVM_FUNCTION),
    (&["dataSource"], Some("spark"), "Read the data in Python, and pass it to `createDataFrame`."),
    (&["sameSemantics", "semanticHash"], None, "Compare the rows, with `exceptAll`."),
    (&["nearestByJoin"], None, "Join, and keep each row's nearest with `row_number`."),
    (&["changes"], Some("read"), "Read two versions of the table, and compare them with `exceptAll`."),
    (&["fs", "widgets", "secrets", "notebook"], Some("dbutils"), "Use Python's own files, arguments and environment."),
    (&["newAPIHadoopRDD", "newAPIHadoopFile"], None, "Use `spark.read`."),
    (&["withResources"], None, "Remove it. Resources are flags of `unskew serve`."),
];

const CONTEXTS: [&str; 5] = ["sparkContext", "SparkContext", "_sc", "SQLContext", "HiveContext"];

/// For what is asked of a SparkContext.
const CONTEXT_METHODS: [(&[&str], &str); 11] = [
    (&["setLogLevel"], "Remove the line. The server has `--log-level`."),
    (&["setCheckpointDir"], "Remove the line. `checkpoint()` needs no folder."),
    (&["parallelize", "emptyRDD", "range"], "Use `spark.createDataFrame` or `spark.range`."),
    (&["textFile", "wholeTextFiles"], "Use `spark.read.text`."),
    (&["broadcast"], "Use the value itself in the Python function, or join with `F.broadcast(df)`."),
    (&["accumulator"], "Count with `df.observe`, or with an aggregate."),
    (&["getConf", "version"], "Use `spark.conf.get` or `spark.version`."),
    (&["appName", "applicationId", "defaultParallelism"], "Use a constant, or `spark.session_id` for an id."),
    (
        &["setJobGroup", "setJobDescription", "setLocalProperty", "cancelJobGroup"],
        "Use `spark.addTag` and `spark.interruptTag`.",
    ),
    (&["addPyFile", "addFile"], "Use `spark.addArtifacts` with `pyfile=True` or `file=True`."),
    (&["_jsc", "hadoopConfiguration"], "Set `spark.hadoop.*` keys with `spark.conf.set`."),
];

/// Those of `pyspark.sql.functions` that the client turns into something else than a call of their name.
const CLIENT_FUNCTIONS: [&str; 37] = [
    "approxCountDistinct",
    "arrow_udf",
    "arrow_udtf",
    "asc",
    "asc_nulls_first",
    "asc_nulls_last",
    "bitwiseNOT",
    "bitwise_not",
    "broadcast",
    "bucket",
    "call_function",
    "call_udf",
    "col",
    "column",
    "countDistinct",
    "count_distinct",
    "create_map",
    "days",
    "desc",
    "desc_nulls_first",
    "desc_nulls_last",
    "expr",
    "hours",
    "listagg_distinct",
    "lit",
    "months",
    "negate",
    "pandas_udf",
    "string_agg_distinct",
    "sumDistinct",
    "sum_distinct",
    "toDegrees",
    "toRadians",
    "udf",
    "udtf",
    "when",
    "years",
];

pub fn is_client_function(name: &str) -> bool {
    CLIENT_FUNCTIONS.contains(&name)
}

pub fn is_within(name: &str, module: &str) -> bool {
    name.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub fn of_import(name: &str) -> Option<Refusal> {
    let (_, cause, way_round) = IMPORTS.iter().find(|(modules, ..)| modules.iter().any(|it| is_within(name, it)))?;
    Some(Refusal { message: (*cause).to_owned(), way_round })
}

pub fn of_attribute(name: &str, before: &[String], is_continued: bool) -> Option<Refusal> {
    let is_context = |name: &str| CONTEXTS.contains(&name);
    if let Some(context) = before.iter().position(|link| is_context(link)) {
        // What follows the first method has no way round of its own.
        let links = before[context + 1..].iter().filter(|link| *link != "getOrCreate");
        return (links.count() == 0).then(|| of_context(Some(name)));
    }
    if is_context(name) {
        return (!is_continued).then(|| of_context(None));
    }
    let fits = |needed: &Option<&str>| {
        needed.is_none_or(|needed| before.iter().any(|link| link == needed) || is_session(needed, before))
    };
    let (.., way_round) = ATTRIBUTES.iter().find(|(names, needed, _)| names.contains(&name) && fits(needed))?;
    Some(Refusal { message: format!("`.{name}` is not supported"), way_round })
}

/// A variable named `spark` has been followed to the call that made it.
fn is_session(needed: &str, before: &[String]) -> bool {
    needed == "spark" && before.last().is_some_and(|last| last == "getOrCreate")
}

pub fn of_class(name: &str) -> Option<Refusal> {
    CONTEXTS.contains(&name).then(|| of_context(None))
}

/// For a name that the script calls, and neither defines nor imports.
pub fn of_global(name: &str) -> Option<Refusal> {
    let message = format!("`{name}` exists only in a Databricks notebook");
    ["display", "displayHTML"].contains(&name).then_some(Refusal { message, way_round: "Use `df.show()` or `print`." })
}

fn of_context(method: Option<&str>) -> Refusal {
    let known = method.and_then(|method| CONTEXT_METHODS.iter().find(|(methods, _)| methods.contains(&method)));
    let message = match method {
        Some(method) => format!("Spark Connect has no SparkContext, and so no `{method}`"),
        None => "Spark Connect has no SparkContext".to_owned(),
    };
    Refusal { message, way_round: known.map_or(NO_CONTEXT, |(_, way_round)| way_round) }
}
