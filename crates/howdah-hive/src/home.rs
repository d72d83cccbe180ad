//! Where howdah keeps what belongs to one user on one machine.

use std::{env, path::PathBuf};

use howdah_core::{Error, Result};

/// `HOWDAH_HOME`, by default `howdah` in the platform's data folder.
pub fn howdah_home() -> Result<PathBuf> {
    let below_home = match cfg!(target_os = "macos") {
        true => "Library/Application Support",
        false => ".local/share",
    };
    let data = || folder_in("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(below_home)));
    folder_in("HOWDAH_HOME")
        .or_else(|| Some(data()?.join("howdah")))
        .ok_or_else(|| Error::usage("this user has no home folder").remedy("Set HOWDAH_HOME"))
}

pub(crate) fn folder_in(variable: &str) -> Option<PathBuf> {
    let value = env::var_os(variable).filter(|value| !value.is_empty());
    value.map(PathBuf::from)
}
