//! The format of the files that a write makes.

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use crate::blocks::{AvroFormat, OrcFormat};
use crate::context::Context;
use crate::encoder::Encoder;
use crate::format::Format;
use crate::options::Options;
use crate::parquet::ParquetFormat;
use crate::text::TextFormat;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FileFormat {
    Parquet(ParquetFormat),
    Orc(OrcFormat),
    Avro(AvroFormat),
    Text(TextFormat),
}

impl FileFormat {
    pub fn new(context: &Context, format: Format, options: &mut Options) -> Result<Self> {
        Ok(match format {
            Format::Parquet => Self::Parquet(ParquetFormat::new(context, options)?),
            Format::Orc => Self::Orc(OrcFormat::new(context, options)?),
            Format::Avro => Self::Avro(AvroFormat::new(context, options)?),
            Format::Delta | Format::Iceberg => {
                return datafusion::common::plan_err!("{format:?} is a format of tables, and not of single files");
            }
            _ => Self::Text(TextFormat::new(context, format, options)?),
        })
    }

    /// With the compression, as in `csv.gz`.
    pub fn extension(&self) -> String {
        match self {
            Self::Parquet(format) => format.extension(),
            Self::Orc(format) => format.extension(),
            Self::Avro(format) => format.extension(),
            Self::Text(format) => format.extension(),
        }
    }

    pub fn encoder(&self, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        match self {
            Self::Parquet(format) => format.encoder(schema.clone()),
            Self::Orc(format) => format.encoder(schema),
            Self::Avro(format) => format.encoder(schema),
            Self::Text(format) => format.encoder(schema),
        }
    }
}
