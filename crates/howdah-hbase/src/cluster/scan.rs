//! A table as batches of a Hive table's rows.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use howdah_core::{Result, ResultExt};

use super::{Cluster, scanner::Scanner};
use crate::{Mapping, TableName, mapping::RowDecoder, rpc::proto};

const BATCH_ROWS: u64 = 8192;

/// The newest version of each row, in the order of the keys.
pub struct Scan {
    table: TableName,
    scanner: Scanner,
    decoder: RowDecoder,
    rows_left: u64,
}

impl Cluster {
    /// Reads the rows that have any mapped cell, whichever columns `projection` picks.
    pub fn scan(
        &self,
        name: &TableName,
        mapping: &Mapping,
        projection: Option<&[usize]>,
        limit: Option<u64>,
    ) -> Result<Scan> {
        self.attach(name, mapping)?;
        self.check_enabled(name)?;
        let columns = mapping.families().iter().map(|family| {
            let qualifiers = mapping.qualifiers(family).unwrap_or_default();
            proto::Column {
                family: family.clone().into(),
                qualifiers: qualifiers.into_iter().map(Vec::from).collect(),
            }
        });
        let scan = proto::Scan {
            columns: columns.collect(),
            include_start: true,
            ..proto::Scan::default()
        };
        Ok(Scan {
            table: name.clone(),
            scanner: Scanner::new(self, Some(name), scan, self.retry()),
            decoder: RowDecoder::new(mapping, projection)?,
            rows_left: limit.unwrap_or(u64::MAX),
        })
    }
}

impl Scan {
    /// Keeps to the keys from `start` up to but not including `stop`. An empty one is no bound.
    #[must_use]
    pub fn within(mut self, start: &[u8], stop: &[u8]) -> Self {
        self.scanner.restrict(start, stop);
        self
    }

    pub fn schema(&self) -> SchemaRef {
        self.decoder.schema()
    }

    /// How many values so far are NULL because they are not of their column's type.
    pub fn unparsed(&self) -> u64 {
        self.decoder.unparsed()
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.rows_left > 0
            && let Some(mut rows) = self
                .scanner
                .next_rows(self.rows_left.min(BATCH_ROWS) as u32)?
        {
            rows.truncate(self.rows_left.try_into().unwrap_or(usize::MAX));
            self.rows_left -= rows.len() as u64;
            if !rows.is_empty() {
                rows.iter().try_for_each(|cells| self.decoder.push(cells))?;
                return self.decoder.finish().map(Some);
            }
        }
        Ok(None)
    }
}

impl Iterator for Scan {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.next_batch().inspect_err(|_| self.rows_left = 0);
        batch.context(&self.table).transpose()
    }
}
