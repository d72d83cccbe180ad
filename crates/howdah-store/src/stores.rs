//! From what users type to a [`Location`].

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use howdah_core::{Error, Result, ResultExt};
use parking_lot::Mutex;

use crate::{
    HadoopConf, Location, Store,
    backends::{CloudStore, HdfsStore, LocalStore, namenode_authority},
};

/// Opens stores by URI and keeps one connection to each. Clones share them.
///
/// As in Hadoop, the path in a URI is taken literally: `%20` is three characters.
#[derive(Clone, Debug, Default)]
pub struct Stores {
    conf: Arc<OnceLock<Result<HadoopConf>>>,
    open: Arc<Mutex<HashMap<String, Arc<dyn Store>>>>,
}

impl Stores {
    /// Reads Hadoop's configuration from the environment when a URI first needs it.
    pub fn from_env() -> Self {
        Self::default()
    }

    pub fn with_conf(conf: HadoopConf) -> Self {
        Self {
            conf: Arc::new(OnceLock::from(Ok(conf))),
            open: Arc::default(),
        }
    }

    /// Serves the store's URI with that store: one of the caller's own, or a wrapped one.
    pub fn mount(&self, store: Arc<dyn Store>) {
        self.open.lock().insert(store.uri().to_owned(), store);
    }

    pub fn conf(&self) -> Result<&HadoopConf> {
        self.conf
            .get_or_init(HadoopConf::from_env)
            .as_ref()
            .map_err(Error::clone)
    }

    /// Resolves a URI, or a plain path on the local disk.
    pub fn resolve(&self, place: &str) -> Result<Location> {
        if place.is_empty() {
            return Err(Error::usage("a path or URI is empty"));
        }
        let Some(uri) = Uri::parse(place) else {
            return self.local(place);
        };
        // Only Azure has a use for `@`; elsewhere it carries a password, which must not be shown.
        if uri.authority.contains('@') && !uri.scheme.starts_with("abfs") || uri.hides_a_secret() {
            return Err(
                Error::usage(format!("credentials in a {}: URI are refused", uri.scheme))
                    .remedy("Give them in the environment or in Hadoop's configuration"),
            );
        }
        match uri.scheme.as_str() {
            "file" if matches!(uri.authority, "" | "localhost") => self.local(uri.path),
            "file" => Err(
                Error::usage(format!("{place} names the host `{}`", uri.authority))
                    .remedy("Write file:///path, with three slashes"),
            ),
            "viewfs" => self.through_mount_table(&uri).context(place),
            _ => Ok(Location::new(self.store(&uri).context(place)?, uri.path)),
        }
    }

    /// Like [`resolve`](Self::resolve), but a plain path is on `fs.defaultFS`, as for Hadoop's tools.
    pub fn resolve_on_default_fs(&self, place: &str) -> Result<Location> {
        if place.is_empty() || Uri::parse(place).is_some() {
            return self.resolve(place);
        }
        match self.conf()?.default_fs()?.as_deref().and_then(Uri::parse) {
            Some(Uri {
                scheme, authority, ..
            }) if scheme != "file" => {
                let home = if place.starts_with('/') {
                    String::new()
                } else {
                    home_folder()?
                };
                self.resolve(&format!("{scheme}://{authority}{home}{place}"))
            }
            _ => self.local(place),
        }
    }

    fn local(&self, path: &str) -> Result<Location> {
        let absolute = std::path::absolute(path).context(path)?;
        let absolute = absolute
            .to_str()
            .ok_or_else(|| Error::usage("the working folder's name is not UTF-8"))?;
        let store = self.cached("file://".to_owned(), |_| Ok(Arc::new(LocalStore)))?;
        Ok(Location::new(store, absolute))
    }

