//! Logarithms with the last digit that Java's `StrictMath` gives.
//!
//! For `x = 2^n * (1 + f)`, the logarithm is `n * ln(2) + f - excess`, where a series in `s = f / (2 + f)` gives the excess.
//! The `libm` crate has the same series, but adds its terms in another order, and so differs for `ln(14)`.

use std::f64::consts::LOG10_E;

/// `ln(2)` in two parts, so that a multiple of the first is exact.
const LN_2_HIGH: f64 = f64::from_bits(0x3FE6_2E42_FEE0_0000);
const LN_2_LOW: f64 = f64::from_bits(0x3DEA_39EF_3579_3C76);
/// The factors of `s^2`, `s^4` and so on, which are about 2/3, 2/5 and so on.
const SERIES: [f64; 7] = [
    f64::from_bits(0x3FE5_5555_5555_5593),
    f64::from_bits(0x3FD9_9999_9997_FA04),
    f64::from_bits(0x3FD2_4924_9422_9359),
    f64::from_bits(0x3FCC_71C5_1D8E_78AF),
    f64::from_bits(0x3FC7_4664_96CB_03DE),
    f64::from_bits(0x3FC3_9A09_D078_C69F),
    f64::from_bits(0x3FC2_F112_DF3E_5244),
];

/// A positive number as `2^exponent * (1 + rest)`, with a rest near to zero.
struct Reduced {
    exponent: f64,
    rest: f64,
    /// The mantissa's first 20 bits after the point, by which Java picks a formula.
    lead: u64,
}

impl Reduced {
    /// A mantissa whose lead is `halved_from` or more counts as half of the next power of two.
    fn new(x: f64, halved_from: u64) -> Self {
        let (half, exponent) = libm::frexp(x);
        let lead = (half.to_bits() >> 32) & 0xF_FFFF;
        let (mantissa, exponent) = if lead >= halved_from { (half, exponent) } else { (2.0 * half, exponent - 1) };
        Self { exponent: f64::from(exponent), rest: mantissa - 1.0, lead }
    }

    fn logarithm(&self, excess: f64) -> f64 {
        self.exponent * LN_2_HIGH - (excess - self.rest)
    }
}

pub fn ln(x: f64) -> f64 {
    if x <= 0.0 || !x.is_finite() {
        return libm::log(x);
    }
    let reduced = Reduced::new(x, 0x6_A09C);
    let f = reduced.rest;
    let low = reduced.exponent * LN_2_LOW;
    let s = f / (2.0 + f);
    let square = s * s;
    let fourth = (s * s) * (s * s);
    let [a, b, c, d, e, g, h] = SERIES;
    let series = square * (a + fourth * (c + fourth * (e + fourth * h))) + fourth * (b + fourth * (d + fourth * g));
    let half_square = 0.5 * f * f;
    reduced.logarithm(match reduced.lead {
        0 | 0xF_FFFE.. => f * f * (0.5 - (1.0 / 3.0) * f) - low,
        0x6_147A..=0x6_B851 => half_square - (s * (half_square + series) + low),
        _ => s * (f - series) - low,
    })
}

/// `ln(1 + x)`
pub fn ln_1p(x: f64) -> f64 {
    if x <= -1.0 || !x.is_finite() {
        return libm::log1p(x);
    }
    if x.abs() < 2f64.powi(-29) {
        return x - x * x * 0.5;
    }
    // From about -0.29 to 0.41, `x` is itself the rest.
    let is_near_zero = matches!(x.to_bits() >> 32, ..0x3FDA_827A | 0x8000_0000..=0xBFD2_BEC3);
    let sum = 1.0 + x;
    let (reduced, lost) = match () {
        _ if is_near_zero => (Reduced { exponent: 0.0, rest: x, lead: 1 }, 0.0),
        _ if x >= 2f64.powi(53) => (Reduced::new(x, 0x6_A09E), 0.0),
        _ => (Reduced::new(sum, 0x6_A09E), (if sum >= 2.0 { 1.0 - (sum - x) } else { x - (sum - 1.0) }) / sum),
    };
    let f = reduced.rest;
    let low = reduced.exponent * LN_2_LOW + lost;
    let s = f / (2.0 + f);
    let series = SERIES.iter().rev().fold(0.0, |sum, factor| (s * s) * (factor + sum));
    let half_square = 0.5 * f * f;
    reduced.logarithm(match reduced.lead {
        0 | 0xF_FFFD.. => half_square * (1.0 - (2.0 / 3.0) * f) - low,
        _ => half_square - (s * (half_square + series) + low),
    })
}

/// `n * log10(2) + log10(m)` for `m * 2^n`, with the first factor in two parts so that powers of ten come out whole.
pub fn log10(x: f64) -> f64 {
    const LOG10_2_HIGH: f64 = f64::from_bits(0x3FD3_4413_509F_6000);
    const LOG10_2_LOW: f64 = f64::from_bits(0x3D59_FEF3_11F1_2B36);
    if !x.is_finite() {
        return x;
    }
    let (mantissa, exponent) = libm::frexp(x);
    let (mantissa, exponent) = if x >= 1.0 { (mantissa * 2.0, exponent - 1) } else { (mantissa, exponent) };
    let exponent = f64::from(exponent);
    exponent * LOG10_2_LOW + LOG10_E * ln(mantissa) + exponent * LOG10_2_HIGH
}
