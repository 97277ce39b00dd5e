//! The backslashes in JSON strings.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

/// Reads what follows a backslash, and gives its length. The character is `None` for half of a surrogate pair.
pub fn unescape(text: &str) -> Option<(Option<char>, usize)> {
    let unit =
        |digits: Option<&str>| digits?.chars().try_fold(0, |unit, digit| Some(unit * 16 + digit.to_digit(16)? as u16));
    let character = match text.chars().next()? {
        'u' => {
            let first = unit(text.get(1..5))?;
            let second = unit(text.get(7..11).filter(|_| text[5..].starts_with("\\u")));
            let character = char::decode_utf16([first].into_iter().chain(second)).next()?.ok();
            let is_pair = character.is_some_and(|character| character.len_utf16() == 2);
            return Some((character, if is_pair { 11 } else { 5 }));
        }
        'n' => '\n',
        't' => '\t',
        'r' => '\r',
        'b' => '\x08',
        'f' => '\x0c',
        other => other,
    };
    Some((Some(character), character.len_utf8()))
}

/// How characters are written as code points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Escapes {
    /// Control characters, as `\u001f`.
    Lower,
    /// Control characters, as `\u001F`.
    Upper,
    /// Those, and the characters that take two UTF-16 units, such as emoji.
    UpperAndPairs,
    /// Control characters, and all that are not ASCII.
    UpperAndNonAscii,
}

pub fn write_string(out: &mut String, text: &str, escapes: Escapes) {
    let highest = match escapes {
        Escapes::UpperAndNonAscii => 0x7f,
        Escapes::UpperAndPairs => 0xef,
        Escapes::Lower | Escapes::Upper => 0xff,
    };
    let is_special = |byte: u8| byte < b' ' || byte == b'"' || byte == b'\\' || byte > highest;
    out.push('"');
    let mut rest = text;
    while let Some(position) = rest.bytes().position(is_special) {
        out.push_str(&rest[..position]);
        let mut characters = rest[position..].chars();
        match characters.next().unwrap_or_default() {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\n' => out.push_str("\\n"),
            '\t' => out.push_str("\\t"),
            '\r' => out.push_str("\\r"),
            '\x08' => out.push_str("\\b"),
            '\x0c' => out.push_str("\\f"),
            other if escapes == Escapes::Lower => {
                let _ = write!(out, "\\u{:04x}", u32::from(other));
            }
            other => {
                for unit in other.encode_utf16(&mut [0; 2]) {
                    let _ = write!(out, "\\u{unit:04X}");
                }
            }
        }
        rest = characters.as_str();
    }
    out.push_str(rest);
    out.push('"');
}
