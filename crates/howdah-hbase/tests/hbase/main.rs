#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod mapping;
mod output;
mod sorting;

use std::ops::ControlFlow;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema};
use howdah_core::Result;
use howdah_faults::{Flavour, World, visible_files};
use howdah_formats::hive_text::{HiveType, Parser, TextFormat};
use howdah_hbase::{GenerateOptions, Generated, Generator, Mapping, Output, Properties};
use howdah_hfile::{Printable, Reader};
use howdah_job::Context;

const ROOT: &str = "mem://a/out";

/// An INSERT of rows that are spelled with `,` between fields, then `|`, `:` and `~`.
#[derive(Clone)]
struct Insert {
    columns: &'static str,
    properties: Properties,
    memory: Option<u64>,
}

impl Insert {
    fn new(columns: &'static str, mapping: &str) -> Self {
        let insert = Self {
            columns,
            properties: Properties::new(),
            memory: None,
        };
        insert.with("hbase.columns.mapping", mapping)
    }

    fn with(mut self, key: &str, value: &str) -> Self {
        self.properties.insert(key.into(), value.into());
        self
    }

    fn mapping(&self) -> Result<Mapping> {
        let row: HiveType = format!("struct<{}>", self.columns).parse().unwrap();
        let DataType::Struct(fields) = row.data_type() else {
            unreachable!()
        };
        Mapping::new(&Schema::new(fields), &self.properties)
    }

    fn batch(&self, rows: &[impl AsRef<str>]) -> RecordBatch {
        let format = TextFormat {
            separators: b",|:~".to_vec(),
            ..TextFormat::default()
        };
        let schema = self.mapping().unwrap().schema();
        let columns = schema.fields().iter().enumerate().map(|(index, field)| {
            let mut parser = Parser::new(&HiveType::of(field).unwrap());
            for row in rows {
                parser.push(
                    row.as_ref().split(',').nth(index).unwrap().as_bytes(),
                    &format,
                    1,
                );
            }
            parser.finish().unwrap()
        });
        RecordBatch::try_new(schema.clone(), columns.collect()).unwrap()
    }

    fn begin(&self, context: &Context) -> Result<Generator> {
        let mapping = self.mapping()?;
        let path = match (self.properties.get("hfile.family.path"), mapping.families()) {
            (Some(path), _) => path.clone(),
            (None, [family]) => format!("{ROOT}/{family}"),
            _ => ROOT.to_owned(),
        };
        let options = GenerateOptions {
            memory: self.memory,
            ..GenerateOptions::from_settings(&self.properties)?
        };
        Generator::begin(
            context,
            mapping,
            &"t".parse()?,
            None,
            &Output::Files(path),
            options,
        )
    }

    /// Gives the rows to three sorters, whose runs come back in the wrong order.
    fn run(&self, context: &Context, rows: &[impl AsRef<str>]) -> Result<Generated> {
        let generator = self.begin(context)?;
        let parts = rows
            .chunks(rows.len() / 3 + 1)
            .enumerate()
            .rev()
            .map(|(index, rows)| {
                let mut sorter = generator.sorter(index, 3);
                sorter.push(&self.batch(rows))?;
                sorter.finish()
            });
        let parts = parts.collect::<Result<_>>()?;
        generator.finish(parts)
    }

    fn cells(&self, rows: &[impl AsRef<str>]) -> Result<Vec<String>> {
        let world = world();
        self.run(&world.context(), rows)?;
        Ok(files(&world).concat())
    }

    /// The one row's cells as `qualifier=value`.
    fn values(&self, row: &str) -> Vec<String> {
        let cells = self.cells(&[row]).unwrap();
        let value = |cell: &String| {
            let words: Vec<_> = cell.splitn(4, ' ').collect();
            format!("{}={}", words[1].split_once(':').unwrap().1, words[3])
        };
        cells.iter().map(value).collect()
    }

    fn error(&self, rows: &[&str]) -> String {
        self.cells(rows).unwrap_err().to_string()
    }
}

fn world() -> World {
    World::new(&[Flavour::Disk])
}

/// The cells of each published file, verified, by family and first row.
fn files(world: &World) -> Vec<Vec<String>> {
    let mut files = Vec::new();
    for (path, bytes) in visible_files(&world.at(ROOT)) {
        let reader = Reader::open(&bytes[..]).unwrap();
        reader.verify().unwrap();
        let mut cells = Vec::new();
        let scanned = reader.scan::<()>(|cell| {
            let key = cell.key;
            let [row, family, qualifier, value] =
                [key.row, key.family, key.qualifier, cell.value].map(Printable);
            assert!(path.starts_with(&format!("{family}/")));
            cells.push(format!(
                "{row} {family}:{qualifier} {} {value}",
                key.timestamp
            ));
            Ok(ControlFlow::Continue(()))
        });
        scanned.unwrap();
        let first = reader.with_first_key(|key| (key.family.to_vec(), key.row.to_vec()));
        files.push((first.unwrap(), cells));
    }
    files.sort();
    files.into_iter().map(|(_, cells)| cells).collect()
}
