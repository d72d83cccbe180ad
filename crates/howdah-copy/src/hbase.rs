//! An HBase table: scanned as a source, and filled through HFiles as a sink.

use std::{fmt, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use howdah_core::{Error, Result, ResultExt};
use howdah_formats::types::{map_of, plain_field};
use howdah_hbase::{
    Cluster, GenerateOptions, Generator, Mapping, Output, Properties, Runs, Sorter, TableName,
};
use howdah_job::{
    Batches, Context, Delivered, Existing, Literal, Load, Operator, PartWriter, Scan, Sink, Source,
    Split,
};
use parking_lot::Mutex;

use crate::{
    hive::{batch_from_hive, batch_to_hive, declare_bytes, hive_type},
    plan::find_column,
};

const MAPPING: &str = "hbase.columns.mapping";

/// Which cell each column is.
#[derive(Clone, Debug, Default)]
pub struct Cells {
    /// The column that is the row key.
    pub key: Option<String>,
    /// The family of all other columns, whose names are the qualifiers.
    pub family: Option<String>,
    /// Instead of those two, Hive's `hbase.columns.mapping`, with an entry for each column.
    pub mapping: Option<String>,
    /// Hive's other properties and settings for HBase, such as `hbase.put.timestamp`.
    pub properties: Properties,
}

impl Cells {
    fn map(&self, fields: &Fields) -> Result<Mapping> {
        let mut properties = self.properties.clone();
        let mut fields: Vec<Field> = fields.iter().map(|field| Field::clone(field)).collect();
        let mapping = match (&self.mapping, &self.key, &self.family) {
            (Some(mapping), None, None) => mapping.clone(),
            (None, Some(key), Some(family)) => {
                let key = find_column(&fields.clone().into(), key).context("--key")?;
                // Hive's marker would turn the string `\N` into NULL.
                properties
                    .entry("serialization.null.format".into())
                    .or_insert("\0NULL\0".into());
                let entries = fields
                    .iter_mut()
                    .enumerate()
                    .map(|(index, field)| entry(field, (index != key).then_some(family)));
                entries.collect::<Result<Vec<_>>>()?.join(",")
            }
            _ => {
                return Err(Error::usage("it is not said which cell each column is")
                    .remedy("Add --key COLUMN and --family NAME, or else --mapping"));
            }
        };
        properties.insert(MAPPING.to_owned(), mapping);
        let typed = fields
            .iter()
            .map(|field| Ok(hive_type(field)?.field(field.name())));
        Mapping::new(
            &Schema::new(typed.collect::<Result<Vec<_>>>()?),
            &properties,
        )
    }
}

/// A column's entry in a mapping. What Hive's text would blur is held as JSON or ISO 8601.
fn entry(field: &mut Field, family: Option<&String>) -> Result<String> {
    if field.data_type().is_nested() || matches!(field.data_type(), DataType::Timestamp(_, Some(_)))
    {
        field.set_data_type(DataType::Utf8);
    }
    let (name, storage) = (
        field.name(),
        if *field.data_type() == DataType::Binary {
            "#b"
        } else {
            ""
        },
    );
    match family {
        None => Ok(format!(":key{storage}")),
        Some(_)
            if name.is_empty()
                || name.trim() != name
                || name.contains([':', ',', '#'])
                || name.ends_with(".*") =>
        {
            Err(
                Error::usage(format!("`{name}` cannot be a qualifier in a mapping"))
                    .remedy("Give it another with --mapping"),
            )
        }
        Some(family) => Ok(format!("{family}:{name}{storage}")),
    }
}

/// The key, and each family as a map of strings.
fn map_everything(table: &howdah_hbase::Table) -> Result<Mapping> {
    let families = table.families.iter().map(|family| &family.name);
    let cells = families
        .clone()
        .map(|name| Field::new(name, map_of(DataType::Utf8, DataType::Utf8), true));
    let fields: Fields = [Field::new("key", DataType::Utf8, true)]
        .into_iter()
        .chain(cells)
        .collect();
    let mapping = families.fold(":key".to_owned(), |mapping, name| {
        format!("{mapping},{name}:")
    });
    Cells {
        mapping: Some(mapping),
        ..Cells::default()
    }
    .map(&fields)
}

/// The newest version of each row, in the order of the keys.
pub struct HbaseSource {
    cluster: Cluster,
    name: TableName,
    mapping: Mapping,
    fields: Vec<Field>,
    /// The column that is the row key, if it is a string.
    key: Option<String>,
}

impl HbaseSource {
    /// With no `columns`, the rows are a key and a map of strings for each family.
    pub fn open(
        cluster: Cluster,
        name: TableName,
        columns: &[Field],
        cells: &Cells,
    ) -> Result<Self> {
        let mapping = match (columns, cluster.describe(&name)?) {
            (_, None) => Err(Error::usage("there is no such table")),
            ([], Some(table)) => map_everything(&table),
            _ => cells.map(&columns.to_vec().into()),
        };
        let mapping = mapping.context(format_args!("hbase:{name}"))?;
        let fields: Vec<Field> = mapping
            .schema()
            .fields()
            .iter()
            .map(plain_field)
            .collect::<Result<_>>()?;
        let key =
            Some(&fields[mapping.key_column()]).filter(|key| *key.data_type() == DataType::Utf8);
        let is_verbatim = !cells.properties.contains_key("escape.delim");
        let key = key.filter(|_| is_verbatim).map(|key| key.name().clone());
        Ok(Self {
            cluster,
            name,
            mapping,
            fields,
            key,
        })
    }
}

impl Source for HbaseSource {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.fields.clone()))
    }

    fn splits(&self, _: &Context, scan: &Scan<'_>) -> Result<Vec<Box<dyn Split>>> {
        let (mut start, mut stop) = (Vec::new(), None::<Vec<u8>>);
        let comparisons = scan.filter.iter().flat_map(|filter| filter.comparisons());
        for comparison in
            comparisons.filter(|comparison| Some(&comparison.column) == self.key.as_ref())
        {
            let Literal::Text(key) = &comparison.value else {
                continue;
            };
            if !matches!(comparison.operator, Operator::Less | Operator::LessOrEqual) {
                start = start.max(key.clone().into());
            }
            if !matches!(
                comparison.operator,
                Operator::Greater | Operator::GreaterOrEqual
            ) {
                stop = stop
                    .into_iter()
                    .chain([[key.as_bytes(), &[0]].concat()])
                    .min();
            }
        }
        if stop.as_ref().is_some_and(|stop| *stop <= start) {
            return Ok(Vec::new());
        }
        Ok(vec![Box::new(HbaseSplit {
            cluster: self.cluster.clone(),
            name: self.name.clone(),
            mapping: self.mapping.clone(),
            columns: scan.columns.to_vec(),
            schema: Arc::new(self.schema().project(scan.columns).map_err(Error::failed)?),
            keys: [start, stop.unwrap_or_default()],
        })])
    }

    fn declare(&mut self, column: usize, data_type: &DataType) {
        declare_bytes(&mut self.fields, column, data_type);
    }
}

