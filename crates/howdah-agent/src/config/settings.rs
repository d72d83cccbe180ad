//! One component's keys, by type.

use std::{
    cell::RefCell, collections::BTreeSet, fmt::Display, ops::RangeInclusive, path::PathBuf, rc::Rc,
    str::FromStr, time::Duration,
};

use howdah_core::did_you_mean;

use super::{Finding, Properties, Severity};
use crate::Registry;

/// The keys below one prefix, such as `a1.sinks.k1`.
///
/// No getter fails: it records what is wrong, with the line, and gives a stand-in, so that one
/// pass finds every mistake. A key that nobody asks for is reported as unknown.
#[derive(Clone)]
pub struct Settings {
    book: Rc<Book>,
    /// Ends with a dot.
    prefix: String,
    name: String,
    kind: String,
    /// The key whose line stands for a missing one.
    anchor: String,
    batch_limit: usize,
    /// That of the component's channel, if it is a file channel.
    channel_folder: Option<PathBuf>,
}

/// What all the settings of one plan share.
pub(super) struct Book {
    pub properties: Properties,
    pub registry: Registry,
    pub asked: RefCell<BTreeSet<String>>,
    pub findings: RefCell<BTreeSet<Finding>>,
}

impl Book {
    pub fn report(&self, severity: Severity, key: &str, anchor: &str, message: impl Display) {
        let entries = &self.properties.entries;
        let entry = entries.get(key).or_else(|| entries.get(anchor));
        self.findings.borrow_mut().insert(Finding {
            file: entry
                .map_or(&self.properties.first_file, |it| &it.file)
                .clone(),
            line: entry.map_or(1, |it| it.line),
            severity,
            key: key.to_owned(),
            message: message.to_string(),
        });
    }
}

impl Settings {
    pub(super) fn of_agent(book: Rc<Book>, agent: &str) -> Self {
        Self {
            book,
            prefix: format!("{agent}."),
            name: agent.to_owned(),
            kind: String::new(),
            anchor: format!("{agent}.channels"),
            batch_limit: usize::MAX,
            channel_folder: None,
        }
    }

    /// The settings of the component `name` in the list at `list`.
    pub(crate) fn member(&self, list: &str, name: &str) -> Self {
        let mut member = self.under(list).under(name);
        member.name = name.to_owned();
        member.kind = member.text("type").unwrap_or_default();
        member.anchor = match member.kind.as_str() {
            "" => self.full(list),
            _ => member.full("type"),
        };
        member
    }

    /// The names in the list at `list` that have keys; any other is an error.
    pub(super) fn configured(&self, list: &str) -> Vec<String> {
        let keys = self.under(list).keys();
        let known: BTreeSet<&str> = keys
            .iter()
            .filter_map(|key| Some(key.split_once('.')?.0))
            .collect();
        let (names, unknown): (Vec<_>, Vec<_>) = self
            .words(list)
            .into_iter()
            .partition(|name| known.contains(&**name));
        for name in unknown {
            let hint = match did_you_mean(
                name.trim_matches(|it: char| it.is_ascii_punctuation()),
                known.clone(),
            ) {
                Some(near) => format!("Did you mean {near}?"),
                None => "A list is names and spaces, with no commas or comment".to_owned(),
            };
            self.reject(
                list,
                format_args!("`{name}` has no type or other keys. {hint}"),
            );
        }
        names
    }

    pub(super) fn with_channels(self, batch_limit: usize, channel_folder: Option<PathBuf>) -> Self {
        Self {
            batch_limit,
            channel_folder,
            ..self
        }
    }

    /// The component's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The component's `type`, as it was typed.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The keys that start with `key` and a dot.
    #[must_use]
    pub fn under(&self, key: &str) -> Self {
        Self {
            prefix: format!("{}{key}.", self.prefix),
            ..self.clone()
        }
    }

    /// The trimmed value. As in Flume, an empty one counts as unset.
    pub fn text(&self, key: &str) -> Option<String> {
        let full = self.full(key);
        let expansion = self.book.properties.expand(&full);
        self.book.asked.borrow_mut().insert(full);
        let expansion = expansion?;
        self.book.asked.borrow_mut().extend(expansion.keys);
        match (expansion.failure, expansion.left) {
            (Some(failure), _) => self.reject(key, failure),
            (None, Some(name)) if key != "command" && !key.to_lowercase().contains("password") => {
                self.note(key, format_args!("${{{name}}} is no key, so it stays as it is. For a variable, write ${{env:{name}}}"));
            }
            _ => {}
        }
        let value = expansion.value;
        if value.len() > 1 && value.starts_with('"') && value.ends_with('"') {
            self.note(key, "the quotes are part of the value");
        } else if value.contains(" # ") {
            self.note(key, "the # and what follows are part of the value");
        }
        Some(value).filter(|value| !value.is_empty())
    }

    pub fn text_or(&self, key: &str, default: &str) -> String {
        self.text(key).unwrap_or_else(|| default.to_owned())
    }

    pub fn required(&self, key: &str) -> String {
        self.text(key).unwrap_or_else(|| {
            self.reject(key, "is required");
            String::new()
        })
    }

    /// A list that is separated by white space, without repeats.
    pub fn words(&self, key: &str) -> Vec<String> {
        let (text, mut seen) = (self.text(key).unwrap_or_default(), BTreeSet::new());
        let words = text.split_whitespace().filter(|word| seen.insert(*word));
        words.map(str::to_owned).collect()
    }

