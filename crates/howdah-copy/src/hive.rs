//! A Hive table, in a metastore or in the embedded catalogue.

use std::{fmt, sync::Arc};

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, cast::AsArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use howdah_core::{Error, Result, ResultExt, plain_name};
use howdah_formats::{
    convert::{convert, from_hive_strings, to_hive_strings},
    hive_text::bytes_of_strings,
    tabular::FileFormat,
    types::plain_field,
};
use howdah_hive::{
    Catalog, Column, DEFAULT_DATABASE, DEFAULT_PARTITION, HiveType, Insert, RowWriter, Storage,
    Table, TableName, WrittenFile, cast::cast,
};
use howdah_job::{
    Batches, Context, Delivered, Existing, Load, PartWriter, Scan, Sink, Source, Split,
};
use parking_lot::Mutex;

use crate::{plan::check_distinct, shaping::assemble};

/// Reads `table` or `database.table`.
pub fn table_name(text: &str) -> Result<TableName> {
    let (database, table) = text.split_once('.').unwrap_or((DEFAULT_DATABASE, text));
    TableName::new(database, table)
}

fn resolve(context: &Context, catalog: &Catalog, name: &TableName) -> Result<Table> {
    let table = catalog.table(name)?.resolved(&context.stores)?;
    match table.storage {
        Storage::Hbase => Err(Error::usage("its rows are in HBase")
            .remedy("Name it as hbase:TABLE, or use howdah sql")),
        _ => Ok(table),
    }
}

/// A column as Hive holds it, in the type of `field`. Only bytes can take a string that is not UTF-8.
pub(crate) fn from_hive(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    match (array.data_type(), field.data_type()) {
        (DataType::Utf8, DataType::Binary) => {
            bytes_of_strings(array).map(|bytes| Arc::new(bytes) as _)
        }
        (_, to) => from_hive_strings(array).and_then(|array| convert(&array, to)),
    }
    .context(format_args!("column {}", field.name()))
}

pub(crate) fn batch_from_hive(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(array, field)| from_hive(array, field));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    assemble(schema, batch.num_rows(), |index| {
        columns.get(index).cloned()
    })
}

pub(crate) fn batch_to_hive(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch
        .columns()
        .iter()
        .map(to_hive_strings)
        .collect::<Result<_>>()?;
    RecordBatch::try_new(batch.schema(), columns).map_err(Error::failed)
}

/// Lets a string be read as its bytes.
pub(crate) fn declare_bytes(fields: &mut [Field], column: usize, data_type: &DataType) {
    if (fields[column].data_type(), data_type) == (&DataType::Utf8, &DataType::Binary) {
        fields[column].set_data_type(DataType::Binary);
    }
}

/// The Hive type for a plain one. An instant becomes its time in UTC, and a time of day its text.
pub(crate) fn hive_type(field: &Field) -> Result<HiveType> {
    HiveType::of(
        &field
            .clone()
            .with_data_type(FileFormat::Orc.stored_type(field.data_type())),
    )
}

/// The rows of a table, with partitions pruned by the condition.
pub struct HiveSource {
    table: Arc<Table>,
    fields: Vec<Field>,
}

impl HiveSource {
    /// Refuses a table that would be misread.
    pub fn open(context: &Context, catalog: &Catalog, name: &TableName) -> Result<Self> {
        let table = resolve(context, catalog, name).context(format_args!("hive:{name}"))?;
        let fields = table
            .schema()
            .fields()
            .iter()
            .map(plain_field)
            .collect::<Result<_>>()?;
        Ok(Self {
            table: Arc::new(table),
            fields,
        })
    }
}

impl Source for HiveSource {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.fields.clone()))
    }

    fn splits(&self, context: &Context, scan: &Scan<'_>) -> Result<Vec<Box<dyn Split>>> {
        let keep = |values: &RecordBatch| match scan.filter {
            Some(filter) => filter.holds_for(&without_default_partition(values, &self.table)?),
            None => Ok(vec![true; values.num_rows()]),
        };
        let schema = Arc::new(self.schema().project(scan.columns).map_err(Error::failed)?);
        let columns: Arc<[usize]> = scan.columns.into();
        let splits = howdah_hive::Split::plan(context, &self.table, &keep)?.into_iter();
        let split = |split| HiveSplit {
            split,
            table: self.table.clone(),
            columns: columns.clone(),
            schema: schema.clone(),
        };
        Ok(splits.map(|each| Box::new(split(each)) as _).collect())
    }

    fn declare(&mut self, column: usize, data_type: &DataType) {
        declare_bytes(&mut self.fields, column, data_type);
    }
}

