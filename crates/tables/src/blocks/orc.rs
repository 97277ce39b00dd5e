//! Reads ORC files, a stripe at a time.

use std::io::{Cursor, Read};
use std::ops::Range;

use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use datafusion::common::Result;
use orc_rust::ArrowReaderBuilder;
use orc_rust::compression::Decompressor;
use orc_rust::projection::ProjectionMask;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{CalendarKind, Footer, PostScript, StripeFooter};
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::schema::{ArrowSchemaOptions, TimestampPrecision};
use prost_of_orc::Message;
use serde::{Deserialize, Serialize};
use unskew_stores::Stores;
use unskew_values::json_schema::{self, Fidelity};
use unskew_values::{Zone, to_arrow};

use super::block::{Batches, Block, damaged};
use super::columns::{Projection, StoredColumn};
use super::orc_columns::{EPOCH_MICROS, SPARK_TYPE};
use super::orc_writer::plain_chunk;
use crate::conditions::raised;
use crate::data_file::DataFile;
use crate::parquet::{Leaf, Rebase, Shape, caught, plain_type};

const FIRST_READ_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rules {
    /// ORC stores what the writer's clock showed, and Spark reads that in its machine's zone.
    machine_zone: String,
}

impl Rules {
    pub fn new() -> Result<Self> {
        Ok(Self { machine_zone: unskew_values::time_zone(None).map_err(raised)? })
    }
}

/// The parts of a file that have been fetched, each with its offset. The library reads them without waiting.
#[derive(Clone)]
struct Fetched {
    size: u64,
    parts: Vec<(u64, Bytes)>,
    /// What is given in place of the bytes at an offset.
    substitute: Option<(u64, Bytes)>,
}

impl Fetched {
    async fn add(&mut self, stores: &Stores, file: &DataFile, range: Range<u64>) -> Result<()> {
        if !range.is_empty() && self.get_bytes(range.start, range.end - range.start).is_err() {
            self.parts.push((range.start, file.read(stores, range).await?));
        }
        Ok(())
    }
}

impl ChunkReader for Fetched {
    type T = Cursor<Bytes>;

    fn len(&self) -> u64 {
        self.size
    }

    fn get_read(&self, offset: u64) -> std::io::Result<Self::T> {
        self.get_bytes(offset, self.size.saturating_sub(offset)).map(Cursor::new)
    }

    fn get_bytes(&self, offset: u64, length: u64) -> std::io::Result<Bytes> {
        let within = |(start, bytes): &(u64, Bytes)| {
            let first = offset.checked_sub(*start)? as usize;
            Some(bytes.slice_ref(bytes.get(first..first.checked_add(length as usize)?)?))
        };
        match &self.substitute {
            _ if length == 0 => Ok(Bytes::new()),
            Some((place, bytes)) if *place == offset => Ok(bytes.clone()),
            _ => self.parts.iter().find_map(within).ok_or_else(|| std::io::ErrorKind::UnexpectedEof.into()),
        }
    }
}

/// The end of a file, which describes the rest.
pub struct Tail {
    fetched: Fetched,
    metadata: FileMetadata,
    /// It says more than the library passes on.
    footer: Footer,
}

impl Tail {
    pub async fn read(stores: &Stores, file: &DataFile) -> Result<Self> {
        let no_orc =
            |cause: &dyn std::fmt::Display| damaged(file, format!("this is no ORC file, or it is cut short ({cause})"));
        let mut fetched = Fetched { size: file.size, parts: Vec::new(), substitute: None };
        fetched.add(stores, file, file.size.saturating_sub(FIRST_READ_BYTES)..file.size).await?;
        let script_length = u64::from(fetched.get_bytes(file.size - 1, 1)?[0]);
        let script_start = file.size.saturating_sub(1 + script_length);
        let script = fetched.get_bytes(script_start, script_length).map_err(|error| no_orc(&error))?;
        let script = PostScript::decode(script).map_err(|error| no_orc(&error))?;
        let footer_start = script_start.saturating_sub(script.footer_length());
        fetched.add(stores, file, footer_start.saturating_sub(script.metadata_length())..file.size).await?;
        let metadata =
            caught(|| read_metadata(&mut fetched)).map_err(|error| no_orc(&error))?.map_err(|error| no_orc(&error))?;
        let footer = message(&metadata, fetched.get_bytes(footer_start, script.footer_length())?)
            .map_err(|error| no_orc(&error))?;
        Ok(Self { fetched, metadata, footer })
    }

    pub fn stripes(&self) -> Vec<Block> {
        let stripes = self.metadata.stripe_metadatas().iter();
        stripes
            .map(|stripe| Block {
                bytes: stripe.offset()..stripe.footer_offset() + stripe.footer_length(),
                rows: stripe.number_of_rows(),
            })
            .collect()
    }

