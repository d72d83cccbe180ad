//! From a batch of rows to their keys, timestamps and cells.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, Int64Array, MapArray, RecordBatch, cast::AsArray};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use howdah_core::{Error, Result, ResultExt};
use howdah_formats::hive_text::{Encoder, HiveType, TextFormat, timestamp_nanos};
use howdah_hfile::{MAX_ROW_LENGTH, Printable, write_leb128};

use super::{
    COLUMN_LEVEL, Column, MAP_LEVEL, Mapping, Slots, Storage, Target,
    binary::{BinaryEncoder, cast},
    slots::write_sized,
};

/// One column's values as the bytes of cells.
struct Values {
    nulls: Option<NullBuffer>,
    encoder: ValueEncoder,
}

enum ValueEncoder {
    /// With its separator level.
    Text(Encoder, usize),
    Binary(BinaryEncoder),
}

impl Values {
    fn new(
        array: &dyn Array,
        hive_type: &HiveType,
        storage: Storage,
        level: usize,
    ) -> Result<Self> {
        Ok(Self {
            nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0),
            encoder: match storage {
                Storage::Text => ValueEncoder::Text(Encoder::new(array, hive_type)?, level),
                Storage::Binary => ValueEncoder::Binary(BinaryEncoder::new(array, hive_type)?),
            },
        })
    }

    fn of(column: &Column, array: &dyn Array) -> Result<Self> {
        Self::new(array, &column.hive_type, column.storage, COLUMN_LEVEL).context(&column.name)
    }

    #[inline]
    fn is_present(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    #[inline]
    fn write(&self, row: usize, format: &TextFormat, out: &mut Vec<u8>) {
        match &self.encoder {
            ValueEncoder::Text(encoder, level) => encoder.write_cell(row, format, *level, out),
            ValueEncoder::Binary(encoder) => encoder.write(row, out),
        }
    }
}

/// Where the cells of one slot come from.
enum SlotSource<'a> {
    Fixed(Values),
    /// Cells whose order is known only for each row.
    Varying {
        family: &'a str,
        cells: Vec<(&'a str, Values)>,
        maps: Vec<(MapArray, Values, Values)>,
    },
}

