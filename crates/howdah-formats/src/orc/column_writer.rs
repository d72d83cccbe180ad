//! From Arrow arrays to one column's streams in a stripe.

use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray,
    cast::AsArray,
    types::{
        Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
        Int64Type,
    },
};
use arrow_buffer::{BooleanBufferBuilder, OffsetBuffer};
use hashbrown::HashMap;
use howdah_core::{Error, Result};

use super::{
    chunks::{Chunker, WRITTEN_CHUNK},
    proto::{self, Bounds, Encoding, Statistics},
    rle_writer::{write_bits, write_bytes, write_integers},
    time,
    types::Column,
};
use crate::hive_text::{HiveType, bytes_of_strings, timestamp_nanos};

/// A dictionary is kept if at most this share of the stripe's first values are distinct.
const DICTIONARY_SHARE: f64 = 0.5;
const DICTIONARY_SAMPLE: usize = 8192;

/// One column of a finished stripe, before compression.
pub struct Finished {
    pub streams: Vec<(i32, Vec<u8>)>,
    /// The start of the DATA stream, which is compressed already.
    pub packed: Vec<u8>,
    pub encoding: Encoding,
    pub statistics: Statistics,
}

pub struct ColumnWriter {
    column: Column,
    children: Vec<ColumnWriter>,
    present: BooleanBufferBuilder,
    booleans: BooleanBufferBuilder,
    /// The DATA stream: compressed chunks, how many plain bytes they hold, and the rest.
    packed: Vec<u8>,
    packed_plain: usize,
    data: Vec<u8>,
    /// The LENGTH or SECONDARY stream.
    auxiliary: Vec<u8>,
    dictionary: Option<Dictionary>,
    statistics: Statistics,
}

#[derive(Default)]
struct Dictionary {
    numbers: HashMap<Vec<u8>, u32>,
    bytes: usize,
    rows: Vec<u32>,
}

impl ColumnWriter {
    pub fn new(column: &Column) -> Self {
        Self {
            column: Column {
                children: Vec::new(),
                ..column.clone()
            },
            children: column.children.iter().map(Self::new).collect(),
            present: BooleanBufferBuilder::new(0),
            booleans: BooleanBufferBuilder::new(0),
            packed: Vec::new(),
            packed_plain: 0,
            data: Vec::new(),
            auxiliary: Vec::new(),
            dictionary: None,
            statistics: Statistics::default(),
        }
    }

    /// The plain size of the unfinished stripe, which is at least the memory that it holds.
    pub fn buffered(&self) -> usize {
        let dictionary = self.dictionary.as_ref().map_or(0, |dictionary| {
            dictionary.bytes + 64 * dictionary.numbers.len() + 4 * dictionary.rows.len()
        });
        let bits = (self.present.len() + self.booleans.len()) / 8;
        dictionary
            + bits
            + self.packed_plain
            + self.data.len()
            + self.auxiliary.len()
            + self.children.iter().map(Self::buffered).sum::<usize>()
    }

