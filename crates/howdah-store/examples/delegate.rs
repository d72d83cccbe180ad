//! Runs a command with delegation tokens for some clusters, as a coordinator runs its workers.
//!
//! ```sh
//! cargo run --example delegate -- hdfs://lake/ hdfs://backup/ -- howdah fs ls hdfs://lake/
//! ```

use std::{io::Write, process::Command};

use howdah_core::{Error, Result};
use howdah_store::Stores;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let mut parts = arguments.splitn(2, |argument| argument == "--");
    let (Some(places), Some([program, rest @ ..])) = (parts.next(), parts.next()) else {
        return Err(Error::usage("write URI... -- COMMAND"));
    };
    let stores = Stores::from_env();
    for place in places {
        stores.resolve(place)?;
    }
    // The tokens are renewed for as long as this lives.
    let delegation = stores.delegate()?;
    let tokens = delegation.token_file();
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(&tokens.ok_or_else(|| Error::usage("no cluster is secured"))?)?;
    let status = Command::new(program)
        .args(rest)
        .env("HADOOP_TOKEN_FILE_LOCATION", file.path())
        .status()?;
    match status.success() {
        true => Ok(()),
        false => Err(Error::failed(status).context(program)),
    }
}
