//! The files that delete rows by their positions: position deletes, and deletion vectors.

use std::collections::HashMap;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use bytes::Bytes;
use datafusion::common::{Result, exec_err};
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use iceberg::spec::DataFile;
use object_store::ObjectStoreExt;
use roaring::RoaringTreemap;
use unskew_stores::{Location, Stores, about};

use super::manifests::Places;
use crate::lake::objects;

/// Follows a vector's length.
const VECTOR_MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

/// The deleted positions in each data file that a delete file names.
pub async fn read(stores: &Stores, places: &Places, deletes: &DataFile) -> Result<HashMap<Location, RoaringTreemap>> {
    let file = places.of(deletes.file_path())?;
    let by_path = match (deletes.referenced_data_file(), deletes.content_offset().zip(deletes.content_size_in_bytes()))
    {
        (Some(data_file), Some((offset, length))) => {
            let range = offset.cast_unsigned()..offset.saturating_add(length).cast_unsigned();
            let blob =
                file.store(stores)?.get_range(&file.path()?, range).await.map_err(|error| about(&file, error))?;
            vector(&blob).map(|rows| HashMap::from([(data_file, rows)]))
        }
        _ => {
            let bytes = objects::get(stores, &file).await?;
            tokio::task::spawn_blocking(move || positions(bytes)).await.map_err(|error| about(&file, error))?
        }
    };
    let mut by_file: HashMap<Location, RoaringTreemap> = HashMap::new();
    for (path, rows) in by_path.map_err(|error| about(&file, error))? {
        *by_file.entry(places.of(&path)?).or_default() |= rows;
    }
    Ok(by_file)
}

fn vector(blob: &[u8]) -> Result<RoaringTreemap> {
    let checked = blob.get(4..).and_then(<[u8]>::split_last_chunk).filter(|(contents, sum)| {
        let mut expected = flate2::Crc::new();
        expected.update(contents);
        expected.sum() == u32::from_be_bytes(**sum)
    });
    match checked.and_then(|(contents, _)| contents.strip_prefix(&VECTOR_MAGIC)) {
        Some(bitmap) => Ok(RoaringTreemap::deserialize_from(bitmap)?),
        None => exec_err!("the deletion vector is damaged"),
    }
}

fn positions(file: Bytes) -> Result<HashMap<String, RoaringTreemap>> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(file)?;
    let columns = ProjectionMask::columns(reader.parquet_schema(), ["file_path", "pos"]);
    let mut by_path: HashMap<String, RoaringTreemap> = HashMap::new();
    for batch in reader.with_projection(columns).build()? {
        let batch = batch?;
        let column = |name: &str, data_type| cast(batch.column(batch.schema().index_of(name)?), data_type);
        let paths = column("file_path", &DataType::Utf8)?;
        let positions = column("pos", &DataType::Int64)?;
        for rows in arrow::compute::partition(std::slice::from_ref(&paths))?.ranges() {
            let deleted = by_path.entry(paths.as_string::<i32>().value(rows.start).to_owned()).or_default();
            deleted.extend(
                positions.as_primitive::<Int64Type>().values()[rows].iter().map(|position| position.cast_unsigned()),
            );
        }
    }
    Ok(by_path)
}
