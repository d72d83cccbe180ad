//! Parsers for single values. Each returns `None` rather than an approximation.

pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;
/// A double keeps any number of up to this many digits.
const DOUBLE_DIGITS: usize = 15;

#[inline(always)]
pub fn boolean(text: &[u8]) -> Option<bool> {
    // Which of the two it is cannot be predicted, so it is found without a branch.
    let (first, last) = (text.first_chunk::<4>()?, text.last_chunk::<4>()?);
    let is_true = (text.len() == 4) & (first == b"true");
    let is_false = (text.len() == 5) & (first == b"fals") & (last == b"alse");
    (is_true | is_false).then_some(is_true)
}

/// A whole number in any spelling: `47`, `47.0` or `4.7E1`.
#[inline(always)]
pub fn integer(text: &[u8]) -> Option<i64> {
    let negative = *text.first()? == b'-';
    match digits(&text[usize::from(negative)..]) {
        Some(value) => Some(if negative { -value } else { value }),
        None => unusual_integer(text),
    }
}

#[cold]
fn unusual_integer(text: &[u8]) -> Option<i64> {
    decimal(text, 0)?.try_into().ok()
}

/// A whole number that prints as it is spelt, so not `007`, `+7` or `7.0`.
#[inline(always)]
pub fn plain_integer(text: &[u8]) -> Option<i64> {
    let negative = *text.first()? == b'-';
    let unsigned = &text[usize::from(negative)..];
    if (*unsigned.first()? == b'0') & (text.len() > 1) {
        return None;
    }
    match digits(unsigned) {
        Some(value) => Some(if negative { -value } else { value }),
        None if unsigned.iter().all(u8::is_ascii_digit) => unusual_integer(text),
        None => None,
    }
}

/// The number times ten to the `scale`, if that is whole. It works in decimal, because a double
/// would round the very fractions that must be noticed.
pub fn decimal(text: &[u8], scale: i8) -> Option<i128> {
    let (negative, text) = match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    };
    let (mantissa, exponent) = match text.iter().position(|byte| byte | 0x20 == b'e') {
        Some(at) => (
            &text[..at],
            str::from_utf8(&text[at + 1..]).ok()?.parse().ok()?,
        ),
        None => (text, 0i32),
    };
    let (whole, mut fraction) = match mantissa.iter().position(|byte| *byte == b'.') {
        Some(at) => (&mantissa[..at], &mantissa[at + 1..]),
        None => (mantissa, &[][..]),
    };
    if whole.len() + fraction.len() == 0 {
        return None;
    }
    while let [rest @ .., b'0'] = fraction {
        fraction = rest;
    }
    let mut pieces = whole.chunks(18).chain(fraction.chunks(18));
    let value = pieces.try_fold(0i128, |value, piece| {
        let shifted = value.checked_mul(10i64.pow(piece.len() as u32).into())?;
        shifted.checked_add(digits(piece)?.into())
    })?;
    let shift = exponent
        .checked_add(scale.into())?
        .checked_sub(fraction.len().try_into().ok()?)?;
    let factor = 10i128.checked_pow(shift.unsigned_abs())?;
    let value = match shift {
        0.. => value.checked_mul(factor)?,
        _ => (value % factor == 0).then_some(value / factor)?,
    };
    Some(if negative { -value } else { value })
}

#[inline(always)]
pub fn double(text: &[u8]) -> Option<f64> {
    let value: f64 = fast_float2::parse(text).ok()?;
    // `Infinity` is a double's own spelling; `1E999` is a number that no double holds.
    (value.is_finite() || !text.iter().any(u8::is_ascii_digit)).then_some(value)
}

/// A number that is surely not an id, and of which a double keeps every digit.
#[inline(always)]
pub fn plain_double(text: &[u8]) -> Option<f64> {
    const POWERS: [f64; 16] = [
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
    ];
    let negative = *text.first()? == b'-';
    let unsigned = &text[usize::from(negative)..];
    if matches!(unsigned, [] | [b'0', b'0'..=b'9', ..]) {
        return None;
    }
    if unsigned.len() > DOUBLE_DIGITS {
        return unusual_double(text, unsigned);
    }
    let (mut value, mut point) = (0i64, unsigned.len());
    for (at, byte) in unsigned.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ ..10 => value = value * 10 + i64::from(digit),
            _ if *byte == b'.' && point == unsigned.len() && at + 1 < point => point = at,
            _ => return unusual_double(text, unsigned),
        }
    }
    // Both numbers are exact, so their quotient is rounded correctly.
    let value = value as f64 / POWERS[unsigned.len().saturating_sub(point + 1)];
    Some(if negative { -value } else { value })
}

