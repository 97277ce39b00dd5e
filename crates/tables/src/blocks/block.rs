//! A part of a file that can be read by itself.

use std::ops::Range;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use crate::conditions::{UNREADABLE_FILE, blame};
use crate::data_file::DataFile;

/// What a library decodes. A damaged file may make it panic.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    pub bytes: Range<u64>,
    /// For Avro, a guess.
    pub rows: u64,
}

impl Block {
    pub fn stored_bytes(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

pub fn damaged(file: &DataFile, cause: impl std::fmt::Display) -> datafusion::error::DataFusionError {
    blame(UNREADABLE_FILE, &file.location, cause.to_string())
}
