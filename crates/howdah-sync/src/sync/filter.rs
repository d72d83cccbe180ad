//! Which paths a sync looks at. What it does not look at, it neither copies nor deletes.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use howdah_core::{Error, Result};
use howdah_store::{Entry, Location, META_FOLDER};
use jiff::Timestamp;
use regex::Regex;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    include: Globs,
    exclude: Globs,
    expressions: Vec<Regex>,
    modified_before: Option<Timestamp>,
    /// The patterns as they were given, which tell one job from another.
    description: String,
}

impl Filter {
    /// Patterns read as in `.gitignore`: one with no `/` before its end matches a name at any
    /// depth, any other is anchored at the root, and a final `/` matches only folders.
    pub fn new(include: &[String], exclude: &[String]) -> Result<Self> {
        Ok(Self {
            include: Globs::new(include)?,
            exclude: Globs::new(exclude)?,
            description: format!("{include:?}{exclude:?}"),
            ..Self::default()
        })
    }

    /// Also excludes what the lines of a DistCp `-filters` file match: each is a regular
    /// expression for a source's whole path or URI.
    pub fn exclude_expressions(mut self, lines: &str) -> Result<Self> {
        // Java, and so DistCp, also ends a line at a lone carriage return.
        let lines = lines.lines().flat_map(|line| line.split('\r'));
        for (index, line) in lines.map(str::trim).enumerate() {
            if line.is_empty() {
                continue;
            }
            // Compiled alone first, since a stray bracket could pair up with ours.
            let whole = Regex::new(line).and_then(|_| Regex::new(&format!("^(?:{line})$")));
            self.expressions.push(whole.map_err(|error| {
                let error = error.to_string();
                let cause = error.rsplit("error: ").next().unwrap_or_default();
                Error::usage(format!("line {}, `{line}`: {cause}", index + 1))
                    .remedy("Write one regular expression a line, such as .*\\.tmp")
            })?);
            self.description.extend(["\n", line]);
        }
        Ok(self)
    }

    /// Also leaves alone the source's files that were modified at or after `time`.
    #[must_use]
    pub fn modified_before(mut self, time: Timestamp) -> Self {
        self.modified_before = Some(time);
        self
    }

    pub(super) fn description(&self) -> &str {
        &self.description
    }

    /// With patterns to include, a folder matters only for the files in it.
    pub(super) fn covers_folders(&self) -> bool {
        self.include.paths.is_empty()
    }

    /// Whether the patterns let through a path below the root, whose source is or would be `source`.
    pub(super) fn admits(&self, path: &str, source: &Location, entry: &Entry) -> bool {
        if entry.name == META_FOLDER || self.exclude.matches(path, entry.is_folder) {
            return false;
        }
        if !self.expressions.is_empty() {
            let uri = source.to_string();
            let matches = |regex: &Regex| regex.is_match(&uri) || regex.is_match(source.path());
            if self.expressions.iter().any(matches) {
                return false;
            }
        }
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        entry.is_folder
            || self.covers_folders()
            || self.include.matches(path, false)
            || folders.any(|folder| self.include.matches(folder, true))
    }

    pub(super) fn is_too_young(&self, source: &Entry) -> bool {
        !source.is_folder
            && self
                .modified_before
                .is_some_and(|time| source.modified >= time)
    }
}

#[derive(Clone, Debug, Default)]
struct Globs {
    paths: GlobSet,
    only_folders: Vec<bool>,
}

impl Globs {
    fn new(patterns: &[String]) -> Result<Self> {
        let mut paths = GlobSetBuilder::new();
        for pattern in patterns {
            let trimmed = pattern.trim_end_matches('/');
            let glob = if trimmed.contains('/') {
                let anchored = trimmed.strip_prefix("./").unwrap_or(trimmed);
                anchored.trim_start_matches('/').to_owned()
            } else {
                format!("**/{trimmed}")
            };
            let glob = GlobBuilder::new(&glob).literal_separator(true).build();
            paths.add(glob.map_err(|error| {
                Error::usage(format!("the pattern `{pattern}`: {}", error.kind()))
            })?);
        }
        Ok(Self {
            paths: paths.build().map_err(Error::usage)?,
            only_folders: patterns.iter().map(|each| each.ends_with('/')).collect(),
        })
    }

    fn matches(&self, path: &str, is_folder: bool) -> bool {
        let mut matching = self.paths.matches(path).into_iter();
        matching.any(|index| is_folder || !self.only_folders[index])
    }
}
