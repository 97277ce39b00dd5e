//! Writes ORC that Spark reads with the same types and values. The library's writer has no decimals, arrays, maps or structs.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::common::{Result, plan_err};
use orc_rust::proto::{
    CalendarKind, ColumnEncoding, ColumnStatistics, CompressionKind, Footer, PostScript, Stream, StripeFooter,
    StripeInformation,
};
use prost_of_orc::Message;
use serde::{Deserialize, Serialize};
use unskew_plan::Type;
use unskew_records::ignored;
use unskew_values::{Zone, fields_of};

use super::orc_columns::Columns;
use crate::Options;
use crate::conditions::{UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE, raised, refuse};
use crate::context::Context;
use crate::encoder::Encoder;

const MAGIC: &str = "ORC";
const STRIPE_BYTES: usize = 16 << 20;
const CHUNK_BYTES: usize = 256 << 10;
/// The release of the format whose faults a reader need not work round.
const WRITER_VERSION: u32 = 9;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Codec {
    None,
    Zlib,
    Snappy,
    Lz4,
    Zstd,
}

impl Codec {
    fn kind(self) -> CompressionKind {
        match self {
            Codec::None => CompressionKind::None,
            Codec::Zlib => CompressionKind::Zlib,
            Codec::Snappy => CompressionKind::Snappy,
            Codec::Lz4 => CompressionKind::Lz4,
            Codec::Zstd => CompressionKind::Zstd,
        }
    }

    /// Appends a stream, and gives the length that it has there.
    fn write(self, stream: &[u8], out: &mut Vec<u8>) -> Result<u64> {
        let start = out.len();
        for chunk in stream.chunks(CHUNK_BYTES) {
            let packed = match self {
                Codec::None => {
                    out.extend(chunk);
                    continue;
                }
                Codec::Zlib => {
                    let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
                    encoder.write_all(chunk)?;
                    encoder.finish()?
                }
                Codec::Snappy => snap::raw::Encoder::new().compress_vec(chunk).map_err(std::io::Error::from)?,
                Codec::Lz4 => lz4_flex::block::compress(chunk),
                Codec::Zstd => zstd::bulk::compress(chunk, 3)?,
            };
            out.extend(if packed.len() < chunk.len() { framed(&packed, false) } else { plain_chunk(chunk) });
        }
        Ok((out.len() - start) as u64)
    }
}

/// Bytes of a compressed stream that are stored as they are.
pub fn plain_chunk(bytes: &[u8]) -> Vec<u8> {
    framed(bytes, true)
}

