//! An index from a key's hash to its first row, by open addressing.
//!
//! A probe of a large table costs what its cache misses do, so a slot has only 32 bits: the row plus one, and above that
//! as much of the hash as fits. Zero is an empty slot.

/// In place of a row's id.
pub const NO_ROW: u32 = u32::MAX;

const SLOTS_PER_ROW: usize = 3;

pub struct Slots {
    slots: Vec<u32>,
    row_mask: u32,
}

impl Slots {
    pub fn new(rows: usize) -> Self {
        let row_mask = ((rows + 1).next_power_of_two() - 1) as u32;
        Self { slots: vec![0; (SLOTS_PER_ROW * rows + 1).min(u32::MAX as usize)], row_mask }
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (((hash >> 32) * self.slots.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    fn fits(&self, slot: u32, hash: u64) -> bool {
        (slot ^ hash as u32) & !self.row_mask == 0
    }

    /// An empty slot has `NO_ROW`.
    #[inline(always)]
    fn row_in(&self, slot: u32) -> u32 {
        (slot & self.row_mask).wrapping_add(NO_ROW)
    }

    /// The place that holds a key, or else the empty one where it belongs.
    #[inline(always)]
    fn place(&self, hash: u64, mut is_key: impl FnMut(usize) -> bool) -> usize {
        let mut at = self.home(hash);
        while let slot @ 1.. = self.slots[at]
            && !(self.fits(slot, hash) && is_key(self.row_in(slot) as usize))
        {
            at = if at + 1 == self.slots.len() { 0 } else { at + 1 };
        }
        at
    }

    /// Gives the first row that has the key, which may be this one.
    #[inline(always)]
    pub fn insert(&mut self, hash: u64, row: u32, is_key: impl FnMut(usize) -> bool) -> u32 {
        let at = self.place(hash, is_key);
        if self.slots[at] == 0 {
            self.slots[at] = (hash as u32 & !self.row_mask) | (row + 1);
        }
        self.row_in(self.slots[at])
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, is_key: impl FnMut(usize) -> bool) -> u32 {
        self.row_in(self.slots[self.place(hash, is_key)])
    }

    /// The slot at which the search for a hash begins.
    #[inline(always)]
    pub fn first(&self, hash: u64) -> u32 {
        self.slots[self.home(hash)]
    }

    /// The row that has the key if any has, unless another key has a similar hash.
    #[inline(always)]
    pub fn candidate(&self, hash: u64, first: u32) -> u32 {
        if (first == 0) | self.fits(first, hash) { self.row_in(first) } else { self.find(hash, |_| true) }
    }
}
