//! Table properties and session settings, as Hive has them.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use howdah_core::{Error, Result};

pub type Properties = BTreeMap<String, String>;

/// The value under `key`, if it is set and not blank.
pub(crate) fn setting<T: FromStr<Err: Display>>(
    properties: &Properties,
    key: &str,
) -> Result<Option<T>> {
    let text = properties.get(key).map(|text| text.trim());
    let parse = |text: &str| {
        text.parse()
            .map_err(|error| Error::usage(format!("{key}={text}: {error}")))
    };
    text.filter(|text| !text.is_empty()).map(parse).transpose()
}

pub(crate) fn switch(properties: &Properties, key: &str) -> Result<Option<bool>> {
    match setting::<String>(properties, key)? {
        None => Ok(None),
        Some(text) => (text.to_lowercase().parse().map(Some))
            .map_err(|_| Error::usage(format!("{key} is `{text}`, and must be true or false"))),
    }
}