fn framed(bytes: &[u8], is_plain: bool) -> Vec<u8> {
    [&(bytes.len() << 1 | usize::from(is_plain)).to_le_bytes()[..3], bytes].concat()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OrcFormat {
    codec: Codec,
    machine_zone: String,
}

impl OrcFormat {
    pub fn new(context: &Context, options: &mut Options) -> Result<Self> {
        let option = [options.take("compression"), options.take("orc.compress")].into_iter().flatten().next();
        let name = option.as_deref().or(context.settings.get("spark.sql.orc.compression.codec")).unwrap_or("zstd");
        let codec = match name.trim().to_lowercase().as_str() {
            "none" | "uncompressed" => Codec::None,
            "zlib" => Codec::Zlib,
            "snappy" => Codec::Snappy,
            "lz4" => Codec::Lz4,
            "zstd" => Codec::Zstd,
            other => return plan_err!("ORC's codec is none, zlib, snappy, lz4 or zstd, not `{other}`"),
        };
        for tuning in ["orc.bloom.filter.", "orc.dictionary.", "orc.stripe.", "orc.compress.", "orc.column.encoding."] {
            options.take_prefixed(tuning);
        }
        ignored::pass_over(options);
        Ok(Self { codec, machine_zone: unskew_values::time_zone(None).map_err(raised)? })
    }

    /// As Spark spells it.
    pub fn extension(&self) -> String {
        if self.codec == Codec::None { "orc".to_owned() } else { format!("{:?}.orc", self.codec).to_lowercase() }
    }

    pub fn encoder(&self, input: &Schema) -> Result<Box<dyn Encoder>> {
        let fields = fields_of(input).map_err(raised)?;
        let is_beyond = |part: &Type| matches!(part, Type::Null | Type::CalendarInterval | Type::Variant);
        if let Some(column) = fields.iter().find(|column| column.data_type.contains(&is_beyond)) {
            let cause = format!("ORC cannot hold the column {} of type {}", column.name, column.data_type);
            return refuse(UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE, cause);
        }
        Ok(Box::new(OrcEncoder {
            format: self.clone(),
            columns: Columns::new(&Type::structure(fields), Zone::parse(&self.machine_zone).map_err(raised)?),
            stripes: Vec::new(),
            stripe_rows: 0,
            unsent: MAGIC.into(),
            sent_bytes: 0,
        }))
    }
}

struct OrcEncoder {
    format: OrcFormat,
    columns: Columns,
    stripes: Vec<StripeInformation>,
    stripe_rows: u64,
    unsent: Vec<u8>,
    sent_bytes: u64,
}

impl OrcEncoder {
    fn offset(&self) -> u64 {
        self.sent_bytes + self.unsent.len() as u64
    }

    fn end_stripe(&mut self) -> Result<()> {
        let codec = self.format.codec;
        let offset = self.offset();
        let mut footer =
            StripeFooter { writer_timezone: Some(self.format.machine_zone.clone()), ..StripeFooter::default() };
        for (column, streams) in (0..).zip(self.columns.take_streams()) {
            footer.columns.push(ColumnEncoding { kind: Some(0), ..ColumnEncoding::default() });
            for (kind, bytes) in streams {
                let length = codec.write(&bytes, &mut self.unsent)?;
                footer.streams.push(Stream { kind: Some(kind.into()), column: Some(column), length: Some(length) });
            }
        }
        self.stripes.push(StripeInformation {
            offset: Some(offset),
            index_length: Some(0),
            data_length: Some(self.sent_bytes + self.unsent.len() as u64 - offset),
            footer_length: Some(codec.write(&footer.encode_to_vec(), &mut self.unsent)?),
            number_of_rows: Some(std::mem::take(&mut self.stripe_rows)),
            ..StripeInformation::default()
        });
        Ok(())
    }
}

impl Encoder for OrcEncoder {
    fn encode(&mut self, rows: &RecordBatch) -> Result<Vec<u8>> {
        self.columns.add_rows(rows)?;
        self.stripe_rows += rows.num_rows() as u64;
        if self.columns.buffered_bytes() > STRIPE_BYTES {
            self.end_stripe()?;
        }
        self.sent_bytes = self.offset();
        Ok(std::mem::take(&mut self.unsent))
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<u8>> {
        if self.stripe_rows > 0 {
            self.end_stripe()?;
        }
        let counted = |(values, has_null)| ColumnStatistics {
            number_of_values: Some(values),
            has_null: Some(has_null),
            ..ColumnStatistics::default()
        };
        let footer = Footer {
            header_length: Some(MAGIC.len() as u64),
            content_length: Some(self.offset()),
            number_of_rows: Some(self.stripes.iter().map(StripeInformation::number_of_rows).sum()),
            stripes: std::mem::take(&mut self.stripes),
            types: self.columns.types(),
            statistics: self.columns.counts().map(counted).collect(),
            row_index_stride: Some(0),
            calendar: Some(CalendarKind::ProlepticGregorian.into()),
            ..Footer::default()
        };
        let script = PostScript {
            footer_length: Some(self.format.codec.write(&footer.encode_to_vec(), &mut self.unsent)?),
            compression: Some(self.format.codec.kind().into()),
            compression_block_size: Some(CHUNK_BYTES as u64),
            version: vec![0, 12],
            metadata_length: Some(0),
            writer_version: Some(WRITER_VERSION),
            magic: Some(MAGIC.to_owned()),
            ..PostScript::default()
        };
        let script = script.encode_to_vec();
        Ok([&self.unsent[..], &script, &[script.len() as u8]].concat())
    }
}
