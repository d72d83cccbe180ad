//! The library without SQL: tab-separated rows into HBase or HFiles, and back.
//!
//! ```text
//! hbase_rows create|insert|select|drop TABLE 'id:string,n:int' [PROPERTY=VALUE...]
//! ```
//!
//! The properties are those of a Hive table and session, `hbase.columns.mapping` above all.

use std::io::{self, BufRead, Write};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema};
use howdah_core::{Error, Result};
use howdah_formats::hive_text::{Encoder, HiveType, Parser, TextFormat};
use howdah_hbase::{
    Cluster, GenerateOptions, Generator, Mapping, Output, Properties, Scan, Sorter, not_configured,
};
use howdah_job::Context;
use howdah_store::Stores;

fn main() {
    let words: Vec<String> = std::env::args().skip(1).collect();
    if let Err(error) = run(&words) {
        eprintln!("{error}");
        std::process::exit(error.kind().exit_code().into());
    }
}

fn run(words: &[String]) -> Result<()> {
    let usage = || Error::usage("usage: hbase_rows VERB TABLE COLUMNS [PROPERTY=VALUE...]");
    let [verb, table, columns, properties @ ..] = words else {
        return Err(usage());
    };
    let properties = properties.iter().filter_map(|pair| pair.split_once('='));
    let properties: Properties = properties
        .map(|(key, value)| (key.into(), value.into()))
        .collect();
    let DataType::Struct(fields) = format!("struct<{columns}>")
        .parse::<HiveType>()?
        .data_type()
    else {
        return Err(usage());
    };
    let (table, schema) = (table.parse()?, Schema::new(fields));
    let types: Vec<_> = schema
        .fields()
        .iter()
        .map(|field| HiveType::of(field))
        .collect::<Result<_>>()?;
    let mapping = Mapping::new(&schema, &properties)?;
    let cluster = Cluster::configured(&properties)?;
    let live = || cluster.as_ref().ok_or_else(not_configured);
    let mut format = TextFormat::default();
    format.separators[0] = b'\t';

    match verb.as_str() {
        "create" => live()?.create_for(&table, &mapping),
        "drop" => live()?.drop_own_table(&table),
        "select" => print(live()?.scan(&table, &mapping, None, None)?, &types, &format),
        "insert" => {
            let context = Context::new(Stores::from_env(), "insert");
            let output = Output::from_settings(&properties)?;
            let options = GenerateOptions::from_settings(&properties)?;
            let generator = Generator::begin(
                &context,
                mapping.clone(),
                &table,
                cluster.as_ref(),
                &output,
                options,
            )?;
            let mut sorter = generator.sorter(0, 1);
            read(&mut sorter, &mapping, &types, &format)?;
            println!("{}", generator.finish(vec![sorter.finish()?])?);
            Ok(())
        }
        _ => Err(usage()),
    }
}

fn read(
    sorter: &mut Sorter,
    mapping: &Mapping,
    types: &[HiveType],
    format: &TextFormat,
) -> Result<()> {
    let mut parsers: Vec<_> = types.iter().map(Parser::new).collect();
    let mut lines = io::stdin().lock().split(b'\n').peekable();
    while lines.peek().is_some() {
        for line in lines.by_ref().take(8192) {
            let line = line?;
            let mut fields = format.split(&line, 0);
            for parser in &mut parsers {
                parser.push(fields.next().unwrap_or(&format.null), format, 1);
            }
        }
        let columns = parsers
            .iter_mut()
            .map(Parser::finish)
            .collect::<Result<_>>()?;
        sorter.push(&RecordBatch::try_new(mapping.schema(), columns).map_err(Error::failed)?)?;
    }
    Ok(())
}

fn print(scan: Scan, types: &[HiveType], format: &TextFormat) -> Result<()> {
    for batch in scan {
        let batch = batch?;
        let columns = batch.columns().iter().zip(types);
        let encoders: Vec<_> = columns
            .map(|(array, kind)| Encoder::new(array, kind))
            .collect::<Result<_>>()?;
        let mut text = Vec::new();
        for row in 0..batch.num_rows() {
            for (column, encoder) in encoders.iter().enumerate() {
                encoder.write(row, format, 1, &mut text);
                text.push(if column + 1 == encoders.len() {
                    b'\n'
                } else {
                    b'\t'
                });
            }
        }
        io::stdout().write_all(&text)?;
    }
    Ok(())
}
