//! One output file while it is being written.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::parquet::arrow::AsyncArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use object_store::buffered::BufWriter;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::encode::{TextEncoder, TextFormat};
use crate::format::{Format, compression};
use crate::location::Location;

const ROW_GROUP_BYTES: usize = 32 << 20;

pub enum FileWriter {
    Parquet(Box<AsyncArrowWriter<BufWriter>>),
    Text(TextEncoder, Box<dyn AsyncWrite + Send + Unpin>),
}

impl FileWriter {
    /// Without `text`, the format follows the name.
    pub async fn create(
        runtime: &RuntimeEnv,
        file: &Location,
        schema: SchemaRef,
        text: Option<TextFormat>,
    ) -> Result<Self> {
        let sink = BufWriter::new(file.store(runtime)?, file.path()?);
        let encoder = TextEncoder(match Format::of_file(file.as_str()) {
            _ if let Some(text) = text => text,
            Some(Format::Csv) => TextFormat::Csv,
            Some(Format::Tsv) => TextFormat::Tsv,
            Some(Format::Json) => TextFormat::Json,
            Some(Format::Parquet) | None => {
                let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                return Ok(Self::Parquet(Box::new(AsyncArrowWriter::try_new(sink, schema, Some(properties))?)));
            }
        });
        let mut sink = compression(file.as_str()).convert_async_writer(sink)?;
        sink.write_all(&encoder.header(&schema)).await?;
        Ok(Self::Text(encoder, sink))
    }

    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match self {
            Self::Text(encoder, sink) => sink.write_all(&encoder.rows(batch)?).await?,
            Self::Parquet(writer) => {
                writer.write(batch).await?;
                if writer.memory_size() > ROW_GROUP_BYTES {
                    writer.flush().await?;
                }
            }
        }
        Ok(())
    }

    pub async fn close(self) -> Result<()> {
        match self {
            Self::Text(_, mut sink) => sink.shutdown().await?,
            Self::Parquet(writer) => drop(writer.close().await?),
        }
        Ok(())
    }
}