    fn store(&self, uri: &Uri<'_>) -> Result<Arc<dyn Store>> {
        if uri.scheme == "hdfs" {
            let authority = namenode_authority(&self.authority_or_default(uri)?, self.conf()?)?;
            return self.cached(format!("hdfs://{authority}"), |root| {
                Ok(Arc::new(HdfsStore::connect(root, self.conf()?)?))
            });
        }
        self.cached(format!("{}://{}", uri.scheme, uri.authority), |_| {
            Ok(Arc::new(CloudStore::connect(
                &uri.scheme,
                uri.authority,
                self.conf()?,
            )?))
        })
    }

    fn cached(
        &self,
        root: String,
        connect: impl FnOnce(&str) -> Result<Arc<dyn Store>>,
    ) -> Result<Arc<dyn Store>> {
        let mut open = self.open.lock();
        if let Some(store) = open.get(&root) {
            return Ok(store.clone());
        }
        let store = connect(&root)?;
        open.insert(root, store.clone());
        Ok(store)
    }

    fn authority_or_default(&self, uri: &Uri<'_>) -> Result<String> {
        if !uri.authority.is_empty() {
            return Ok(uri.authority.to_owned());
        }
        match self.conf()?.default_fs()?.as_deref().and_then(Uri::parse) {
            Some(default) if default.scheme == uri.scheme && !default.authority.is_empty() => {
                Ok(default.authority.to_owned())
            }
            _ if uri.scheme == "viewfs" => Ok("default".to_owned()),
            _ => Err(
                Error::usage("the URI names no cluster, and fs.defaultFS is not HDFS")
                    .remedy("Write hdfs://NAMENODE/path, or set HADOOP_CONF_DIR"),
            ),
        }
    }

    /// A ViewFS path stands for a path on a real store, where a job's commit can then rename.
    fn through_mount_table(&self, uri: &Uri<'_>) -> Result<Location> {
        let table = format!("fs.viewfs.mounttable.{}", self.authority_or_default(uri)?);
        let conf = self.conf()?;
        let path = uri.path.trim_end_matches('/');
        let prefix_ends = path
            .match_indices('/')
            .map(|(end, _)| end)
            .chain([path.len()]);
        let links = prefix_ends
            .rev()
            .map(|end| (format!("{table}.link.{}", &path[..end]), &path[end..]));
        let whole_tree =
            ["linkMergeSlash", "linkFallback"].map(|kind| (format!("{table}.{kind}"), path));
        for (key, rest) in links.chain(whole_tree) {
            if let Some(target) = conf
                .get(&key)?
                .filter(|target| !target.starts_with("viewfs:"))
            {
                return Ok(self.resolve(&target)?.join(rest));
            }
        }
        Err(Error::usage(format!("no link in {table} covers this path")))
    }
}

fn home_folder() -> Result<String> {
    ["HADOOP_USER_NAME", "USER", "LOGNAME"]
        .iter()
        .find_map(|name| std::env::var(name).ok())
        .map(|user| format!("/user/{user}/"))
        .ok_or_else(|| Error::usage("a relative path needs a user").remedy("Set HADOOP_USER_NAME"))
}

struct Uri<'a> {
    scheme: String,
    authority: &'a str,
    path: &'a str,
}

impl<'a> Uri<'a> {
    /// `None` for a plain path, which may hold a colon, as in `logs-10:30`.
    fn parse(place: &'a str) -> Option<Self> {
        let (scheme, rest) = place.split_once(':')?;
        let scheme = scheme.to_ascii_lowercase();
        let is_scheme =
            scheme.starts_with(char::is_alphabetic) && scheme.chars().all(char::is_alphanumeric);
        if !is_scheme || !(rest.starts_with('/') || scheme == "file") {
            return None;
        }
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        Some(Self {
            scheme,
            authority,
            path,
        })
    }

    /// `s3a://KEY:SEC/RET@bucket`: a slash in the secret hides the `@` from the authority.
    fn hides_a_secret(&self) -> bool {
        self.scheme.starts_with("s3") && self.authority.contains(':')
    }
}
