//! Reading the Ids of a file that the manifest does not describe yet.

use howdah_core::Result;
use howdah_job::{Context, Task};
use serde::{Deserialize, Serialize};

use crate::rows::{
    id_index::{INDEX_MEMORY, IdCollector, IdSummary},
    id_schema,
    input::{Input, READER_MEMORY},
};

#[derive(Serialize, Deserialize)]
pub struct Index {
    pub file: Input,
    /// Where the index goes, if the file is to have one.
    pub folder: Option<String>,
}

impl Task for Index {
    const KIND: &'static str = "salesforce.index";
    type Receipt = IdSummary;

    fn memory(&self) -> u64 {
        READER_MEMORY + INDEX_MEMORY
    }

    fn run(&self, context: &Context) -> Result<IdSummary> {
        let mut ids = IdCollector::new();
        let file = self.file.open(&context.stores)?;
        let add = |batch| ids.add(&batch).map_err(|error| self.file.blame(error));
        self.file.scan(&file, &id_schema(), None, add)?;
        let folder = self
            .folder
            .as_ref()
            .map(|folder| context.stores.resolve(folder));
        ids.finish(folder.transpose()?.as_ref())
    }
}
