//! Dates, timestamps and decimals, read from text exactly as Hive 3.1 reads them.
//!
//! `None` is Hive's NULL. An error stands for text that Hive turns into a value which it cannot
//! print, or which has silently lost its time of day.

use howdah_core::{Error, Result};

use super::{days_from_civil, number::java_trim, parse_decimal, parse_timestamp};

const NANOS_PER_SECOND: i128 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;
/// From 0001-01-01 to 9999-12-31.
const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;

/// `y-M-d`, and anything after a space. A month or day out of range runs on, so `2023-02-30` is in
/// March.
pub fn hive_date(text: &[u8]) -> Result<Option<i32>> {
    match date(java_trim(text)) {
        Some((days, [] | [b' ', ..])) => check_hive_day(days, text).map(Some),
        _ => Ok(None),
    }
}

/// `y-M-d H:m:s[.fraction]`, whose fields run on, or ISO's form with `T` and no zone.
pub fn hive_timestamp(text: &[u8]) -> Result<Option<i128>> {
    let text = java_trim(text);
    let nanos = match date(text) {
        Some((days, [b' ', clock @ ..])) => time_of_day(clock).map(|(seconds, fraction)| {
            i128::from(days * SECONDS_PER_DAY + seconds) * NANOS_PER_SECOND + fraction
        }),
        Some((_, [b'T' | b't', ..])) => iso(text),
        _ => None,
    };
    let check = |nanos: i128| {
        let days = nanos.div_euclid(i128::from(SECONDS_PER_DAY) * NANOS_PER_SECOND);
        check_hive_day(days as i64, text).map(|_| nanos)
    };
    nanos.map(check).transpose()
}

/// `CAST`, which also takes a date alone, and drops a zone and digits beyond the nanosecond.
pub fn cast_to_timestamp(text: &[u8]) -> Result<Option<i128>> {
    if let Some(nanos) = hive_timestamp(text)? {
        return Ok(Some(nanos));
    }
    let whole = java_trim(text);
    let Some((days, rest)) = date(whole) else {
        return Ok(None);
    };
    let cut = nine_after_the_point(whole);
    match (rest, hive_timestamp(&cut)?.or_else(|| before_a_zone(&cut))) {
        (_, Some(nanos)) => Ok(Some(nanos)),
        ([], _) => {
            let seconds = i64::from(check_hive_day(days, text)?) * SECONDS_PER_DAY;
            Ok(Some(i128::from(seconds) * NANOS_PER_SECOND))
        }
        ([b'0'..=b'9', ..] | [b'T' | b't', b'0'..=b'9', ..], _) => Ok(None),
        _ => Err(
            Error::bad_data(format!("Hive may drop the time of `{}`", shown(text)))
                .remedy("Make it yyyy-MM-dd HH:mm:ss first, or use unix_timestamp with its format"),
        ),
    }
}

/// Like [`parse_decimal`], but with no blanks, and an exponent only after whole digits and up to 99.
pub fn hive_decimal(text: &[u8], precision: u8, scale: u8) -> Option<i128> {
    if let Some(at) = memchr::memchr2(b'e', b'E', text) {
        let exponent: i32 = str::from_utf8(&text[at + 1..]).ok()?.parse().ok()?;
        if exponent.unsigned_abs() > 99 || matches!(text, [b'.', ..] | [b'+' | b'-', b'.', ..]) {
            return None;
        }
    }
    parse_decimal(text, precision, scale).filter(|_| text.trim_ascii().len() == text.len())
}

/// Refuses a day that Hive would print as another. `source` is what gave it.
pub fn check_hive_day(days: i64, source: &[u8]) -> Result<i32> {
    if DAYS.contains(&days) {
        return Ok(days as i32);
    }
    Err(Error::bad_data(format!(
        "`{}` gives a date outside the years 1 to 9999",
        shown(source)
    ))
    .remedy("Filter such rows out; if need be, declare the column as STRING to do so"))
}

fn shown(text: &[u8]) -> impl std::fmt::Display {
    text[..text.len().min(60)].escape_ascii()
}

