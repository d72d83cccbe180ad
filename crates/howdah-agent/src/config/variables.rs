//! `${…}` in values.

use std::collections::{BTreeMap, BTreeSet};

use crate::java;

const MAX_DEPTH: usize = 16;
const MAX_LOOKUPS: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;

/// What a configuration may refer to besides its own keys.
#[derive(Clone, Default)]
pub struct Variables {
    /// From `-Dname=value`, for `${sys:name}`.
    pub system: BTreeMap<String, String>,
    /// For `${env:NAME}`.
    pub environment: BTreeMap<String, String>,
}

/// A value with its variables filled in.
#[derive(Default)]
pub(super) struct Expansion {
    pub value: String,
    /// The other keys that it drew on.
    pub keys: BTreeSet<String>,
    /// Why the value is unusable.
    pub failure: Option<String>,
    /// A bare `${name}` that names nothing. It stays as it is, since a shell may expand it.
    pub left: Option<String>,
    lookups: usize,
}

type Lookup<'a, 'b> = &'a dyn Fn(&str) -> Option<&'b str>;

impl Variables {
    /// The process's environment, and the given system properties.
    pub fn from_env(system: BTreeMap<String, String>) -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        Self {
            system,
            environment: std::env::vars_os().filter_map(text).collect(),
        }
    }

    pub(super) fn expand(&self, raw: &str, keys: Lookup<'_, '_>) -> Expansion {
        let mut expansion = Expansion::default();
        expansion.value = self.fill(raw, keys, 0, &mut expansion).trim().to_owned();
        expansion
    }

    fn fill(
        &self,
        mut text: &str,
        keys: Lookup<'_, '_>,
        depth: usize,
        found: &mut Expansion,
    ) -> String {
        let mut out = String::new();
        while let Some((before, after)) = text.split_once("${") {
            found.lookups += 1;
            if depth > MAX_DEPTH || found.lookups > MAX_LOOKUPS || out.len() > MAX_BYTES {
                found.failure = Some("its variables refer to each other without end".to_owned());
                return String::new();
            }
            if let Some(before) = before.strip_suffix('$') {
                out = out + before + "${";
                text = after;
                continue;
            }
            let Some(end) = closing_brace(after) else {
                break;
            };
            let reference = self.fill(&after[..end], keys, depth + 1, found);
            let (name, default) = match reference.split_once(":-") {
                Some((name, default)) => (name, Some(default)),
                None => (reference.as_str(), None),
            };
            let value = self
                .resolve(name, keys, depth, found)
                .or(default.map(str::to_owned));
            out += before;
            out += &value.unwrap_or_else(|| {
                note_missing(name, found);
                format!("${{{reference}}}")
            });
            text = &after[end + 1..];
        }
        out + text
    }

    fn resolve(
        &self,
        name: &str,
        keys: Lookup<'_, '_>,
        depth: usize,
        found: &mut Expansion,
    ) -> Option<String> {
        let from_environment = |name: &str| self.environment.get(name).cloned();
        match name.split_once(':') {
            Some(("env", name)) => from_environment(name),
            Some(("sys", name)) => self.system.get(name).cloned().or_else(|| match name {
                "user.home" => from_environment("HOME"),
                "user.name" => from_environment("USER"),
                _ => None,
            }),
            Some(("date", pattern)) => {
                let format = java::strftime_of(pattern).ok()?;
                jiff::fmt::strtime::format(format, &jiff::Zoned::now()).ok()
            }
            _ => {
                let resolver = self.system.get("propertiesImplementation");
                let reads_environment =
                    resolver.is_some_and(|it| it.ends_with("EnvVarResolverProperties"));
                from_environment(name)
                    .filter(|_| reads_environment)
                    .or_else(|| {
                        let raw = keys(name)?;
                        found.keys.insert(name.to_owned());
                        Some(self.fill(raw, keys, depth + 1, found))
                    })
            }
        }
    }
}

fn note_missing(name: &str, found: &mut Expansion) {
    let failure = match name.split_once(':') {
        Some(("env", variable)) => format!("the environment has no {variable}"),
        Some(("sys", property)) => format!("${{{name}}} has no value. Pass -D{property}=VALUE"),
        Some(("date", pattern)) => format!("howdah cannot write a date as `{pattern}`"),
        Some(("java", _)) => format!("${{{name}}} describes a JVM, and howdah has none"),
        _ => return found.left = Some(name.to_owned()),
    };
    found.failure.get_or_insert(failure);
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 0;
    for (index, letter) in text.char_indices() {
        match letter {
            '{' if text[..index].ends_with('$') => open += 1,
            '}' if open == 0 => return Some(index),
            '}' => open -= 1,
            _ => {}
        }
    }
    None
}