fn unusual_double(text: &[u8], unsigned: &[u8]) -> Option<f64> {
    fn significant(number: &[u8]) -> impl Iterator<Item = &u8> + Clone {
        let end = number.iter().position(|byte| byte | 0x20 == b'e');
        let mantissa = &number[..end.unwrap_or(number.len())];
        let counts = |byte: &u8| matches!(byte, b'1'..=b'9');
        let first = mantissa.iter().position(counts).unwrap_or(0);
        let end = mantissa.iter().rposition(counts).map_or(0, |last| last + 1);
        mantissa[first..end].iter().filter(|byte| **byte != b'.')
    }
    if matches!(unsigned, b"NaN" | b"Infinity" | b"inf") {
        return double(text);
    }
    // Without these, `12e45` or a long run of digits is more likely an id.
    if !unsigned[0].is_ascii_digit() || !unsigned.iter().any(|byte| b".+-".contains(byte)) {
        return None;
    }
    let value = double(text)?;
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(value.abs()).as_bytes();
    let given = significant(unsigned);
    // Some programs print 17 digits or more where fewer would do.
    let in_full = || {
        format!(
            "{:.*e}",
            given.clone().count().clamp(1, 40) - 1,
            value.abs()
        )
    };
    let is_kept = shortest == unsigned
        || significant(shortest).eq(given.clone())
        || significant(in_full().as_bytes()).eq(given.clone());
    is_kept.then_some(value)
}

/// `2024-02-29`, as days since 1970.
#[inline(always)]
pub fn date(text: &[u8]) -> Option<i32> {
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

/// `23:59`, `23:59:59` or `23:59:59.999999999`, as nanoseconds since midnight.
#[inline(always)]
pub fn time(text: &[u8]) -> Option<i64> {
    let &[h0, h1, b':', m0, m1, ref rest @ ..] = text else {
        return None;
    };
    let (second, nanos) = match *rest {
        [] => (0, 0),
        [b':', s0, s1] => (pair(s0, s1)?, 0),
        [b':', s0, s1, b'.', ref fraction @ ..] => {
            const UNITS: [i64; 10] = [
                0,
                100_000_000,
                10_000_000,
                1_000_000,
                100_000,
                10_000,
                1000,
                100,
                10,
                1,
            ];
            let unit = UNITS.get(fraction.len())?;
            (pair(s0, s1)?, digits(fraction)? * unit)
        }
        _ => return None,
    };
    let (hour, minute) = (pair(h0, h1)?, pair(m0, m1)?);
    (hour < 24 && minute < 60 && second < 60)
        .then(|| i64::from((hour * 60 + minute) * 60 + second) * NANOS_PER_SECOND + nanos)
}

/// A date and time. One with a zone has been moved to UTC.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub seconds: i64,
    pub nanos: i64,
    pub has_zone: bool,
}

impl Moment {
    /// The time since 1970 in units of which a second has `per_second`, if that is exact.
    #[inline(always)]
    pub fn count(self, per_second: i64) -> Option<i64> {
        let unit = NANOS_PER_SECOND / per_second;
        let count =
            i128::from(self.seconds) * i128::from(per_second) + i128::from(self.nanos / unit);
        count.try_into().ok().filter(|_| self.nanos % unit == 0)
    }
}

