//! The generators behind Spark's `randn`, `uuid`, `randstr` and samples with replacement.
//!
//! Spark starts one for each task, and none can leap to a row. So each task's generator is kept from batch to batch. A
//! task that runs again starts a new one, and draws the same.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use parking_lot::Mutex;
use rand_mt::Mt;
use unskew_functions::{Inputs, Outcome};
use unskew_plan::Result;

use crate::xorshift::{PLACE_BITS, scrambled, step};

/// A generator, and the row that it draws for next.
struct Cursor<G> {
    row: i64,
    generator: G,
}

/// The kernel's first arguments are a seed and the row's id. `start` is given that seed and the task's number.
pub fn draw<G: Send + 'static, O: Outcome>(
    inputs: &Inputs,
    start: fn(i64, i64) -> G,
    next: impl Fn(&mut G) -> O,
) -> Result<ArrayRef> {
    let kept = inputs.prepared("", || Ok(Mutex::new(HashMap::<i64, Cursor<G>>::new())))?;
    let mut cursors = HashMap::new();
    let drawn = inputs.map2(|seed: i64, row: i64| {
        // An element within a lambda has no neighbours.
        if row < 0 {
            return next(&mut start(seed ^ row, 0));
        }
        let task = row >> PLACE_BITS;
        let anew = || Cursor { row: task << PLACE_BITS, generator: start(seed, task) };
        let cursor = cursors.entry(task).or_insert_with(|| kept.lock().remove(&task).unwrap_or_else(anew));
        if cursor.row > row {
            *cursor = anew();
        }
        for _ in std::mem::replace(&mut cursor.row, row + 1)..row {
            next(&mut cursor.generator);
        }
        next(&mut cursor.generator)
    });
    kept.lock().extend(cursors);
    drawn
}

pub struct Xorshift(u64);

impl Xorshift {
    pub fn of_task(seed: i64, task: i64) -> Self {
        Self(scrambled(seed.wrapping_add(task)))
    }

    fn bits(&mut self, count: u32) -> u64 {
        self.0 = step(self.0);
        self.0 & ((1 << count) - 1)
    }

    fn fraction(&mut self) -> f64 {
        (self.bits(26) << 27 | self.bits(27)) as f64 / (1u64 << 53) as f64
    }

    pub fn text(&mut self, length: usize) -> String {
        const LETTERS: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
        (0..length).map(|_| char::from(LETTERS[(self.bits(32) as i32 % 62).unsigned_abs() as usize])).collect()
    }
}

/// Marsaglia's polar method, which gives two numbers at a time.
pub struct Normals {
    source: Xorshift,
    spare: Option<f64>,
}

impl Normals {
    pub fn new(seed: i64, task: i64) -> Self {
        Self { source: Xorshift::of_task(seed, task), spare: None }
    }

    pub fn next(&mut self) -> f64 {
        loop {
            if let Some(spare) = self.spare.take() {
                return spare;
            }
            let x = 2.0 * self.source.fraction() - 1.0;
            let y = 2.0 * self.source.fraction() - 1.0;
            let square = x * x + y * y;
            if square > 0.0 && square < 1.0 {
                let factor = (-2.0 * libm::log(square) / square).sqrt();
                self.spare = Some(y * factor);
                return x * factor;
            }
        }
    }
}

pub struct Uuids(Mt);

impl Uuids {
    pub fn new(seed: i64, task: i64) -> Self {
        let seed = seed.wrapping_add(task);
        Self(Mt::new_with_key([(seed >> 32) as u32, seed as u32]))
    }

    pub fn next(&mut self) -> String {
        let bits = (0..4).fold(0u128, |bits, _| bits << 32 | u128::from(self.0.next_u32()));
        let mut text = uuid::Uuid::encode_buffer();
        uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid().hyphenated().encode_lower(&mut text).to_owned()
    }
}

const WELL_WORDS: usize = 624;

/// How often each row is drawn, by Panneton, L'Ecuyer and Matsumoto's generator WELL19937c.
pub struct Poisson {
    words: Vec<u32>,
    index: usize,
}

impl Poisson {
    /// Spark takes a task's seed from Java's own generator.
    pub fn new(seed: i64, task: i64) -> Self {
        const MULTIPLIER: i64 = 0x5_deec_e66d;
        let mut state = seed ^ MULTIPLIER;
        let mut half = || {
            state = state.wrapping_mul(MULTIPLIER).wrapping_add(11);
            i64::from((state >> 16) as i32)
        };
        let own = (0..=task).fold(0, |_, _| (half() << 32).wrapping_add(half()));
        let mut words = vec![(own >> 32) as u32, own as u32];
        for index in 2..WELL_WORDS {
            let earlier = i64::from(words[index - 2].cast_signed());
            words.push(((earlier ^ earlier >> 30).wrapping_mul(1_812_433_253) + index as i64) as u32);
        }
        Self { words, index: 0 }
    }

    /// Multiplies fractions until the product falls below `exp(-mean)`. A great mean is the sum of smaller ones.
    pub fn next(&mut self, mean: f64) -> i32 {
        let parts = (mean / 500.0).ceil();
        let threshold = (-mean / parts).exp();
        let mut count = 0;
        for _ in 0..parts as u64 {
            let mut product = self.fraction();
            while product >= threshold {
                count += 1;
                product *= self.fraction();
            }
        }
        count
    }

    fn fraction(&mut self) -> f64 {
        (u64::from(self.word() >> 6) << 26 | u64::from(self.word() >> 6)) as f64 / (1u64 << 52) as f64
    }

    fn word(&mut self) -> u32 {
        const TOP: u32 = 1 << 31;
        let places = [0, 70, 179, 449, WELL_WORDS - 1, WELL_WORDS - 2].map(|ahead| (self.index + ahead) % WELL_WORDS);
        let [own, first, second, third, last, before_last] = places.map(|place| self.words[place]);
        let low = (own ^ own << 25) ^ (first ^ first >> 27);
        let high = (second >> 9) ^ (third ^ third >> 1);
        let both = low ^ high;
        let mixed = (last & TOP | before_last & !TOP) ^ (low ^ low << 9) ^ (high ^ high << 21) ^ (both ^ both >> 21);
        self.words[places[0]] = both;
        self.words[places[4]] = mixed;
        self.words[places[5]] &= TOP;
        self.index = places[4];
        let tempered = mixed ^ (mixed << 7 & 0xe46e_1700);
        tempered ^ (tempered << 15 & 0x9b86_8000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moments(mut value: impl FnMut() -> f64) -> (f64, f64) {
        let values: Vec<f64> = (0..50_000).map(|_| value()).collect();
        let mean = values.iter().sum::<f64>() / 50_000.0;
        (mean, values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 50_000.0)
    }

    #[test]
    fn draws_have_their_distributions_mean_and_variance() {
        let (mut fractions, mut normals, mut counts) =
            (Xorshift::of_task(7, 3), Normals::new(7, 3), Poisson::new(7, 3));
        let expected = [
            (moments(|| fractions.fraction()), (0.5, 1.0 / 12.0)),
            (moments(|| normals.next()), (0.0, 1.0)),
            (moments(|| counts.next(0.7).into()), (0.7, 0.7)),
        ];
        for (found, wanted) in expected {
            assert!((found.0 - wanted.0).abs() < 0.02 && (found.1 - wanted.1).abs() < 0.02, "{found:?} {wanted:?}");
        }
    }
}
