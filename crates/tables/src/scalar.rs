//! A single value as part of a message in JSON.

use datafusion::common::ScalarValue;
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
