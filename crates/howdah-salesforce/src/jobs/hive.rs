//! `--hive-database`: an external table for each dataset, and one for its history.

use arrow_schema::{DataType, Schema};
use howdah_core::{Error, Result, ResultExt};
use howdah_formats::Format;
use howdah_hive::{Catalog, Column, HiveType, Storage, Table, TableName};
use howdah_job::Context;
use howdah_store::Location;
use parking_lot::Mutex;

use crate::dataset::{Dataset, SCHEMA_FILE};

/// The database that holds the datasets' tables. It is created if need be.
#[derive(Debug)]
pub struct HiveDatabase {
    /// One change at a time, as a metastore fails on two that create the same database.
    catalog: Mutex<Catalog>,
    name: String,
}

impl HiveDatabase {
    /// Fails if the name is not valid or the metastore does not answer, before any data is fetched.
    pub fn new(context: &Context, catalog: Catalog, name: &str) -> Result<Self> {
        catalog.rehearsal().create_database(name, None)?;
        if catalog.metastore().is_none() {
            let note = "No metastore is configured, so the tables are in the embedded catalogue";
            context.progress.note(note);
        }
        Ok(Self {
            catalog: Mutex::new(catalog),
            name: name.to_owned(),
        })
    }

    /// Compares with the catalogue each time, so the next run mends what a failed one left.
    pub(super) fn register(&self, context: &Context, root: &Location) -> Result<()> {
        let Some((dataset, _)) = Dataset::peek(root)? else {
            return Ok(());
        };
        let format = dataset.state.settings.format;
        self.keep_table(context, root, &dataset.schema, format)?;
        let history = dataset.history_root();
        if history.join(SCHEMA_FILE).exists()? {
            self.keep_table(context, &history, &dataset.history_schema(), format)?;
        }
        Ok(())
    }

    fn keep_table(
        &self,
        context: &Context,
        root: &Location,
        schema: &Schema,
        format: Format,
    ) -> Result<()> {
        let name = TableName::new(&self.name, root.name())?;
        let wanted = table(name.clone(), root, schema, format);
        let mut catalog = self.catalog.lock();
        catalog.create_database(&self.name, None)?;
        if catalog.create_table(&wanted).context(&name)? {
            return Ok(());
        }
        let mut stored = catalog.table(&name)?;
        if stored.storage != wanted.storage
            || !stored.partition_columns.is_empty()
            || stored.folder(&context.stores)? != *root
        {
            return Err(
                Error::usage(format!("{name} exists, and is not a table of {root}"))
                    .remedy("Drop it, or choose another database"),
            );
        }
        if stored.storage == Storage::Avro && stored.property("avro.schema.literal").is_some() {
            return Err(
                Error::usage(format!("{name} has a fixed avro.schema.literal"))
                    .remedy("Remove that property, or drop the table"),
            );
        }
        let with_its_comment = |column: Column| {
            let known = stored
                .columns
                .iter()
                .find(|known| known.name == column.name);
            Column {
                comment: known.and_then(|known| known.comment.clone()),
                ..column
            }
        };
        let columns: Vec<_> = wanted.columns.into_iter().map(with_its_comment).collect();
        if columns == stored.columns {
            return Ok(());
        }
        stored.columns = columns;
        catalog.replace_columns(&stored).context(&name)
    }
}

fn table(name: TableName, root: &Location, schema: &Schema, format: Format) -> Table {
    let fields = schema.fields().iter();
    let columns = fields.map(|field| Column::new(field.name(), hive_type(field.data_type())));
    let (storage, schema_url) = match format {
        Format::Avro => (Storage::Avro, Some(root.join(SCHEMA_FILE).to_string())),
        Format::Parquet => (Storage::Parquet, None),
    };
    Table {
        location: Some(root.to_string()),
        external: true,
        properties: schema_url
            .map(|url| ("avro.schema.url".to_owned(), url))
            .into_iter()
            .collect(),
        ..Table::new(name, columns.collect(), storage)
    }
}

pub(super) fn hive_type(data_type: &DataType) -> HiveType {
    match data_type {
        DataType::Boolean => HiveType::Boolean,
        // Hive has no time of day, so that is milliseconds since midnight.
        DataType::Int32 | DataType::Time32(_) => HiveType::Int,
        DataType::Int64 => HiveType::BigInt,
        DataType::Float64 => HiveType::Double,
        DataType::Binary => HiveType::Binary,
        DataType::Date32 => HiveType::Date,
        DataType::Timestamp(..) => HiveType::Timestamp,
        _ => HiveType::String,
    }
}
