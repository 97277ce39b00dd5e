//! AES and HMAC. A message in CBC or GCM begins with its initialisation vector.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::consts::{U12, U16};
use aes::cipher::{
    BlockCipherDecrypt, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, BlockSizeUser, KeyInit, KeyIvInit,
};
use aes::{Aes128, Aes192, Aes256};
use aes_gcm::AesGcm;
use aes_gcm::aead::{Aead, Payload};
use arrow::array::ArrayRef;
use datafusion_common::ScalarValue;
use hmac::{EagerHash, Hmac, Mac};
use md5::Md5;
use sha1::Sha1;
use sha2::{Sha224, Sha256, Sha384, Sha512};
use unskew_functions::{Call, Expr, Function, Inputs, Nulls, Parameter, param};
use unskew_plan::{Error, Literal, Result, Type, fail};

use crate::conditions::*;

pub fn functions() -> Vec<Function> {
    let decrypting = |name, summary| {
        Function::scalar(name, summary).takes(parameters(&["aad"])).returns(Type::Binary).nulls(Nulls::Always)
    };
    vec![
        Function::scalar("aes_encrypt", "Bytes encrypted by AES, in the mode `GCM`, `CBC` or `ECB`.")
            .takes(parameters(&["iv", "aad"]))
            .nulls(Nulls::Always)
            .build(build_encrypt)
            .kernel(encrypt),
        decrypting("aes_decrypt", "What `aes_encrypt` was given.").kernel(|inputs| decrypt(inputs, false)),
        decrypting("try_aes_decrypt", "As `aes_decrypt`, with NULL for an error.")
            .kernel(|inputs| decrypt(inputs, true)),
        Function::scalar("hmac", "The HMAC of a message, by SHA-1, one of SHA-2 or MD5.")
            .takes([
                param("key", Type::Binary),
                param("message", Type::Binary),
                param("algorithm", Type::String).or("SHA-256"),
            ])
            .returns(Type::Binary)
            .nulls(Nulls::Always)
            .kernel(|inputs| inputs.map3(hmac)),
    ]
}

fn parameters(last: &[&'static str]) -> Vec<Parameter> {
    let first = [
        param("expr", Type::Binary),
        param("key", Type::Binary),
        param("mode", Type::String).or("GCM"),
        param("padding", Type::String).or("DEFAULT"),
    ];
    first.into_iter().chain(last.iter().map(|name| param(name, Type::Binary).or(""))).collect()
}

fn hmac(key: &[u8], message: &[u8], algorithm: &str) -> Result<Vec<u8>> {
    let sign = match algorithm.to_ascii_uppercase().as_str() {
        "SHA-224" | "SHA224" => signed::<Sha224>,
        "SHA-256" | "SHA256" => signed::<Sha256>,
        "SHA-384" | "SHA384" => signed::<Sha384>,
        "SHA-512" | "SHA512" => signed::<Sha512>,
        "SHA-1" | "SHA1" => signed::<Sha1>,
        "MD5" => signed::<Md5>,
        _ => {
            return fail!(
                HMAC_ALGORITHM,
                "`hmac` takes SHA-1, SHA-224, SHA-256, SHA-384, SHA-512 or MD5, not `{algorithm}`"
            );
        }
    };
    if key.is_empty() {
        return fail!(HMAC_CRYPTO_ERROR, "the key of `hmac` cannot be empty");
    }
    sign(key, &[message])
}

fn signed<D: EagerHash>(key: &[u8], parts: &[&[u8]]) -> Result<Vec<u8>> {
    let mut mac = Hmac::<D>::new_from_slice(key)?;
    for part in parts {
        mac.update(part);
    }
    Ok(mac.finalize().into_bytes().to_vec())
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Ecb,
    Cbc,
    Gcm,
}

impl Mode {
    fn named(mode: &str, padding: &str) -> Result<Self> {
        let is = |given: &str, name| given.eq_ignore_ascii_case(name);
        let pads_with = |name| is(padding, name) || is(padding, "DEFAULT");
        match () {
            _ if is(mode, "GCM") && pads_with("NONE") => Ok(Mode::Gcm),
            _ if is(mode, "CBC") && pads_with("PKCS") => Ok(Mode::Cbc),
            _ if is(mode, "ECB") && pads_with("PKCS") => Ok(Mode::Ecb),
            _ => fail!(AES_MODE, "AES has no mode `{mode}` with the padding `{padding}`"),
        }
    }

    fn vector_length(self) -> usize {
        match self {
            Mode::Ecb => 0,
            Mode::Cbc => 16,
            Mode::Gcm => 12,
        }
    }
}

/// All that a message is encrypted with.
struct Secret<'a> {
    mode: Mode,
    key: &'a [u8],
    vector: &'a [u8],
    /// Authenticated with the message, and not part of it.
    additional: &'a [u8],
}

trait Cipher: BlockCipherEncrypt + BlockCipherDecrypt + BlockSizeUser<BlockSize = U16> + KeyInit {}

impl<C: BlockCipherEncrypt + BlockCipherDecrypt + BlockSizeUser<BlockSize = U16> + KeyInit> Cipher for C {}

#[derive(Clone, Copy)]
enum Direction {
    Encrypt,
    Decrypt,
}

