//! Bytes in Base32, as in RFC 4648.

use unskew_functions::{Function, check_length, param};
use unskew_plan::{Result, Type};

const DIGITS: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

pub fn functions() -> Vec<Function> {
    vec![
        Function::scalar("to_base32", "Bytes in Base32.")
            .takes([param("bin", Type::Binary)])
            .returns(Type::String)
            .kernel(|inputs| inputs.map1(encode)),
        Function::scalar("from_base32", "The bytes that Base32 stands for. Other characters are passed over.")
            .takes([param("str", Type::String)])
            .returns(Type::Binary)
            .kernel(|inputs| inputs.map1(decode)),
    ]
}

/// Five bytes are eight digits.
fn encode(bytes: &[u8]) -> Result<String> {
    let length = bytes.len().div_ceil(5) * 8;
    check_length(length)?;
    let mut text = String::with_capacity(length);
    for group in bytes.chunks(5) {
        let bits = group.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte)) << (8 * (5 - group.len()));
        let digit = |place: usize| char::from(DIGITS[(bits >> (35 - 5 * place)) as usize % 32]);
        text.extend((0..8).map(|place| if 5 * place < 8 * group.len() { digit(place) } else { '=' }));
    }
    Ok(text)
}

fn decode(text: &str) -> Vec<u8> {
    let values = text.bytes().take_while(|digit| *digit != b'=').filter_map(|digit| match digit.to_ascii_uppercase() {
        letter @ b'A'..=b'Z' => Some(letter - b'A'),
        figure @ b'2'..=b'7' => Some(figure - b'2' + 26),
        _ => None,
    });
    let mut bytes = Vec::with_capacity(text.len() * 5 / 8);
    let mut bits = 0u32;
    let mut spare = 0;
    for value in values {
        bits = bits << 5 | u32::from(value);
        spare += 5;
        if spare >= 8 {
            spare -= 8;
            bytes.push((bits >> spare) as u8);
        }
    }
    // One digit alone in the last group is no byte, but Spark makes one of it.
    if spare == 5 {
        bytes.push((bits >> 2) as u8);
    }
    bytes
}
