//! Making a mirror of whatever files a draft has: one row for each Id, in files of our own.

use std::collections::HashSet;

use howdah_core::Result;
use howdah_store::Origin;

use crate::{
    Mode,
    dataset::{Draft, Part},
    rows::{
        history::Change,
        ledger::{Ledger, Side},
        output::Target,
        verdicts::{VerdictWriter, Verdicts},
    },
    tasks::Rewrite,
};

/// Moves old versions to the history, and takes out the rows that it records as deleted.
/// `is_last` says that no later stage reads the new files. Returns how many Ids there were.
pub fn collapse(draft: &mut Draft, now: i64, is_last: bool) -> Result<u64> {
    let new_columns = draft.keep_foreign_columns()?;
    let (verdicts, ids) = judge(draft, now, new_columns)?;
    let discard = draft.rehearsal && is_last;
    let target = Target {
        discard,
        ..draft.target(Part::Data)?
    };
    let history = Target {
        discard,
        ..draft.target(Part::History)?
    };

    let (mut tasks, mut rewritten) = (Vec::<Rewrite>::new(), HashSet::new());
    let mut room = 0;
    for (file, verdicts) in draft.files(Part::Data).iter().zip(verdicts) {
        if verdicts.is_empty() && file.origin == Origin::Own {
            continue;
        }
        rewritten.insert(file.name.clone());
        let input = (draft.input(Part::Data, file), verdicts);
        match tasks.last_mut().filter(|_| file.bytes <= room) {
            Some(task) => task.files.push(input),
            None => {
                room = target.file_size;
                let (target, history) = (target.clone(), Some(history.clone()));
                tasks.push(Rewrite {
                    files: vec![input],
                    target,
                    replaces: true,
                    history,
                });
            }
        }
        room = room.saturating_sub(file.bytes);
    }
    let receipts = draft.context.run_stage("Compacting", tasks)?;
    draft
        .files_mut(Part::Data)
        .retain(|file| !rewritten.contains(&file.name));
    for receipt in receipts {
        draft.files_mut(Part::Data).extend(receipt.files);
        draft.files_mut(Part::History).extend(receipt.history);
    }
    let state = &mut draft.dataset.state;
    if state.settings.mode == Mode::Append {
        // Its sweeps went by stamps, which vouch for no value that salesforce2hadoop wrote.
        (state.settings.mode, state.swept) = (Mode::Mirror, None);
    }
    Ok(ids)
}

fn judge(draft: &mut Draft, now: i64, new_columns: bool) -> Result<(Vec<Verdicts>, u64)> {
    let _memory = draft
        .context
        .memory
        .reserve(draft.limits.join() + draft.scan_width().1);
    let ledger = Ledger::new(&draft.scratch, draft.rows(), &draft.limits);
    draft.mark(&ledger, &[], None)?;
    let mut verdicts = VerdictWriter::new(draft.files(Part::Data), &draft.scratch, &draft.limits);
    let (tally, mut ids) = (&mut draft.tally, 0);
    ledger.join(&draft.context.stores, |group| {
        let Some((newest, older)) = group.on(Side::Stored).split_last() else {
            return Ok(());
        };
        ids += 1;
        tally.superseded += older.len() as u64;
        older
            .iter()
            .try_for_each(|old| verdicts.remove(old, Some(Change::Replaced), now))?;
        if group.is_buried() {
            tally.deleted += 1;
            // The history has this version already, though without any column that only its file has.
            verdicts.remove(newest, new_columns.then_some(Change::Replaced), now)?;
        }
        Ok(())
    })?;
    Ok((verdicts.finish()?, ids))
}