impl Secret<'_> {
    fn apply(&self, direction: Direction, message: &[u8]) -> Result<Vec<u8>> {
        if self.mode != Mode::Gcm && !self.additional.is_empty() {
            return fail!(AES_MODE_AAD, "only the mode GCM takes additional data");
        }
        let result = match self.key.len() {
            16 => self.apply_with::<Aes128>(direction, message),
            24 => self.apply_with::<Aes192>(direction, message),
            32 => self.apply_with::<Aes256>(direction, message),
            other => return fail!(AES_KEY_LENGTH, "a key for AES has 16, 24 or 32 bytes, not {other}"),
        };
        result.ok_or_else(wrong_secret)
    }

    fn apply_with<C: Cipher>(&self, direction: Direction, message: &[u8]) -> Option<Vec<u8>> {
        let Self { mode, key, vector, additional } = *self;
        let gcm = || AesGcm::<C, U12>::new_from_slice(key).ok();
        let payload = Payload { msg: message, aad: additional };
        match (mode, direction) {
            (Mode::Gcm, Direction::Encrypt) => gcm()?.encrypt(vector.try_into().ok()?, payload).ok(),
            (Mode::Gcm, Direction::Decrypt) => gcm()?.decrypt(vector.try_into().ok()?, payload).ok(),
            // Java expects no padding where there is no block.
            (_, Direction::Decrypt) if message.is_empty() && vector.len() == mode.vector_length() => Some(Vec::new()),
            (Mode::Cbc, Direction::Encrypt) => {
                Some(cbc::Encryptor::<C>::new_from_slices(key, vector).ok()?.encrypt_padded_vec::<Pkcs7>(message))
            }
            (Mode::Cbc, Direction::Decrypt) => {
                cbc::Decryptor::<C>::new_from_slices(key, vector).ok()?.decrypt_padded_vec::<Pkcs7>(message).ok()
            }
            (Mode::Ecb, Direction::Encrypt) => {
                Some(ecb::Encryptor::<C>::new_from_slice(key).ok()?.encrypt_padded_vec::<Pkcs7>(message))
            }
            (Mode::Ecb, Direction::Decrypt) => {
                ecb::Decryptor::<C>::new_from_slice(key).ok()?.decrypt_padded_vec::<Pkcs7>(message).ok()
            }
        }
    }
}

fn wrong_secret() -> Error {
    AES_CRYPTO_ERROR.error("the message was not encrypted with this key, mode and additional data")
}

/// Where vectors may have to be drawn, the kernel also gets a random seed and the row's id.
fn build_encrypt(call: &mut Call) -> Result<Expr> {
    let constant =
        |index: usize| call.arguments[index].is_constant().then(|| call.arguments[index].evaluate()).transpose();
    let is_ecb = constant(2)?
        .is_some_and(|mode| mode.try_as_str().flatten().is_some_and(|mode| mode.eq_ignore_ascii_case("ECB")));
    let has_vector = matches!(constant(4)?, Some(ScalarValue::BinaryView(Some(vector))) if !vector.is_empty());
    let seed = if is_ecb || has_vector { Vec::new() } else { uuid::Uuid::new_v4().into_bytes().to_vec() };
    let row = if seed.is_empty() { 0i64.into() } else { Expr::row_id() };
    call.arguments.extend([Expr::literal(&Literal::Binary(seed))?, row]);
    call.run(Type::Binary)
}

fn encrypt(inputs: &Inputs) -> Result<ArrayRef> {
    let bytes = |index| inputs.values::<&[u8]>(index);
    let (messages, keys, vectors, additions, seeds) = (bytes(0)?, bytes(1)?, bytes(4)?, bytes(5)?, bytes(6)?);
    let (modes, paddings) = (inputs.values::<&str>(2)?, inputs.values::<&str>(3)?);
    let ids = inputs.values::<i64>(7)?;
    inputs.each_row(|row| {
        let mode = Mode::named(modes.get(row)?, paddings.get(row)?);
        let (message, key, vector, additional) =
            (messages.get(row)?, keys.get(row)?, vectors.get(row)?, additions.get(row)?);
        let uniqueness = [seeds.get(row)?, &ids.get(row)?.to_le_bytes()];
        Some(mode.and_then(|mode| encrypted(message, Secret { mode, key, vector, additional }, uniqueness)))
    })
}

/// A vector that is not given is a keyed hash of the seed, the row's id and the message. So a task that runs again writes
/// the same bytes, and no two messages share a vector even if their rows share an id.
fn encrypted(message: &[u8], secret: Secret, [seed, id]: [&[u8]; 2]) -> Result<Vec<u8>> {
    let length = secret.mode.vector_length();
    let mut vector = secret.vector.to_vec();
    if vector.is_empty() && length > 0 {
        let split = message.len().to_le_bytes();
        vector = signed::<Sha256>(secret.key, &[seed, id, &split, message, secret.additional])?;
        vector.truncate(length);
    }
    match vector.len() {
        given if given == length => {}
        _ if secret.mode == Mode::Ecb => return fail!(AES_MODE_IV, "the mode ECB takes no initialisation vector"),
        given => return fail!(AES_IV_LENGTH, "this mode's initialisation vector has {length} bytes, not {given}"),
    }
    let body = Secret { vector: &vector, ..secret }.apply(Direction::Encrypt, message)?;
    Ok([vector, body].concat())
}

fn decrypt(inputs: &Inputs, gives_null: bool) -> Result<ArrayRef> {
    let bytes = |index| inputs.values::<&[u8]>(index);
    let (messages, keys, additions) = (bytes(0)?, bytes(1)?, bytes(4)?);
    let (modes, paddings) = (inputs.values::<&str>(2)?, inputs.values::<&str>(3)?);
    inputs.each_row(|row| {
        let (message, key, additional) = (messages.get(row)?, keys.get(row)?, additions.get(row)?);
        let plain = Mode::named(modes.get(row)?, paddings.get(row)?).and_then(|mode| {
            let (vector, body) = message.split_at(mode.vector_length().min(message.len()));
            Secret { mode, key, vector, additional }.apply(Direction::Decrypt, body)
        });
        (plain.is_ok() || !gives_null).then_some(plain)
    })
}
