//! Writes Parquet that Spark reads with the same types and values.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef, TimeUnit};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::arrow::{ArrowSchemaConverter, ArrowWriter, add_encoded_arrow_schema_to_metadata};
use datafusion::parquet::basic::{Compression, ZstdLevel};
use datafusion::parquet::file::metadata::KeyValue;
use datafusion::parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};
use unskew_plan::{SPARK_VERSION, Type};
use unskew_stores::about;
use unskew_values::{fields_of, json_schema};

use super::calendar::{LEGACY_DATES_KEY, Mode, Rebase, ZONE_KEY};
use super::conversion::Conversion;
use super::dictionaries::varied_columns;
use super::layout::{SPARK_SCHEMA_KEY, SPARK_VERSION_KEY, plain_type};
use super::legacy_format;
use super::mapping::Mapping;
use super::rules::{OTHER_FORMATS_OPTIONS, is_on, rebase_mode};
use super::shape::{Leaf, Shape};
use crate::conditions::{UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE, raised, refuse};
use crate::context::Context;
use crate::encoder::Encoder;
use crate::options::Options;
use crate::types::map_leaves;

const ROW_GROUP_BYTES: usize = 32 << 20;

const DATES_SETTING: &str = "spark.sql.parquet.datetimeRebaseModeInWrite";
const INT96_SETTING: &str = "spark.sql.parquet.int96RebaseModeInWrite";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ParquetFormat {
    codec: Codec,
    row_group_bytes: usize,
    timestamps: Timestamps,
    dates: Mode,
    int96: Mode,
    zone: String,
    is_legacy_format: bool,
    mapping: Option<Mapping>,
}

/// `spark.sql.parquet.outputTimestampType`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Timestamps {
    /// Stored as microseconds too, which hold the same values. Only the setting for the calendar differs.
    Int96,
    Micros,
    Millis,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Codec {
    None,
    Snappy,
    Gzip,
    Brotli,
    Lz4,
    Lz4Raw,
    Zstd { level: i32 },
}

impl Codec {
    fn new(context: &Context, options: &mut Options) -> Result<Self> {
        let level = whole_option(options, "parquet.compression.codec.zstd.level")?.unwrap_or(3);
        let option = [options.take("compression"), options.take("parquet.compression")].into_iter().flatten().next();
        let name = option.as_deref().or(context.settings.get("spark.sql.parquet.compression.codec"));
        let codec = match name.unwrap_or("snappy").trim().to_lowercase().as_str() {
            "none" | "uncompressed" => Codec::None,
            "snappy" => Codec::Snappy,
            "gzip" => Codec::Gzip,
            "brotli" => Codec::Brotli,
            "lz4" => Codec::Lz4,
            "lz4_raw" => Codec::Lz4Raw,
            "zstd" => Codec::Zstd { level },
            other => {
                return plan_err!("Parquet's codec is none, snappy, gzip, brotli, lz4, lz4_raw or zstd, not `{other}`");
            }
        };
        codec.compression().map(|_| codec)
    }

    fn compression(self) -> Result<Compression> {
        Ok(match self {
            Codec::None => Compression::UNCOMPRESSED,
            Codec::Snappy => Compression::SNAPPY,
            Codec::Gzip => Compression::GZIP(Default::default()),
            Codec::Brotli => Compression::BROTLI(Default::default()),
            Codec::Lz4 => Compression::LZ4,
            Codec::Lz4Raw => Compression::LZ4_RAW,
            Codec::Zstd { level } => Compression::ZSTD(ZstdLevel::try_new(level)?),
        })
    }
}

fn whole_option<T: std::str::FromStr>(options: &mut Options, name: &str) -> Result<Option<T>> {
    let parse = |value: String| {
        value.trim().parse().map_err(|_| plan_datafusion_err!("the option {name} is a whole number, not `{value}`"))
    };
    options.take(name).map(parse).transpose()
}

