//! Explaining the keys that no component asked for.

use std::collections::BTreeSet;

use howdah_core::did_you_mean;

use super::{Severity, settings::Book};

const SECTIONS: [&str; 4] = ["sources", "channels", "sinks", "sinkgroups"];

pub(super) fn report(book: &Book, agent: &str) {
    let asked = book.asked.borrow();
    let agents: BTreeSet<&str> = book.properties.agents().into_iter().collect();
    for key in book
        .properties
        .entries
        .keys()
        .filter(|key| !asked.contains(*key))
    {
        let mut parts: Vec<&str> = key.splitn(4, '.').collect();
        let misspelt = |parts: &[&str]| format!("is misspelt. Did you mean {}?", parts.join("."));
        let (severity, message) = match parts[..] {
            [owner, ..] if owner != agent && agents.contains(owner) => continue,
            [owner, _, ..] if owner != agent => match did_you_mean(owner, agents.iter().copied()) {
                Some(near) => {
                    parts[0] = near;
                    (Severity::Warning, misspelt(&parts))
                }
                None if SECTIONS.contains(&parts[1]) => (
                    Severity::Warning,
                    format!("has no effect, since {owner}.channels is not set"),
                ),
                None => (Severity::Note, "is not used".to_owned()),
            },
            [_, section, ..] if !SECTIONS.contains(&section) => {
                match did_you_mean(section, SECTIONS) {
                    Some(near) => {
                        parts[1] = near;
                        (Severity::Warning, misspelt(&parts))
                    }
                    None => (
                        Severity::Warning,
                        format!("is not under {}", SECTIONS.join(", ")),
                    ),
                }
            }
            [_, section, name, rest] => {
                let list = format!("{agent}.{section}");
                let listed = book.properties.expand(&list).unwrap_or_default().value;
                let own = format!("{list}.{name}.");
                if listed.split_whitespace().any(|it| it == name) {
                    let keys = asked
                        .range(own.clone()..)
                        .map_while(|it| it.strip_prefix(&own));
                    match nearest_key(rest, keys.collect()) {
                        Some(near) => (Severity::Warning, misspelt(&[&list, name, near])),
                        None => (
                            Severity::Warning,
                            "is not a key of this component".to_owned(),
                        ),
                    }
                } else if rest == "type" || rest == "sinks" {
                    (
                        Severity::Note,
                        format!("{name} is not listed in {list}, so it does not run"),
                    )
                } else if ["type", "sinks"]
                    .iter()
                    .any(|it| book.properties.entries.contains_key(&(own.clone() + it)))
                {
                    continue;
                } else if let Some(near) = did_you_mean(name, listed.split_whitespace()) {
                    (Severity::Warning, misspelt(&[&list, near, rest]))
                } else {
                    (Severity::Warning, format!("{name} is not listed in {list}"))
                }
            }
            [_, section, _] => {
                let message = format!("lacks a name or a key. Write {agent}.{section}.NAME.KEY");
                (Severity::Warning, message)
            }
            _ => (Severity::Note, "is not used".to_owned()),
        };
        book.report(severity, key, key, message);
    }
}

/// A prefix that is missing or in excess, as with `hdfs.`, is as common as a slip of the finger.
fn nearest_key<'a>(typed: &str, known: Vec<&'a str>) -> Option<&'a str> {
    let last = |key: &str| key.rsplit('.').next().unwrap_or_default().to_lowercase();
    let misplaced = known
        .iter()
        .find(|key| last(key) == last(typed) && last(key) != "type");
    misplaced.copied().or_else(|| did_you_mean(typed, known))
}