impl fmt::Display for HiveSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hive:{}", self.table.name)
    }
}

/// Hive shows a string partition's NULL as the name of its folder.
fn without_default_partition(batch: &RecordBatch, table: &Table) -> Result<RecordBatch> {
    let column = |(field, array): (&Arc<Field>, &ArrayRef)| {
        let is_partition = table
            .partition_columns
            .iter()
            .any(|column| column.name == *field.name());
        match array.as_string_opt::<i32>().filter(|_| is_partition) {
            Some(values) => {
                let is_default =
                    BooleanArray::from_unary(values, |value| value == DEFAULT_PARTITION);
                arrow_select::nullif::nullif(array, &is_default).map_err(Error::failed)
            }
            None => Ok(array.clone()),
        }
    };
    let columns = batch
        .schema_ref()
        .fields()
        .iter()
        .zip(batch.columns())
        .map(column)
        .collect::<Result<Vec<_>>>()?;
    assemble(batch.schema_ref(), batch.num_rows(), |index| {
        columns.get(index).cloned()
    })
}

struct HiveSplit {
    split: howdah_hive::Split,
    table: Arc<Table>,
    columns: Arc<[usize]>,
    schema: SchemaRef,
}

impl Split for HiveSplit {
    fn read(self: Box<Self>, context: &Context) -> Result<Batches> {
        let batches = self.split.read(context, &self.table, &self.columns)?;
        Ok(Box::new(batches.map(move |batch| {
            batch_from_hive(
                &without_default_partition(&batch?, &self.table)?,
                &self.schema,
            )
        })))
    }

    fn bytes(&self) -> Option<u64> {
        Some(self.split.range.end - self.split.range.start)
    }

    fn memory(&self) -> u64 {
        32 << 20
    }
}

/// Adds rows to a table, which is created if it is missing.
pub struct HiveSink {
    catalog: Catalog,
    name: TableName,
    storage: Storage,
}

impl HiveSink {
    /// `format` is for a new table; the default is ORC.
    pub fn new(catalog: Catalog, name: TableName, format: Option<FileFormat>) -> Result<Self> {
        let storage = match format {
            None | Some(FileFormat::Orc) => Storage::Orc,
            Some(FileFormat::Parquet) => Storage::Parquet,
            Some(FileFormat::Avro) => Storage::Avro,
            Some(text) => {
                return Err(
                    Error::usage(format!("a Hive table cannot be created as {text}"))
                        .remedy("Use orc, parquet or avro"),
                );
            }
        };
        Ok(Self {
            catalog,
            name,
            storage,
        })
    }

    /// The table, and whether it is still to be created.
    fn table(&self, context: &Context, offered: &Schema) -> Result<(Table, bool)> {
        if self.catalog.has_table(&self.name)? {
            return Ok((resolve(context, &self.catalog, &self.name)?, false));
        }
        let column = |field: &Arc<Field>| {
            Ok(Column::new(
                &plain_name(field.name()),
                plain_members(hive_type(field)?),
            ))
        };
        let columns = offered.fields().iter().map(column).collect::<Result<_>>()?;
        let location = self
            .catalog
            .default_location(&context.stores, None, &self.name)?;
        let table = Table {
            location: Some(location.to_string()),
            ..Table::new(self.name.clone(), columns, self.storage)
        };
        check_distinct(table.schema().fields())?;
        Ok((table, true))
    }

    fn check(context: &Context, table: &Table, existing: Existing) -> Result<()> {
        let all = |values: &RecordBatch| Ok(vec![true; values.num_rows()]);
        match existing == Existing::Refuse
            && !howdah_hive::Split::plan(context, table, &all)?.is_empty()
        {
            true => Err(Existing::refusal()),
            false => Ok(()),
        }
    }
}

fn plain_members(hive_type: HiveType) -> HiveType {
    match hive_type {
        HiveType::Array(item) => HiveType::Array(Box::new(plain_members(*item))),
        HiveType::Map(key, value) => HiveType::Map(key, Box::new(plain_members(*value))),
        HiveType::Struct(members) => {
            let plain = |(name, member): (String, _)| {
                (plain_name(&name).to_lowercase(), plain_members(member))
            };
            HiveType::Struct(members.into_iter().map(plain).collect())
        }
        other => other,
    }
}