    /// `array` must have the Arrow type of the column's Hive type.
    pub fn write(&mut self, array: &ArrayRef) -> Result<()> {
        let mut array = array.clone();
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => self.present.append_n(array.len(), true),
            Some(nulls) => {
                self.present.append_buffer(nulls.inner());
                self.statistics.has_null = true;
                array = arrow_select::filter::filter(
                    &array,
                    &BooleanArray::new(nulls.inner().clone(), None),
                )
                .map_err(Error::failed)?;
            }
        }
        self.write_values(&array)?;
        self.statistics.values += array.len() as u64;
        Ok(())
    }

    /// Compresses whole chunks while they are still in the processor's cache.
    pub fn pack(&mut self, chunker: &mut Chunker) -> Result<()> {
        let whole = self.data.len() / WRITTEN_CHUNK * WRITTEN_CHUNK;
        if whole > 0 {
            chunker.append(&self.data[..whole], &mut self.packed)?;
            self.data.drain(..whole);
            self.packed_plain += whole;
        }
        self.children
            .iter_mut()
            .try_for_each(|child| child.pack(chunker))
    }

    fn write_values(&mut self, array: &ArrayRef) -> Result<()> {
        fn widen<T: Copy + Into<i64>>(values: &[T]) -> Vec<i64> {
            values.iter().map(|value| (*value).into()).collect()
        }
        match &self.column.hive_type {
            HiveType::Void => {}
            HiveType::Boolean => self.booleans.append_buffer(array.as_boolean().values()),
            HiveType::TinyInt => write_bytes(
                array.as_primitive::<Int8Type>().values().inner(),
                &mut self.data,
            ),
            HiveType::SmallInt => {
                self.write_integers(&widen(array.as_primitive::<Int16Type>().values()))
            }
            HiveType::Int => {
                self.write_integers(&widen(array.as_primitive::<Int32Type>().values()))
            }
            HiveType::BigInt => self.write_integers(array.as_primitive::<Int64Type>().values()),
            HiveType::Date => {
                self.write_integers(&widen(array.as_primitive::<Date32Type>().values()))
            }
            HiveType::Float => self
                .data
                .extend_from_slice(array.as_primitive::<Float32Type>().values().inner()),
            HiveType::Double => self
                .data
                .extend_from_slice(array.as_primitive::<Float64Type>().values().inner()),
            HiveType::Decimal(_, scale) => {
                for value in array.as_primitive::<Decimal128Type>().values() {
                    let mut stored = (value << 1 ^ value >> 127) as u128;
                    while stored >= 0x80 {
                        self.data.push(stored as u8 | 0x80);
                        stored >>= 7;
                    }
                    self.data.push(stored as u8);
                }
                write_integers(
                    &vec![i64::from(*scale); array.len()],
                    true,
                    &mut self.auxiliary,
                );
            }
            HiveType::Timestamp => {
                let (seconds, nanos): (Vec<_>, Vec<_>) = timestamp_nanos(array)?
                    .values()
                    .iter()
                    .map(|nanos| time::store(*nanos))
                    .collect::<Result<_>>()?;
                write_integers(&seconds, true, &mut self.data);
                write_integers(&nanos, false, &mut self.auxiliary);
            }
            HiveType::Binary => self.write_direct(array.as_binary()),
            HiveType::String | HiveType::Varchar(_) => {
                self.write_strings(&bytes_of_strings(array)?)
            }
            HiveType::Char(length) => {
                let length = *length as usize;
                let padded = array
                    .as_string::<i32>()
                    .iter()
                    .flatten()
                    .map(|value| format!("{value:<length$}"));
                self.write_strings(&bytes_of_strings(
                    &arrow_array::StringArray::from_iter_values(padded),
                )?);
            }
            HiveType::Array(_) => self.write_collection(
                array.as_list::<i32>().offsets(),
                &[array.as_list::<i32>().values()],
            )?,
            HiveType::Map(..) => self.write_collection(
                array.as_map().offsets(),
                &[array.as_map().keys(), array.as_map().values()],
            )?,
            HiveType::Struct(members) => {
                for ((child, member), (name, _)) in self
                    .children
                    .iter_mut()
                    .zip(array.as_struct().columns())
                    .zip(members)
                {
                    child.write(member).map_err(|error| error.context(name))?;
                }
            }
        }
        Ok(())
    }

    fn write_integers(&mut self, values: &[i64]) {
        let bounds = values
            .iter()
            .min()
            .zip(values.iter().max())
            .map(|(&least, &greatest)| Bounds { least, greatest });
        let statistics = &mut self.statistics;
        Bounds::widen(
            if self.column.hive_type == HiveType::Date {
                &mut statistics.dates
            } else {
                &mut statistics.integers
            },
            bounds,
        );
        write_integers(values, true, &mut self.data);
    }

    fn write_lengths(&mut self, offsets: &OffsetBuffer<i32>) -> std::ops::Range<usize> {
        write_integers(
            &offsets
                .lengths()
                .map(|length| length as i64)
                .collect::<Vec<_>>(),
            false,
            &mut self.auxiliary,
        );
        offsets[0] as usize..offsets[offsets.len() - 1] as usize
    }

    fn write_direct(&mut self, values: &BinaryArray) {
        let used = self.write_lengths(values.offsets());
        self.data.extend_from_slice(&values.value_data()[used]);
    }

    fn write_strings(&mut self, values: &BinaryArray) {
        if self.statistics.values == 0 {
            let sample = values.len().min(DICTIONARY_SAMPLE);
            let distinct: hashbrown::HashSet<&[u8]> =
                (0..sample).map(|row| values.value(row)).collect();
            self.dictionary = (sample > 0
                && distinct.len() as f64 <= DICTIONARY_SHARE * sample as f64)
                .then(Dictionary::default);
        }
        let Some(Dictionary {
            numbers,
            bytes,
            rows,
        }) = &mut self.dictionary
        else {
            return self.write_direct(values);
        };
        rows.extend((0..values.len()).map(|row| {
            let (value, next) = (values.value(row), numbers.len() as u32);
            *numbers.entry_ref(value).or_insert_with(|| {
                *bytes += value.len();
                next
            })
        }));
    }

    fn write_collection(&mut self, offsets: &OffsetBuffer<i32>, parts: &[&ArrayRef]) -> Result<()> {
        let used = self.write_lengths(offsets);
        self.children
            .iter_mut()
            .zip(parts)
            .try_for_each(|(child, part)| child.write(&part.slice(used.start, used.len())))
    }

    /// Ends the stripe for this column and those below it, in the order of their ids.
    pub fn finish(&mut self, each: &mut dyn FnMut(u32, Finished) -> Result<()>) -> Result<()> {
        let (mut data, mut auxiliary) = (
            std::mem::take(&mut self.data),
            std::mem::take(&mut self.auxiliary),
        );
        self.packed_plain = 0;
        let mut streams = Vec::new();
        let present = self.present.finish();
        if self.statistics.has_null {
            let mut stream = Vec::new();
            write_bits(present.values(), &mut stream);
            streams.push((proto::PRESENT, stream));
        }
        let mut encoding = Encoding {
            kind: proto::DIRECT_V2,
            dictionary_size: None,
        };
        if let Some(dictionary) = self.dictionary.take() {
            encoding = Encoding {
                kind: proto::DICTIONARY_V2,
                dictionary_size: Some(dictionary.numbers.len() as u32),
            };
            streams.push((
                proto::DICTIONARY_DATA,
                dictionary.write(&mut data, &mut auxiliary),
            ));
        }
        write_bits(self.booleans.finish().values(), &mut data);
        match self.column.hive_type {
            HiveType::Struct(_) => encoding.kind = proto::DIRECT,
            HiveType::Boolean | HiveType::TinyInt | HiveType::Float | HiveType::Double => {
                encoding.kind = proto::DIRECT;
                streams.push((proto::DATA, data));
            }
            HiveType::Array(_) | HiveType::Map(..) => streams.push((proto::LENGTH, auxiliary)),
            HiveType::Decimal(..) | HiveType::Timestamp => {
                streams.extend([(proto::DATA, data), (proto::SECONDARY, auxiliary)])
            }
            HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) | HiveType::Binary => {
                streams.extend([(proto::DATA, data), (proto::LENGTH, auxiliary)])
            }
            _ => streams.push((proto::DATA, data)),
        }
        each(
            self.column.id,
            Finished {
                streams,
                packed: std::mem::take(&mut self.packed),
                encoding,
                statistics: std::mem::take(&mut self.statistics),
            },
        )?;
        self.children
            .iter_mut()
            .try_for_each(|child| child.finish(each))
    }
}

impl Dictionary {
    /// Writes the rows' indexes and the entries' lengths, and returns the entries, sorted as ORC asks.
    fn write(self, indexes: &mut Vec<u8>, lengths: &mut Vec<u8>) -> Vec<u8> {
        let mut entries: Vec<(Vec<u8>, u32)> = self.numbers.into_iter().collect();
        entries.sort_unstable();
        let mut index_of = vec![0; entries.len()];
        entries
            .iter()
            .enumerate()
            .for_each(|(index, (_, number))| index_of[*number as usize] = index as i64);
        for rows in self.rows.chunks(1 << 16) {
            write_integers(
                &rows
                    .iter()
                    .map(|number| index_of[*number as usize])
                    .collect::<Vec<_>>(),
                false,
                indexes,
            );
        }
        write_integers(
            &entries
                .iter()
                .map(|(entry, _)| entry.len() as i64)
                .collect::<Vec<_>>(),
            false,
            lengths,
        );
        entries
            .iter()
            .flat_map(|(entry, _)| entry.iter().copied())
            .collect()
    }
}
