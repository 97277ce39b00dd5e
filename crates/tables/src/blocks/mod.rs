//! ORC and Avro, whose files are read in blocks: a stripe, or the records that begin within a range of bytes.
//!
//! Their libraries decode a block, and its columns are then converted to the table's types as Parquet's are.

mod avro;
mod avro_writer;
mod block;
mod columns;
mod orc;
mod orc_columns;
mod orc_writer;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Result;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unskew_records::ignored;
use unskew_stores::Stores;

pub use self::avro_writer::AvroFormat;
pub use self::block::Block;
use self::block::{Batches, damaged};
use self::columns::{Projection, StoredColumn};
pub use self::orc_writer::OrcFormat;
use crate::Options;
use crate::conditions::{CANNOT_MERGE_SCHEMAS, UNABLE_TO_INFER_SCHEMA, blame, refuse};
use crate::context::{Context, Manner};
use crate::data_file::DataFile;
use crate::format::Format;
use crate::parquet::{Merged, caught, check_readable, is_on};
use crate::types::table_column;

const FILES_AT_ONCE: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum BlockDecoder {
    Orc(orc::Rules),
    Avro(avro::Rules),
}

impl BlockDecoder {
    pub fn name(&self) -> &'static str {
        if matches!(self, Self::Orc(_)) { "ORC" } else { "Avro" }
    }

    async fn columns(&self, stores: &Stores, file: &DataFile) -> Result<Vec<StoredColumn>> {
        match self {
            Self::Orc(rules) => Ok(orc::Tail::read(stores, file).await?.columns(rules, None)),
            Self::Avro(rules) => avro::Header::read(stores, file).await?.columns(rules, file),
        }
    }

    pub fn read(
        &self,
        stores: Arc<Stores>,
        file: DataFile,
        block: Block,
        columns: SchemaRef,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let decoder = self.clone();
        let opened = async move {
            let (projection, mut batches): (Projection, Batches) = match &decoder {
                Self::Orc(rules) => orc::read(rules, &stores, &file, &block, columns).await?,
                Self::Avro(rules) => avro::read(rules, &stores, &file, &block, columns).await?,
            };
            let next = move || {
                let batch = caught(|| batches.next()).unwrap_or_else(|panic| Some(Err(panic.into())))?;
                let converted = batch.and_then(|batch| projection.apply(&batch));
                Some(converted.map_err(|error| damaged(&file, error.strip_backtrace())))
            };
            Result::<_>::Ok(stream::iter(std::iter::from_fn(next)))
        };
        stream::once(opened).try_flatten().boxed()
    }
}

#[derive(Clone)]
pub struct BlockTable {
    pub schema: SchemaRef,
    pub decoder: BlockDecoder,
    stores: Arc<Stores>,
}

impl BlockTable {
    /// Through PySpark the columns are those of the first file, as in Spark. On the command line they are those of all.
    pub async fn open(
        context: &Context,
        format: Format,
        files: &[DataFile],
        given: Option<SchemaRef>,
        options: &mut Options,
    ) -> Result<Self> {
        let asked = options.flag("mergeSchema")?;
        let (decoder, merges) = match format {
            Format::Orc => {
                (BlockDecoder::Orc(orc::Rules::new()?), asked.unwrap_or(is_on(context, "spark.sql.orc.mergeSchema")))
            }
            _ => (BlockDecoder::Avro(avro::Rules::new(context, options)?), false),
        };
        ignored::pass_over(options);
        let stores = Arc::clone(&context.stores);
        if let Some(schema) = given {
            return Ok(Self { schema, decoder, stores });
        }
        if files.is_empty() {
            return refuse(UNABLE_TO_INFER_SCHEMA, "there is no file to take the columns from; give a schema");
        }
        let examined = if merges || context.manner == Manner::Detect { files } else { &files[..1] };
        let reading = examined.iter().map(|file| decoder.columns(&stores, file)).collect_vec();
        let layouts: Vec<_> = stream::iter(reading).buffered(FILES_AT_ONCE).try_collect().await?;
        let mut merged = Merged::default();
        for (file, columns) in examined.iter().zip(layouts) {
            let fields = columns.iter().map(StoredColumn::field).collect_vec();
            merged.add(&fields).map_err(|error| blame(CANNOT_MERGE_SCHEMAS, &file.location, error.message()))?;
        }
        let schema = Schema::new(merged.fields.iter().map(table_column).collect::<Result<Vec<_>>>()?);
        Ok(Self { schema: Arc::new(schema), decoder, stores })
    }

    /// Those of each file.
    pub async fn blocks(&self, files: Vec<DataFile>, columns: &Schema) -> Result<Vec<Vec<Block>>> {
        check_readable(columns)?;
        let of_file = |file: DataFile| async move {
            match self.decoder {
                BlockDecoder::Orc(_) => Ok(orc::Tail::read(&self.stores, &file).await?.stripes()),
                BlockDecoder::Avro(_) => Ok(avro::ranges(&file)),
            }
        };
        stream::iter(files).map(of_file).buffered(FILES_AT_ONCE).try_collect().await
    }
}
