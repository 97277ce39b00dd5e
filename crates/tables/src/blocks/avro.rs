//! Reads Avro's container files.
//!
//! After the header, each block of records ends in the file's marker. A range of bytes owns the blocks that follow the
//! markers which begin in it, so tasks can share a file without reading it first.

use std::io::{Cursor, Read};

use arrow::datatypes::{DataType, SchemaRef};
use arrow_avro::reader::{Reader, ReaderBuilder, read_header_info};
use arrow_avro::schema::AvroSchema;
use bytes::Bytes;
use datafusion::common::Result;
use memchr::memmem;
use serde::{Deserialize, Serialize};
use unskew_stores::Stores;

use super::block::{Batches, Block, damaged};
use super::columns::{Projection, StoredColumn};
use crate::Options;
use crate::conditions::raised;
use crate::context::Context;
use crate::data_file::DataFile;
use crate::parquet::{
    LEGACY_DATES_KEY, Leaf, Mode, Rebase, SPARK_VERSION_KEY, Shape, ZONE_KEY, caught, plain_type, rebase_mode,
};

const RANGE_BYTES: u64 = 2 << 20;
const GUESSED_RECORD_BYTES: u64 = 32;
const FIRST_READ_BYTES: u64 = 128 << 10;
const MAX_HEADER_BYTES: u64 = 64 << 20;
const MARKER_BYTES: u64 = 16;
const DATES_SETTING: &str = "spark.sql.avro.datetimeRebaseModeInRead";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rules {
    /// The schema that records are resolved to, with its defaults and aliases.
    reader_schema: Option<String>,
    dates: Mode,
    machine_zone: String,
}

impl Rules {
    pub fn new(context: &Context, options: &mut Options) -> Result<Self> {
        let dates = match options.take("datetimeRebaseMode") {
            Some(mode) => Mode::parse("datetimeRebaseMode", &mode)?,
            None => rebase_mode(context, DATES_SETTING)?,
        };
        let machine_zone = unskew_values::time_zone(None).map_err(raised)?;
        Ok(Self { reader_schema: options.take("avroSchema"), dates, machine_zone })
    }
}

pub fn ranges(file: &DataFile) -> Vec<Block> {
    let range = |start: u64| {
        let end = file.size.min(start + RANGE_BYTES);
        Block { bytes: start..end, rows: (end - start).div_ceil(GUESSED_RECORD_BYTES) }
    };
    (0..file.size).step_by(RANGE_BYTES as usize).map(range).collect()
}

/// It ends in the marker.
pub struct Header(Bytes);

impl Header {
    pub async fn read(stores: &Stores, file: &DataFile) -> Result<Self> {
        let mut wanted = FIRST_READ_BYTES;
        loop {
            let start = file.read(stores, 0..wanted.min(file.size)).await?;
            match read_header_info(&start[..]) {
                Ok(info) => return Ok(Self(as_spark_types(&start[..info.header_len() as usize]).into())),
                Err(_) if start.starts_with(b"Obj") && wanted < file.size.min(MAX_HEADER_BYTES) => wanted *= 8,
                Err(error) => return Err(damaged(file, format!("this is no Avro file, or it is cut short ({error})"))),
            }
        }
    }

    fn marker(&self) -> &[u8] {
        &self.0[self.0.len() - MARKER_BYTES as usize..]
    }

    fn reader(
        &self,
        rules: &Rules,
        file: &DataFile,
        builder: ReaderBuilder,
        blocks: Vec<u8>,
    ) -> Result<Reader<impl std::io::BufRead + use<>>> {
        let builder = match &rules.reader_schema {
            Some(json) => builder
                .with_reader_schema(AvroSchema::new(String::from_utf8_lossy(&as_spark_types(json.as_bytes())).into())),
            None => builder,
        };
        caught(|| builder.build(Cursor::new(self.0.clone()).chain(Cursor::new(blocks))))?
            .map_err(|error| damaged(file, error))
    }

