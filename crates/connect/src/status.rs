//! An error as the exception that PySpark users catch.
//!
//! The gRPC status holds the class, the condition and the start of the message. The client then asks for the details:
//! the whole message, and the place in the query.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};
use unskew_plan::{Class, Error, Position, Span};

use crate::proto::fetch_error_details_response::query_context::ContextType;
use crate::proto::fetch_error_details_response::{self as wire, QueryContext, SparkThrowable};

/// The message travels twice in the trailers, which clients limit to 8 KiB.
const MAX_MESSAGE_BYTES: usize = 1200;

/// The JVM's class, and those of its ancestors that clients know.
fn hierarchy(class: Class) -> &'static [&'static str] {
    const ANALYSIS: &str = "org.apache.spark.sql.AnalysisException";
    const ILLEGAL_ARGUMENT: &str = "java.lang.IllegalArgumentException";
    match class {
        Class::Parse => &["org.apache.spark.sql.catalyst.parser.ParseException", ANALYSIS],
        Class::Analysis => &[ANALYSIS],
        Class::Arithmetic => &["java.lang.ArithmeticException"],
        Class::NumberFormat => &["java.lang.NumberFormatException", ILLEGAL_ARGUMENT],
        Class::DateTime => &["java.time.DateTimeException"],
        Class::ArrayIndexOutOfBounds => &["java.lang.ArrayIndexOutOfBoundsException"],
        Class::IllegalArgument => &[ILLEGAL_ARGUMENT],
        Class::NoSuchElement => &["org.apache.spark.SparkNoSuchElementException"],
        Class::UnsupportedOperation => &["java.lang.UnsupportedOperationException"],
        Class::Runtime => &["org.apache.spark.SparkRuntimeException"],
        Class::Upgrade => &["org.apache.spark.SparkUpgradeException"],
        Class::Python => &["org.apache.spark.api.python.PythonException"],
        Class::Spark => &["org.apache.spark.SparkException"],
    }
}

/// The code is never UNAVAILABLE, which clients retry.
pub fn status(error: &Error, details_id: Option<String>) -> Status {
    let condition = error.condition();
    let classes = hierarchy(condition.class);
    let mut metadata = HashMap::from([("classes".to_owned(), serde_json::json!(classes).to_string())]);
    if !condition.name.is_empty() {
        metadata.insert("errorClass".to_owned(), condition.name.to_string());
        metadata.insert("sqlState".to_owned(), condition.sql_state.to_string());
    }
    if let Some(id) = details_id {
        metadata.insert("errorId".to_owned(), id);
    }
    let mut message = error.to_string();
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    let reason = classes.first().copied().unwrap_or_default();
    Status::with_error_details(
        Code::Internal,
        message,
        ErrorDetails::with_error_info(reason, "org.apache.spark", metadata),
    )
}

/// `texts` are the statements and expressions that the failed request held. `scrub` takes secrets out of a quotation.
pub fn details(error: &Error, texts: &[Arc<str>], scrub: impl Fn(&str) -> String) -> wire::Error {
    let condition = error.condition();
    let named = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let throwable = SparkThrowable {
        error_class: named(&condition.name),
        sql_state: named(&condition.sql_state),
        query_contexts: error.position().map(|position| context(position, texts, scrub)).into_iter().collect(),
        ..SparkThrowable::default()
    };
    wire::Error {
        error_type_hierarchy: hierarchy(condition.class).iter().map(ToString::to_string).collect(),
        message: error.to_string(),
        spark_throwable: Some(throwable),
        ..wire::Error::default()
    }
}

fn context(position: &Position, texts: &[Arc<str>], scrub: impl Fn(&str) -> String) -> QueryContext {
    match position {
        Position::Program(site) => QueryContext {
            context_type: ContextType::Dataframe.into(),
            fragment: site.method.clone(),
            call_site: site.place.clone(),
            summary: format!("== DataFrame ==\n\"{}\" was called from\n{}\n", site.method, site.place),
            ..QueryContext::default()
        },
        Position::Sql(span) => {
            // A span does not say which text it is in, so nothing is quoted if several could be meant.
            let candidates = texts.iter().filter_map(|text| quotation(text, span, &scrub));
            let fragment = candidates.unique().exactly_one().unwrap_or_default();
            QueryContext {
                context_type: ContextType::Sql.into(),
                start_index: i32::try_from(span.start).unwrap_or(i32::MAX),
                stop_index: i32::try_from(span.end).unwrap_or(i32::MAX) - 1,
                summary: format!("== SQL (line {}, position {}) ==\n{fragment}\n", span.line, span.column + 1),
                fragment,
                ..QueryContext::default()
            }
        }
    }
}

/// A part of a secret would not be recognised, so a text that holds one is not quoted.
fn quotation(text: &str, span: &Span, scrub: impl Fn(&str) -> String) -> Option<String> {
    let length = span.end.checked_sub(span.start)? as usize;
    let fragment: String = text.chars().skip(span.start as usize).take(length).collect();
    if fragment.chars().count() < length {
        return None;
    }
    Some(if scrub(text) == text { fragment } else { String::new() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conditions::UNRESOLVED_ROUTINE;

    fn fragment(texts: &[&str]) -> String {
        let position = Position::Sql(Span { line: 1, column: 4, start: 4, end: 8 });
        let texts: Vec<Arc<str>> = texts.iter().map(|text| Arc::from(*text)).collect();
        context(&position, &texts, |text| text.replace("hush", "***")).fragment
    }

    #[test]
    fn only_a_certain_and_harmless_fragment_is_quoted() {
        assert_eq!(fragment(&["é + f(x)", "a"]), "f(x)");
        assert_eq!(fragment(&["1 + f(x)", "2 + g(y)"]), "");
        assert_eq!(fragment(&["1 + f(hush)"]), "");
    }

    #[test]
    fn a_status_has_the_condition_and_fits_the_trailers() {
        let status = status(&UNRESOLVED_ROUTINE.error("é".repeat(5000)), None);
        let info = status.get_details_error_info().unwrap();
        assert_eq!(info.metadata["errorClass"], "UNRESOLVED_ROUTINE");
        assert_eq!(info.metadata["sqlState"], "42883");
        assert!(status.message().len() <= MAX_MESSAGE_BYTES);
    }
}
