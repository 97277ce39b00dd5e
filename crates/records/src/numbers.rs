//! Chooses a type that holds all numbers of a column without rounding any.

use arrow::datatypes::DataType;
use itertools::Itertools;
use unskew_values::spelling::Digits;

/// A double tells apart all numbers of so many digits.
const SAFE_DIGITS: usize = 15;
pub const MAX_PRECISION: u8 = 38;

#[derive(Clone, Copy, Debug, Default)]
pub struct Numbers {
    whole_digits: i64,
    scale: i64,
    /// Whether one of them is no `bigint`.
    exceeds_bigint: bool,
    has_point: bool,
    has_exponent: bool,
    has_non_finite: bool,
    /// Whether a double would round one of them.
    rounds: bool,
}

impl Numbers {
    /// `number` is plain: it has a point for decimals, and nothing between its thousands.
    pub fn of(number: &str) -> Self {
        let Some(digits) = Digits::parse(number) else { return Self { has_non_finite: true, ..Self::default() } };
        let has_exponent = number.bytes().any(|byte| matches!(byte, b'e' | b'E'));
        let has_point = number.contains('.');
        let is_whole = !has_exponent && !has_point;
        Self {
            whole_digits: digits.precision() - digits.scale(),
            scale: digits.scale(),
            exceeds_bigint: is_whole && number.parse::<i64>().is_err(),
            has_point,
            has_exponent,
            has_non_finite: false,
            rounds: !fits_double(number),
        }
    }

    pub fn merge(&mut self, other: Numbers) {
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scale = self.scale.max(other.scale);
        self.exceeds_bigint |= other.exceeds_bigint;
        self.has_point |= other.has_point;
        self.has_exponent |= other.has_exponent;
        self.has_non_finite |= other.has_non_finite;
        self.rounds |= other.rounds;
    }

    pub fn decimal(&self) -> Option<DataType> {
        let fits = self.whole_digits.max(0) + self.scale <= MAX_PRECISION.into();
        fits.then_some(DataType::Decimal128(MAX_PRECISION, self.scale as i8))
    }

    /// `None` means that only text holds them all.
    pub fn data_type(&self) -> Option<DataType> {
        let are_whole = !self.has_point && !self.has_exponent && !self.has_non_finite;
        match are_whole {
            true if !self.exceeds_bigint => Some(DataType::Int64),
            false if !self.rounds => Some(DataType::Float64),
            _ => self.decimal().filter(|_| !self.has_non_finite),
        }
    }
}

/// Whether the nearest double would be written with the same digits.
pub fn fits_double(number: &str) -> bool {
    if number.len() <= SAFE_DIGITS {
        return true;
    }
    let (Some(digits), Ok(value)) = (Digits::parse(number), number.parse::<f64>()) else { return true };
    let is_same = |written: &str| {
        let Some(other) = Digits::parse(written) else { return false };
        let mut pairs = digits.significant().zip_longest(other.significant());
        pairs.all(|pair| matches!(pair.or(0, 0), (a, b) if a == b))
    };
    // Programs write the shortest digits that name a double, or a fixed count of 17 or more.
    let is_whole = || number.bytes().skip(1).all(|byte| byte.is_ascii_digit());
    is_same(ryu::Buffer::new().format(value))
        || (!is_whole()
            && (17..=40).contains(&digits.precision())
            && is_same(&format!("{value:.*e}", digits.precision() as usize - 1)))
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::DataType::*;

    use super::*;

    #[test]
    fn no_digit_is_lost() {
        let too_long = "9".repeat(39);
        for (cells, expected) in [
            (&["1", "-9223372036854775808"][..], Some(Int64)),
            (&["1", "12345678901234567890"], Some(Decimal128(38, 0))),
            (&[too_long.as_str()], None),
            (&["0.30000000000000004", "0.10000000000000001", "1.500000000000000000", "7"], Some(Float64)),
            (&["1.5", "9007199254740993"], Some(Decimal128(38, 1))),
            (&["0.123456789012345678", "12"], Some(Decimal128(38, 18))),
            (&["1e-300", "NaN", "1.000000000000000056e-01"], Some(Float64)),
            (&["0E-18", "0.123456789012345678"], Some(Decimal128(38, 18))),
            (&["NaN", "9007199254740993", "1.5"], None),
        ] {
            let mut numbers = Numbers::default();
            cells.iter().for_each(|cell| numbers.merge(Numbers::of(cell)));
            assert_eq!(numbers.data_type(), expected, "{cells:?}");
        }
    }
}
