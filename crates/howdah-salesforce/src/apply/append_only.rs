//! Bringing a delta into a dataset that keeps every version. No file of it is rewritten.

use howdah_core::Result;

use crate::{
    dataset::{Draft, Part},
    rows::{
        delta::{Delta, Router},
        history::Change,
        ledger::{Ledger, Side},
        verdicts::{VerdictWriter, Verdicts},
    },
    tasks::{Append, Rewrite},
};

const NEW: usize = 0;
const RESTORED: usize = 1;
/// From here on, the new versions of the rows of each data file.
const SUCCESSORS: usize = 2;

pub fn append(draft: &mut Draft, delta: &Delta, compared: &[String], now: i64) -> Result<()> {
    let (mut deltas, deletions) = sort_out(draft, delta, compared)?;
    let (target, history) = (
        draft.final_target(Part::Data)?,
        draft.final_target(Part::History)?,
    );

    let deletions = draft.files(Part::Data).iter().zip(deletions);
    let tasks = deletions
        .filter(|(_, verdicts)| !verdicts.is_empty())
        .map(|(file, verdicts)| Rewrite {
            files: vec![(draft.input(Part::Data, file), verdicts)],
            target: target.clone(),
            replaces: false,
            history: Some(history.clone()),
        });
    for receipt in draft
        .context
        .run_stage("Recording deletions", tasks.collect())?
    {
        draft.files_mut(Part::History).extend(receipt.history);
    }
    let restored = Append::restored(std::mem::take(&mut deltas[RESTORED]), now, history);
    let files = draft.context.run_task(&restored)?;
    draft.files_mut(Part::History).extend(files);
    let successors = draft.files(Part::Data).iter().zip(&deltas[SUCCESSORS..]);
    let successors = successors.flat_map(|(file, delta)| {
        let input = draft.input(Part::Data, file);
        let pieces = delta.pieces(draft.limits.delta).into_iter();
        pieces.map(move |piece| (input.clone(), piece))
    });
    let task = Append::versions(deltas[NEW].clone(), successors.collect(), target);
    let files = draft.context.run_task(&task)?;
    draft.files_mut(Part::Data).extend(files);
    Ok(())
}

/// Compares each change with the newest stored version of its row.
fn sort_out(
    draft: &mut Draft,
    delta: &Delta,
    compared: &[String],
) -> Result<(Vec<Delta>, Vec<Verdicts>)> {
    let (stores, limits) = (&draft.context.stores, draft.limits);
    let _memory = draft
        .context
        .memory
        .reserve(limits.join() + limits.delta + draft.scan_width().1);
    let wanted = super::wanted(draft, delta)?;
    let stored = if wanted.is_some() {
        delta.rows()
    } else {
        draft.rows()
    };
    let ledger = Ledger::new(&draft.scratch, stored + delta.rows(), &limits);
    draft.mark(&ledger, compared, wanted.as_ref())?;
    ledger.add_delta(stores, delta, compared)?;

    let destinations = SUCCESSORS + draft.files(Part::Data).len();
    let mut router = Router::new(delta, destinations, &draft.scratch, &limits);
    let mut deletions = VerdictWriter::new(draft.files(Part::Data), &draft.scratch, &limits);
    let tally = &mut draft.tally;
    ledger.join(stores, |group| {
        let Some(upsert) = group.newest(Side::Fetched) else {
            if let (Some(gone), Some(stored)) = (group.on(Side::Gone).first(), group.current()) {
                tally.deleted += 1;
                deletions.remove(stored, Some(Change::Deleted), gone.time)?;
            }
            return Ok(());
        };
        let stored = group.newest(Side::Stored);
        let differs = stored.is_none_or(|stored| stored.fingerprint != upsert.fingerprint);
        if differs {
            let destination = stored.map_or(NEW, |stored| SUCCESSORS + stored.source as usize);
            router.send(upsert.source, upsert.row, destination)?;
        }
        if group.is_buried() {
            router.send(upsert.source, upsert.row, RESTORED)?;
        }
        match group.current() {
            None => tally.inserted += 1,
            Some(_) => tally.updated += u64::from(differs),
        }
        Ok(())
    })?;
    Ok((router.finish(stores)?, deletions.finish()?))
}