impl Sink for HiveSink {
    fn prepare(
        &self,
        context: &Context,
        offered: &SchemaRef,
        existing: Existing,
    ) -> Result<SchemaRef> {
        let (table, _) = self.table(context, offered)?;
        Insert::check(&table)?;
        Self::check(context, &table, existing)?;
        Ok(table.schema())
    }

    fn begin(
        &self,
        context: &Context,
        schema: &SchemaRef,
        existing: Existing,
    ) -> Result<Box<dyn Load>> {
        let (table, is_new) = self.table(context, schema)?;
        let insert = Insert::begin(context, &table)?;
        Self::check(context, &table, existing)?;
        Ok(Box::new(HiveLoad {
            insert,
            creates_in: is_new.then(|| self.catalog.clone()),
            table,
            overwrites: existing == Existing::Overwrite,
            written: Mutex::default(),
        }))
    }
}

impl fmt::Display for HiveSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hive:{}", self.name)
    }
}

struct HiveLoad {
    insert: Insert,
    table: Table,
    creates_in: Option<Catalog>,
    overwrites: bool,
    written: Mutex<Vec<(usize, Vec<WrittenFile>)>>,
}

impl Load for HiveLoad {
    fn writer(&self, part: usize, memory: u64) -> Result<Box<dyn PartWriter + '_>> {
        Ok(Box::new(HivePart {
            load: self,
            part,
            writer: self.insert.writer(memory as usize),
        }))
    }

    fn commit(self: Box<Self>) -> Result<Delivered> {
        // Created first, so that a crash between the two leaves an empty table for the next run.
        if let Some(mut catalog) = self.creates_in
            && !catalog.create_table(&self.table)?
        {
            return Err(Error::retryable(
                "someone else created the table during the run",
            ));
        }
        let mut parts = self.written.into_inner();
        parts.sort_by_key(|(part, _)| *part);
        let files = parts.into_iter().flat_map(|(_, files)| files).collect();
        let inserted = self.insert.commit(files, self.overwrites.then_some(&[]))?;
        Ok(Delivered {
            files: inserted.files as u64,
            files_retired: inserted.files_retired as u64,
            held_bytes: inserted.held_bytes,
            ..Delivered::default()
        })
    }
}

struct HivePart<'a> {
    load: &'a HiveLoad,
    part: usize,
    writer: RowWriter,
}

impl PartWriter for HivePart<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for (column, array) in self.load.table.all_columns().zip(batch.columns()) {
            check_lengths(array, &column.hive_type)
                .context(format_args!("column {}", column.name))?;
        }
        let table = &self.load.table;
        for (column, array) in table
            .partition_columns
            .iter()
            .zip(&batch.columns()[table.columns.len()..])
        {
            if array
                .as_string_opt::<i32>()
                .is_some_and(|values| values.iter().any(|value| value == Some("")))
            {
                let name = &column.name;
                return Err(Error::bad_data(format!(
                    "the partition column {name} is an empty string, which Hive turns into NULL"
                )));
            }
        }
        self.writer.write(&batch_to_hive(batch)?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let files = self.writer.finish()?;
        self.load.written.lock().push((self.part, files));
        Ok(())
    }
}

/// Hive would cut a value that is too long for its CHAR or VARCHAR.
fn check_lengths(array: &ArrayRef, hive_type: &HiveType) -> Result<()> {
    let parts = howdah_formats::nested::parts(array);
    match hive_type {
        HiveType::Char(length) | HiveType::Varchar(length) => {
            match cast(array, &HiveType::String, &HiveType::Varchar(*length))? == array.clone() {
                true => Ok(()),
                false => Err(Error::bad_data(format!(
                    "a value is too long for {hive_type}"
                ))),
            }
        }
        HiveType::Array(item) => check_lengths(&parts[0], item),
        HiveType::Map(key, value) => {
            check_lengths(&parts[0], key).and(check_lengths(&parts[1], value))
        }
        HiveType::Struct(members) => members
            .iter()
            .zip(parts)
            .try_for_each(|((_, member), part)| check_lengths(part, member)),
        _ => Ok(()),
    }
}
