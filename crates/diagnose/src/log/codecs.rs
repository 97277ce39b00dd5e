//! The compressed forms of an event log. Spark's lz4 and snappy are Java libraries' block streams, not the standard
//! frame formats. A stream that stops within a block gives `UnexpectedEof`.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

const LZ4_MAGIC: &[u8] = b"LZ4Block";
const LZ4_SEED: u32 = 0x9747_b28c;
const SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// The most that lz4-java allows. Spark writes blocks of 32 KiB.
const MAX_BLOCK_BYTES: usize = 32 << 20;

/// Chooses by the first bytes, because people rename what they download.
pub fn decode<'a>(mut stored: impl BufRead + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    let text: Box<dyn Read> = match stored.fill_buf()? {
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(stored)?),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
        [b'Z', b'V', 0 | 1, ..] => return Err(damaged("lzf is not supported; let Spark write zstd, lz4 or snappy")),
        start if start.starts_with(LZ4_MAGIC) => Box::new(Blocks::new(stored, lz4_block)),
        start if start.starts_with(SNAPPY_MAGIC) => Box::new(Blocks::new(stored, snappy_block)),
        _ => return Ok(Box::new(stored)),
    };
    Ok(Box::new(BufReader::with_capacity(1 << 20, text)))
}

struct Blocks<R> {
    stored: R,
    next: fn(&mut R) -> io::Result<Vec<u8>>,
    block: Cursor<Vec<u8>>,
}

impl<R> Blocks<R> {
    fn new(stored: R, next: fn(&mut R) -> io::Result<Vec<u8>>) -> Self {
        Self { stored, next, block: Cursor::default() }
    }
}

impl<R: BufRead> Read for Blocks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() && !self.stored.fill_buf()?.is_empty() {
            self.block = Cursor::new((self.next)(&mut self.stored)?);
        }
        self.block.read(buffer)
    }
}

fn damaged(cause: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.to_string())
}

fn field<const N: usize>(stored: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stored.read_exact(&mut bytes).map(|()| bytes)
}

fn checked(length: usize) -> io::Result<usize> {
    Some(length).filter(|length| *length <= MAX_BLOCK_BYTES).ok_or_else(|| damaged("a block claims more than 32 MiB"))
}

fn body(stored: &mut impl Read, length: u32) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; checked(length as usize)?];
    stored.read_exact(&mut bytes).map(|()| bytes)
}

fn lz4_block(stored: &mut impl Read) -> io::Result<Vec<u8>> {
    let magic = field::<8>(stored)?;
    let [token] = field(stored)?;
    if magic != LZ4_MAGIC {
        return Err(damaged("an lz4 block has no header"));
    }
    let mut number = || field(stored).map(u32::from_le_bytes);
    let length = number()?;
    let original = checked(number()? as usize)?;
    let checksum = number()?;
    let bytes = body(stored, length)?;
    let block = if token & 0xf0 == 0x10 { bytes } else { lz4_flex::decompress(&bytes, original).map_err(damaged)? };
    if !block.is_empty() && twox_hash::XxHash32::oneshot(LZ4_SEED, &block) & 0x0fff_ffff != checksum {
        return Err(damaged("an lz4 block fails its checksum"));
    }
    Ok(block)
}

fn snappy_block(stored: &mut impl Read) -> io::Result<Vec<u8>> {
    let length = field::<4>(stored)?;
    if SNAPPY_MAGIC.starts_with(&length) {
        return field::<12>(stored).map(|_| Vec::new());
    }
    let bytes = body(stored, u32::from_be_bytes(length))?;
    checked(snap::raw::decompress_len(&bytes).map_err(damaged)?)?;
    snap::raw::Decoder::new().decompress_vec(&bytes).map_err(damaged)
}
