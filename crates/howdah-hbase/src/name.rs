//! The names of tables and families.

use std::{fmt, str::FromStr};

use howdah_core::{Error, Result};
use howdah_store::META_FOLDER;
use serde::{Deserialize, Serialize};

use crate::Properties;

const DEFAULT_NAMESPACE: &str = "default";

/// `table` or `namespace:table`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TableName {
    pub(crate) namespace: String,
    pub(crate) qualifier: String,
}

impl TableName {
    /// The HBase table behind a Hive table.
    pub fn for_hive_table(
        database: &str,
        table: &str,
        serde_properties: &Properties,
        table_properties: &Properties,
    ) -> Result<Self> {
        const KEY: &str = "hbase.table.name";
        match (table_properties.get(KEY), serde_properties.get(KEY)) {
            (Some(name), _) => name.clone(),
            (None, Some(name)) => name.to_lowercase(),
            _ if database.eq_ignore_ascii_case("default") => table.to_lowercase(),
            _ => format!("{database}.{table}").to_lowercase(),
        }
        .parse()
    }
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (namespace, qualifier) = text.split_once(':').unwrap_or((DEFAULT_NAMESPACE, text));
        let plain = |letter: char| letter.is_alphanumeric() || letter == '_';
        let valid = !namespace.is_empty()
            && namespace.chars().all(plain)
            && qualifier.starts_with(plain)
            && qualifier
                .chars()
                .all(|letter| plain(letter) || matches!(letter, '.' | '-'));
        if !valid {
            return Err(Error::usage(format!("`{text}` cannot name an HBase table"))
                .remedy("Write TABLE or NAMESPACE:TABLE, with letters, digits, `_`, `-` and `.`"));
        }
        Ok(Self {
            namespace: namespace.to_owned(),
            qualifier: qualifier.to_owned(),
        })
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace != DEFAULT_NAMESPACE {
            write!(f, "{}:", self.namespace)?;
        }
        f.write_str(&self.qualifier)
    }
}

impl From<TableName> for String {
    fn from(name: TableName) -> Self {
        name.to_string()
    }
}

impl TryFrom<String> for TableName {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

/// A family is also a folder's name, for HBase as for us.
pub(crate) fn check_family(name: &str) -> Result<()> {
    let valid = (1..=127).contains(&name.len())
        && !name.starts_with('.')
        && !name.contains(|letter: char| letter.is_control() || matches!(letter, ':' | '/' | '\\'))
        && !["recovered.edits", META_FOLDER].contains(&name);
    match valid {
        true => Ok(()),
        false => Err(
            Error::usage(format!("`{name}` cannot name a column family"))
                .remedy("Use 1 to 127 bytes with no `:`, `/` or `\\`, and no `.` in front"),
        ),
    }
}