/// Encodes the rows of one batch.
pub(crate) struct RowEncoder<'a> {
    format: &'a TextFormat,
    key: (&'a str, Values),
    timestamps: Option<(&'a str, Int64Array)>,
    slots: Vec<SlotSource<'a>>,
    scratch: Vec<u8>,
    /// The qualifier and value of each varying cell, in `scratch`.
    spans: Vec<[Range<usize>; 2]>,
}

impl<'a> RowEncoder<'a> {
    pub fn new(mapping: &'a Mapping, slots: &Slots, batch: &RecordBatch) -> Result<Self> {
        if batch.num_columns() != mapping.columns.len() {
            return Err(Error::usage(format!(
                "the rows have {} columns, but the table has {}",
                batch.num_columns(),
                mapping.columns.len()
            )));
        }
        let mut sources: Vec<_> = slots.iter().map(|_| None).collect();
        let numbers: std::collections::HashMap<_, _> = (slots.iter().enumerate())
            .map(|(number, (family, qualifier))| ((&*mapping.families[family], qualifier), number))
            .collect();
        let (mut key, mut timestamps) = (None, None);
        for (column, array) in mapping.columns.iter().zip(batch.columns()) {
            let (family, qualifier) = match &column.target {
                Target::Key => {
                    key = Some((&*column.name, Values::of(column, array)?));
                    continue;
                }
                Target::Timestamp => {
                    timestamps = Some((&*column.name, milliseconds(column, array)?));
                    continue;
                }
                Target::Cell { family, qualifier } => (&**family, Some(qualifier.as_bytes())),
                Target::Family { family, .. } => (&**family, None),
            };
            match numbers.get(&(family, None)) {
                Some(&number) => sources[number]
                    .get_or_insert(SlotSource::Varying {
                        family,
                        cells: vec![],
                        maps: vec![],
                    })
                    .add(column, array)?,
                None => {
                    let source = SlotSource::Fixed(Values::of(column, array)?);
                    sources[numbers[&(family, qualifier)]] = Some(source);
                }
            }
        }
        Ok(Self {
            format: &mapping.format,
            key: key.ok_or_else(|| Error::usage("the mapping has no key"))?,
            timestamps,
            slots: sources.into_iter().flatten().collect(),
            scratch: Vec::new(),
            spans: Vec::new(),
        })
    }

    #[inline]
    pub fn write_key(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let ((name, key), start) = (&self.key, out.len());
        let fault = if key.is_present(row) {
            key.write(row, self.format, out);
            match out.len() - start {
                1..=MAX_ROW_LENGTH => return Ok(()),
                0 => "is empty".to_owned(),
                length => format!("has {length} bytes, and HBase takes {MAX_ROW_LENGTH}"),
            }
        } else {
            "is NULL".to_owned()
        };
        Err(Error::bad_data(format!("the row key {name} {fault}"))
            .remedy("Leave such rows out with WHERE, or give them a key"))
    }

    /// The value of the `:timestamp` column.
    pub fn timestamp(&self, row: usize) -> Result<i64> {
        let Some((name, values)) = &self.timestamps else {
            return Err(Error::usage("the mapping has no :timestamp"));
        };
        // HBase takes the largest value to mean "now", which nothing would replace in a file.
        match values.is_valid(row).then(|| values.value(row)) {
            Some(timestamp) if (0..i64::MAX).contains(&timestamp) => Ok(timestamp),
            other => Err(Error::bad_data(format!(
                "the cell timestamp {name} is {}",
                other.map_or("NULL".to_owned(), |timestamp| timestamp.to_string())
            ))
            .remedy("Give every row a time from 1970 on, or set hbase.put.timestamp")),
        }
    }

    /// Appends the cells in the form that [`Slots`] reads.
    #[inline]
    pub fn write_cells(&mut self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        for number in 0..self.slots.len() {
            match &self.slots[number] {
                SlotSource::Fixed(values) if values.is_present(row) => {
                    write_leb128(out, number);
                    write_sized(out, |out| values.write(row, self.format, out));
                }
                SlotSource::Fixed(_) => {}
                SlotSource::Varying { .. } => self.write_varying(number, row, out)?,
            }
        }
        Ok(())
    }

    fn write_varying(&mut self, number: usize, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let SlotSource::Varying {
            family,
            cells,
            maps,
        } = &self.slots[number]
        else {
            return Ok(());
        };
        let (format, scratch, spans) = (self.format, &mut self.scratch, &mut self.spans);
        scratch.clear();
        spans.clear();
        let mut add = |qualifier: &dyn Fn(&mut Vec<u8>), values: &Values, index: usize| {
            if values.is_present(index) {
                let start = scratch.len();
                qualifier(scratch);
                let middle = scratch.len();
                values.write(index, format, scratch);
                spans.push([start..middle, middle..scratch.len()]);
            }
        };
        for (qualifier, values) in cells {
            add(
                &|out| out.extend_from_slice(qualifier.as_bytes()),
                values,
                row,
            );
        }
        for (map, keys, values) in maps.iter().filter(|(map, ..)| map.is_valid(row)) {
            for entry in map.offsets()[row] as usize..map.offsets()[row + 1] as usize {
                add(&|out| keys.write(entry, format, out), values, entry);
            }
        }
        let bytes = |span: &[Range<usize>; 2]| span.clone().map(|range| &scratch[range]);
        spans.sort_unstable_by_key(bytes);
        spans.dedup_by_key(|span| bytes(span));
        let mut previous = None;
        for [qualifier, value] in spans.iter().map(bytes) {
            if previous.replace(qualifier) == Some(qualifier) {
                return Err(Error::bad_data(format!(
                    "two different values map to the cell {family}:{}",
                    Printable(qualifier)
                )));
            }
            write_leb128(out, number);
            write_sized(out, |out| out.extend_from_slice(qualifier));
            write_sized(out, |out| out.extend_from_slice(value));
        }
        Ok(())
    }
}

impl<'a> SlotSource<'a> {
    fn add(&mut self, column: &'a Column, array: &ArrayRef) -> Result<()> {
        let Self::Varying { cells, maps, .. } = self else {
            return Ok(());
        };
        match (&column.target, &column.hive_type, array.as_map_opt()) {
            (Target::Cell { qualifier, .. }, ..) => {
                cells.push((qualifier, Values::of(column, array)?));
            }
            (Target::Family { key_storage, .. }, HiveType::Map(key, value), Some(map)) => {
                let keys = Values::new(map.keys(), key, *key_storage, MAP_LEVEL);
                let values = Values::new(map.values(), value, column.storage, MAP_LEVEL);
                maps.push((
                    map.clone(),
                    keys.context(&column.name)?,
                    values.context(&column.name)?,
                ));
            }
            _ if array.data_type() == &DataType::Null => {}
            _ => return Err(Error::bad_data("its values are not maps").context(&column.name)),
        }
        Ok(())
    }
}

fn milliseconds(column: &Column, array: &dyn Array) -> Result<Int64Array> {
    match column.hive_type {
        HiveType::Timestamp => timestamp_nanos(array)
            .map(|nanos| nanos.unary(|nanos| nanos.div_euclid(1_000_000) as i64)),
        _ => cast(array, &DataType::Int64).map(|array| array.as_primitive().clone()),
    }
    .context(&column.name)
}