impl ParquetFormat {
    pub fn new(context: &Context, options: &mut Options) -> Result<Self> {
        let timestamps = context.settings.get("spark.sql.parquet.outputTimestampType").unwrap_or_default();
        let timestamps = match timestamps.trim().to_uppercase().as_str() {
            "TIMESTAMP_MILLIS" => Timestamps::Millis,
            "TIMESTAMP_MICROS" => Timestamps::Micros,
            _ => Timestamps::Int96,
        };
        // A row group is held in memory until it is full, so it may be asked to be smaller but not larger.
        let row_group_bytes = whole_option(options, "parquet.block.size")?.unwrap_or(usize::MAX).min(ROW_GROUP_BYTES);
        options.pass_over(&["mergeSchema", "parquet.page.size", "parquet.enable.dictionary"]);
        options.pass_over(OTHER_FORMATS_OPTIONS);
        options.take_prefixed("parquet.bloom.filter.");
        Ok(Self {
            codec: Codec::new(context, options)?,
            row_group_bytes,
            timestamps,
            dates: rebase_mode(context, DATES_SETTING)?,
            int96: rebase_mode(context, INT96_SETTING)?,
            zone: context.zone.clone(),
            is_legacy_format: is_on(context, "spark.sql.parquet.writeLegacyFormat"),
            mapping: None,
        })
    }

    /// For a Delta or Iceberg table, whose format prescribes how values are stored.
    pub fn mapped(self, mapping: Mapping) -> Self {
        let (dates, int96) = (Mode::Corrected, Mode::Corrected);
        Self {
            timestamps: Timestamps::Micros,
            dates,
            int96,
            zone: "UTC".to_owned(),
            is_legacy_format: false,
            mapping: Some(mapping),
            ..self
        }
    }

    /// As Spark spells it.
    pub fn extension(&self) -> String {
        let codec = match self.codec {
            Codec::None => "",
            Codec::Snappy => "snappy.",
            Codec::Gzip => "gz.",
            Codec::Brotli => "br.",
            Codec::Lz4 => "lz4hadoop.",
            Codec::Lz4Raw => "lz4raw.",
            Codec::Zstd { .. } => "zstd.",
        };
        format!("{codec}parquet")
    }

    pub fn encoder(&self, input: SchemaRef) -> Result<Box<dyn Encoder>> {
        let declared = declared_columns(&input)?;
        let mut plain = Vec::new();
        let mut stored = Vec::new();
        let mut conversions = Vec::new();
        for field in input.fields() {
            let shape = Shape::new(field.data_type(), &mut |leaf| self.leaf(leaf));
            let data_type = shape.shown();
            conversions.push(Conversion::new(&shape, &data_type, field.name())?);
            let column = Field::new(field.name(), without_views(&data_type), true);
            plain.push(self.mapping.as_ref().map_or_else(|| column.clone(), |mapping| mapping.stored(&column)));
            stored.push(Field::new(field.name(), data_type, true));
        }
        let schema = Arc::new(Schema::new(stored));
        let blank = Blank { format: self.clone(), schema: Arc::clone(&schema), plain: Schema::new(plain), declared };
        let writer = blank.writer(&[])?;
        Ok(Box::new(ParquetEncoder {
            writer,
            blank: Some(blank),
            schema,
            conversions,
            row_group_bytes: self.row_group_bytes,
        }))
    }

    /// The mode for instants, and the setting that gave it.
    fn instants(&self) -> (Mode, &'static str) {
        match self.timestamps {
            Timestamps::Int96 => (self.int96, INT96_SETTING),
            Timestamps::Micros | Timestamps::Millis => (self.dates, DATES_SETTING),
        }
    }

    /// A footer has one mark for dates and for timestamps that are not INT96, so both are in the same calendar.
    fn is_julian(&self) -> bool {
        self.dates == Mode::Legacy || self.instants().0 == Mode::Legacy
    }

    fn leaf(&self, data_type: &DataType) -> Leaf {
        let rebase = |(mode, setting)| match mode {
            Mode::Exception => Some(Rebase::Refuse { setting }),
            _ => self.is_julian().then(|| Rebase::ToJulian { zone: self.zone.as_str().into() }),
        };
        let (shown, rebase) = match plain_type(data_type) {
            Date32 => (Date32, rebase((self.dates, DATES_SETTING))),
            Timestamp(_, Some(_)) => {
                let unit =
                    if self.timestamps == Timestamps::Millis { TimeUnit::Millisecond } else { TimeUnit::Microsecond };
                (Timestamp(unit, Some(self.zone.as_str().into())), rebase(self.instants()))
            }
            Interval(_) => (Int32, None),
            other => (other, None),
        };
        Leaf { stored: data_type.clone(), shown, rebase, clock_zone: None }
    }

