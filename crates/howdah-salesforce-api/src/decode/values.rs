//! Parsers for single values. Each returns `None` rather than an approximation.

use howdah_formats::text::parse;
pub(super) use howdah_formats::text::parse::{boolean, date, double, integer};

const NANOS_PER_MILLI: i64 = 1_000_000;

/// `23:59:59.999Z`, as milliseconds since midnight. The fraction and the `Z` may be absent.
#[inline(always)]
pub(super) fn time(text: &[u8]) -> Option<i32> {
    let nanos = parse::time(text.strip_suffix(b"Z").unwrap_or(text))?;
    (nanos % NANOS_PER_MILLI == 0).then_some((nanos / NANOS_PER_MILLI) as i32)
}

/// `2024-02-29T23:59:59.000Z`, as milliseconds since 1970.
#[inline(always)]
pub(super) fn datetime(text: &[u8]) -> Option<i64> {
    let instant = parse::timestamp(text).filter(|instant| instant.has_zone)?;
    instant.count(1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_instants_but_never_rounds_one() {
        for text in ["1969-12-31T23:59:59.999Z", "1970-01-01T00:59:59.999+0100"] {
            assert_eq!(datetime(text.as_bytes()), Some(-1));
        }
        for text in [
            "2024-02-29T23:59:59.0001Z",
            "2024-02-29T24:00:00.000Z",
            "2024-02-29",
        ] {
            assert_eq!(datetime(text.as_bytes()), None, "{text}");
        }
        assert_eq!(time(b"23:59:59.999Z"), Some(86_399_999));
        assert_eq!(time(b"23:59:59.9999Z"), None);
    }
}
