//! Settling the commits that interrupted runs left pending.

use howdah_core::Result;

use super::{
    Place, apply,
    journal::{Commit, Entry, Event, Participant},
};

fn pending(place: &Place) -> Result<Option<Commit>> {
    place
        .head
        .pending
        .map(|number| place.journal.read_commit(number))
        .transpose()
}

/// A place that a pending commit involves and that is not locked yet.
pub(super) fn missing_participant(places: &[Place]) -> Result<Option<String>> {
    for (index, place) in places.iter().enumerate() {
        let Some(commit) = pending(place)? else {
            continue;
        };
        // The id recognises a cluster that this run calls by another name.
        let is_locked = |participant: &Participant| {
            places.iter().enumerate().any(|(other, place)| {
                place.root.to_string() == participant.uri
                    || other != index && place.head.place == participant.place
            })
        };
        let mut others = commit
            .participants
            .iter()
            .enumerate()
            .filter(|(position, _)| *position != commit.position);
        if let Some((_, missing)) = others.find(|(_, participant)| !is_locked(participant)) {
            return Ok(Some(missing.uri.clone()));
        }
    }
    Ok(None)
}

/// Rolls each pending commit forward if its first participant has it pending too, and discards it
/// otherwise. `places` must hold every participant.
pub(super) fn recover(places: &mut [Place]) -> Result<()> {
    let mut found = Vec::new();
    for (index, place) in places.iter().enumerate() {
        found.extend(pending(place)?.map(|commit| (index, commit)));
    }
    let decided: Vec<String> = found
        .iter()
        .filter(|(_, commit)| commit.position == 0)
        .map(|(_, commit)| commit.id.clone())
        .collect();
    for id in &decided {
        let parts = found.iter().filter(|(_, commit)| commit.id == *id);
        apply::resume(
            &parts
                .map(|(index, commit)| (&places[*index], commit))
                .collect::<Vec<_>>(),
        )?;
    }
    // First participants go last, since the others depend on their record.
    found.sort_by_key(|(_, commit)| commit.position == 0);
    for (index, commit) in found {
        let place = &mut places[index];
        let happened = decided.contains(&commit.id);
        let settled = if happened {
            place.head.pending
        } else {
            place.head.settled
        };
        place.append(Entry {
            settled,
            pending: None,
            ..place.head.next(Event::Recovered)
        })?;
        if happened {
            place.in_force = commit;
        }
    }
    Ok(())
}
