//! Parsers for the values of flags.

use std::ffi::OsStr;
use std::net::SocketAddr;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, Command};

/// `NAME=VALUE`. It makes its own error, since clap's repeats the text, which may hold a secret.
#[derive(Clone)]
pub struct Pair;

impl TypedValueParser for Pair {
    type Value = (String, String);

    fn parse_ref(&self, command: &Command, flag: Option<&Arg>, text: &OsStr) -> Result<Self::Value, clap::Error> {
        let refusal = |expected: &str| {
            let flag = flag.map(ToString::to_string).unwrap_or_default();
            command
                .clone()
                .error(ErrorKind::ValueValidation, format!("invalid value for '{flag}': expected {expected}"))
        };
        let text = text.to_str().ok_or_else(|| refusal("UTF-8"))?;
        let (name, value) =
            text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or_else(|| refusal("NAME=VALUE"))?;
        Ok((name.trim().to_owned(), value.to_owned()))
    }
}

pub fn size(text: &str) -> Result<u64, String> {
    unskew_core::units::parse_bytes(text).map(|bytes| bytes.max(0) as u64)
}

pub fn scale(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|scale| (0.001..=100.0).contains(scale)).ok_or("expected a number from 0.001 to 100")
}

pub fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| *number > 0.0 && number.is_finite()).ok_or("expected a number above 0")
}

pub fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a number from 0 to 1")
}

pub fn ratio(text: &str) -> Result<f64, &'static str> {
    positive(text).ok().filter(|ratio| *ratio > 1.0).ok_or("expected a number above 1")
}

pub fn milliseconds(text: &str) -> Result<f64, &'static str> {
    let (number, unit) = text.trim().split_at(text.trim().trim_end_matches(char::is_alphabetic).len());
    let units = [("ms", 1.0), ("s", 1e3), ("m", 6e4), ("min", 6e4), ("h", 3.6e6), ("d", 8.64e7)];
    let factor = units
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(unit))
        .ok_or("expected a time such as 90s, 45m or 2h")?
        .1;
    Ok(positive(number.trim())? * factor)
}

/// As it stands in a URL.
pub fn host(text: &str) -> Result<String, String> {
    let is_name =
        !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-_".contains(letter));
    match text.trim_matches(['[', ']']).parse::<std::net::Ipv6Addr>() {
        Ok(address) => Ok(format!("[{address}]")),
        Err(_) if is_name => Ok(text.to_owned()),
        Err(_) => Err("expected a host's name or address, without a port".to_owned()),
    }
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let found =
        std::net::ToSocketAddrs::to_socket_addrs(text).map_err(|error| format!("expected HOST:PORT ({error})"))?;
    found.min().ok_or_else(|| "the host has no address".to_owned())
}