    /// As in Flume, anything but `true` is false.
    pub fn flag(&self, key: &str, default: bool) -> bool {
        let Some(text) = self.text(key) else {
            return default;
        };
        if !["true", "false"].contains(&text.to_lowercase().as_str()) {
            self.warn(
                key,
                format_args!("`{text}` counts as false. Write true or false"),
            );
        }
        text.eq_ignore_ascii_case("true")
    }

    pub fn number<T: FromStr>(&self, key: &str, default: T) -> T {
        let Some(text) = self.text(key) else {
            return default;
        };
        text.parse().unwrap_or_else(|_| {
            let hint = if text.contains('#') {
                ". A comment needs a line of its own"
            } else {
                ""
            };
            self.reject(
                key,
                format_args!("`{text}` is not a number that this key can take{hint}"),
            );
            default
        })
    }

    pub fn number_in<T>(&self, key: &str, default: T, range: RangeInclusive<T>) -> T
    where
        T: FromStr + PartialOrd + Display + Copy,
    {
        let number = self.number(key, default);
        if range.contains(&number) {
            return number;
        }
        self.reject(
            key,
            format_args!("must be from {} to {}", range.start(), range.end()),
        );
        default
    }

    /// A time in milliseconds, of a year at most.
    pub fn millis(&self, key: &str, default: u64) -> Duration {
        Duration::from_millis(self.number_in(key, default, 0..=366 * 86_400_000))
    }

    /// One of several words, in any case.
    pub fn choice<T: Clone>(&self, key: &str, default: T, options: &[(&str, T)]) -> T {
        let Some(text) = self.text(key) else {
            return default;
        };
        if let Some((_, value)) = options
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(&text))
        {
            return value.clone();
        }
        let names = || options.iter().map(|(name, _)| *name);
        let hint = did_you_mean(&text, names()).map_or_else(
            || {
                format!(
                    "It has {}",
                    names()
                        .filter(|it| !it.contains('.'))
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            },
            |near| format!("Did you mean `{near}`?"),
        );
        self.reject(key, format_args!("howdah has no `{text}`. {hint}"));
        default
    }

    /// A number of events, which the `transactionCapacity` of the component's channels must allow.
    pub fn batch_size(&self, key: &str, default: usize) -> usize {
        let limit = self.batch_limit;
        let size = self.number_in(key, default.min(limit), 1..=1 << 31);
        if size > limit {
            self.reject(
                key,
                format_args!("is above the channel's transactionCapacity of {limit}"),
            );
        }
        size
    }

    /// Every key and value at this prefix, for keys that the user names.
    pub fn entries(&self) -> Vec<(String, String)> {
        let pairs = self.keys().into_iter().map(|key| (self.text(&key), key));
        pairs
            .filter_map(|(value, key)| Some((key, value?)))
            .collect()
    }

    /// Accepts keys that tune something which howdah does not have.
    pub fn ignore(&self, keys: &[&str]) {
        let full = keys.iter().map(|key| self.full(key));
        self.book.asked.borrow_mut().extend(full);
    }

    /// Accepts every key at this prefix unread.
    pub fn ignore_all(&self) {
        self.keys().iter().for_each(|key| self.ignore(&[key]));
    }

    /// Records an error, which keeps the agent from starting.
    pub fn reject(&self, key: &str, message: impl Display) {
        self.book
            .report(Severity::Error, &self.full(key), &self.anchor, message);
    }

    pub fn warn(&self, key: &str, message: impl Display) {
        self.book
            .report(Severity::Warning, &self.full(key), &self.anchor, message);
    }

    pub fn note(&self, key: &str, message: impl Display) {
        self.book
            .report(Severity::Note, &self.full(key), &self.anchor, message);
    }

    /// Records the error, if that is what `outcome` is.
    pub fn accept<T>(&self, key: &str, outcome: Result<T, impl Display>) -> Option<T> {
        outcome.map_err(|error| self.reject(key, error)).ok()
    }

    /// A system property from `-D`, or else an environment variable.
    pub fn global(&self, property: &str, variable: &str) -> Option<String> {
        let variables = &self.book.properties.variables;
        let value = variables.system.get(property);
        value.or(variables.environment.get(variable)).cloned()
    }

    /// `~/.flume`, below which Flume's defaults lie.
    pub(crate) fn flume_home(&self) -> PathBuf {
        PathBuf::from(self.global("user.home", "HOME").unwrap_or_default()).join(".flume")
    }

    /// Where the component's own files are as safe as its channel's events.
    pub(crate) fn own_folder(&self) -> PathBuf {
        let agent = self.prefix.split('.').next().unwrap_or_default();
        (self.channel_folder.clone()).unwrap_or_else(|| self.flume_home().join(agent))
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.book.registry
    }

    /// The keys and values, without counting as having asked for them.
    pub(super) fn fingerprint(&self) -> Vec<(String, String)> {
        let properties = &self.book.properties;
        let pair = |key: &String| Some((key.clone(), properties.expand(key)?.value));
        properties
            .keys_from(&self.prefix)
            .filter_map(pair)
            .collect()
    }

    fn keys(&self) -> Vec<String> {
        let keys = self.book.properties.keys_from(&self.prefix);
        keys.map(|key| key[self.prefix.len()..].to_owned())
            .collect()
    }

    fn full(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }
}
