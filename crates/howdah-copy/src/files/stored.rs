//! One data file, and what its start or its footer says.

use std::{ops::Range, sync::Arc};

use arrow_schema::SchemaRef;
use bytes::Bytes;
use howdah_core::{Error, Result};
use howdah_formats::{
    RangeRead,
    tabular::{FileFormat, TypedFile},
};
use howdah_store::{Location, Stores};
use serde::{Deserialize, Serialize};

use super::{ReadOptions, format_of_name, text::TextLayout};

/// Enough for a header and a hundred rows.
pub const HEAD_BYTES: u64 = 512 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredFile {
    pub uri: String,
    pub size: u64,
    pub format: FileFormat,
    /// From the `name=value` folders above it.
    pub partition: Vec<(String, Option<String>)>,
    /// A copy of standard input, which only this process can read.
    pub is_spooled: bool,
}

pub enum Content {
    Typed {
        schema: SchemaRef,
        units: Vec<Range<u64>>,
    },
    Text(Arc<TextLayout>),
}

/// A file as the formats read it.
pub struct Ranges(pub Location, pub u64);

impl RangeRead for Ranges {
    fn size(&self) -> u64 {
        self.1
    }

    fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        self.0.read_range(range).map(Bytes::from)
    }
}

impl StoredFile {
    /// `path` leads from the source's folder to the file.
    pub fn inspect(
        file: &Location,
        size: u64,
        path: &str,
        options: &ReadOptions,
        note: &mut dyn FnMut(String),
    ) -> Result<(Self, Content)> {
        let named = options.format.or(format_of_name(file.name()));
        let head = match named {
            Some(format) if !format.is_text() => Vec::new(),
            _ => file.read_range(0..size.min(HEAD_BYTES))?,
        };
        let (format, content) = match FileFormat::of_head(&head[..head.len().min(4096)]).or(named) {
            Some(format) if !format.is_text() => {
                let typed = TypedFile::open(Ranges(file.clone(), size), format)?;
                let schema = typed.schema();
                let mut names = std::collections::HashSet::new();
                if let Some(twice) = schema
                    .fields()
                    .iter()
                    .find(|field| !names.insert(field.name()))
                {
                    return Err(Error::bad_data(format!(
                        "two columns are called {}",
                        twice.name()
                    )));
                }
                (
                    format,
                    Content::Typed {
                        schema,
                        units: typed.units(),
                    },
                )
            }
            _ => {
                let layout = TextLayout::detect(file, &head, named, options, note)?;
                (layout.format(), Content::Text(Arc::new(layout)))
            }
        };
        let stored = Self {
            uri: file.to_string(),
            size,
            format,
            partition: partition_of(path),
            is_spooled: false,
        };
        Ok((stored, content))
    }

    /// What errors call it.
    pub fn name(&self) -> &str {
        if self.is_spooled {
            "standard input"
        } else {
            &self.uri
        }
    }

    pub fn open_typed(&self, stores: &Stores) -> Result<TypedFile> {
        TypedFile::open(Ranges(stores.resolve(&self.uri)?, self.size), self.format)
    }

    /// `None` if no folder gives the column a value.
    pub fn constant(&self, column: &str) -> Option<Option<&str>> {
        let found = self.partition.iter().find(|(name, _)| name == column);
        found.map(|(_, value)| value.as_deref())
    }
}

fn partition_of(path: &str) -> Vec<(String, Option<String>)> {
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders);
    folders
        .split('/')
        .filter_map(howdah_hive::Partition::parse_folder)
        .collect()
}