impl fmt::Display for HbaseSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hbase:{}", self.name)
    }
}

struct HbaseSplit {
    cluster: Cluster,
    name: TableName,
    mapping: Mapping,
    columns: Vec<usize>,
    schema: SchemaRef,
    keys: [Vec<u8>; 2],
}

impl Split for HbaseSplit {
    fn read(self: Box<Self>, _: &Context) -> Result<Batches> {
        let scan = self
            .cluster
            .scan(&self.name, &self.mapping, Some(&self.columns), None)?;
        let mut scan = scan.within(&self.keys[0], &self.keys[1]);
        Ok(Box::new(std::iter::from_fn(move || {
            let batch = scan.next()?;
            Some(match scan.unparsed() {
                0 => batch.and_then(|batch| batch_from_hive(&batch, &self.schema)),
                _ => Err(Error::bad_data("a cell is not of its column's type")
                    .remedy("Declare the column as string, or map it with #b if it is binary")),
            })
        })))
    }
}

/// Sorts rows into HFiles and loads them. A missing table is created.
pub struct HbaseSink {
    cluster: Cluster,
    name: TableName,
    cells: Cells,
}

impl HbaseSink {
    /// It asks nothing of the cluster yet.
    pub fn new(cluster: Cluster, name: TableName, cells: Cells) -> Self {
        Self {
            cluster,
            name,
            cells,
        }
    }

