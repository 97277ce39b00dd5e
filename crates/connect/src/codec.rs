//! Protobuf on the wire, with a limit on nesting that suits DataFrames: each of a script's steps is two levels.

use std::marker::PhantomData;

use bytes::Buf;
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

const MAX_NESTING: usize = 1024;

pub struct Messages<Out, In>(PhantomData<(Out, In)>);

impl<Out, In> Default for Messages<Out, In> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Out: Message + 'static, In: Message + Default + 'static> Codec for Messages<Out, In> {
    type Encode = Out;
    type Decode = In;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Out: Message, In> Encoder for Messages<Out, In> {
    type Item = Out;
    type Error = Status;

    fn encode(&mut self, message: Out, buffer: &mut EncodeBuf) -> Result<(), Status> {
        message.encode(buffer).map_err(|error| Status::internal(error.to_string()))
    }
}

impl<Out, In: Message + Default> Decoder for Messages<Out, In> {
    type Item = In;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf) -> Result<Option<In>, Status> {
        let bytes = buffer.copy_to_bytes(buffer.remaining());
        if is_deeper(&bytes, MAX_NESTING) {
            let cause = format!(
                "the plan is nested deeper than the limit of {MAX_NESTING}, about 500 steps; join steps with select or withColumns"
            );
            return Err(Status::invalid_argument(cause));
        }
        In::decode(bytes).map(Some).map_err(|error| Status::invalid_argument(error.to_string()))
    }
}

/// Without the schema every field with a length is taken for a message, as far as it reads like one.
fn is_deeper(mut bytes: &[u8], mut levels: usize) -> bool {
    let mut groups = 0;
    while let Ok((_, wire_type)) = decode_key(&mut bytes) {
        let length = match wire_type {
            WireType::Varint => decode_varint(&mut bytes).map(|_| 0),
            WireType::LengthDelimited => decode_varint(&mut bytes),
            WireType::ThirtyTwoBit => Ok(4),
            WireType::SixtyFourBit => Ok(8),
            WireType::StartGroup => Ok(0),
            WireType::EndGroup => Ok(0),
        };
        let Some((field, rest)) = length.ok().and_then(|length| bytes.split_at_checked(length as usize)) else { break };
        match (wire_type, levels) {
            (WireType::LengthDelimited | WireType::StartGroup, 0) => return true,
            (WireType::LengthDelimited, _) if is_deeper(field, levels - 1) => return true,
            (WireType::StartGroup, _) => (levels, groups) = (levels - 1, groups + 1),
            (WireType::EndGroup, _) if groups == 0 => break,
            (WireType::EndGroup, _) => (levels, groups) = (levels + 1, groups - 1),
            _ => {}
        }
        bytes = rest;
    }
    false
}
