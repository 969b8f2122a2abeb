//! Sizes and durations as people type them.

use std::time::Duration;

const SIZES: [(&str, u64); 4] = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10), ("B", 1)];
const MILLISECONDS: [(&str, u64); 4] = [("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

pub fn parse_count(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&count| count > 0).ok_or("expected a whole number above 0")
}

/// `K`, `KB` and `KiB` all mean 1024, as they do in most servers' settings.
pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    let scale = |unit: &str| match unit.trim_end_matches("ib").trim_end_matches('b') {
        "" => Some(1),
        "k" => Some(1 << 10),
        "m" => Some(1 << 20),
        "g" => Some(1 << 30),
        _ => None,
    };
    let bytes = scaled(text, scale).and_then(|bytes| usize::try_from(bytes).ok());
    bytes.filter(|&bytes| bytes > 0).ok_or("expected a size above 0, such as 4096, 64KiB or 16MiB")
}

/// A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let scale = |unit: &str| match unit {
        "ms" => Some(1),
        "" | "s" | "sec" => Some(1000),
        "m" | "min" => Some(60_000),
        "h" => Some(3_600_000),
        _ => None,
    };
    match text {
        _ if text.trim().eq_ignore_ascii_case("never") => Ok(Duration::MAX),
        _ => (scaled(text, scale).map(Duration::from_millis))
            .ok_or("expected a duration such as 250ms, 10s, 30m, 2h or never"),
    }
}

pub fn parse_positive_duration(text: &str) -> Result<Duration, &'static str> {
    match parse_duration(text)? {
        Duration::ZERO => Err("expected more than 0"),
        duration => Ok(duration),
    }
}

/// Elsewhere 0 often means no limit, and here it would time everything out.
pub fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    match parse_duration(text)? {
        Duration::ZERO => Err("expected more than 0; for no limit, say never"),
        duration => Ok(duration),
    }
}

pub fn show_size(bytes: usize) -> String {
    show(bytes as u64, &SIZES)
}

pub fn show_duration(duration: Duration) -> String {
    if duration == Duration::MAX {
        return "never".into();
    }
    show(duration.as_millis() as u64, &MILLISECONDS)
}

fn show(value: u64, units: &[(&str, u64)]) -> String {
    let (name, scale) =
        units.iter().find(|(_, scale)| value.is_multiple_of(*scale)).unwrap_or(&("", 1));
    format!("{}{name}", value / scale)
}

/// A decimal number times its unit, in integers so that nothing is rounded up or overflows.
fn scaled(text: &str, scale_of: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    // TOML has `1_800`, and it and JSON have `1.8e3`.
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    let (number, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (exponent, unit) = match rest.strip_prefix('e') {
        Some(exponent) => (exponent.parse::<i32>().ok()?, ""),
        None => (0, rest.trim()),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u64 = [whole, fraction].concat().parse().ok()?;
    let value = digits.checked_mul(scale_of(unit)?)?;
    let shift = exponent.checked_sub(fraction.len() as i32)?;
    let power = 10u64.checked_pow(shift.unsigned_abs())?;
    if shift < 0 { Some(value / power) } else { value.checked_mul(power) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_read_in_their_common_spellings() {
        for (text, bytes) in
            [("4096", 4096), ("64k", 65_536), ("1.5 MiB", 1_572_864), ("2GB", 2 << 30)]
        {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for (text, millis) in
            [("10", 10_000), ("0.25s", 250), ("250ms", 250), ("30m", 1_800_000), ("0", 0)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["1_800", "1.8e3", "1.8E+03", "18000e-1"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(1800)), "{text}");
        }
        assert_eq!(parse_duration("Never"), Ok(Duration::MAX));
        for text in [
            "",
            "1e",
            "e3",
            "1e99",
            "1.5e-2147483648",
            "-1",
            "1.2.3",
            "1 parsec",
            "99999999999999999999",
        ] {
            assert!(parse_size(text).is_err() && parse_duration(text).is_err(), "{text}");
        }
        assert_eq!(
            (show_size(16 << 20), show_duration(Duration::from_secs(1800))),
            ("16MiB".into(), "30m".into())
        );
    }
}