    /// Tells whether the table exists.
    fn check(&self, mapping: &Mapping, existing: Existing) -> Result<bool> {
        let Some(table) = self.cluster.describe(&self.name)? else {
            return Ok(false);
        };
        self.cluster.attach(&self.name, mapping)?;
        let first_row = || {
            self.cluster
                .scan(&self.name, &map_everything(&table)?, Some(&[0]), Some(1))?
                .next()
                .transpose()
        };
        match existing {
            Existing::Refuse if first_row()?.is_some() => {
                Err(Existing::refusal()
                    .remedy("Add --append to put rows over those of the same keys"))
            }
            Existing::Overwrite if first_row()?.is_some() => Err(Error::usage(
                "HBase's rows cannot be retired, so howdah does not overwrite them",
            )
            .remedy("Truncate the table in HBase's shell, or use --append")),
            _ => Ok(true),
        }
    }
}

impl Sink for HbaseSink {
    fn prepare(&self, _: &Context, offered: &SchemaRef, existing: Existing) -> Result<SchemaRef> {
        let mapping = self.cells.map(offered.fields())?;
        GenerateOptions::from_settings(&self.cells.properties)?;
        self.check(&mapping, existing)?;
        Ok(mapping.schema())
    }

    fn begin(
        &self,
        context: &Context,
        schema: &SchemaRef,
        existing: Existing,
    ) -> Result<Box<dyn Load>> {
        let mapping = self.cells.map(schema.fields())?;
        if !self.check(&mapping, existing)? {
            self.cluster.create_for(&self.name, &mapping)?;
        }
        let options = GenerateOptions::from_settings(&self.cells.properties)?;
        let generator = Generator::begin(
            context,
            mapping,
            &self.name,
            Some(&self.cluster),
            &Output::Table,
            options,
        )?;
        Ok(Box::new(HbaseLoad {
            context: context.clone(),
            generator,
            runs: Mutex::default(),
        }))
    }
}

impl fmt::Display for HbaseSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hbase:{}", self.name)
    }
}

struct HbaseLoad {
    context: Context,
    generator: Generator,
    runs: Mutex<Vec<Runs>>,
}

impl Load for HbaseLoad {
    fn writer(&self, part: usize, memory: u64) -> Result<Box<dyn PartWriter + '_>> {
        let shares = (self.context.memory.usable() / 4 * 3).div_ceil(memory.max(1));
        Ok(Box::new(HbasePart(
            self,
            self.generator.sorter(part, shares as usize),
        )))
    }

    fn commit(self: Box<Self>) -> Result<Delivered> {
        let generated = self.generator.finish(self.runs.into_inner())?;
        if generated.identical_rows + generated.discarded_rows > 0 {
            self.context.progress.note(&generated);
        }
        Ok(Delivered {
            files: generated.files,
            bytes: generated.bytes,
            ..Delivered::default()
        })
    }
}

struct HbasePart<'a>(&'a HbaseLoad, Sorter);

impl PartWriter for HbasePart<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.1.push(&batch_to_hive(batch)?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let runs = self.1.finish()?;
        self.0.runs.lock().push(runs);
        Ok(())
    }
}
