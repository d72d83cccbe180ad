//! ORC's timestamps and dates, as Java means them.
//!
//! A timestamp is seconds since the start of 2015 in the writer's zone, and nanoseconds without
//! their trailing zeros. What it stands for is the writer's wall clock.

use howdah_core::{Error, Result};
use jiff::{
    Timestamp,
    civil::date,
    tz::{Offset, TimeZone},
};

use crate::{hive_text::days_from_civil, io::corrupt};

const NANOS_PER_SECOND: i128 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;
const START_OF_2015: i64 = 1_420_070_400;
const START_OF_1900: i64 = -2_208_988_800;
/// 15 October 1582.
const FIRST_GREGORIAN_DAY: i64 = -141_427;

/// Java's three-letter zones that the time zone database lacks.
const SHORT_ZONES: [(&str, &str); 8] = [
    ("PST", "America/Los_Angeles"),
    ("CST", "America/Chicago"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("CTT", "Asia/Shanghai"),
    ("ECT", "Europe/Paris"),
    ("AET", "Australia/Sydney"),
    ("BET", "America/Sao_Paulo"),
];

/// Turns stored timestamps into wall-clock nanoseconds since 1970.
pub struct Clock {
    zone: TimeZone,
    start: i64,
    /// Java knows no history before 1900, and uses today's standard time there.
    early_offset: i64,
    julian: bool,
}

impl Clock {
    /// `zone` is a Java zone id, or empty for none.
    pub fn new(zone: &str, julian: bool) -> Result<Self> {
        let zone = java_zone(zone)?;
        let offset_on = |year, month| {
            Ok::<_, jiff::Error>(i64::from(
                date(year, month, 1)
                    .to_zoned(zone.clone())?
                    .offset()
                    .seconds(),
            ))
        };
        let offsets = || {
            Ok::<_, jiff::Error>((
                offset_on(2015, 1)?,
                offset_on(2025, 1)?.min(offset_on(2025, 7)?),
            ))
        };
        let (offset_in_2015, early_offset) = offsets().map_err(Error::failed)?;
        Ok(Self {
            start: START_OF_2015 - offset_in_2015,
            early_offset,
            zone,
            julian,
        })
    }

    pub fn wall_nanos(&self, seconds: i64, stored_nanos: i64) -> Result<i128> {
        let out_of_range = || corrupt("a timestamp is out of range");
        let zeros = (stored_nanos & 7) as u32;
        let nanos =
            i128::from(stored_nanos >> 3) * if zeros == 0 { 1 } else { 10i128.pow(zeros + 1) };
        let mut seconds = seconds
            .checked_add(self.start)
            .filter(|seconds| seconds.unsigned_abs() < 999_000_000_000)
            .ok_or_else(out_of_range)?;
        if nanos.abs() >= NANOS_PER_SECOND {
            return Err(out_of_range());
        }
        // Writers round their milliseconds toward zero.
        if seconds < 0 && nanos > 999_999 {
            seconds -= 1;
        }
        seconds += match Timestamp::from_second(seconds) {
            Ok(instant) if seconds >= START_OF_1900 => {
                i64::from(self.zone.to_offset(instant).seconds())
            }
            _ => self.early_offset,
        };
        if self.julian {
            let day = seconds.div_euclid(SECONDS_PER_DAY);
            seconds += (from_julian(day) - day) * SECONDS_PER_DAY;
        }
        Ok(i128::from(seconds) * NANOS_PER_SECOND + nanos)
    }
}

/// The zone that Java means by an id that it wrote into a file.
pub fn java_zone(id: &str) -> Result<TimeZone> {
    find_zone(id).ok_or_else(|| {
        Error::bad_data(format!("the file's time zone `{id}` is unknown"))
            .remedy("Install the tzdata package")
    })
}

fn find_zone(id: &str) -> Option<TimeZone> {
    let Some(offset) = ["GMT", "UTC", ""].iter().find_map(|prefix| {
        id.strip_prefix(prefix)
            .filter(|rest| rest.is_empty() || rest.starts_with(['+', '-']))
    }) else {
        let known = SHORT_ZONES.iter().find(|(short, _)| *short == id);
        return TimeZone::get(known.map_or(id, |(_, name)| name)).ok();
    };
    let Some(digits) = offset.get(1..) else {
        return Some(TimeZone::UTC);
    };
    let (hours, minutes) = digits
        .split_once(':')
        .or_else(|| digits.split_at_checked(digits.len().checked_sub(2).filter(|at| *at > 0)?))
        .unwrap_or((digits, "0"));
    let seconds =
        i32::from(hours.parse::<u8>().ok()?) * 3600 + i32::from(minutes.parse::<u8>().ok()?) * 60;
    Offset::from_seconds(if offset.starts_with('-') {
        -seconds
    } else {
        seconds
    })
    .ok()
    .map(TimeZone::fixed)
}

/// The proleptic day that has the same year, month and day as `day` has in Java's old calendar,
/// which is Julian until October 1582.
pub fn from_julian(day: i64) -> i64 {
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
    // Counted from 1 March of Julian year 0, a leap day is the last of each four years.
    let days = day + 719_470;
    let year = (4 * days + 3).div_euclid(1461);
    let day_of_year = days - (1461 * year).div_euclid(4);
    // A Julian 29 February that the Gregorian year lacks becomes 1 March, as in Hive.
    i64::from(days_from_civil(year as i32, 3, 1)) + day_of_year
}

/// The stored seconds and nanoseconds for a wall-clock time, written in UTC.
pub fn store(wall_nanos: i128) -> Result<(i64, i64)> {
    // Dividing 128 bits is slow, and most times fit 64.
    let (mut seconds, mut nanos) = match i64::try_from(wall_nanos) {
        Ok(nanos) => (
            nanos.div_euclid(NANOS_PER_SECOND as i64),
            nanos.rem_euclid(NANOS_PER_SECOND as i64),
        ),
        Err(_) => (
            wall_nanos.div_euclid(NANOS_PER_SECOND) as i64,
            wall_nanos.rem_euclid(NANOS_PER_SECOND) as i64,
        ),
    };
    if seconds < 0 && nanos > 999_999 {
        seconds += 1;
        if seconds == 0 {
            return Err(Error::bad_data("ORC cannot hold a fraction of the second 1969-12-31 23:59:59; readers would give a second later")
                .remedy("Round the value, or use another format"));
        }
    }
    let mut zeros = 0;
    if nanos != 0 && nanos % 100 == 0 {
        (nanos, zeros) = (nanos / 100, 1);
        while nanos % 10 == 0 && zeros < 7 {
            (nanos, zeros) = (nanos / 10, zeros + 1);
        }
    }
    Ok((seconds - START_OF_2015, nanos << 3 | zeros))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_julian_date_keeps_its_spelling() {
        // Days since 1970 as java.sql.Date counts them.
        for (day, (year, month, date)) in [
            (-141_428, (1582, 10, 4)),
            (-719_164, (1, 1, 1)),
            (-354_280, (1000, 1, 1)),
            (-141_427, (1582, 10, 15)),
        ] {
            assert_eq!(
                from_julian(day),
                i64::from(days_from_civil(year, month, date)),
                "{year}"
            );
        }
    }

    #[test]
    fn java_s_zone_ids_resolve() {
        let hours = |id| {
            find_zone(id)
                .map(|zone| f64::from(zone.to_offset(Timestamp::UNIX_EPOCH).seconds()) / 3600.0)
        };
        let cases = [
            ("", 0.0),
            ("UTC", 0.0),
            ("GMT+08:00", 8.0),
            ("GMT-8", -8.0),
            ("GMT+0530", 5.5),
            ("PST", -8.0),
            ("Asia/Tokyo", 9.0),
        ];
        for (id, expected) in cases {
            assert_eq!(hours(id), Some(expected), "{id}");
        }
        assert_eq!(hours("Mars/Olympus"), None);
    }

    #[test]
    fn the_wall_clock_is_the_writer_s() {
        // 1 July 2015, 00:00 in Los Angeles, comes 181 days less one hour after its New Year.
        let clock = Clock::new("America/Los_Angeles", false).unwrap();
        let wall = clock.wall_nanos(181 * SECONDS_PER_DAY - 3600, 0).unwrap();
        assert_eq!(
            wall,
            i128::from(START_OF_2015 + 181 * SECONDS_PER_DAY) * NANOS_PER_SECOND
        );
    }
}
