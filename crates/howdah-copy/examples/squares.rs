//! Adds a source, which can then be copied into any sink.
//!
//! ```sh
//! cargo run -p howdah-copy --example squares -- squares.parquet
//! ```

use std::{fmt, ops::Range, sync::Arc};

use arrow_array::{Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use howdah_copy::{
    CopyOptions, copy,
    files::{FileSink, PIPE, WriteOptions},
};
use howdah_core::{Error, Result};
use howdah_job::{Batches, Context, Scan, Source, Split};
use howdah_store::Stores;

/// The numbers below a limit, and their squares.
struct Squares(i64);

/// Threads read the splits side by side.
struct Numbers {
    range: Range<i64>,
    schema: SchemaRef,
    columns: Vec<usize>,
}

impl Source for Squares {
    fn schema(&self) -> SchemaRef {
        let fields = ["n", "square"].map(|name| Field::new(name, DataType::Int64, false));
        Arc::new(Schema::new(fields.to_vec()))
    }

    fn splits(&self, _: &Context, scan: &Scan<'_>) -> Result<Vec<Box<dyn Split>>> {
        let split = |start: i64| Numbers {
            range: start..self.0.min(start + 10_000),
            schema: self.schema(),
            columns: scan.columns.to_vec(),
        };
        Ok((0..self.0)
            .step_by(10_000)
            .map(|start| Box::new(split(start)) as _)
            .collect())
    }
}

impl Split for Numbers {
    fn read(self: Box<Self>, _: &Context) -> Result<Batches> {
        let numbers = Int64Array::from_iter_values(self.range.clone());
        let squares = Int64Array::from_iter_values(self.range.map(|n| n * n));
        let batch = RecordBatch::try_new(self.schema, vec![Arc::new(numbers), Arc::new(squares)])
            .and_then(|batch| batch.project(&self.columns))
            .map_err(Error::failed);
        Ok(Box::new(std::iter::once(batch)))
    }
}

impl fmt::Display for Squares {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "squares:{}", self.0)
    }
}

fn main() -> Result<()> {
    let destination = std::env::args().nth(1).unwrap_or(PIPE.to_owned());
    let context = Context::new(Stores::from_env(), "squares");
    let sink = FileSink::new(&context, &destination, &WriteOptions::default())?;
    let copied = copy(
        &context,
        &mut Squares(100_000),
        &sink,
        &CopyOptions::default(),
    )?;
    eprintln!("{} rows into {}", copied.rows, copied.destination);
    Ok(())
}
