//! Every cluster gets the same files: each input as it is, thinned out, or not at all.

use std::{cmp::Reverse, collections::HashSet};

use howdah_core::{Error, Result, did_you_mean};

use super::{Census, Content, File, Plan, plan::Planner};
use crate::names::{CamusName, take_free_name};

/// The cluster with the most events in files that need no rewriting.
pub(super) fn cleanest(census: &Census<'_>) -> usize {
    let clean_events = |cluster| -> u64 {
        let sound = census.files_of(cluster).filter(File::is_sound);
        let counts = sound.map(|file| file.counts);
        counts
            .filter(|counts| counts.best == counts.events)
            .map(|counts| counts.events)
            .sum()
    };
    (0..census.hour.clusters())
        .min_by_key(|cluster| Reverse(clean_events(*cluster)))
        .unwrap_or(0)
}

pub(super) fn plan(census: &Census<'_>) -> Result<Plan> {
    let union = census.held_by_all(&[]);
    check_dimensions(census)?;
    check_suspect_lines(census, union)?;

    let clusters: Vec<usize> = (0..census.hour.clusters()).collect();
    let mut planner = Planner::new(census, &clusters);
    // A new file never takes an old one's name, so that nothing goes before all is published.
    let mut taken: HashSet<String> = (census.files().filter(|file| !file.input.in_rescue))
        .map(|file| file.input.entry.name.clone())
        .collect();
    for file in census.files().filter(|file| file.counts.survivors > 0) {
        let (content, name) = planner.survivors_of(file);
        let own = &file.input.entry.name;
        let keeps_its_name = content == Content::Whole
            && !file.input.in_rescue
            && (*own == name || CamusName::parse(own).is_none())
            && !planner.clashes(own, file);
        let name = if keeps_its_name {
            own.clone()
        } else {
            take_free_name(&mut taken, &name)
        };
        planner.place(file, content, &name, &clusters);
    }
    let mut plan = planner.finish()?;

    let events = |file: File<'_>| file.counts.events;
    let report = &mut plan.report;
    report.before = (clusters.iter())
        .map(|cluster| census.files_of(*cluster).map(events).sum())
        .collect();
    report.after = vec![union; clusters.len()];
    report.differing_duplicates = census.differing;
    report.identical_duplicates =
        census.files().map(events).sum::<u64>() - union - census.differing;
    report.not_json = census.not_json;
    report.rescued = census
        .files()
        .filter(|file| file.input.in_rescue)
        .map(events)
        .sum();
    Ok(plan)
}

fn check_dimensions(census: &Census<'_>) -> Result<()> {
    let mut samples = census
        .scans
        .iter()
        .filter_map(|scan| scan.sample.as_ref())
        .peekable();
    let is_unseen = |index: &usize| census.scans.iter().all(|scan| !scan.seen[*index]);
    let dimensions = &census.hour.topic.dimensions;
    let Some(unseen) = (0..dimensions.len())
        .find(is_unseen)
        .filter(|_| samples.peek().is_some())
    else {
        return Ok(());
    };
    let name = &dimensions[unseen];
    let remedy = match did_you_mean(name, samples.flatten().map(String::as_str)) {
        Some(key) => format!("Did you mean `{key}`?"),
        None => "Check the topic's dimensions, which are top-level keys".to_owned(),
    };
    Err(Error::bad_data(format!("no record has the dimension `{name}`")).remedy(remedy))
}

/// Lines that failed a checksum are never merged, so moving their file aside must not leave a
/// cluster with fewer events than it seemed to have.
fn check_suspect_lines(census: &Census<'_>, union: u64) -> Result<()> {
    // Damage can also invent line endings, so a lower claim in the name is the better estimate.
    let suspect = |file: File<'_>| {
        let claim = CamusName::parse(&file.input.entry.name).map_or(u64::MAX, |name| name.count);
        file.reading
            .suspect_lines
            .min(claim.saturating_sub(file.counts.events))
    };
    for file in census.files().filter(|file| suspect(*file) > 0) {
        let files = census.files_of(file.input.cluster);
        if files
            .map(|file| file.counts.best + suspect(file))
            .sum::<u64>()
            > union
        {
            return Err(Error::bad_data(format!(
                "{}: {}, and the sound files do not make up for its {} unverified lines",
                census.hour.location_of(file.input),
                file.reading.damage.as_deref().unwrap_or_default(),
                file.reading.suspect_lines
            ))
            .remedy("Replace the file with what you trust of it, or move it away"));
        }
    }
    Ok(())
}
