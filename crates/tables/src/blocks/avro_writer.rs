//! Writes Avro that Spark reads with the same values.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow_avro::compression::CompressionCodec;
use arrow_avro::writer::format::AvroOcfFormat;
use arrow_avro::writer::{AvroWriter, WriterBuilder};
use datafusion::common::{Result, plan_err};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use unskew_plan::Type;
use unskew_records::ignored;
use unskew_values::{conform, fields_of};

use crate::Options;
use crate::conditions::{UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE, raised, refuse};
use crate::context::Context;
use crate::encoder::Encoder;
use crate::types::map_leaves;

const CODECS: [(&str, Option<CompressionCodec>); 5] = [
    ("uncompressed", None),
    ("snappy", Some(CompressionCodec::Snappy)),
    ("deflate", Some(CompressionCodec::Deflate)),
    ("zstandard", Some(CompressionCodec::ZStandard)),
    ("bzip2", Some(CompressionCodec::Bzip2)),
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AvroFormat {
    /// A position in `CODECS`.
    codec: usize,
}

impl AvroFormat {
    pub fn new(context: &Context, options: &mut Options) -> Result<Self> {
        let option = options.take("compression");
        let name = option.as_deref().or(context.settings.get("spark.sql.avro.compression.codec")).unwrap_or("snappy");
        ignored::pass_over(options);
        match CODECS.iter().position(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some(codec) => Ok(Self { codec }),
            None => plan_err!("Avro's codec is uncompressed, snappy, deflate, zstandard or bzip2, not `{name}`"),
        }
    }

    pub fn extension(&self) -> String {
        match CODECS[self.codec] {
            (_, None) => "avro".to_owned(),
            (name, _) => format!("{name}.avro"),
        }
    }

    pub fn encoder(&self, input: &Schema) -> Result<Box<dyn Encoder>> {
        for column in fields_of(input).map_err(raised)? {
            check(&column)?;
        }
        let fields = input
            .fields()
            .iter()
            .map(|field| Field::new(field.name(), map_leaves(field.data_type(), &mut stored_type), true));
        let schema = Schema::new(fields.collect::<Vec<_>>());
        let output = Output::default();
        let builder = WriterBuilder::new(schema.clone()).with_compression(CODECS[self.codec].1);
        let writer = builder.build::<_, AvroOcfFormat>(output.clone()).map_err(arrow::error::ArrowError::from)?;
        Ok(Box::new(AvroEncoder { writer, output, schema: Arc::new(schema) }))
    }
}

/// The library would change a name that Avro does not allow.
fn check(column: &unskew_plan::Field) -> Result<()> {
    let is_allowed = |name: &str| unskew_plan::quoted(name) == name;
    let has_odd_member =
        |part: &Type| matches!(part, Type::Struct(members) if !members.iter().all(|it| is_allowed(&it.name)));
    if !is_allowed(&column.name) || column.data_type.contains(&has_odd_member) {
        return plan_err!(
            "Avro's names are letters, digits and underscores, unlike one in the column `{}`",
            column.name
        );
    }
    let is_beyond = |part: &Type| match part {
        Type::Map { key, .. } => !key.is_string(),
        _ => part.is_ansi_interval() || matches!(part, Type::CalendarInterval | Type::Variant),
    };
    if column.data_type.contains(&is_beyond) {
        let cause = format!("Avro cannot hold the column {} of type {}", column.name, column.data_type);
        return refuse(UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE, cause);
    }
    Ok(())
}

fn stored_type(leaf: &DataType) -> DataType {
    match leaf {
        DataType::Int8 | DataType::Int16 => DataType::Int32,
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        other => other.clone(),
    }
}

/// The library's writer owns its output, and gives it back only at the end.
#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

struct AvroEncoder {
    writer: AvroWriter<Output>,
    output: Output,
    schema: SchemaRef,
}

impl Encoder for AvroEncoder {
    fn encode(&mut self, rows: &RecordBatch) -> Result<Vec<u8>> {
        let columns =
            rows.columns().iter().zip(self.schema.fields()).map(|(column, field)| conform(column, field.data_type()));
        let rows = RecordBatch::try_new(Arc::clone(&self.schema), columns.collect::<Result<_, _>>().map_err(raised)?)?;
        self.writer.write(&rows).map_err(arrow::error::ArrowError::from)?;
        Ok(std::mem::take(&mut self.output.0.lock()))
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(std::mem::take(&mut self.output.0.lock()))
    }
}
