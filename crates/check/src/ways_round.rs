//! What to do about a function, a format or a statement that has been refused. Nothing here decides what is refused.

use unskew_plan::Error;

const PYTHON_FUNCTION: &str = "Write it as a Python function, and register that with `spark.udf.register`.";
const UPKEEP: &str = "Leave the table's upkeep to another engine, which can work on the same table.";
pub const SETTING: &str = "Remove the setting, or give it the value named, and compare the job's output with Spark's.";
pub const CATALOG: &str = "Reach these tables through a catalog of the type rest or hadoop, or by their paths.";
pub const TEXT_FOR_TYPE: &str = "Keep such values as strings or numbers.";
pub const STREAMING: &str = "Keep the stream on Spark, or run it as a batch job on a schedule.";
pub const JVM_FUNCTION: &str = "There is no JVM. Rewrite it with built-in functions, or as a Python function.";
pub const STORE: &str = "Use a path in S3, Google Cloud Storage or Azure, or a folder that every machine has mounted.";
pub const RDD: &str = "Use DataFrame methods, and `mapInPandas` or a Python function for code that works on rows.";

/// Spark's own functions that we may lack, by their names or, before a `*`, by how those start.
const FUNCTIONS: [(&[&str], &str); 12] = [
    (
        &["from_xml", "to_xml", "schema_of_xml"],
        "Read single values with `xpath_string`, or parse the XML in a Python function.",
    ),
    (
        &["from_avro", "to_avro", "schema_of_avro", "from_protobuf", "to_protobuf"],
        "Decode or encode the bytes in a Python function.",
    ),
    (&["reflect", "try_reflect", "java_method"], JVM_FUNCTION),
    (&["sentences"], "Use `split` or `regexp_extract_all`."),
    (&["approx_top_k*", "count_min_sketch"], "Count with GROUP BY, and keep the greatest with ORDER BY and LIMIT."),
    (&["collate"], "Compare `lower(x)` where case must not matter."),
    (
        &["current_time", "make_time", "to_time", "try_to_time", "time_*"],
        "There is no type TIME. Use a timestamp, or seconds since midnight.",
    ),
    (&["st_*"], "There are no spatial types. Keep WKB as binary, and work on it in a Python function."),
    (&["timestamp_nanos", "unix_nanos"], "Timestamps hold microseconds. Use `timestamp_micros` or `unix_micros`."),
    (&["current_path"], "Use `current_catalog()` and `current_database()`."),
    (&["unwrap_udt"], "There are no user-defined types. Keep the value as a struct."),
    (&["input_file_block_start", "input_file_block_length"], "Use `input_file_name()`."),
];

/// By a word of the statement, for the refusals that have a way round of their own.
const STATEMENTS: [(&[&str], &str); 13] = [
    (&["optimize"], UPKEEP),
    (&["vacuum"], UPKEEP),
    (&["restore"], UPKEEP),
    (&["call"], UPKEEP),
    (&["add", "jar"], JVM_FUNCTION),
    (&["create", "function"], "Write its expression where it is called, or register a Python function under its name."),
    (&["load", "data"], "Use INSERT INTO the table SELECT * FROM parquet.`path`, or the like for another format."),
    (&["transform", "using"], "Use `mapInPandas`, or a Python function."),
    (&["collate"], "Compare `lower(x)` where case must not matter."),
    (&["tablesample"], "Use TABLESAMPLE (n PERCENT), or a filter such as `pmod(hash(key), 10) = 0`."),
    (&["row", "format"], "Declare the table USING csv, with the delimiter in OPTIONS."),
    (&["grant"], "Remove it. Access is that of the files and buckets."),
    (&["begin"], "Move the control flow into a Python script that calls `spark.sql`."),
];

/// `None` unless it is known to be one of Spark's own.
pub fn of_built_in(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let fits = |pattern: &&str| pattern.strip_suffix('*').map_or(*pattern == name, |start| name.starts_with(start));
    FUNCTIONS.iter().find(|(names, _)| names.iter().any(fits)).map(|(_, way)| *way)
}

pub fn of_function(name: &str) -> &'static str {
    of_built_in(name).unwrap_or(PYTHON_FUNCTION)
}

pub fn of_format(name: &str) -> &'static str {
    match name.to_lowercase().as_str() {
        "jdbc" | "postgresql" | "mysql" | "sqlserver" => {
            "Exchange Parquet files with the database, or pass a small table through pandas."
        }
        "hive" => "Declare the table USING parquet, orc or csv, with the LOCATION of its files.",
        "kafka" | "rate" | "socket" | "console" | "memory" => STREAMING,
        "noop" => "Call `count()`, or write Parquet to a scratch folder.",
        _ => "Convert the data to or from Parquet in a step of its own.",
    }
}

pub fn of_statement(sql: &str, error: &Error) -> &'static str {
    if unskew_session::is_about_setting(error) {
        return SETTING;
    }
    let words = unskew_sql::written::words(sql).unwrap_or_default();
    let known = STATEMENTS.iter().find(|(needed, _)| needed.iter().all(|word| words.iter().any(|had| had == word)));
    match known {
        Some((_, way)) if is_refusal(error) => way,
        _ if is_refusal(error) => {
            "Write the statement without it, or keep this step on Spark. docs/sql.md lists what there is."
        }
        _ => "Correct the statement. If Spark accepts it as it is, please report that.",
    }
}

/// Whether Spark can do this and we cannot, as opposed to a mistake in the job.
pub fn is_refusal(error: &Error) -> bool {
    error.condition().name.starts_with("UNSUPPORTED_")
}
