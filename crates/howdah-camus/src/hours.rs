//! Which hours a run visits.

use howdah_core::{Error, Result};
use jiff::{
    SignedDuration, Timestamp, Zoned,
    civil::{DateTime, Time},
    fmt::temporal::Pieces,
    tz::TimeZone,
};

use crate::Options;

/// Over twenty years.
const MAX_HOURS: i64 = 200_000;

#[derive(Clone, Debug)]
pub(crate) struct CamusHour {
    /// Such as `2026/01/15/10`, in the run's time zone.
    pub folder: String,
    pub start: Timestamp,
}

pub(crate) fn time_zone(name: Option<&str>) -> Result<TimeZone> {
    let Some(name) = name.map(str::trim) else {
        return Ok(TimeZone::system());
    };
    TimeZone::get(name).map_err(|_| {
        Error::usage(format!("`{name}` is not a time zone"))
            .remedy("Write a name such as UTC or America/Los_Angeles")
    })
}

pub(crate) fn describe_zone(zone: &TimeZone, now: Timestamp) -> String {
    zone.iana_name().map_or_else(
        || now.to_zoned(zone.clone()).strftime("UTC%:z").to_string(),
        str::to_owned,
    )
}

pub(crate) fn select(options: &Options, now: &Zoned) -> Result<Vec<CamusHour>> {
    let zone = now.time_zone();
    let end = add_hours(hour_start(now)?, -i64::from(options.offset.unwrap_or(0)))?;
    let (start, end) = match (options.window, &options.from, &options.to) {
        (Some(0), None, None) => (end, add_hours(end, 1)?),
        (Some(window), None, None) => (add_hours(end, -i64::from(window))?, end),
        (None, Some(from), to) => {
            let to = to.as_ref().map(|to| parse_time("--to", to, zone));
            let to = to.transpose()?.map_or(end, |to| to.timestamp());
            let from = parse_time("--from", from, zone)?;
            if from.timestamp() >= to {
                let to = to.to_zoned(zone.clone());
                return Err(
                    Error::usage(format!("there is no time from {from} up to {to}"))
                        .remedy("Give a --to that is later than --from; its own hour is left out"),
                );
            }
            (hour_start(&from)?, to)
        }
        (None, None, _) => {
            return Err(Error::usage("no hours are chosen")
                .remedy("Give --window HOURS, or --from TIME and --to TIME"));
        }
        (Some(_), ..) => {
            return Err(Error::usage("--window and a range are both given")
                .remedy("Give either --window, or --from and --to"));
        }
    };
    if end.duration_since(start).as_hours() > MAX_HOURS {
        return Err(Error::usage(format!(
            "one run takes at most {MAX_HOURS} hours"
        )));
    }
    let mut hours: Vec<CamusHour> = Vec::new();
    let mut start = start;
    while start < end {
        let folder = start
            .to_zoned(zone.clone())
            .strftime("%Y/%m/%d/%H")
            .to_string();
        // Autumn's repeated hour has one folder.
        if !hours.iter().rev().take(4).any(|hour| hour.folder == folder) {
            hours.push(CamusHour { folder, start });
        }
        start = add_hours(start, 1)?;
    }
    Ok(hours)
}

fn hour_start(time: &Zoned) -> Result<Timestamp> {
    let into_hour = Time::new(0, time.minute(), time.second(), time.subsec_nanosecond())
        .map(|time| time.duration_since(Time::midnight()));
    into_hour
        .and_then(|duration| time.timestamp().checked_sub(duration))
        .map_err(Error::usage)
}

fn add_hours(time: Timestamp, hours: i64) -> Result<Timestamp> {
    time.checked_add(SignedDuration::from_hours(hours))
        .map_err(|_| Error::usage("the window or the offset leaves the calendar"))
}

/// Reads ISO 8601, from a date alone up to a time with an offset, or a folder's own spelling.
fn parse_time(flag: &str, text: &str, zone: &TimeZone) -> Result<Zoned> {
    let iso = text
        .trim()
        .trim_end_matches('/')
        .replacen('/', "-", 2)
        .replace('/', "T");
    let parse = || {
        let pieces = Pieces::parse(&iso)?;
        let time: DateTime = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        let written_in = match pieces.to_numeric_offset() {
            Some(offset) => offset.to_time_zone(),
            None => pieces.to_time_zone()?.unwrap_or_else(|| zone.clone()),
        };
        Ok(time.to_zoned(written_in)?.with_time_zone(zone.clone()))
    };
    parse().map_err(|_: jiff::Error| {
        Error::usage(format!("{flag}: `{text}` is not a time"))
            .remedy("Write it like 2026-01-15, 2026-01-15T10:00 or 2026/01/15/10")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folders(yaml: &str, now: &str) -> Result<String> {
        let hours = select(&Options::from_yaml(yaml)?, &now.parse().unwrap())?;
        let folders: Vec<&str> = hours.iter().map(|hour| &hour.folder[5..]).collect();
        Ok(folders.join(" "))
    }

    const NOW: &str = "2026-01-15T10:37:12[Asia/Kolkata]";

    #[test]
    fn the_window_is_that_of_camus_sync() {
        let window = |yaml| folders(yaml, NOW).unwrap();
        assert_eq!(
            window("{window: 3, offset: 1}"),
            "01/15/06 01/15/07 01/15/08"
        );
        assert_eq!(window("{window: 0, offset: 2}"), "01/15/08");
        assert_eq!(window("{window: 2, offset: 9}"), "01/14/23 01/15/00");
        assert_eq!(window("{window: 1}"), "01/15/09");
    }

    #[test]
    fn steps_are_elapsed_hours_and_no_folder_comes_twice() {
        let autumn = folders("window: 4", "2026-11-01T03:10[America/Los_Angeles]");
        assert_eq!(autumn.unwrap(), "11/01/00 11/01/01 11/01/02");
        let spring = folders("window: 3", "2026-03-08T04:10[America/Los_Angeles]");
        assert_eq!(spring.unwrap(), "03/08/00 03/08/01 03/08/03");
    }

    #[test]
    fn a_range_is_half_open_in_any_spelling() {
        for from in [
            "2026-01-14T22",
            "2026-01-14 22:00",
            "2026-01-14T22:45:10",
            "2026/01/14/22",
            "2026-01-14T16:30:00Z",
        ] {
            let range = folders(&format!("{{from: '{from}', to: 2026-01-15}}"), NOW);
            assert_eq!(range.unwrap(), "01/14/22 01/14/23", "{from}");
        }
        let open = folders("{from: 2026-01-15T07, offset: 1}", NOW);
        assert_eq!(open.unwrap(), "01/15/07 01/15/08");
    }

    #[test]
    fn refuses_what_names_no_hours() {
        for yaml in [
            "offset: 1",
            "{from: 01/02/2026}",
            "{from: 2026-01-15, to: 2026-01-15}",
            "{from: 2026-01-15, window: 1}",
            "window: 4000000000",
            "window: 300000",
        ] {
            assert!(folders(yaml, NOW).is_err(), "{yaml}");
        }
    }
}
