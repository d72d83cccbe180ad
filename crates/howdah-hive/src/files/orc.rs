//! ORC files of a table.

use arrow_array::RecordBatch;
use howdah_core::Result;
use howdah_formats::orc::{OrcFile, OrcWriter};
use howdah_store::FileWriter;

use super::{Input, Matching, RowStream, TableFile};
use crate::{Table, table::schema_of};

pub fn read(input: Input, table: &Table, wanted: &[usize]) -> Result<RowStream> {
    let file = OrcFile::open(input.clone())?;
    if file.rows() == 0 {
        return Ok(Box::new(std::iter::empty()));
    }
    let columns = file.columns();
    let names: Vec<&str> = columns.iter().map(|(name, _)| name.as_str()).collect();
    let matching = Matching::new(
        &names,
        table,
        wanted,
        table.is_set("orc.force.positional.evolution"),
    )?;
    let to_read = matching.to_read.clone();
    let stripes = file
        .stripes()
        .into_iter()
        .enumerate()
        .filter(move |(_, stripe)| input.owns(stripe.offset, stripe.bytes));
    let batches = stripes.flat_map(move |(index, _)| {
        let (batches, error) = file.read_stripe(index, &to_read).map_or_else(
            |error| (None, Some(Err(error))),
            |batches| (Some(batches), None),
        );
        batches.into_iter().flatten().chain(error)
    });
    Ok(Box::new(
        batches.map(move |batch| Ok(matching.rows(&batch?))),
    ))
}

pub fn create(
    table: &Table,
    out: Box<dyn FileWriter>,
    memory: usize,
) -> Result<Box<dyn TableFile>> {
    let compression = table.property("orc.compress").unwrap_or("zlib").parse()?;
    Ok(Box::new(OrcWriter::new(
        out,
        &schema_of(&table.columns),
        compression,
        (memory / 2).min(64 << 20),
    )?))
}

impl TableFile for OrcWriter<Box<dyn FileWriter>> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        OrcWriter::write(self, batch)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        OrcWriter::finish(*self)?.out.finish()
    }
}