    fn options(
        &self,
        schema: &Schema,
        declared: &[unskew_plan::Field],
        varied: &[usize],
    ) -> Result<ArrowWriterOptions> {
        // Without a version, Spark would take the calendar from the reader's settings.
        let mut notes = vec![(SPARK_VERSION_KEY, SPARK_VERSION.to_owned())];
        if self.mapping.is_none() {
            notes.push((SPARK_SCHEMA_KEY, json_schema::text(declared)));
        }
        if self.is_julian() {
            notes.extend([(LEGACY_DATES_KEY, String::new()), (ZONE_KEY, self.zone.clone())]);
        }
        let notes = notes.into_iter().map(|(key, value)| KeyValue::new(key.to_owned(), value)).collect();
        let mut properties = WriterProperties::builder().set_compression(self.codec.compression()?);
        for column in varied {
            properties =
                properties.set_column_dictionary_enabled(vec![schema.field(*column).name().clone()].into(), false);
        }
        let mut properties = properties.set_key_value_metadata(Some(notes)).build();
        if self.mapping.is_none() {
            add_encoded_arrow_schema_to_metadata(schema, &mut properties);
        }

        // Coercing gives the parts of lists and maps the names that the format prescribes.
        let mut columns = ArrowSchemaConverter::new().with_coerce_types(true).convert(schema)?;
        if self.is_legacy_format {
            columns = legacy_format::schema(&columns)?;
        }
        Ok(ArrowWriterOptions::new()
            .with_properties(properties)
            .with_skip_arrow_metadata(true)
            .with_parquet_schema(columns))
    }
}

/// The columns as the footer notes them for Spark.
fn declared_columns(input: &Schema) -> Result<Vec<unskew_plan::Field>> {
    let columns = fields_of(input).map_err(raised)?;
    if let Some(column) =
        columns.iter().find(|column| column.data_type.contains(&|part| *part == Type::CalendarInterval))
    {
        let cause = format!("Parquet cannot hold the column {} of type {}", column.name, column.data_type);
        return refuse(UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE, cause);
    }
    Ok(columns.iter().map(unskew_plan::Field::as_nullable).collect())
}

/// Readers take their layouts from Arrow's note, and the older ones know no views.
fn without_views(data_type: &DataType) -> DataType {
    map_leaves(data_type, &mut |leaf| match leaf {
        Utf8View => Utf8,
        BinaryView => Binary,
        other => other.clone(),
    })
}

/// What a file is made from.
struct Blank {
    format: ParquetFormat,
    schema: SchemaRef,
    plain: Schema,
    declared: Vec<unskew_plan::Field>,
}

impl Blank {
    /// The `varied` columns get no dictionary.
    fn writer(&self, varied: &[usize]) -> Result<ArrowWriter<Vec<u8>>> {
        let options = self.format.options(&self.plain, &self.declared, varied)?;
        Ok(ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&self.schema), options)?)
    }
}

struct ParquetEncoder {
    writer: ArrowWriter<Vec<u8>>,
    /// Until the first rows.
    blank: Option<Blank>,
    schema: SchemaRef,
    conversions: Vec<Conversion>,
    row_group_bytes: usize,
}

impl Encoder for ParquetEncoder {
    fn encode(&mut self, rows: &RecordBatch) -> Result<Vec<u8>> {
        if let Some(blank) = self.blank.take()
            && let varied @ [_, ..] = &varied_columns(rows)[..]
        {
            self.writer = blank.writer(varied)?;
        }
        let convert = |((column, conversion), field): ((&ArrayRef, &Conversion), &FieldRef)| {
            conversion.apply(column).map_err(|error| about(format!("column {}", field.name()), error.message()))
        };
        let columns = rows.columns().iter().zip(&self.conversions).zip(self.schema.fields()).map(convert);
        self.writer.write(&RecordBatch::try_new(Arc::clone(&self.schema), columns.collect::<Result<_>>()?)?)?;
        if self.writer.memory_size() > self.row_group_bytes {
            self.writer.flush()?;
        }
        Ok(std::mem::take(self.writer.inner_mut()))
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(self.writer.into_inner()?)
    }
}
