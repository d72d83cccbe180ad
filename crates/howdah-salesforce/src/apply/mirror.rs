//! Merging a delta into a mirror: one task for each file that holds a changed Id.

use howdah_core::Result;
use howdah_formats::Matched;

use crate::{
    dataset::{Draft, Part},
    rows::{
        delta::{Delta, Router},
        ledger::{Ledger, Side},
        output::{FileEntry, rows_of},
    },
    tasks::{Append, Merge},
};

pub fn merge(draft: &mut Draft, delta: &Delta, now: i64) -> Result<()> {
    let target = draft.final_target(Part::Data)?;
    let inserts = if let Some(places) = candidates(draft, delta)? {
        let work = places.into_iter().map(|place| (place, vec![delta.clone()]));
        Append::unmatched(
            delta.clone(),
            merge_files(draft, work.collect(), now)?,
            target,
        )
    } else {
        let mut deltas = route(draft, delta)?;
        let inserts = deltas.pop().unwrap_or_default();
        let work = deltas
            .iter()
            .map(|delta| delta.pieces(draft.limits.delta))
            .enumerate();
        let work = work.filter(|(_, pieces)| !pieces.is_empty()).collect();
        merge_files(draft, work, now)?;
        Append::all(inserts, target)
    };
    let files = draft.context.run_task(&inserts)?;
    draft.tally.inserted += rows_of(&files);
    draft.files_mut(Part::Data).extend(files);
    Ok(())
}

/// The files that may hold a changed Id, if every task can hold the whole delta.
fn candidates(draft: &Draft, delta: &Delta) -> Result<Option<Vec<usize>>> {
    let keys = delta.weight().min(draft.limits.delta);
    let _memory = draft
        .context
        .memory
        .reserve(keys + 2 * draft.limits.spill + draft.scan_width().1);
    let wanted = super::wanted(draft, delta)?;
    wanted
        .map(|wanted| draft.files_holding(Part::Data, Some(&wanted)))
        .transpose()
}

/// Deals a large delta out to the files that hold its Ids. The last share has the new rows.
fn route(draft: &Draft, delta: &Delta) -> Result<Vec<Delta>> {
    let (stores, limits) = (&draft.context.stores, &draft.limits);
    let _memory = draft
        .context
        .memory
        .reserve(limits.join() + draft.scan_width().1);
    let ledger = Ledger::new(&draft.scratch, draft.rows() + delta.rows(), limits);
    draft.mark(&ledger, &[], None)?;
    ledger.add_delta(stores, delta, &[])?;

    let new_rows = draft.files(Part::Data).len();
    let mut router = Router::new(delta, new_rows + 1, &draft.scratch, limits);
    ledger.join(stores, |group| {
        let file = group.current().map(|stored| stored.source as usize);
        match (
            group.newest(Side::Fetched),
            group.on(Side::Gone).first(),
            file,
        ) {
            (Some(upsert), _, _) => {
                router.send(upsert.source, upsert.row, file.unwrap_or(new_rows))
            }
            (None, Some(gone), Some(file)) => router.send(gone.source, gone.row, file),
            _ => Ok(()),
        }
    })?;
    router.finish(stores)
}

fn merge_files(
    draft: &mut Draft,
    work: Vec<(usize, Vec<Delta>)>,
    now: i64,
) -> Result<Vec<Matched>> {
    let (target, history) = (
        draft.final_target(Part::Data)?,
        draft.final_target(Part::History)?,
    );
    let task = |(place, pieces): (usize, Vec<Delta>)| {
        let file = &draft.files(Part::Data)[place];
        let task = Merge {
            file: draft.input(Part::Data, file),
            ids: file.ids.clone().unwrap_or_default(),
            pieces,
            target: target.clone(),
            history: history.clone(),
            replaced_at: draft.dataset.state.settings.keeps_versions.then_some(now),
        };
        (place, task)
    };
    let (places, tasks): (Vec<_>, Vec<_>) = work.into_iter().map(task).unzip();
    let receipts = draft.context.run_stage("Merging", tasks)?;
    let mut matched = Vec::new();
    for (place, receipt) in places.into_iter().zip(receipts) {
        if let Some(file) = receipt.file {
            let old = &mut draft.files_mut(Part::Data)[place];
            *old = FileEntry {
                capacity: old.capacity,
                ..file
            };
        }
        draft.files_mut(Part::History).extend(receipt.history);
        draft.tally.updated += receipt.updated;
        draft.tally.deleted += receipt.deleted;
        matched.push(receipt.matched);
    }
    draft.files_mut(Part::Data).retain(|file| file.rows() > 0);
    Ok(matched)
}
