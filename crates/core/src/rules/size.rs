//! How much work some rows are.

/// 33 equal tasks on 32 slots take twice as long as 32, so work is cut finer than one piece per slot.
pub const PIECES_PER_SLOT: usize = 4;

/// Moving this many bytes takes about as long as handling a row.
pub const ROW_BYTES: u64 = 128;

/// The rows and bytes of some shuffled data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Size {
    pub rows: u64,
    pub bytes: u64,
}

impl Size {
    /// In rows. A wider row than [`ROW_BYTES`] counts as several.
    pub fn work(self) -> u64 {
        self.rows.max(self.bytes / ROW_BYTES)
    }

    /// The size of so many of these rows, if they are all alike.
    pub fn of_rows(self, rows: u64) -> Size {
        Size { rows, bytes: proportion(self.bytes, rows, self.rows) }
    }
}

/// `amount * part / whole`, without overflow on the way.
pub fn proportion(amount: u64, part: u64, whole: u64) -> u64 {
    u64::try_from(u128::from(amount) * u128::from(part) / u128::from(whole.max(1))).unwrap_or(u64::MAX)
}

impl std::ops::Add for Size {
    type Output = Size;

    fn add(self, other: Size) -> Size {
        Size { rows: self.rows + other.rows, bytes: self.bytes + other.bytes }
    }
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Size>>(sizes: I) -> Size {
        sizes.fold(Size::default(), |total, size| total + size)
    }
}
