//! The name of a table.

use std::{fmt, str::FromStr};

use howdah_core::{Error, Result};

const MAX_ID_BYTES: usize = 1024;

/// A project, dataset and table that are each a valid id, so that none can change a path or a query.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableId {
    project: String,
    dataset: String,
    /// It may end with a partition, as in `events$20270102`.
    table: String,
}

impl TableId {
    pub fn new(project: &str, dataset: &str, table: &str) -> Result<Self> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric();
        // Older projects start with their domain, as in example.com:name.
        let is_project = project.split(['.', ':']).all(|part| {
            part.starts_with(is_plain) && part.chars().all(|it| is_plain(it) || it == '-')
        });
        let is_dataset = dataset.chars().all(|it| is_plain(it) || it == '_');
        let (name, partition) = table.split_once('$').unwrap_or((table, "0"));
        let is_table = [name, partition].iter().all(|part| !part.is_empty())
            && name
                .chars()
                .all(|it| it.is_alphanumeric() || "_- ".contains(it))
            && partition.bytes().all(|it| it.is_ascii_digit());
        for (noun, id, is_valid, allowed) in [
            ("project", project, is_project, "digits and hyphens"),
            ("dataset", dataset, is_dataset, "digits and underscores"),
            (
                "table",
                table,
                is_table,
                "digits, underscores, hyphens and spaces",
            ),
        ] {
            if !is_valid || id.is_empty() || id.len() > MAX_ID_BYTES {
                let shown: String = id.chars().take(100).collect();
                return Err(Error::usage(format!(
                    "{shown:?} is no {noun} id, which is made of letters, {allowed}"
                )));
            }
        }
        Ok(Self {
            project: project.to_owned(),
            dataset: dataset.to_owned(),
            table: table.to_owned(),
        })
    }

    pub fn project(&self) -> &str {
        &self.project
    }

    pub fn dataset(&self) -> &str {
        &self.dataset
    }

    pub fn table(&self) -> &str {
        &self.table
    }

    /// The table's own id, without any partition.
    pub(crate) fn whole_table(&self) -> &str {
        self.table.split('$').next().unwrap_or_default()
    }

    /// As the gRPC API spells it.
    pub(crate) fn resource(&self) -> String {
        let Self {
            project,
            dataset,
            table,
        } = self;
        format!("projects/{project}/datasets/{dataset}/tables/{table}")
    }
}

/// Reads `project.dataset.table`, or the `bq` tool's `project:dataset.table`.
impl FromStr for TableId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.rsplit_once('.').and_then(|(rest, table)| {
            let (project, dataset) = rest.rsplit_once(['.', ':'])?;
            Some((project, dataset, table))
        });
        let (project, dataset, table) = parts.ok_or_else(|| {
            Error::usage(format!("{text:?} names no table")).remedy("Write project.dataset.table")
        })?;
        Self::new(project, dataset, table)
    }
}

impl fmt::Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.project, self.dataset, self.table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_it_prints() {
        for text in [
            "p.d.t",
            "example.com:my-project.d_1.é t-2",
            "p.d.t$20270102",
        ] {
            assert_eq!(text.parse::<TableId>().unwrap().to_string(), text);
        }
        assert_eq!("p:d.t".parse::<TableId>().unwrap().to_string(), "p.d.t");
    }

    #[test]
    fn refuses_what_could_change_a_path_or_a_query() {
        for bad in [
            "", ".", "..", "a/b", "a?b", "a`b", "a%2f", "a\n", "a$", "a$b", "$1",
        ] {
            assert!(TableId::new(bad, "d", "t").is_err(), "{bad}");
            assert!(TableId::new("p", bad, "t").is_err(), "{bad}");
            assert!(TableId::new("p", "d", bad).is_err(), "{bad}");
        }
    }
}
