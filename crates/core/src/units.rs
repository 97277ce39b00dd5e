//! Sizes and counts, as Spark users write them and as people read them.

const SUFFIXES: [&str; 6] = ["", "k", "m", "g", "t", "p"];

/// Reads a size as Spark does: whole digits and an optional suffix, in powers of 1024.
pub fn parse_bytes(text: &str) -> Result<i64, String> {
    let (sign, magnitude) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let magnitude = magnitude.trim().to_ascii_lowercase();
    let suffix = magnitude.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = &magnitude[..magnitude.len() - suffix.len()];
    let binary_unit = suffix.strip_suffix("ib").filter(|unit| !unit.is_empty());
    let unit = binary_unit.or(suffix.strip_suffix('b')).unwrap_or(suffix);
    let power = SUFFIXES.iter().position(|known| *known == unit).filter(|_| !digits.is_empty());
    let power = power.ok_or("expected a whole number with an optional unit (b, k, m, g, t or p), such as 64m")?;
    let bytes = digits.parse::<i64>().ok().and_then(|number| number.checked_mul(1 << (10 * power)));
    bytes.map(|bytes| sign * bytes).ok_or_else(|| "the size does not fit in 64 bits".to_owned())
}

/// `1536` becomes `1.5 KiB`.
pub fn bytes(count: u64) -> String {
    match count.checked_ilog(1024).unwrap_or(0).min(5) {
        0 => format!("{count} B"),
        power => {
            let unit = SUFFIXES[power as usize].to_ascii_uppercase();
            format!("{:.1} {unit}iB", count as f64 / 1024f64.powi(power as i32))
        }
    }
}

/// `5000000` becomes `5,000,000`.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// `1 task`, or `1,200 tasks`.
pub fn counted(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{} {noun}s", count(number)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_spark_reads_them() {
        for (text, expected) in [("64MiB", 64 << 20), (" 1GB ", 1 << 30), ("-1", -1), ("10b", 10), ("2kb", 2048)] {
            assert_eq!(parse_bytes(text), Ok(expected), "{text}");
        }
        for text in ["1.5g", "64 MB", "64ib", "+1", "1e6", "64L", "", "m", "1bb", "9999999p"] {
            assert!(parse_bytes(text).is_err(), "{text}");
        }
    }

    proptest::proptest! {
        #[test]
        fn any_text_is_refused_or_is_its_digits_times_a_power_of_1024(
            text in r"[ +-]{0,2}[0-9]{0,21}[ .]?[kKmMgGtTpPi]?[bB]{0,2}|\PC{0,8}",
        ) {
            if let Ok(bytes) = parse_bytes(&text) {
                let digits: i128 = text.chars().filter(char::is_ascii_digit).collect::<String>().parse().unwrap();
                assert!((0..6).any(|power| i128::from(bytes).abs() == digits << (10 * power)));
            }
        }
    }

    #[test]
    fn figures_are_written_for_people() {
        assert_eq!([bytes(0), bytes(1536), bytes(5 << 30)], ["0 B", "1.5 KiB", "5.0 GiB"]);
        assert_eq!([count(999), count(5_000_010)], ["999", "5,000,010"]);
        assert_eq!([counted(1, "row"), counted(1200, "row")], ["1 row", "1,200 rows"]);
    }
}
