//! What a query can ask about the file that a row comes from.

use crate::types::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileFact {
    /// For `input_file_name()`. The others are the members of `_metadata`.
    Url,
    Path,
    Name,
    Size,
    BlockStart,
    BlockLength,
    Modified,
    /// Only Parquet has it.
    RowIndex,
}

impl FileFact {
    pub const ALL: [Self; 8] = [
        Self::Url,
        Self::Path,
        Self::Name,
        Self::Size,
        Self::BlockStart,
        Self::BlockLength,
        Self::Modified,
        Self::RowIndex,
    ];

    /// The name of a scan's column for it.
    pub fn column(self) -> &'static str {
        match self {
            Self::Url => "_metadata/url",
            Self::Path => "_metadata/file_path",
            Self::Name => "_metadata/file_name",
            Self::Size => "_metadata/file_size",
            Self::BlockStart => "_metadata/file_block_start",
            Self::BlockLength => "_metadata/file_block_length",
            Self::Modified => "_metadata/file_modification_time",
            Self::RowIndex => "_metadata/row_index",
        }
    }

    pub fn of_column(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|fact| fact.column() == name)
    }

    pub fn member(self) -> &'static str {
        self.column().trim_start_matches("_metadata/")
    }

    pub fn data_type(self) -> Type {
        match self {
            Self::Url | Self::Path | Self::Name => Type::String,
            Self::Size | Self::BlockStart | Self::BlockLength | Self::RowIndex => Type::BigInt,
            Self::Modified => Type::Timestamp,
        }
    }
}
