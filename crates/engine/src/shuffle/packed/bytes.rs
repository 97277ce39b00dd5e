//! Packed rows as an Arrow IPC stream of one batch, whose fields are named by how each is packed.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, PrimitiveArray, StructArray};
use arrow::buffer::{Buffer, ScalarBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Field, FieldRef, Fields, Schema, UInt8Type, UInt16Type, UInt32Type,
};
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use datafusion::common::{Result, exec_datafusion_err, internal_datafusion_err};

use super::{Column, Packed, SmallNumbers};
use crate::operators::batch_of;

impl Packed {
    /// Bytes that start at a multiple of this are decoded without a copy.
    pub const ALIGNMENT: usize = 16;

    pub fn encode(&self) -> Result<Vec<u8>> {
        let columns = self.columns.iter().zip(self.schema.fields());
        let columns = columns.map(|(column, field)| column.to_array(field.data_type(), self.rows));
        let (fields, arrays): (Vec<_>, _) = columns.collect::<Result<_>>()?;
        let batch = batch_of(&Arc::new(Schema::new(fields)), arrays, self.rows)?;
        let options = IpcWriteOptions::try_new(Self::ALIGNMENT, false, MetadataVersion::V5)?;
        let mut stream = StreamWriter::try_new_with_options(Vec::new(), batch.schema_ref(), options)?;
        stream.write(&batch)?;
        Ok(stream.into_inner()?)
    }

    /// The columns get their types back, and not their names.
    pub fn decode(mut bytes: Buffer) -> Result<Self> {
        let damaged = || exec_datafusion_err!("a shuffle file is damaged");
        let batch = StreamDecoder::new().decode(&mut bytes)?.ok_or_else(damaged)?;
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let columns = columns.map(|(field, array)| Column::from_array(field, array));
        let (types, columns): (Vec<_>, _) = columns.collect::<Option<_>>().ok_or_else(damaged)?;
        let fields: Fields = types.into_iter().map(|data_type| Field::new("", data_type, true)).collect();
        Ok(Self { schema: Arc::new(Schema::new(fields)), rows: batch.num_rows(), columns })
    }
}

impl Column {
    fn to_array(&self, data_type: &DataType, rows: usize) -> Result<(Field, ArrayRef)> {
        let mut metadata = HashMap::new();
        let (name, array): (_, ArrayRef) = match self {
            Self::Plain(values) => ("plain", Arc::clone(values)),
            Self::Repeated { values, choices } => {
                u16::try_from(values.len()).map_err(|_| internal_datafusion_err!("a block has too many strings"))?;
                let keys = choices.map(0..rows, |choice| choice as u16).into();
                ("repeated", Arc::new(DictionaryArray::<UInt16Type>::try_new(keys, Arc::clone(values))?))
            }
            Self::Narrow { least, distances, nulls } => {
                metadata.extend([("least".to_owned(), least.to_string()), ("type".to_owned(), data_type.to_string())]);
                let parts = distances.to_arrays();
                let fields = parts.iter().map(|part| Field::new("", part.data_type().clone(), true)).collect();
                ("narrow", Arc::new(StructArray::try_new_with_length(fields, parts, nulls.clone(), rows)?))
            }
        };
        Ok((Field::new(name, array.data_type().clone(), true).with_metadata(metadata), array))
    }

    fn from_array(field: &FieldRef, array: &ArrayRef) -> Option<(DataType, Self)> {
        Some(match field.name().as_str() {
            "repeated" => {
                let strings = array.as_dictionary_opt::<UInt16Type>()?;
                let values = Arc::clone(strings.values());
                let choices = strings.keys().values().clone();
                (values.data_type().clone(), Self::Repeated { values, choices: SmallNumbers::Two(choices) })
            }
            "narrow" => {
                let least = field.metadata().get("least")?.parse().ok()?;
                let distances = SmallNumbers::from_arrays(array.as_struct_opt()?.columns())?;
                let column = Self::Narrow { least, distances, nulls: array.nulls().cloned() };
                (field.metadata().get("type")?.parse().ok()?, column)
            }
            _ => (array.data_type().clone(), Self::Plain(Arc::clone(array))),
        })
    }
}

impl SmallNumbers {
    fn to_arrays(&self) -> Vec<ArrayRef> {
        fn array<T: ArrowPrimitiveType>(numbers: &ScalarBuffer<T::Native>) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(numbers.clone(), None))
        }
        match self {
            Self::Zero => Vec::new(),
            Self::One(numbers) => vec![array::<UInt8Type>(numbers)],
            Self::Two(numbers) => vec![array::<UInt16Type>(numbers)],
            Self::Three(low, high) => vec![array::<UInt16Type>(low), array::<UInt8Type>(high)],
            Self::Four(numbers) => vec![array::<UInt32Type>(numbers)],
        }
    }

    fn from_arrays(arrays: &[ArrayRef]) -> Option<Self> {
        fn numbers<T: ArrowPrimitiveType>(array: &ArrayRef) -> Option<ScalarBuffer<T::Native>> {
            Some(array.as_primitive_opt::<T>()?.values().clone())
        }
        match arrays {
            [] => Some(Self::Zero),
            [only] => (numbers::<UInt8Type>(only).map(Self::One))
                .or_else(|| numbers::<UInt16Type>(only).map(Self::Two))
                .or_else(|| numbers::<UInt32Type>(only).map(Self::Four)),
            [low, high] => Some(Self::Three(numbers::<UInt16Type>(low)?, numbers::<UInt8Type>(high)?)),
            _ => None,
        }
    }
}
