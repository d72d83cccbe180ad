//! `schema` and `ddl`.

use arrow_schema::Schema;
use howdah_core::Result;
use howdah_formats::{Format, avro};
use howdah_salesforce_api::ObjectInfo;
use howdah_store::Location;

use super::{Lake, Selection, hive::hive_type, naming};
use crate::{
    Options,
    dataset::{Dataset, SCHEMA_FILE},
    org::{Exclusions, columns::declared_schema, patterns_for},
};

/// The Avro schema that `init` would give the object.
pub fn schema(object: &ObjectInfo, is_from_wsdl: bool, options: &Options) -> Result<String> {
    let excluded = Exclusions::new(&patterns_for(&object.name, &options.exclude_columns)?)?;
    avro::schema_to_json(&declared_schema(
        object,
        options.types_for_new(is_from_wsdl),
        &excluded,
    ))
}

/// A Hive statement for each dataset, or for its history.
pub fn ddl(lake: &Lake, objects: &Selection, of_history: bool) -> Result<Vec<String>> {
    let of_one = |name: &str| {
        let (dataset, _) = Dataset::peek(&lake.root(name))?.ok_or_else(|| lake.no_dataset(name))?;
        let format = dataset.state.settings.format;
        Ok(match of_history {
            true => statement(&dataset.history_root(), &dataset.history_schema(), format),
            false => statement(&dataset.root, &dataset.schema, format),
        })
    };
    let names = objects.in_lake(lake)?;
    names
        .iter()
        .map(|name| of_one(name).map_err(|error| naming(error, name)))
        .collect()
}

fn statement(root: &Location, schema: &Schema, format: Format) -> String {
    let (table, location) = (identifier(root.name()), literal(root));
    match format {
        // The table reads its columns from the schema file, and so follows the org by itself.
        Format::Avro => format!(
            "CREATE EXTERNAL TABLE IF NOT EXISTS {table}
  ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.avro.AvroSerDe'
  STORED AS INPUTFORMAT 'org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat'
  OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat'
  LOCATION {location}
  TBLPROPERTIES ('avro.schema.url'={});",
            literal(&root.join(SCHEMA_FILE))
        ),
        Format::Parquet => {
            let columns = schema.fields().iter();
            let columns = columns.map(|field| {
                format!(
                    "  {} {}",
                    identifier(field.name()),
                    hive_type(field.data_type()).to_string().to_uppercase()
                )
            });
            let columns = columns.collect::<Vec<_>>().join(",\n");
            format!(
                "CREATE EXTERNAL TABLE IF NOT EXISTS {table} (\n{columns}\n)\n  STORED AS PARQUET\n  LOCATION {location};"
            )
        }
    }
}

/// Quoted, because Case, Group, Order and User are all objects.
fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn literal(location: &Location) -> String {
    let escaped = location
        .to_string()
        .replace('\\', "\\\\")
        .replace('\'', "\\'");
    // Hive's command line would end the statement at a bare semicolon, even inside quotes.
    format!("'{}'", escaped.replace(';', "\\073"))
}
