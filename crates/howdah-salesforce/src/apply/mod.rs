//! Bringing a delta into a draft.

mod append_only;
mod collapse;
mod mirror;

pub use collapse::collapse;
use howdah_core::Result;

use crate::{
    Mode,
    dataset::Draft,
    rows::{delta::Delta, id_index::Wanted},
};

/// An append-only dataset gains the rows that differ in a `compared` column. `now` is the server's
/// time in milliseconds.
pub fn apply(draft: &mut Draft, delta: &Delta, compared: &[String], now: i64) -> Result<()> {
    match draft.mode() {
        _ if delta.rows() == 0 => Ok(()),
        Mode::Mirror => mirror::merge(draft, delta, now),
        Mode::Append => append_only::append(draft, delta, compared, now),
    }
}

/// The delta's Ids, if it is small enough to hold in memory.
fn wanted(draft: &Draft, delta: &Delta) -> Result<Option<Wanted>> {
    let fits = delta.weight() <= draft.limits.delta;
    fits.then(|| delta.keys(&draft.context.stores).map(Wanted::new))
        .transpose()
}
