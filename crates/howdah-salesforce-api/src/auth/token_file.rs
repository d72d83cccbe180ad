//! The file that holds a refresh token, which Salesforce may replace at every use.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use howdah_core::{Error, ExposeSecret, Kind, Result, ResultExt, Secret, read_secret};
use tempfile::NamedTempFile;

/// Room for any token, claimed on disk before the old one is spent.
const RESERVED_BYTES: usize = 4096;

/// Where to keep the successors of a token that came from a flag or a variable.
///
/// The name follows from the token, so the same command line finds its newest successor.
pub fn refresh_token_file(howdah_home: &Path, seed: &Secret) -> PathBuf {
    let digest = xxhash_rust::xxh3::xxh3_128(seed.expose_secret().trim().as_bytes());
    howdah_home.join(format!("salesforce/refresh-token-{digest:032x}"))
}

/// The sole right, among all processes, to redeem the token.
pub(super) struct TokenFile {
    path: PathBuf,
    token: Secret,
    successor: NamedTempFile,
    _lock: File,
}

impl TokenFile {
    /// Waits for the lock, and makes sure that a replacement could be saved.
    pub fn lock(given: &Path, seed: Option<&Secret>) -> Result<Self> {
        let read = |path: &Path| match seed {
            Some(seed) if matches!(path.try_exists(), Ok(false)) => Ok(seed.clone()),
            _ => read_secret(path),
        };
        // A mistyped name should leave no folder or lock file behind.
        read(given)?;
        // Renaming over a symbolic link would leave a spent token in its target.
        let path = fs::canonicalize(given)
            .or_else(|_| std::path::absolute(given))
            .context(given.display())?;
        let (lock, successor) = prepare(&path).map_err(|error| {
            Error::with_causes(Kind::Usage, &error)
                .context(format_args!("cannot write beside {}", given.display()))
                .remedy("Keep the refresh token in a writable folder: Salesforce may replace it")
        })?;
        let token: Secret = read(&path)?.expose_secret().trim().into();
        if token.expose_secret().is_empty() {
            return Err(Error::usage("the refresh token is empty").context(given.display()));
        }
        Ok(Self {
            path,
            token,
            successor,
            _lock: lock,
        })
    }

    pub fn token(&self) -> &str {
        self.token.expose_secret()
    }

    pub fn replace(self, replacement: &str) -> Result<()> {
        if replacement == self.token() {
            return Ok(());
        }
        // From here on the successor is the only copy, so no failure may remove it.
        let (file, kept) = self.successor.keep().map_err(|failure| failure.error)?;
        let publish = || {
            let line = format!("{replacement}\n");
            let mut writer = &file;
            io::Seek::rewind(&mut writer)?;
            writer.write_all(line.as_bytes())?;
            file.set_len(line.len() as u64)?;
            file.sync_all()?;
            fs::rename(&kept, &self.path)?;
            File::open(folder_of(&self.path))?.sync_all()
        };
        publish().map_err(|error| {
            Error::with_causes(Kind::Failed, &error)
                .context(format_args!(
                    "cannot save the new refresh token in {}",
                    self.path.display()
                ))
                .remedy(format_args!("Copy it there from {}", kept.display()))
        })
    }
}

fn prepare(path: &Path) -> io::Result<(File, NamedTempFile)> {
    let folder = folder_of(path);
    let missing = folder.ancestors().take_while(|up| !up.exists()).count();
    fs::create_dir_all(folder)?;
    for parent in folder.ancestors().skip(1).take(missing) {
        File::open(parent)?.sync_all()?;
    }
    // The token's own file cannot carry the lock, since it is replaced.
    let lock = File::options()
        .create(true)
        .append(true)
        .open(path.with_added_extension("lock"))?;
    lock.lock()?;
    // Readable by its owner alone, unless the file that it replaces was shared.
    let mut successor = NamedTempFile::with_prefix_in(".refresh-token-", folder)?;
    if let Ok(existing) = fs::metadata(path) {
        let permissions = existing.permissions();
        successor.as_file().set_permissions(permissions)?;
    }
    successor.write_all(&[b'\n'; RESERVED_BYTES])?;
    Ok((lock, successor))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
