//! ORC files of a table.

use arrow_array::RecordBatch;
use howdah_core::Result;
use howdah_formats::orc::{OrcFile, OrcWriter};
use howdah_store::FileWriter;

use super::{Input, Matching, RowStream, TableFile};
use crate::{HiveType, Table, table::schema_of};

pub fn read(input: Input, table: &Table, wanted: &[usize]) -> Result<RowStream> {
    let file = OrcFile::open(input.clone())?;
    if file.rows() == 0 {
        return Ok(Box::new(std::iter::empty()));
    }
    let matching = match_columns(&file.columns(), table, wanted)?;
    let stripes = owned_stripes(&file, &input);
    let batches = batches(file, stripes, matching.to_read.clone());
    Ok(Box::new(
        batches.map(move |batch| Ok(matching.rows(&batch?))),
    ))
}

pub fn match_columns(
    stored: &[(String, HiveType)],
    table: &Table,
    wanted: &[usize],
) -> Result<Matching> {
    let names: Vec<&str> = stored.iter().map(|(name, _)| name.as_str()).collect();
    let by_position = table.is_set("orc.force.positional.evolution");
    Matching::new(&names, table, wanted, by_position)
}

pub fn owned_stripes(file: &OrcFile, input: &Input) -> Vec<usize> {
    let stripes = file.stripes().into_iter().enumerate();
    let owned = stripes.filter(|(_, stripe)| input.owns(stripe.offset, stripe.bytes));
    owned.map(|(index, _)| index).collect()
}

pub fn batches(
    file: OrcFile,
    stripes: Vec<usize>,
    columns: Vec<usize>,
) -> impl Iterator<Item = Result<RecordBatch>> {
    stripes.into_iter().flat_map(move |index| {
        let (batches, error) = file.read_stripe(index, &columns).map_or_else(
            |error| (None, Some(Err(error))),
            |batches| (Some(batches), None),
        );
        batches.into_iter().flatten().chain(error)
    })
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
