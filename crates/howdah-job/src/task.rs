//! The unit of work.

use howdah_core::Result;
use howdah_store::Location;
use serde::{Serialize, de::DeserializeOwned};

use crate::Context;

/// Work that can run on a thread or in another process, and more than once without harm.
///
/// It names files by URI and opens them through [`Context::stores`]. It holds no secret.
pub trait Task: Serialize + DeserializeOwned + Send {
    /// Names the task in its serialised form; unique in the program.
    const KIND: &'static str;

    type Receipt: Serialize + DeserializeOwned + Send;

    /// The most memory that `run` uses. It is reserved before the task starts, and
    /// [`Context::memory`] inside the task is a budget of that size.
    fn memory(&self) -> u64;

    /// About how many bytes it reads, if that is known. Small tasks travel to Spark together.
    fn input_bytes(&self) -> Option<u64> {
        None
    }

    fn run(&self, context: &Context) -> Result<Self::Receipt>;
}

/// A name in a staging folder that no other attempt of any task uses.
pub fn attempt_file(staging: &Location) -> Location {
    staging.join(uuid::Uuid::new_v4().simple().to_string())
}
