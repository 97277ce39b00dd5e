//! Checksums, digests, and the hashes by which Spark places rows.

mod algorithms;
mod iceberg;
mod rows;

use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use unskew_functions::{Accepts, Function, Nulls, param};
use unskew_plan::{Type, fail};

use self::algorithms::{Algorithm, Murmur3, XxHash64};
use self::rows::hash_rows;
use crate::conditions::{HASH_MAP_TYPE, HASH_VARIANT_TYPE};

pub fn functions() -> Vec<Function> {
    vec![
        of_values("hash", Type::Int, "The Murmur3 hash of some values.").kernel(hash_rows::<Murmur3>),
        of_values("xxhash64", Type::BigInt, "The 64-bit xxHash of some values.").kernel(hash_rows::<XxHash64>),
        iceberg::function(),
        of_bytes("crc32", "The CRC-32 checksum.")
            .returns(Type::BigInt)
            .kernel(|inputs| inputs.map1(|bytes| i64::from(crc32fast::hash(bytes)))),
        of_bytes("md5", "The MD5 digest, in hexadecimal.").kernel(|inputs| inputs.map1(digest::<Md5>)),
        of_bytes("sha1", "The SHA-1 digest, in hexadecimal.")
            .aliases(["sha"])
            .kernel(|inputs| inputs.map1(digest::<Sha1>)),
        of_bytes("sha2", "The SHA-2 digest of 224, 256, 384 or 512 bits, in hexadecimal. 0 stands for 256.")
            .takes([param("expr", Type::Binary), param("bitLength", Type::Int)])
            .nulls(Nulls::Always)
            .kernel(|inputs| inputs.map2(sha2)),
    ]
}

pub fn murmur3(bytes: &[u8], seed: i32) -> i32 {
    Murmur3::hash(bytes, seed)
}

fn of_values(name: &'static str, result: Type, summary: &'static str) -> Function {
    Function::scalar(name, summary)
        .takes([param("expr1", Accepts::Any), param("expr2", Accepts::Any).repeated()])
        .nulls(Nulls::Never)
        .build(move |call| {
            let is_map = |part: &Type| matches!(part, Type::Map { .. });
            if call.arguments.iter().any(|value| value.data_type().contains(&is_map)) {
                return fail!(HASH_MAP_TYPE, "`{name}` cannot take a map, whose entries have no order");
            }
            if call.arguments.iter().any(|value| value.data_type().has_variant()) {
                return fail!(HASH_VARIANT_TYPE, "`{name}` cannot take a variant, which has several encodings");
            }
            call.run(result.clone())
        })
}

fn of_bytes(name: &'static str, summary: &'static str) -> Function {
    Function::scalar(name, summary).takes([param("expr", Type::Binary)]).returns(Type::String)
}

fn sha2(bytes: &[u8], bits: i32) -> Option<String> {
    match bits {
        224 => Some(digest::<Sha224>(bytes)),
        0 | 256 => Some(digest::<Sha256>(bytes)),
        384 => Some(digest::<Sha384>(bytes)),
        512 => Some(digest::<Sha512>(bytes)),
        _ => None,
    }
}

fn digest<D: Digest>(bytes: &[u8]) -> String {
    let digest = D::digest(bytes);
    let mut text = String::with_capacity(digest.len() * 2);
    for nibble in digest.iter().flat_map(|byte| [byte >> 4, byte & 15]) {
        text.push(char::from(b"0123456789abcdef"[usize::from(nibble)]));
    }
    text
}
