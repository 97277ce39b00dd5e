//! Single values out of the stores' XML answers, whose elements hold either text or other elements.

use regex::Regex;

/// The contents of each `<name>`, still escaped.
pub fn elements<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    let closing = format!("</{name}>");
    xml.split(&format!("<{name}>")).skip(1).filter_map(|rest| Some(rest.split_once(&closing)?.0)).collect()
}

/// The text of the first `<name>`.
pub fn element(xml: &str, name: &str) -> Option<String> {
    Some(quick_xml::escape::unescape(elements(xml, name).first()?).ok()?.into_owned())
}

#[expect(clippy::expect_used, reason = "the patterns are constants that the tests use")]
pub fn pattern(text: &'static str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}
