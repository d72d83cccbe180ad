//! The folders in `_howdah/retired`. Their names carry enough to size and expire them from one listing.

use howdah_core::Result;

use super::{META_FOLDER, Origin};
use crate::Location;

/// How many runs' superseded files are kept.
const OWN_FILES_KEPT_FOR: u64 = 2;

pub(super) fn folder(root: &Location) -> Location {
    root.join(META_FOLDER).join("retired")
}

/// The files of one origin that one commit retired.
#[derive(Clone, Copy, Debug)]
pub(super) struct Holding {
    pub sequence: u64,
    pub generation: u64,
    pub claim: u64,
    pub journal: u32,
    pub origin: Origin,
    pub bytes: u64,
}

impl Holding {
    pub fn list(root: &Location) -> Result<Vec<Self>> {
        let folders = folder(root).list()?.unwrap_or_default();
        Ok(folders
            .iter()
            .filter_map(|folder| Self::parse(&folder.name))
            .collect())
    }

    pub fn name(&self) -> String {
        let origin = match self.origin {
            Origin::Foreign => "foreign",
            Origin::Own => "own",
        };
        format!(
            "{:08}-{}-{}-{:08x}-{origin}-{}",
            self.sequence, self.generation, self.claim, self.journal, self.bytes
        )
    }

    pub fn expires_at(&self, generation: u64) -> bool {
        self.origin == Origin::Own
            && self.generation.saturating_add(OWN_FILES_KEPT_FOR) <= generation
    }

    fn parse(name: &str) -> Option<Self> {
        let [sequence, generation, claim, journal, origin, bytes] =
            name.split('-').collect::<Vec<_>>().try_into().ok()?;
        let origin = match origin {
            "foreign" => Origin::Foreign,
            "own" => Origin::Own,
            _ => return None,
        };
        Some(Self {
            sequence: sequence.parse().ok()?,
            generation: generation.parse().ok()?,
            claim: claim.parse().ok()?,
            journal: u32::from_str_radix(journal, 16).ok()?,
            origin,
            bytes: bytes.parse().ok()?,
        })
    }
}