    pub fn columns(&self, rules: &Rules, file: &DataFile) -> Result<Vec<StoredColumn>> {
        let reader = self.reader(rules, file, ReaderBuilder::new(), Vec::new())?;
        let note = |key: &str| reader.avro_header().get(key).map(String::from_utf8_lossy);
        let mode = match note(SPARK_VERSION_KEY) {
            Some(version) if &*version < "3.0.0" || note(LEGACY_DATES_KEY).is_some() => Mode::Legacy,
            Some(_) => Mode::Corrected,
            None => rules.dates,
        };
        let rebase = match mode {
            Mode::Corrected => None,
            Mode::Exception => Some(Rebase::Refuse { setting: DATES_SETTING }),
            Mode::Legacy => {
                Some(Rebase::FromJulian { zone: note(ZONE_KEY).as_deref().unwrap_or(&rules.machine_zone).into() })
            }
        };
        let mut leaf = |stored: &DataType| Leaf {
            stored: stored.clone(),
            shown: plain_type(stored),
            rebase: rebase.clone().filter(|_| matches!(stored, DataType::Date32 | DataType::Timestamp(..))),
            clock_zone: None,
        };
        let schema = reader.schema();
        Ok(schema
            .fields()
            .iter()
            .map(|field| StoredColumn { name: field.name().clone(), shape: Shape::new(field.data_type(), &mut leaf) })
            .collect())
    }
}

/// Spark reads these logical types as the types that store them. Another letter in their key hides them from the library.
fn as_spark_types(schema: &[u8]) -> Vec<u8> {
    const PLAIN: [&str; 6] =
        ["uuid", "time-millis", "time-micros", "timestamp-nanos", "local-timestamp-nanos", "duration"];
    const KEY: &[u8] = b"\"logicalType\"";
    let mut changed = schema.to_vec();
    for start in memmem::find_iter(schema, KEY) {
        let name = schema[start + KEY.len()..].split(|byte| *byte == b'"').nth(1).unwrap_or_default();
        if PLAIN.iter().any(|plain| plain.as_bytes() == name) {
            changed[start + 1] = b'_';
        }
    }
    changed
}

pub async fn read(
    rules: &Rules,
    stores: &Stores,
    file: &DataFile,
    block: &Block,
    columns: SchemaRef,
) -> Result<(Projection, Batches)> {
    let header = Header::read(stores, file).await?;
    let projection = Projection::new(&header.columns(rules, file)?, columns)
        .map_err(|error| damaged(file, error.strip_backtrace()))?;
    // The library counts rows by their columns.
    let decoded = if projection.decoded.is_empty() { vec![0] } else { projection.decoded.clone() };
    let builder = ReaderBuilder::new().with_batch_size(4096).with_projection(decoded);
    let reader = header.reader(rules, file, builder, owned_blocks(stores, file, header.marker(), block).await?)?;
    Ok((projection, Box::new(reader.map(|batch| Ok(batch?)))))
}

/// From the end of the first marker that begins in the range, to the end of the first that begins after it.
async fn owned_blocks(stores: &Stores, file: &DataFile, marker: &[u8], block: &Block) -> Result<Vec<u8>> {
    let length = block.stored_bytes() as usize;
    let mut bytes = Vec::new();
    let mut wanted = block.stored_bytes() + FIRST_READ_BYTES;
    loop {
        let end = file.size.min(block.bytes.start + wanted);
        bytes.extend(file.read(stores, block.bytes.start + bytes.len() as u64..end).await?);
        let Some(first) = memmem::find(&bytes, marker).filter(|first| *first < length) else { return Ok(Vec::new()) };
        match memmem::find(&bytes[length..], marker) {
            Some(last) => bytes.truncate(length + last + marker.len()),
            None if end < file.size => {
                wanted *= 2;
                continue;
            }
            None if !bytes.ends_with(marker) => return Err(damaged(file, "the file is cut short")),
            None => {}
        }
        return Ok(bytes.split_off(first + marker.len()));
    }
}
