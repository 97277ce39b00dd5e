//! Who may read the page and cancel through it.
//!
//! Any site that the user has open can make the browser send requests to loopback, so being local proves nothing.

use std::net::IpAddr;

use axum::http::header::{AUTHORIZATION, AsHeaderName, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use subtle::ConstantTimeEq;

/// The answer to a request that must not be served.
pub fn refusal(method: &Method, headers: &HeaderMap, token: Option<&str>) -> Option<Response> {
    if is_from_other_site(headers) && !is_followed_link(method, headers) {
        return Some((StatusCode::FORBIDDEN, "other sites may not use this page\n").into_response());
    }
    match token {
        Some(token) if !has_token(headers, token) => {
            let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="unskew", charset="UTF-8""#)];
            let advice = "give the server's token as the password, with any user name\n";
            Some((StatusCode::UNAUTHORIZED, challenge, advice).into_response())
        }
        None if !has_fixed_host(headers) => {
            let advice = "without a --token, this page answers only under an IP address or localhost\n";
            Some((StatusCode::FORBIDDEN, advice).into_response())
        }
        _ => None,
    }
}

fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// A program that is no browser sends neither header.
fn is_from_other_site(headers: &HeaderMap) -> bool {
    if let Some(site) = header(headers, "sec-fetch-site") {
        return !matches!(site, "same-origin" | "none");
    }
    let Some(origin) = header(headers, ORIGIN) else { return false };
    origin.split_once("://").is_none_or(|(_, host)| Some(host) != header(headers, HOST))
}

/// It opens the page for the user, and shows the linking site nothing.
fn is_followed_link(method: &Method, headers: &HeaderMap) -> bool {
    method == Method::GET && header(headers, "sec-fetch-dest") == Some("document")
}

/// A site can point its own name at 127.0.0.1, and the browser then takes this page for a part of that site.
fn has_fixed_host(headers: &HeaderMap) -> bool {
    let Some(authority) = header(headers, HOST).and_then(|host| host.parse::<Authority>().ok()) else { return false };
    let host = authority.host();
    host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

/// A browser keeps a password for one port, whereas it would send a cookie to every server on the machine.
fn has_token(headers: &HeaderMap, token: &str) -> bool {
    let given = match header(headers, AUTHORIZATION).and_then(|value| value.split_once(' ')) {
        Some((scheme, given)) if scheme.eq_ignore_ascii_case("bearer") => Some(given.as_bytes().to_vec()),
        Some((scheme, pair)) if scheme.eq_ignore_ascii_case("basic") => password(pair),
        _ => None,
    };
    given.is_some_and(|given| given.ct_eq(token.as_bytes()).into())
}

fn password(encoded: &str) -> Option<Vec<u8>> {
    let pair = BASE64_STANDARD.decode(encoded).ok()?;
    pair.splitn(2, |byte| *byte == b':').nth(1).map(<[u8]>::to_vec)
}