    /// `clock_zone` is the one in which decoded timestamps are to be understood.
    pub fn columns(&self, rules: &Rules, clock_zone: Option<Zone>) -> Vec<StoredColumn> {
        let is_julian = self.footer.calendar() != CalendarKind::ProlepticGregorian;
        let rebase = is_julian.then(|| Rebase::FromJulian { zone: rules.machine_zone.as_str().into() });
        let column = |column: &orc_rust::schema::NamedColumn| {
            let parts = column.data_type().all_indices().into_iter().filter_map(|index| self.footer.types.get(index));
            let mut declared = parts.filter(|part| !matches!(part.kind(), Kind::Struct | Kind::List | Kind::Map));
            let mut leaf = |stored: &DataType| {
                let notes = declared.next().map_or(&[][..], |leaf| &leaf.attributes);
                let noted = notes.iter().find(|note| note.key() == SPARK_TYPE);
                let noted = noted.and_then(|note| json_schema::data_type(&note.value().into(), Fidelity::Exact).ok());
                let is_clock = matches!(stored, DataType::Timestamp(_, None));
                Leaf {
                    stored: stored.clone(),
                    shown: match noted {
                        Some(noted) => to_arrow(&noted),
                        None if is_clock => to_arrow(&unskew_plan::Type::Timestamp),
                        None => plain_type(stored),
                    },
                    rebase: rebase.clone().filter(|_| matches!(stored, DataType::Date32 | DataType::Timestamp(..))),
                    clock_zone: clock_zone.filter(|_| is_clock),
                }
            };
            let options = ArrowSchemaOptions::new().with_timestamp_precision(TimestampPrecision::Microsecond);
            let shape = Shape::new(&column.data_type().to_arrow_data_type_with_options(options), &mut leaf);
            StoredColumn { name: column.name().to_owned(), shape }
        };
        self.metadata.root_data_type().children().iter().map(column).collect()
    }

    /// The zone of a stripe's decoded timestamps.
    ///
    /// The library gives the writer's clock, on which an hour comes twice in autumn. For a file from this machine's zone it
    /// is therefore told that the zone was UTC, and so counts evenly from ORC's epoch.
    fn clock_zone(&mut self, rules: &Rules, place: u64, length: u64, footer: &StripeFooter) -> Result<Zone> {
        let machine = Zone::parse(&rules.machine_zone).map_err(raised)?;
        if footer.writer_timezone() != rules.machine_zone {
            return Ok(machine);
        }
        // Of a field that a message has twice, the later counts.
        let mut addition =
            StripeFooter { writer_timezone: Some("UTC".to_owned()), ..StripeFooter::default() }.encode_to_vec();
        if self.metadata.compression().is_some() {
            addition = plain_chunk(&addition);
        }
        self.fetched.substitute =
            Some((place, [&self.fetched.get_bytes(place, length)?[..], &addition].concat().into()));
        Ok(Zone::east(machine.offset_at(EPOCH_MICROS)).unwrap_or(machine))
    }
}

fn message<M: Message + Default>(metadata: &FileMetadata, stored: Bytes) -> std::io::Result<M> {
    let mut bytes = Vec::new();
    let inflated = caught(|| Decompressor::new(stored, metadata.compression(), Vec::new()).read_to_end(&mut bytes));
    inflated??;
    Ok(M::decode(&bytes[..])?)
}

pub async fn read(
    rules: &Rules,
    stores: &Stores,
    file: &DataFile,
    block: &Block,
    columns: SchemaRef,
) -> Result<(Projection, Batches)> {
    let mut tail = Tail::read(stores, file).await?;
    let stripe = tail.metadata.stripe_metadatas().iter().find(|stripe| stripe.offset() == block.bytes.start);
    let (place, length) =
        stripe.map(|it| (it.footer_offset(), it.footer_length())).ok_or_else(|| damaged(file, "a stripe is gone"))?;
    tail.fetched.add(stores, file, place..place + length).await?;
    let footer: StripeFooter =
        message(&tail.metadata, tail.fetched.get_bytes(place, length)?).map_err(|error| damaged(file, error))?;
    let zone = tail.clock_zone(rules, place, length, &footer)?;
    let stored = tail.columns(rules, Some(zone));
    // Old releases of Hive did not store the columns' names.
    if stored.iter().zip(0..).all(|(column, number)| column.name == format!("_col{number}"))
        && let Some(field) = columns.fields().iter().find(|field| !field.name().starts_with("_col"))
    {
        return Err(damaged(file, format!("its columns are named `_col0` and so on, and none is `{}`", field.name())));
    }
    let projection = Projection::new(&stored, columns).map_err(|error| damaged(file, error.strip_backtrace()))?;
    let root = tail.metadata.root_data_type();
    let chosen = projection.decoded.iter().map(|position| root.children()[*position].data_type());
    let mask = ProjectionMask::roots(root, chosen.clone().map(|column| column.column_index()));
    let wanted: Vec<usize> = chosen.flat_map(|column| column.all_indices()).collect();
    for range in streams_of(&footer, block.bytes.start, &wanted) {
        tail.fetched.add(stores, file, range).await?;
    }
    let builder = ArrowReaderBuilder::try_new(tail.fetched).map_err(|error| damaged(file, error))?;
    let start = block.bytes.start as usize;
    let builder = builder.with_projection(mask).with_file_byte_range(start..start + 1).with_batch_size(4096);
    let reader = builder.with_timestamp_precision(TimestampPrecision::Microsecond).build();
    Ok((projection, Box::new(reader.map(|batch| Ok(batch?)))))
}

/// Where some columns' streams lie. Neighbours are fetched together.
fn streams_of(footer: &StripeFooter, mut offset: u64, columns: &[usize]) -> Vec<Range<u64>> {
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for stream in &footer.streams {
        let end = offset.saturating_add(stream.length());
        match ranges.last_mut() {
            _ if stream.column() != 0 && !columns.contains(&(stream.column() as usize)) => {}
            Some(last) if last.end == offset => last.end = end,
            _ => ranges.push(offset..end),
        }
        offset = end;
    }
    ranges
}
