//! What a folder remembers of a load that did not finish.

use howdah_core::{Error, Result};
use howdah_store::{Changes, Place};
use serde::{Deserialize, Serialize};

use super::inputs::HFile;
use crate::TableName;

const STATE_KEY: &str = "hbase-load.v1";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Unfinished {
    /// HBase's staging folders that are still to be cleaned up. They hold only copies.
    pub tokens: Vec<String>,
    /// Set while some files are retired and others are not.
    pub rest: Option<Rest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Rest {
    pub table: TableName,
    /// One of the files that are left, to tell them from a later set.
    pub file: String,
}

impl Unfinished {
    pub fn at(place: &Place) -> Result<Self> {
        let stored = place.state().get(STATE_KEY).map(Self::deserialize);
        let stored = stored.transpose();
        let stored = stored.map_err(|error| Error::failed(error).context(place.root()))?;
        let mut unfinished = stored.unwrap_or_default();
        unfinished.tokens.retain(|token| is_staging_folder(token));
        Ok(unfinished)
    }

    /// Another table would get only the files that the first has not taken, and seem complete.
    pub fn check_resumes(
        &mut self,
        place: &Place,
        table: &TableName,
        files: &[HFile],
    ) -> Result<()> {
        self.rest
            .take_if(|rest| files.iter().all(|file| file.path() != rest.file));
        match self.rest.as_ref().filter(|rest| rest.table != *table) {
            None => Ok(()),
            Some(rest) => Err(Error::usage(format!(
                "{} holds only the files that an unfinished load into {} left",
                place.root(),
                rest.table
            ))
            .remedy("Finish that load, or bring the others back with `howdah runs undo`")),
        }
    }

    pub fn save(&self, changes: &mut Changes) -> Result<()> {
        match *self == Self::default() {
            true => changes.remove_state(STATE_KEY),
            false => changes.set_state(
                STATE_KEY,
                serde_json::to_value(self).map_err(Error::failed)?,
            ),
        }
        Ok(())
    }
}

/// A server deletes whatever path it is given as a token, as HBase's own user, and anyone who may
/// write to the folder may have edited its journal. A real one is `ROOT/staging/USER__TABLE__RANDOM`.
fn is_staging_folder(token: &str) -> bool {
    let mut names = token.rsplit('/');
    names
        .next()
        .is_some_and(|name| name.matches("__").count() >= 2)
        && names.next() == Some("staging")
        && names.all(|name| name != "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_staging_folder_is_cleaned_up() {
        assert!(is_staging_folder(
            "hdfs://lake/hbase/staging/ann__ns_t__k3j4"
        ));
        for other in [
            "",
            "hdfs://lake/hbase/staging",
            "hdfs://lake/hbase/data/default/a__b__c",
            "hdfs://lake/hbase/staging/ann__t__k3j4/../..",
        ] {
            assert!(!is_staging_folder(other), "{other}");
        }
    }
}
