//! The partitions that a job has asked for.
//!
//! They do not decide how work is divided. Rows are put into them only where a job can see them: in the files of a write,
//! and in the ids from which `spark_partition_id`, `monotonically_increasing_id` and random numbers come.

/// `C` names a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub enum Parts<C> {
    /// This many, of equal size.
    Even(u32),
    /// As many as the rows have tasks, up to this.
    AtMost(u32),
    /// A column of ints says in which of this many each row is.
    Numbered(u32, C),
}

impl<C> Parts<C> {
    pub fn count(&self) -> u32 {
        let (Self::Even(count) | Self::AtMost(count) | Self::Numbered(count, _)) = self;
        *count
    }

    pub fn column(&self) -> Option<&C> {
        if let Self::Numbered(_, column) = self { Some(column) } else { None }
    }

    /// The same, with the column named in another way. Without one, the parts are even.
    pub fn renamed<D>(&self, rename: impl FnOnce(&C) -> Option<D>) -> Parts<D> {
        match self {
            Self::AtMost(count) => Parts::AtMost(*count),
            _ => {
                self.column().and_then(rename).map_or(Parts::Even(self.count()), |to| Parts::Numbered(self.count(), to))
            }
        }
    }
}
