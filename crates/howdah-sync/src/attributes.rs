//! The times and permissions that follow a file to its copy.

use howdah_core::Result;
use howdah_store::{Access, Entry, Location, Ownership};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What a copy takes from its source, where both stores keep such a thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preserve {
    pub times: bool,
    pub mode: bool,
    /// Owner, group and ACL, with the mode, between stores of one kind.
    pub owner: bool,
}

impl Preserve {
    pub const NOTHING: Self = Self {
        times: false,
        mode: false,
        owner: false,
    };
}

impl Default for Preserve {
    fn default() -> Self {
        Self {
            times: true,
            mode: true,
            owner: false,
        }
    }
}

/// What to set on one copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Attributes {
    pub modified: Option<Timestamp>,
    mode: Option<u32>,
    owner: bool,
    /// The copy's mode as it was created, where that is known.
    first_mode: Option<u32>,
}

impl Attributes {
    pub fn of(source: &Entry, preserve: Preserve, destination: &Location) -> Self {
        let can = destination.capabilities();
        // A bucket's folders have no time.
        let has_time = !source.is_folder || source.modified != Timestamp::UNIX_EPOCH;
        let permissions = (source.permissions.as_ref())
            .filter(|_| (preserve.mode || preserve.owner) && can.renames);
        Self {
            modified: (preserve.times && can.sets_times && has_time).then_some(source.modified),
            // A set-user-id bit would lend the rights of whoever made the copy. A folder stays
            // open to its owner, or nothing could be published into it.
            mode: permissions
                .map(|listed| listed.mode & 0o1777 | if source.is_folder { 0o700 } else { 0 }),
            owner: preserve.owner && can.renames,
            first_mode: None,
        }
    }

    /// Those that `copy` may still lack. A listing shows no ACL, so the owner always remains.
    #[must_use]
    pub fn lacking_in(self, copy: &Entry) -> Self {
        let present_mode = copy
            .permissions
            .as_ref()
            .map(|present| present.mode & 0o1777);
        Self {
            // HDFS keeps milliseconds.
            modified: self
                .modified
                .filter(|time| time.as_millisecond() != copy.modified.as_millisecond()),
            mode: self
                .mode
                .filter(|mode| self.owner || Some(*mode) != present_mode),
            ..self
        }
    }

    /// The same for a new copy, given what the store made of another new file.
    #[must_use]
    pub fn for_new_file_like(self, sample: &Entry) -> Self {
        let first_mode = sample.permissions.as_ref().map(|listed| listed.mode);
        Self { first_mode, ..self }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether [`apply`](Self::apply) would change a copy, given what it is `lacking_in`.
    pub fn would_change(&self, source: &Location, copy: &Location) -> Result<bool> {
        if self.is_empty() || self.modified.is_some() {
            return Ok(!self.is_empty());
        }
        let present = copy.access()?;
        Ok(self
            .access(source, None)?
            .is_some_and(|wanted| match self.owner {
                true => Some(wanted) != present,
                false => Some(wanted.mode) != present.map(|present| present.mode & 0o1777),
            }))
    }

    /// Whatever does not come from the source comes from the file that `copy` will replace.
    pub fn apply(
        &self,
        source: &Location,
        copy: &Location,
        replaced: Option<&Location>,
    ) -> Result<()> {
        if let Some(time) = self.modified {
            copy.set_modified(time)?;
        }
        self.apply_access(source, copy, replaced)
    }

    pub fn apply_access(
        &self,
        source: &Location,
        copy: &Location,
        replaced: Option<&Location>,
    ) -> Result<()> {
        let is_there = |access: &Access| {
            access.ownership == Ownership::Unchanged && Some(access.mode) == self.first_mode
        };
        let access = self
            .access(source, replaced)?
            .filter(|access| !is_there(access));
        access.map_or(Ok(()), |access| copy.set_access(&access))
    }

    fn access(&self, source: &Location, replaced: Option<&Location>) -> Result<Option<Access>> {
        let model = if self.owner { Some(source) } else { replaced };
        let access = model.map(Location::access).transpose()?.flatten();
        let may_have_acl = !self.owner && self.mode.is_some_and(|mode| mode & 0o77 != 0);
        let with_acl = may_have_acl.then(|| source.access()).transpose()?.flatten();
        let allowed = with_acl.map_or(u32::MAX, |access| access.mode_alone().mode | !0o77);
        Ok(match self.mode {
            Some(mode) => Some(Access {
                mode: mode & allowed,
                ownership: access.map_or(Ownership::Unchanged, |access| access.ownership),
            }),
            None => access,
        })
    }
}
