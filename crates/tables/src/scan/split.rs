//! The parts of a table that tasks read.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use serde::{Deserialize, Serialize};
use unskew_core::rules::{Size, scan};

use super::amendments::Amendments;
use crate::blocks::Block;
use crate::data_file::DataFile;
use crate::parquet::RowGroup;
use crate::text::{Codec, Layout};

/// Guesses that turn the size of a text file into rows, to size tasks before anything is read.
const TEXT_ROW_BYTES: u64 = 64;
const INFLATION: u64 = 4;

#[derive(Clone, Debug)]
pub struct Split {
    pub file: DataFile,
    pub part: Part,
    /// The values of the scan's partition columns and file facts, in its order.
    pub partition_values: Vec<ScalarValue>,
    pub amendments: Option<Arc<Amendments>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Part {
    RowGroup(RowGroup),
    Block(Block),
    /// A whole text file.
    Records(Layout),
}

impl Split {
    /// The work of reading it. For text this is a guess.
    pub fn size(&self) -> Size {
        match &self.part {
            Part::RowGroup(group) => group.size,
            Part::Block(block) => Size { rows: block.rows, bytes: block.stored_bytes() * INFLATION },
            Part::Records(_) => {
                let is_compressed = Codec::of_file(self.file.location.as_str()).is_some();
                let bytes = if is_compressed { self.file.size * INFLATION } else { self.file.size };
                Size { rows: bytes.div_ceil(TEXT_ROW_BYTES), bytes }
            }
        }
    }

    /// What the rules that pack a scan need to know.
    pub fn outline(&self) -> scan::Part {
        let size = self.size();
        match &self.part {
            Part::RowGroup(group) => {
                scan::Part { size, stored_bytes: group.stored_bytes, least_read_bytes: Some(group.least_read_bytes) }
            }
            Part::Block(block) => scan::Part { size, stored_bytes: block.stored_bytes(), least_read_bytes: None },
            Part::Records(_) => scan::Part { size, stored_bytes: size.bytes, least_read_bytes: None },
        }
    }

    /// Roughly the bytes of its rows once they are stored by column.
    pub fn weight(&self) -> u64 {
        match &self.part {
            Part::RowGroup(group) => group.stored_bytes,
            Part::Block(_) | Part::Records(_) => self.size().bytes / INFLATION,
        }
    }

    /// Some of its rows. `None` for text, where only a reader knows at which byte a row starts.
    pub fn rows(&self, rows: Range<u64>) -> Option<Split> {
        match &self.part {
            Part::RowGroup(group) => Some(Split { part: Part::RowGroup(group.part(rows)), ..self.clone() }),
            Part::Block(_) | Part::Records(_) => None,
        }
    }

    /// Whether one task can cut it into chunks for others to decode.
    pub fn can_be_cut(&self) -> bool {
        matches!(self.part, Part::Records(_))
    }
}

impl Part {
    /// Whether both can be read in one pass over their file.
    pub(super) fn precedes(&self, next: &Part) -> bool {
        matches!((self, next), (Part::RowGroup(this), Part::RowGroup(next)) if this.index < next.index)
    }
}
