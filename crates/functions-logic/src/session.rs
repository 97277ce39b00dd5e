//! What a query can ask about its session and its input.

use std::os::unix::fs::MetadataExt;
use std::{env, fs};

use unskew_functions::{Expr, Function, param};
use unskew_plan::{FileFact, SPARK_VERSION, Type};

pub fn functions() -> Vec<Function> {
    vec![
        Function::scalar("current_schema", "The name of the current database.")
            .aliases(["current_database"])
            .build(|call| Ok(call.semantics.current().1.into()))
            .named(|call| call.as_call("current_schema")),
        Function::scalar("current_catalog", "The name of the current catalog.")
            .build(|call| Ok(call.semantics.current().0.into())),
        Function::scalar("current_user", "The user who runs the driver.")
            .aliases(["user", "session_user"])
            .also_a_name()
            .build(|_| Ok(user_name().as_deref().unwrap_or("unknown").into())),
        Function::scalar("collation", "The name of a string's collation, which is always the binary one.")
            .takes([param("expr", Type::String)])
            .build(|_| Ok("SYSTEM.BUILTIN.UTF8_BINARY".into())),
        Function::scalar("input_file_name", "The URL of the file that the row comes from, or an empty string.")
            .build(|call| call.call("coalesce", [Expr::file_fact(FileFact::Url), "".into()])),
        Function::scalar("version", "The release of Spark whose answers are given, and then unskew's own.")
            .build(|_| Ok(format!("{SPARK_VERSION} unskew-{}", env!("CARGO_PKG_VERSION")).as_str().into())),
    ]
}

fn user_name() -> Option<String> {
    ["SPARK_USER", "USER", "LOGNAME"].into_iter().find_map(|name| env::var(name).ok()).or_else(account_name)
}

/// A container often sets none of the variables.
fn account_name() -> Option<String> {
    let id = fs::metadata("/proc/self").ok()?.uid().to_string();
    let accounts = fs::read_to_string("/etc/passwd").ok()?;
    let account = accounts.lines().find(|account| account.split(':').nth(2) == Some(&id))?;
    account.split(':').next().map(str::to_owned)
}
