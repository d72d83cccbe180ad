//! Finding where a queue ends after a crash.
//!
//! Only the newest segment can be torn, and only past the last sync. A gap below a point that the
//! ledger or a later record knows to have been synced is damage instead: the file is then left as
//! it is, and the reader that reaches the gap reports it.

use howdah_core::{Result, ResultExt};

use super::{
    log::{Active, Log},
    record::Scanner,
    segment_name,
};
use crate::{
    Probe,
    channel::{Queue, ledger::Tally},
};

/// What a scan of the newest segment found.
struct Survey {
    /// The event number and offset after the records that follow each other from the start.
    unbroken_end: u64,
    unbroken_size: u64,
    /// The event number after the last intact record.
    last_end: u64,
    known_synced: u64,
}

impl Log {
    /// Takes on the segments that start at `firsts`, and returns the queue's end.
    pub(super) fn recover(
        &self,
        mut firsts: Vec<u64>,
        tally: &Tally,
        probe: &Probe,
    ) -> Result<u64> {
        // Events enter a side queue with a commit, so any past the ledger's end never did.
        let ceiling = if self.queue == Queue::MAIN {
            u64::MAX
        } else {
            tally.end
        };
        while let Some(first) = firsts.pop_if(|first| *first >= ceiling) {
            self.folder.remove(&segment_name(self.queue, first))?;
        }
        let tail = &mut *self.tail.lock();
        tail.end = tally.end;
        for first in &firsts {
            tail.segments.entry(*first).or_default().readable = self.size_of(*first)?;
        }
        if let Some(&first) = firsts.last() {
            let (place, segment) = (
                self.describe(first),
                tail.segments.entry(first).or_default(),
            );
            let file = self.folder.open(&segment_name(self.queue, first), false)?;
            let scanner = Scanner::new(file.clone(), self.seed, 0);
            let found = survey(scanner, first, segment.readable, ceiling).context(&place)?;
            let promised = found.known_synced.max(tally.end);
            if promised <= found.unbroken_end {
                if segment.readable > found.unbroken_size {
                    let bytes = segment.readable - found.unbroken_size;
                    probe.log(format_args!(
                        "{place}: dropped {bytes} bytes of an unfinished write"
                    ));
                    file.truncate(found.unbroken_size).context(&place)?;
                }
                segment.readable = found.unbroken_size;
                tail.end = found.unbroken_end;
                tail.active = Some(Active {
                    first,
                    size: found.unbroken_size,
                    file: None,
                });
            } else {
                tail.end = promised.max(found.last_end);
                if !tally.acked.covers(found.unbroken_end..tail.end) {
                    probe.log(format_args!(
                        "{place}: damaged at byte {}",
                        found.unbroken_size
                    ));
                }
            }
            file.sync().context(&place)?;
        }
        tail.synced = tail.end;
        Ok(tail.end)
    }
}

fn survey(mut scanner: Scanner, first: u64, size: u64, ceiling: u64) -> std::io::Result<Survey> {
    let mut found = Survey {
        unbroken_end: first,
        unbroken_size: 0,
        last_end: first,
        known_synced: first,
    };
    while let Some(record) = scanner.next(size)?.filter(|it| it.header.first < ceiling) {
        if (record.offset, record.header.first) == (found.unbroken_size, found.unbroken_end) {
            found.unbroken_end = record.header.end();
            found.unbroken_size += record.header.record_size();
        }
        found.last_end = found.last_end.max(record.header.end());
        found.known_synced = found.known_synced.max(record.header.synced);
    }
    Ok(found)
}