/// A date, then optionally `T` or a space, a time, and `Z`, ` UTC` or an offset such as `+01:00`.
#[inline(always)]
pub fn timestamp(text: &[u8]) -> Option<Moment> {
    let (day, rest) = text.split_at_checked(10)?;
    let (clock, offset) = match rest {
        [] => (0, None),
        [b'T' | b' ', clock @ .., b'Z'] | [b'T' | b' ', clock @ .., b' ', b'U', b'T', b'C'] => {
            (time(clock)?, Some(0))
        }
        [b'T' | b' ', rest @ ..] => match time(rest) {
            Some(clock) => (clock, None),
            None => with_offset(rest)?,
        },
        _ => return None,
    };
    Some(Moment {
        seconds: i64::from(date(day)?) * SECONDS_PER_DAY + clock / NANOS_PER_SECOND
            - offset.unwrap_or(0),
        nanos: clock % NANOS_PER_SECOND,
        has_zone: offset.is_some(),
    })
}

fn with_offset(text: &[u8]) -> Option<(i64, Option<i64>)> {
    let (clock, zone) = text.split_at(text.iter().rposition(|byte| b"+-".contains(byte))?);
    let (hours, minutes) = match zone[1..] {
        [h0, h1] => (pair(h0, h1)?, 0),
        [h0, h1, m0, m1] | [h0, h1, b':', m0, m1] => (pair(h0, h1)?, pair(m0, m1)?),
        _ => return None,
    };
    let offset = i64::from(hours * 60 + minutes) * if zone[0] == b'-' { -60 } else { 60 };
    (hours < 24 && minutes < 60).then_some((time(clock.trim_ascii_end())?, Some(offset)))
}

#[inline(always)]
fn pair(tens: u8, ones: u8) -> Option<u32> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| u32::from(tens) * 10 + u32::from(ones))
}

/// From one to 18 digits, which cannot overflow.
#[inline(always)]
fn digits(text: &[u8]) -> Option<i64> {
    match text.len() {
        1..=8 => eight_digits(text),
        9..=16 => {
            let (high, low) = text.split_at(text.len() - 8);
            Some(eight_digits(high)? * 100_000_000 + eight_digits(low)?)
        }
        17..=18 => text.iter().try_fold(0, |value, byte| {
            let digit = byte.wrapping_sub(b'0');
            (digit < 10).then(|| value * 10 + i64::from(digit))
        }),
        _ => None,
    }
}

/// From one to eight digits at once, since a loop's length would be mispredicted.
#[inline(always)]
fn eight_digits(text: &[u8]) -> Option<i64> {
    const ONES: u64 = 0x0101_0101_0101_0101;
    let length = text.len();
    let word = match (text.first_chunk(), text.last_chunk()) {
        (Some(first), Some(last)) => {
            let [first, last] = [first, last].map(|four| u64::from(u32::from_le_bytes(*four)));
            first | last << (8 * (length - 4))
        }
        _ => {
            let byte = |at: usize| u64::from(text[at]) << (8 * at);
            byte(0) | byte(length / 2) | byte(length - 1)
        }
    };
    let word = (word ^ (0x30 * ONES)) << (64 - 8 * length);
    if (word | word.wrapping_add(0x76 * ONES)) & (0x80 * ONES) != 0 {
        return None;
    }
    let pairs = (word * 10 + (word >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some(((fours & 0xffff) * 10_000 + (fours >> 32)) as i64)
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
    fn plain_numbers_are_those_that_lose_nothing() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let whole = random.i64(..) >> random.u32(..64);
            assert_eq!(plain_integer(whole.to_string().as_bytes()), Some(whole));
            let any = Some(f64::from_bits(random.u64(..))).filter(|any| any.is_finite());
            let short = (whole % 1_000_000_000) as f64 / 1000.0;
            for value in any.into_iter().chain([short]) {
                for text in [
                    format!("{value:.16e}"),
                    zmij::Buffer::new().format(value).into(),
                ] {
                    assert_eq!(plain_double(text.as_bytes()), Some(value), "{text}");
                }
            }
        }
        for text in [
            "007",
            "-0",
            "+7",
            "7.0",
            "9223372036854775808",
            "1:",
            "-",
            "1/",
        ] {
            assert_eq!(plain_integer(text.as_bytes()), None, "{text}");
        }
        for text in [
            "00.5",
            "12e45",
            "1234567890123456",
            "0.12345678901234567891",
            "1.2.3",
            ".",
            "1e-999",
            "+1.5",
            "nan",
        ] {
            assert_eq!(plain_double(text.as_bytes()), None, "{text}");
        }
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
