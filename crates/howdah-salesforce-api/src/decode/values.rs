//! Parsers for single values. Each returns `None` rather than an approximation.

const MILLIS_PER_DAY: i64 = 86_400_000;

#[inline(always)]
pub(super) fn boolean(text: &[u8]) -> Option<bool> {
    // Which of the two it is cannot be predicted, so it is found without a branch.
    let (first, last) = (text.first_chunk::<4>()?, text.last_chunk::<4>()?);
    let is_true = (text.len() == 4) & (first == b"true");
    let is_false = (text.len() == 5) & (first == b"fals") & (last == b"alse");
    (is_true | is_false).then_some(is_true)
}

/// A whole number in any spelling: `47`, `47.0` or `4.7E1`.
#[inline(always)]
pub(super) fn integer(text: &[u8]) -> Option<i64> {
    let negative = *text.first()? == b'-';
    let unsigned = &text[usize::from(negative)..];
    match (1..=18).contains(&unsigned.len()).then(|| digits(unsigned)) {
        Some(Some(value)) => Some(if negative { -value } else { value }),
        _ => {
            let value = whole_decimal(str::from_utf8(unsigned).ok()?)?;
            i64::try_from(if negative { -value } else { value }).ok()
        }
    }
}

/// Works in decimal, because a double would round the very fractions that must be noticed.
#[cold]
fn whole_decimal(text: &str) -> Option<i128> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole.is_empty() {
        return None;
    }
    let fraction = fraction.trim_end_matches('0');
    let value = whole
        .chars()
        .chain(fraction.chars())
        .try_fold(0i128, |value, digit| {
            value
                .checked_mul(10)?
                .checked_add(digit.to_digit(10)?.into())
        })?;
    let shift = exponent
        .parse::<i32>()
        .ok()?
        .checked_sub(fraction.len().try_into().ok()?)?;
    let scale = 10i128.checked_pow(shift.unsigned_abs())?;
    if shift >= 0 {
        value.checked_mul(scale)
    } else {
        (value % scale == 0).then_some(value / scale)
    }
}

#[inline(always)]
pub(super) fn double(text: &[u8]) -> Option<f64> {
    let value: f64 = fast_float2::parse(text).ok()?;
    // `Infinity` is a double's own spelling; `1E999` is a number that no double holds.
    (value.is_finite() || !text.iter().any(u8::is_ascii_digit)).then_some(value)
}

/// `2024-02-29`, as days since 1970.
#[inline(always)]
pub(super) fn date(text: &[u8]) -> Option<i32> {
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = text else {
        return None;
    };
    let year = pair(y0, y1)? * 100 + pair(y2, y3)?;
    let (month, day) = (pair(m0, m1)?, pair(d0, d1)?);
    const DAYS_BEFORE: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    let next_month = *DAYS_BEFORE.get(month as usize)?;
    let this_month = *DAYS_BEFORE.get((month as usize).checked_sub(1)?)?;
    let leap_days = leap_years_before(year + u32::from(month > 2));
    if day == 0 || day > next_month - this_month {
        let is_leap = leap_years_before(year + 1) > leap_days;
        ((month, day) == (2, 29) && is_leap).then_some(())?;
    }
    let days = year * 365 + leap_days + this_month + day;
    Some(days as i32 - (1970 * 365 + leap_years_before(1970) + 1) as i32)
}

#[inline(always)]
fn leap_years_before(year: u32) -> u32 {
    let centuries = year.div_ceil(100);
    year.div_ceil(4) - centuries + centuries.div_ceil(4)
}

/// `23:59:59.999Z`, as milliseconds since midnight. The fraction and the `Z` may be absent.
#[inline(always)]
pub(super) fn time(text: &[u8]) -> Option<i32> {
    let &[h0, h1, b':', m0, m1, b':', s0, s1, ref rest @ ..] = text else {
        return None;
    };
    let millis = match *rest {
        [b'.', f0, f1, f2, b'Z'] | [b'.', f0, f1, f2] => pair(b'0', f0)? * 100 + pair(f1, f2)?,
        [b'Z'] | [] => 0,
        _ => return None,
    };
    let (hour, minute, second) = (pair(h0, h1)?, pair(m0, m1)?, pair(s0, s1)?);
    (hour < 24 && minute < 60 && second < 60)
        .then_some((((hour * 60 + minute) * 60 + second) * 1000 + millis) as i32)
}

/// `2024-02-29T23:59:59.000Z`, as milliseconds since 1970.
#[inline(always)]
pub(super) fn datetime(text: &[u8]) -> Option<i64> {
    if text.len() == 24 && text[10] == b'T' && text[23] == b'Z' {
        let days = i64::from(date(&text[..10])?);
        return Some(days * MILLIS_PER_DAY + i64::from(time(&text[11..])?));
    }
    unusual_datetime(text)
}

#[cold]
fn unusual_datetime(text: &[u8]) -> Option<i64> {
    let instant: jiff::Timestamp = str::from_utf8(text).ok()?.parse().ok()?;
    (instant.subsec_nanosecond() % 1_000_000 == 0).then(|| instant.as_millisecond())
}

#[inline(always)]
fn pair(tens: u8, ones: u8) -> Option<u32> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| u32::from(tens) * 10 + u32::from(ones))
}

/// At most 18 digits, which cannot overflow.
#[inline(always)]
fn digits(text: &[u8]) -> Option<i64> {
    text.iter().try_fold(0, |value, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| value * 10 + i64::from(digit))
    })
}

#[cfg(test)]
mod tests {
    use jiff::civil::Date;

    use super::*;

    #[test]
    fn accepts_whole_numbers_in_any_spelling_and_nothing_else() {
        for (text, value) in [
            ("47", 47),
            ("47.0", 47),
            ("-4.7E1", -47),
            ("1.2345678E7", 12_345_678),
            ("4700e-2", 47),
            ("9007199254740993.0", 9_007_199_254_740_993),
            ("-9223372036854775808", i64::MIN),
        ] {
            assert_eq!(integer(text.as_bytes()), Some(value), "{text}");
        }
        for text in [
            "47.5",
            "47.00000000000000000001",
            "1E-1",
            "9223372036854775808",
            "1E400",
            "-",
            ".",
            "E5",
            "4 7",
            "--1",
            "1E-2147483648",
        ] {
            assert_eq!(integer(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn agrees_with_a_calendar_library_on_which_dates_exist_and_when() {
        let epoch = Date::constant(1970, 1, 1);
        for year in [
            0, 1, 1700, 1900, 1969, 1970, 2000, 2023, 2024, 2100, 4000, 9999,
        ] {
            for (month, day) in (0..=13).flat_map(|month| (0..=32).map(move |day| (month, day))) {
                let text = format!("{year:04}-{month:02}-{day:02}");
                let expected = Date::new(year, month, day).map(|date| (date - epoch).get_days());
                assert_eq!(date(text.as_bytes()), expected.ok(), "{text}");
            }
        }
    }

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

    #[test]
    fn refuses_near_misses() {
        assert_eq!(
            [&b"true"[..], b"false"].map(boolean),
            [Some(true), Some(false)]
        );
        assert_eq!(
            [&b"truee"[..], b"fals", b"falsy", b"no"].map(boolean),
            [None; 4]
        );
        assert_eq!(double(b"9.9999999E7"), Some(99_999_999.0));
        assert_eq!([&b"1E999"[..], b"1,5", b"1.5x"].map(double), [None; 3]);
    }
}
