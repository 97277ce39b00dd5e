//! Parquet's encoding of small numbers: runs of one repeated number, and runs of numbers packed in a few bits each.

use std::ops::Range;

use bytes::Bytes;
use datafusion::parquet::errors::{ParquetError, Result};

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    /// From this byte on.
    Packed(usize),
}

/// Reads numbers by their position, forwards only.
pub struct Runs {
    bytes: Bytes,
    width: usize,
    /// The byte at which the next run begins.
    next: usize,
    run: Run,
    /// The positions that `run` covers.
    covered: Range<usize>,
}

#[cold]
pub fn cut_short() -> ParquetError {
    ParquetError::External("a page holds fewer values than it says".into())
}

/// The eight bytes from `at` on, with zeros for those past the end.
#[inline]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    let rest = bytes.get(at..).unwrap_or_default();
    match rest.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    }
}

#[inline]
fn unpack(bytes: &[u8], first_bit: usize, width: usize) -> u32 {
    (word_at(bytes, first_bit / 8) >> (first_bit % 8) & ((1 << width) - 1)) as u32
}

/// Unpacks groups of eight numbers, as far as a whole word can be read for each. Gives how many numbers that was.
fn unpack_groups(bytes: &[u8], width: usize, numbers: &mut [u32]) -> usize {
    /// With a constant width, each number takes one load, one shift and one mask.
    fn of_width<const WIDTH: usize>(bytes: &[u8], numbers: &mut [u32]) -> usize {
        let groups = numbers.as_chunks_mut::<8>().0.iter_mut().zip(bytes.windows(WIDTH + 8).step_by(WIDTH));
        let count = 8 * groups.len();
        for (group, bytes) in groups {
            let bytes = &bytes[..WIDTH + 8];
            *group = std::array::from_fn(|at| unpack(bytes, at * WIDTH, WIDTH));
        }
        count
    }
    macro_rules! among {
        ($($width:literal)*) => {
            match width {
                $($width => of_width::<$width>(bytes, numbers),)*
                _ => 0,
            }
        };
    }
    among!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18)
}

impl Runs {
    pub fn new(bytes: Bytes, width: u8) -> Result<Self> {
        if width > 32 {
            return Err(ParquetError::External("a page's values are too wide".into()));
        }
        Ok(Self { bytes, width: width.into(), next: 0, run: Run::Repeated(0), covered: 0..0 })
    }

    #[inline]
    fn begin_run(&mut self) -> Result<()> {
        let mut header = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = *self.bytes.get(self.next).ok_or_else(cut_short)?;
            self.next += 1;
            header |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        let start = self.next;
        let mut count = header / 2;
        if header % 2 == 0 {
            self.run = Run::Repeated(unpack(&self.bytes, 8 * start, self.width));
            self.next += self.width.div_ceil(8);
        } else {
            self.run = Run::Packed(start);
            self.next += count * self.width;
            count *= 8;
        }
        // Some writers leave the padding of the last packed run out.
        if self.next > self.bytes.len() {
            count = match self.run {
                Run::Packed(_) => (self.bytes.len() - start) * 8 / self.width,
                Run::Repeated(_) => 0,
            };
        }
        self.covered = self.covered.end..self.covered.end + count;
        Ok(())
    }

    #[inline]
    fn seek(&mut self, position: usize) -> Result<()> {
        while self.covered.end <= position {
            self.begin_run()?;
        }
        Ok(())
    }

    pub fn range(&mut self, positions: Range<usize>) -> Result<Vec<u32>> {
        /// Most runs are short, and a fill of a fixed length has no branch to mispredict.
        const SHORT: usize = 16;
        let mut numbers = vec![0; positions.len() + SHORT];
        let mut position = positions.start;
        while position < positions.end {
            self.seek(position)?;
            let count = self.covered.end.min(positions.end) - position;
            let target = &mut numbers[position - positions.start..];
            match self.run {
                Run::Repeated(number) if count <= SHORT => target[..SHORT].fill(number),
                Run::Repeated(number) => target[..count].fill(number),
                Run::Packed(start) => {
                    let mut bit = 8 * start + (position - self.covered.start) * self.width;
                    let is_aligned = bit.is_multiple_of(8) && count >= SHORT;
                    let done = if is_aligned {
                        unpack_groups(&self.bytes[bit / 8..], self.width, &mut target[..count])
                    } else {
                        0
                    };
                    bit += done * self.width;
                    for number in &mut target[done..count] {
                        *number = unpack(&self.bytes, bit, self.width);
                        bit += self.width;
                    }
                }
            }
            position += count;
        }
        numbers.truncate(positions.len());
        Ok(numbers)
    }

    /// Replaces each of some ascending positions by the number there.
    pub fn look_up(&mut self, positions: &mut [u32]) -> Result<()> {
        let (Some(&first), Some(&last)) = (positions.first(), positions.last()) else { return Ok(()) };
        if positions.len() * 3 > (last - first) as usize {
            let numbers = self.range(first as usize..last as usize + 1)?;
            positions.iter_mut().for_each(|position| *position = numbers[(*position - first) as usize]);
            return Ok(());
        }
        for position in positions {
            self.seek(*position as usize)?;
            *position = match self.run {
                Run::Repeated(number) => number,
                Run::Packed(start) => {
                    unpack(&self.bytes, 8 * start + (*position as usize - self.covered.start) * self.width, self.width)
                }
            };
        }
        Ok(())
    }

    /// Numbers of one bit as a bitmap. `None` if they are a single run of ones.
    pub fn bitmap(mut self, count: usize) -> Result<Option<Vec<u64>>> {
        /// So many bits can be read from any byte, and written at any bit.
        const STEP: usize = 56;
        self.seek(0)?;
        if matches!(self.run, Run::Repeated(1)) && self.covered.end >= count {
            return Ok(None);
        }
        let mut words = vec![u64::MAX; count / 64 + 2];
        let mut position = 0;
        while position < count {
            self.seek(position)?;
            let end = self.covered.end.min(count);
            let bits = match self.run {
                Run::Repeated(0) => 0,
                Run::Repeated(_) => {
                    position = end;
                    continue;
                }
                Run::Packed(start) => word_at(&self.bytes, start + (position - self.covered.start) / 8),
            };
            let length = (end - position).min(STEP);
            let zeros = u128::from(!bits & ((1 << length) - 1)) << (position % 64);
            words[position / 64] &= !(zeros as u64);
            words[position / 64 + 1] &= !((zeros >> 64) as u64);
            position += length;
        }
        Ok(Some(words))
    }
}
