//! How the columns of inserted rows are matched to a table's.

/// How a query's columns find those of the table.
pub enum Pairing {
    ByPosition,
    ByName,
    /// By position, with the columns of a list.
    Listed(Vec<String>),
}

impl Pairing {
    pub fn of(by_name: bool, columns: Vec<String>) -> Self {
        match by_name {
            _ if !columns.is_empty() => Self::Listed(columns),
            true => Self::ByName,
            false => Self::ByPosition,
        }
    }
}
