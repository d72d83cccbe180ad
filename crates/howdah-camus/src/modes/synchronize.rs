//! The cluster with the most distinct lines in sound files wins, and the others get those files.

use std::cmp::Reverse;

use howdah_core::{Error, Result};

use super::{Census, Content, File, Plan, plan::Planner};
use crate::Status;

fn sound_lines(census: &Census<'_>, cluster: usize) -> u64 {
    let sound = census.files_of(cluster).filter(File::is_sound);
    sound.map(|file| file.counts.events).sum()
}

/// Among equals, the one with the fewest replayed lines, and then the first listed.
pub(super) fn winner(census: &Census<'_>) -> usize {
    (0..census.hour.clusters())
        .min_by_key(|&cluster| {
            (
                Reverse(census.held_by_all(&[cluster])),
                sound_lines(census, cluster),
            )
        })
        .unwrap_or(0)
}

pub(super) fn plan(census: &Census<'_>) -> Result<Plan> {
    let (winner, clusters) = (census.preferred, 0..census.hour.clusters());
    let before: Vec<u64> = clusters
        .clone()
        .map(|cluster| census.held_by_all(&[cluster]))
        .collect();
    let most = before[winner];
    let damaged = census
        .files()
        .find_map(|file| Some((file.input, file.reading.damage.as_ref()?)));
    if let Some((input, damage)) = damaged.filter(|_| most == 0) {
        let file = census.hour.location_of(input);
        return Err(
            Error::bad_data(format!("{file}: {damage}, and no cluster has a sound one"))
                .remedy("Run deduplicate on this hour to keep what can be read"),
        );
    }
    let is_top = |cluster: &usize| before[*cluster] == most;
    let mut top = clusters.clone().filter(is_top);
    let tied = top.any(|cluster| census.held_by_all(&[cluster, winner]) < most);
    let changing: Vec<usize> = clusters
        .clone()
        .filter(|cluster| !(tied && is_top(cluster)))
        .collect();

    let mut planner = Planner::new(census, &changing);
    for file in census.files() {
        if file.input.cluster == winner && file.is_sound() {
            planner.place(file, Content::Whole, &file.input.entry.name, &changing);
        } else if file.counts.survivors > 0 && changing.contains(&file.input.cluster) {
            planner.rescue(file)?;
        }
    }
    let mut plan = planner.finish()?;
    let report = &mut plan.report;
    report.winner = (report.status == Status::Reconciled).then_some(winner);
    if tied {
        report.status = Status::Tied;
    }
    let replays = clusters.map(|cluster| sound_lines(census, cluster) - before[cluster]);
    report.identical_duplicates = replays.sum();
    report.after = vec![most; before.len()];
    report.before = before;
    Ok(plan)
}