/// The days since 1970, and the text after them.
fn date(text: &[u8]) -> Option<(i64, &[u8])> {
    let (year, text) = field(text, 9)?;
    let (month, text) = field(text.strip_prefix(b"-")?, 2)?;
    let (day, text) = field(text.strip_prefix(b"-")?, 2)?;
    // Any year this far out is refused, and its days would not fit.
    let year = (year + (month - 1).div_euclid(12)).clamp(-99_999, 99_999);
    let first = days_from_civil(year as i32, (month - 1).rem_euclid(12) as u8 + 1, 1);
    Some((i64::from(first) + day - 1, text))
}

/// Seconds and nanoseconds.
fn time_of_day(text: &[u8]) -> Option<(i64, i128)> {
    let (hour, text) = field(text, 2)?;
    let (minute, text) = field(text.strip_prefix(b":")?, 2)?;
    let (second, text) = field(text.strip_prefix(b":")?, 2)?;
    let fraction = match text {
        [] => 0,
        [b'.', digits @ ..] if digits.first()?.is_ascii_digit() => {
            let (fraction, _) = field(digits, 9).filter(|(_, rest)| rest.is_empty())?;
            fraction * 10i64.pow(9 - digits.len() as u32)
        }
        _ => return None,
    };
    Some(((hour * 60 + minute) * 60 + second, fraction.into()))
}

/// One to `most` digits, which may follow a minus unless they are zero.
fn field(text: &[u8], most: usize) -> Option<(i64, &[u8])> {
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let digits = text
        .iter()
        .take(most)
        .take_while(|byte| byte.is_ascii_digit());
    let (count, value) = digits.fold((0, 0), |(count, value), digit| {
        (count + 1, value * 10 + i64::from(digit - b'0'))
    });
    (count > 0 && (sign > 0 || value > 0)).then(|| (sign * value, &text[count..]))
}

/// Whether the text starts with that shape, in which `0` is any digit and `?` any byte.
fn starts_like(text: &[u8], shape: &[u8]) -> bool {
    let fits = |(byte, wanted): (&u8, &u8)| match wanted {
        b'0' => byte.is_ascii_digit(),
        _ => byte == wanted || *wanted == b'?',
    };
    text.len() >= shape.len() && text.iter().zip(shape).all(fits)
}

fn iso(text: &[u8]) -> Option<i128> {
    let has_seconds = starts_like(text, b"0000-00-00?00:00:00");
    let ends_at_minutes = text.len() == 16 && starts_like(text, b"0000-00-00?00:00");
    if !has_seconds && !ends_at_minutes {
        return None;
    }
    let bare_point = text.len() == 20 && text.ends_with(b".");
    parse_timestamp(&text[..text.len() - usize::from(bare_point)].to_ascii_uppercase())
}

/// Hive cuts whatever stands between the ninth byte after a point and the next space.
fn nine_after_the_point(text: &[u8]) -> Vec<u8> {
    let end = memchr::memchr_iter(b' ', text).nth(1).unwrap_or(text.len());
    match memchr::memchr(b'.', text) {
        Some(point) if point + 10 < end => [&text[..point + 10], &text[end..]].concat(),
        _ => text.to_vec(),
    }
}

/// The time as it is written, whatever its zone. Hive knows many more zones than these.
fn before_a_zone(text: &[u8]) -> Option<i128> {
    let named = [&b"Z"[..], b"UTC", b"GMT"]
        .into_iter()
        .find_map(|zone| text.strip_suffix(zone));
    let local = named.or_else(|| {
        let (local, offset) = text.split_at_checked(text.len().checked_sub(6)?)?;
        let is_offset = matches!(offset, [b'+' | b'-', _, _, b':', b'0'..=b'5', _]);
        (is_offset && starts_like(offset, b"?00:00") && offset[1..3] < b"18"[..]).then_some(local)
    })?;
    let local = local.strip_suffix(b" ").unwrap_or(local);
    let is_plain = starts_like(local, b"0000-00-00 00:00:00") && !local.starts_with(b"0000");
    parse_timestamp(local).filter(|_| is_plain && !local.ends_with(b" "))
}
