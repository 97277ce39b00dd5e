//! Keys that are legal in a bucket, and that `object_store` would misread or refuse with their whole listing.
//!
//! | Key | Listed as |
//! |---|---|
//! | `out/`, `out_$folder$` | Nothing: these mark a folder |
//! | `t/./a`, `t/../a` | Nothing: no URL can name them, and names that start with a dot are hidden anyway |
//! | `t//a`, or a key with a control character | An escaped name, which requests turn back into the key |
//!
//! The escapes are Unicode noncharacters, which are set aside for use within a program.

use std::borrow::Cow;
use std::sync::LazyLock;

use async_trait::async_trait;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};
use regex::{Captures, Regex};

use super::retry::Lasting;
use super::xml::{element, pattern};

/// Stands before the two hexadecimal digits of a control character.
const CONTROL: char = '\u{FDD0}';
const CONTROL_IN_URL: &str = "%EF%B7%90";
/// Stands for the empty name between two slashes.
const EMPTY: char = '\u{FDD1}';
const EMPTY_IN_URL: &str = "%EF%B7%91";

#[derive(Debug)]
pub struct Names(pub HttpClient);

#[async_trait]
impl HttpService for Names {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let url = request.uri().to_string().replace(CONTROL_IN_URL, "%").replace(EMPTY_IN_URL, "");
        *request.uri_mut() = url.parse().map_err(Lasting::error)?;
        let query = request.uri().query().unwrap_or_default();
        let is_listing = query.split('&').any(|pair| pair == "list-type=2" || pair == "comp=list");

        let response = self.0.execute(request).await?;
        if !is_listing || !response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        let listing = String::from_utf8_lossy(&body);
        check_is_whole(&listing)?;
        Ok(HttpResponse::from_parts(head, tidy(&listing).into_owned().into()))
    }
}

/// `object_store` would take either fault for the end of the listing, and so miss files.
fn check_is_whole(listing: &str) -> Result<(), HttpError> {
    if !listing.contains("ListBucketResult") && !listing.contains("EnumerationResults") {
        return Err(Lasting::error("the answer is not the listing of a bucket; check the endpoint"));
    }
    let is_truncated = element(listing, "IsTruncated").is_some_and(|flag| flag == "true");
    if is_truncated && element(listing, "NextContinuationToken").is_none() {
        return Err(Lasting::error("the listing cannot be continued: the server lacks ListObjectsV2"));
    }
    Ok(())
}

fn tidy(listing: &str) -> Cow<'_, str> {
    static ENTRY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?s)<(Contents|CommonPrefixes|Blob)>.*?</(?:Contents|CommonPrefixes|Blob)>"));
    ENTRY.replace_all(listing, |found: &Captures| tidy_entry(&found[1], &found[0]))
}

fn tidy_entry(kind: &str, entry: &str) -> String {
    let tag = match kind {
        "Contents" => "Key",
        "CommonPrefixes" => "Prefix",
        _ => "Name",
    };
    let Some(key) = element(entry, tag) else { return entry.to_owned() };
    let is_marker = kind != "CommonPrefixes" && (key.ends_with('/') || key.ends_with("_$folder$"));
    if is_marker || key.split('/').any(|name| name == "." || name == "..") {
        return String::new();
    }
    let name = key.strip_suffix('/').unwrap_or(&key);
    let escaped = escaped(name);
    // A request to Azure is signed before it gets here, so an escape could not be undone.
    if escaped == name || kind == "Blob" {
        return entry.to_owned();
    }
    let (before, rest) = entry.split_once(&format!("<{tag}>")).unwrap_or_default();
    let (_, after) = rest.split_once(&format!("</{tag}>")).unwrap_or_default();
    format!("{before}<{tag}>{}</{tag}>{after}", quick_xml::escape::escape(escaped))
}

fn escaped(key: &str) -> String {
    let names: Vec<String> = key.split('/').map(escaped_name).collect();
    names.join("/")
}

/// One name between slashes, as `object_store` takes it.
pub fn escaped_name(name: &str) -> String {
    if name.is_empty() {
        return EMPTY.to_string();
    }
    let mut escaped = String::with_capacity(name.len());
    for character in name.chars() {
        if character.is_ascii_control() {
            escaped += &format!("{CONTROL}{:02X}", character as u32);
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Whether this is what lies between two slashes in a row.
pub fn is_empty_name(name: &str) -> bool {
    name.chars().eq([EMPTY])
}

pub fn is_escaped(text: &str) -> bool {
    text.contains([CONTROL, EMPTY])
}

/// The key that a listed name stands for.
pub fn unescaped(name: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern("\u{FDD0}([0-7][0-9A-F])|\u{FDD1}"));
    ESCAPE.replace_all(name, |found: &Captures| {
        let code = found.get(1).and_then(|digits| u8::from_str_radix(digits.as_str(), 16).ok());
        code.map(|code| char::from(code).to_string()).unwrap_or_default()
    })
}

#[cfg(test)]
mod tests {
    use object_store::path::Path;

    use super::super::xml::elements;
    use super::*;

    #[test]
    fn every_listed_key_is_a_path_that_leads_back_to_it() {
        let keys = ["t/", "t/a&amp;b", "t//c", "/d", "t/e&#9;f", "t/./g", "t/h_$folder$", "t/i//"];
        let listing: String = keys.iter().map(|key| format!("<Contents><Key>{key}</Key></Contents>")).collect();
        let tidied = tidy(&listing);
        let paths = elements(&tidied, "Contents").into_iter().map(|entry| Path::parse(element(entry, "Key").unwrap()));
        let found: Vec<String> = paths.map(|path| unescaped(path.unwrap().as_ref()).into_owned()).collect();
        assert_eq!(found, ["t/a&b", "t//c", "/d", "t/e\tf"]);
    }
}
