//! Carries an old manifest's entry into a new one, after a column that partitions the table has been widened.

use datafusion::common::Result;
use iceberg::spec::PrimitiveLiteral::{Float, Int};
use iceberg::spec::{DataFile, DataFileBuilder, Literal, NestedFieldRef, Struct, StructType};
use unskew_stores::about;

use super::values;

/// The file with its partition values in the `types` of a spec. The library does not write an int as a long.
pub fn widened(file: &DataFile, spec: i32, types: &StructType) -> Result<DataFile> {
    let as_type = |(value, field): (Option<&Literal>, &NestedFieldRef)| {
        let value = value?;
        let wide = || {
            let narrow = value.as_primitive_literal()?;
            values::literal(&values::scalar(&narrow, field.field_type.as_primitive_type()?)?)
        };
        let may_be_narrow = matches!(value, Literal::Primitive(Int(_) | Float(_)));
        Some(may_be_narrow.then(wide).flatten().unwrap_or_else(|| value.clone()))
    };
    let partition: Struct = file.partition().iter().zip(types.fields()).map(as_type).collect();
    if partition == *file.partition() {
        return Ok(file.clone());
    }
    let mut copy = DataFileBuilder::default();
    copy.partition(partition)
        .partition_spec_id(spec)
        .content(file.content_type())
        .file_path(file.file_path().to_owned())
        .file_format(file.file_format())
        .record_count(file.record_count())
        .file_size_in_bytes(file.file_size_in_bytes())
        .column_sizes(file.column_sizes().clone())
        .value_counts(file.value_counts().clone())
        .null_value_counts(file.null_value_counts().clone())
        .nan_value_counts(file.nan_value_counts().clone())
        .lower_bounds(file.lower_bounds().clone())
        .upper_bounds(file.upper_bounds().clone())
        .key_metadata(file.key_metadata().map(<[u8]>::to_vec))
        .split_offsets(file.split_offsets().map(<[i64]>::to_vec))
        .equality_ids(file.equality_ids())
        .first_row_id(file.first_row_id())
        .referenced_data_file(file.referenced_data_file())
        .content_offset(file.content_offset())
        .content_size_in_bytes(file.content_size_in_bytes());
    if let Some(order) = file.sort_order_id() {
        copy.sort_order_id(order);
    }
    copy.build().map_err(|error| about(file.file_path(), error))
}
