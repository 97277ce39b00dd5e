//! Prints the Python function.
//!
//! Its logic is the fixed text of `templates/`. Names and values reach only the assignments above that, as string
//! literals, and the comments.

use itertools::Itertools;
use sqlparser::ast::{Expr, OrderByExpr};

use crate::salt::notes::Note;
use crate::salt::tree;
use crate::value::{Part, Value};
use crate::{Result, refusal};

pub const JOIN: &str = include_str!("../../../templates/join.py.in");
pub const JOIN_USING: &str = include_str!("../../../templates/join_using.py.in");
pub const JOIN_ON: &str = include_str!("../../../templates/join_on.py.in");
pub const AGGREGATE: &str = include_str!("../../../templates/aggregate.py.in");
pub const TOP: &str = include_str!("../../../templates/top.py.in");
const HELPERS: &str = include_str!("../../../templates/salt.py.in");

pub struct Function {
    /// What `pyspark.sql` must give besides its functions.
    pub imports: &'static str,
    pub signature: &'static str,
    pub documentation: &'static str,
    /// Each variable, and its value in Python.
    pub variables: Vec<(&'static str, String)>,
    pub body: String,
}

impl Function {
    pub fn print(&self, notes: &[Note]) -> String {
        let Self { imports, signature, documentation, variables, body } = self;
        // The imports come first, because a comment in the first two lines can name the file's encoding.
        let mut code = format!("import re\n\nfrom pyspark.sql import {imports}functions as F\n\n\n");
        if notes.is_empty() {
            code += "# No hot key was found, so this function spreads nothing.\n";
        }
        for note in notes {
            code += &format!("# {}\n", note.line());
        }
        code += &format!("def {signature}:\n    \"\"\"{documentation}\n    \"\"\"\n");
        for (name, value) in variables {
            code += &format!("    {name} = {value}\n");
        }
        code + HELPERS + body
    }
}

/// JSON's strings are Python's too.
pub fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub fn flag(is_on: bool) -> String {
    if is_on { "True" } else { "False" }.to_owned()
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", items.into_iter().join(", "))
}

/// A name as it is stored, if the expression is no more than that.
pub fn plain_name(expr: &Expr) -> Option<String> {
    if let Expr::Identifier(name) = expr { Some(name.value.replace("``", "`")) } else { None }
}

fn column(expr: &Expr) -> Result<String> {
    let sql = expr.to_string();
    match tree::path(expr) {
        Some(_) => Ok(format!("F.col({})", string(&sql))),
        None if sql.contains("${") => refusal(format!("Spark would take the `${{` in {sql} for a variable")),
        None => Ok(format!("F.expr({})", string(&sql))),
    }
}

pub fn columns(exprs: &[Expr]) -> Result<String> {
    Ok(list(exprs.iter().map(column).collect::<Result<Vec<_>>>()?))
}

pub fn ordering(key: &OrderByExpr) -> Result<String> {
    let direction = if key.options.asc == Some(false) { "desc" } else { "asc" };
    let nulls = match key.options.nulls_first {
        Some(true) => "_nulls_first",
        Some(false) => "_nulls_last",
        None => "",
    };
    Ok(format!("{}.{direction}{nulls}()", column(&key.expr)?))
}

/// `(["'FR'", None], 40)`: the SQL of each part of a key, and its numbers of salts.
pub fn hot_key(value: &Value, salts: &[u64]) -> Result<String> {
    let part = |(sql, part): (&String, &Part)| match part.is_null() {
        true => "None".to_owned(),
        false => string(sql),
    };
    Ok(format!("({}, {})", list(value.literals()?.iter().zip(&value.0).map(part)), salts.iter().join(", ")))
}

pub fn hot_keys(entries: &[String]) -> String {
    if entries.is_empty() {
        return "[]".to_owned();
    }
    let lines = entries.iter().map(|entry| format!("        {entry},\n")).join("");
    format!("[  # Each key's parts as SQL, and its salts.\n{lines}    ]")
}
