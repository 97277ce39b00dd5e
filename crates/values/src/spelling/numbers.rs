//! Numbers as the JVM reads and writes them.

use std::fmt::{Debug, UpperExp, Write};
use std::str::FromStr;

/// Takes off spaces and control characters.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|character| character <= ' ')
}

/// As `trim`, and the delete character too. So a cast trims an integer, a date or a boolean.
pub fn trim_all(text: &str) -> &str {
    text.trim_matches(|character| character <= ' ' || character == '\x7f')
}

/// Besides plain numbers, the JVM takes `1.5d`, `2f`, `NaN` and `Infinity`, but not `nan` or `inf`.
pub fn parse_float<F: FromStr>(text: &str) -> Option<F> {
    let ends_number = |text: &str| matches!(text.as_bytes().last(), Some(b'0'..=b'9' | b'.'));
    if ends_number(text)
        && let Ok(number) = text.parse()
    {
        return Some(number);
    }
    let text = trim(text);
    let number = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
    // Every NaN must have the same bits.
    let number = if text == "-NaN" { "NaN" } else { number };
    let is_word = matches!(text.trim_start_matches(['+', '-']), "NaN" | "Infinity");
    number.parse().ok().filter(|_| is_word || ends_number(number))
}

/// The JVM writes numbers from 0.001 to 10 million plainly, and others as `1.0E7`.
pub fn write_float<F: Into<f64> + Debug + UpperExp + Copy>(out: &mut String, value: F) {
    let wide: f64 = value.into();
    if wide.is_infinite() {
        out.push_str(if wide < 0.0 { "-Infinity" } else { "Infinity" });
    } else if wide.is_nan() || wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        let _ = write!(out, "{value:?}");
    } else {
        let start = out.len();
        let _ = write!(out, "{value:E}");
        // The JVM writes at least two digits, and the nearest two: 4.9E-324.
        if !out[start..].contains('.') {
            out.truncate(start);
            let _ = write!(out, "{value:.1E}");
        }
    }
}

/// Appends a decimal with all of its scale: `-0.50`.
pub fn write_decimal(out: &mut String, digits: i128, scale: u8) {
    if digits < 0 {
        out.push('-');
    }
    let scale = usize::from(scale);
    let _ = write!(out, "{:0width$}", digits.unsigned_abs(), width = scale + 1);
    if scale > 0 {
        out.insert(out.len() - scale, '.');
    }
}

/// As `write_decimal`, but with an exponent where the JVM has one: below a millionth, as in `1.0E-7`.
pub fn write_short_decimal(out: &mut String, digits: i128, scale: u8) {
    let after_first = digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8;
    match scale.saturating_sub(after_first) {
        ..=6 => write_decimal(out, digits, scale),
        exponent => {
            write_decimal(out, digits, after_first);
            let _ = write!(out, "E-{exponent}");
        }
    }
}

/// An exact number as it is written, such as `-12.50` or `1.2E+3`.
#[derive(Clone, Copy, Debug)]
pub struct Digits<'a> {
    is_negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i32,
}

impl<'a> Digits<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = unsigned.split_at(count_digits(unsigned));
        let (fraction, rest) = match rest.strip_prefix('.') {
            Some(rest) => rest.split_at(count_digits(rest)),
            None => ("", rest),
        };
        let exponent = if rest.is_empty() { 0 } else { rest.strip_prefix(['e', 'E'])?.parse().ok()? };
        let digits = Self { is_negative: text.starts_with('-'), whole, fraction, exponent };
        (whole.len() + fraction.len() > 0).then_some(digits)
    }

    /// The digits from the first that is not zero.
    pub fn significant(&self) -> impl Iterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes()).map(|digit| digit - b'0').skip_while(|digit| *digit == 0)
    }

    pub fn precision(&self) -> i64 {
        self.significant().count().max(1) as i64
    }

    /// How many of the digits are decimals. It is negative for `1E5`.
    pub fn scale(&self) -> i64 {
        self.fraction.len() as i64 - i64::from(self.exponent)
    }

    /// The value as a `decimal(precision, scale)` stores it, rounded half up, if it fits.
    pub fn unscaled(&self, precision: u8, scale: i8) -> Option<i128> {
        let count = self.significant().count() as i64;
        let kept = count + i64::from(scale) - self.scale();
        if count == 0 || kept < 0 {
            return Some(0);
        }
        if kept > i64::from(precision) {
            return None;
        }
        let mut digits = self.significant();
        let mut size = (0..kept).fold(0, |size, _| size * 10 + i128::from(digits.next().unwrap_or(0)));
        if digits.next().is_some_and(|dropped| dropped >= 5) {
            size += 1;
        }
        (size < 10i128.pow(precision.into())).then_some(if self.is_negative { -size } else { size })
    }
}

pub(crate) fn count_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_round_half_up_and_do_not_overflow() {
        let unscaled = |text| Digits::parse(text)?.unscaled(5, 2);
        let texts = ["2.995", "-2.995", "0.005", "0.0005", "1.5E2", "0E99999", "999.995", "1E2000000000", "."];
        let expected = [Some(300), Some(-300), Some(1), Some(0), Some(15000), Some(0), None, None, None];
        assert_eq!(texts.map(unscaled), expected);
    }
}
