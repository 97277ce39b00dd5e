//! The numbers of Spark's `rand`, which starts Marsaglia's xorshift anew for each task.
//!
//! A step is linear in the state's bits. So the state at any row is a product of a few matrices, and a batch needs
//! nothing from the one before it.

use std::sync::LazyLock;

use crate::hash::murmur3;

/// The low bits of a row's id are its place in its task.
pub const PLACE_BITS: u32 = 33;

/// What each bit of a state becomes.
type Matrix = [u64; 64];

/// The matrices that pass over 1, 2, 4 and so on rows.
static LEAPS: LazyLock<Vec<Matrix>> = LazyLock::new(|| {
    let one_row = std::array::from_fn(|bit| step(step(1 << bit)));
    let doubled = |leap: &Matrix| Some(leap.map(|image| apply(leap, image)));
    std::iter::successors(Some(one_row), doubled).take(PLACE_BITS as usize).collect()
});

/// It is quickest for rows that follow each other.
#[derive(Default)]
pub struct Fractions {
    /// The seed and the row that the state is for.
    next: Option<(i64, i64)>,
    state: u64,
}

impl Fractions {
    pub fn at(&mut self, seed: i64, row: i64) -> f64 {
        if self.next != Some((seed, row)) {
            let start = scrambled(seed.wrapping_add(row >> PLACE_BITS));
            let leaps = LEAPS.iter().enumerate().filter(|(bit, _)| row >> bit & 1 == 1);
            self.state = leaps.fold(start, |state, (_, leap)| apply(leap, state));
        }
        self.next = Some((seed, row.wrapping_add(1)));
        let bits = self.bits(26) << 27 | self.bits(27);
        bits as f64 / (1u64 << 53) as f64
    }

    fn bits(&mut self, count: u32) -> u64 {
        self.state = step(self.state);
        self.state & ((1 << count) - 1)
    }
}

pub fn step(state: u64) -> u64 {
    let state = state ^ state << 21;
    let state = state ^ state >> 35;
    state ^ state << 4
}

fn apply(matrix: &Matrix, state: u64) -> u64 {
    matrix.iter().enumerate().fold(0, |image, (bit, column)| image ^ column.wrapping_mul(state >> bit & 1))
}

pub fn scrambled(seed: i64) -> u64 {
    const FIRST_SEED: i32 = 0x3c07_4a61;
    let low = murmur3(&seed.to_be_bytes(), FIRST_SEED);
    let high = murmur3(&seed.to_be_bytes(), low);
    u64::from(high.cast_unsigned()) << 32 | u64::from(low.cast_unsigned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leap_lands_where_the_steps_do() {
        let mut walker = Fractions::default();
        for row in (3 << PLACE_BITS..).take(1000) {
            assert_eq!(walker.at(7, row), Fractions::default().at(7, row));
        }
    }
}
