//! Single values: as part of a message in JSON, and gathered into an array.

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion_proto::protobuf;
use prost::Message;
use serde::{Deserialize, Serialize, Serializer, ser};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Vec<u8>")]
pub struct Scalar(pub ScalarValue);

impl Serialize for Scalar {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        protobuf::ScalarValue::try_from(&self.0).map_err(ser::Error::custom)?.encode_to_vec().serialize(serializer)
    }
}

impl TryFrom<Vec<u8>> for Scalar {
    type Error = Box<dyn std::error::Error>;

    fn try_from(bytes: Vec<u8>) -> Result<Self, Self::Error> {
        Ok(Self(ScalarValue::try_from(&protobuf::ScalarValue::decode(&bytes[..])?)?))
    }
}

/// Not generic, since `iter_to_array` is large and is compiled again for each type of iterator.
pub fn array_of(values: Vec<Option<ScalarValue>>, data_type: &DataType) -> Result<ArrayRef> {
    if values.is_empty() {
        return Ok(new_empty_array(data_type));
    }
    let null = ScalarValue::try_new_null(data_type)?;
    ScalarValue::iter_to_array(values.into_iter().map(|value| value.unwrap_or_else(|| null.clone())))
}
