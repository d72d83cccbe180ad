//! From one column's streams in a stripe to Arrow arrays.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, ListArray, MapArray, PrimitiveArray,
    StructArray,
    types::{
        Date32Type, Decimal128Type, Decimal256Type, Float32Type, Float64Type, Int8Type, Int16Type,
        Int32Type, Int64Type,
    },
};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer, OffsetBuffer, i256};
use arrow_schema::DataType;
use howdah_core::{Error, Result};

use super::{
    chunks::Stream,
    decimal::{rescale, wide_varint},
    proto::{self, Kind},
    reader::StripeStreams,
    rle::{Bits, Runs},
    time::{Clock, from_julian},
    types::Column,
};
use crate::{
    hive_text::{HiveType, strings_from_bytes},
    io::corrupt,
};

/// The most items that one column's lists and maps may hold in a batch, or a dictionary in all.
const MAX_ITEMS: usize = 1 << 25;
/// Short dictionary entries are copied in one move of this size.
const COPY_WIDTH: usize = 32;

pub struct ColumnReader {
    hive_type: HiveType,
    data_type: DataType,
    present: Option<Bits>,
    values: Values,
    children: Vec<ColumnReader>,
}

enum Values {
    Booleans(Bits),
    Bytes(Runs<u8>),
    Integers(Runs<i64>),
    JulianDays(Runs<i64>),
    Floats(Stream),
    Direct {
        lengths: Runs<i64>,
        bytes: Stream,
    },
    Dictionary {
        indexes: Runs<i64>,
        offsets: OffsetBuffer<i32>,
        bytes: Vec<u8>,
    },
    Decimals {
        digits: Stream,
        scales: Runs<i64>,
        precision: u8,
        scale: u8,
    },
    Timestamps {
        seconds: Runs<i64>,
        nanos: Runs<i64>,
        clock: Clock,
    },
    Lengths(Runs<i64>),
    Tags(Runs<u8>),
    Members,
}

impl ColumnReader {
    pub fn new(column: &Column, stripe: &StripeStreams) -> Result<Self> {
        let encoding = stripe.encoding(column.id)?;
        let version_2 = matches!(encoding.kind, proto::DIRECT_V2 | proto::DICTIONARY_V2);
        let stream = |kind| stripe.stream(column.id, kind);
        let integers = |kind, signed| Runs::of_integers(stream(kind), version_2, signed);
        let values = match (column.kind, &column.hive_type) {
            (Kind::Boolean, _) => Values::Booleans(Bits::new(stream(proto::DATA))),
            (Kind::Byte, _) => Values::Bytes(Runs::of_bytes(stream(proto::DATA))),
            (Kind::Date, _) if stripe.julian => Values::JulianDays(integers(proto::DATA, true)),
            (Kind::Short | Kind::Int | Kind::Long | Kind::Date, _) => {
                Values::Integers(integers(proto::DATA, true))
            }
            (Kind::Float | Kind::Double, _) => Values::Floats(stream(proto::DATA)),
            (_, &HiveType::Decimal(precision, scale)) => Values::Decimals {
                digits: stream(proto::DATA),
                scales: integers(proto::SECONDARY, true),
                precision,
                scale,
            },
            (Kind::Timestamp | Kind::Instant, _) => Values::Timestamps {
                seconds: integers(proto::DATA, true),
                nanos: integers(proto::SECONDARY, false),
                clock: Clock::new(
                    if column.kind == Kind::Instant {
                        "UTC"
                    } else {
                        stripe.time_zone()
                    },
                    stripe.julian,
                )?,
            },
            (Kind::List | Kind::Map, _) => Values::Lengths(integers(proto::LENGTH, false)),
            (Kind::Union, _) => Values::Tags(Runs::of_bytes(stream(proto::DATA))),
            (Kind::Struct, _) => Values::Members,
            _ if matches!(encoding.kind, proto::DICTIONARY | proto::DICTIONARY_V2) => {
                let entries = limited(encoding.dictionary_size.unwrap_or(0) as usize)?;
                let offsets = offsets_of(integers(proto::LENGTH, false).read(entries)?)?;
                let mut bytes = Vec::new();
                stream(proto::DICTIONARY_DATA).read_into(total(&offsets), &mut bytes)?;
                bytes.extend([0; COPY_WIDTH]);
                Values::Dictionary {
                    indexes: integers(proto::DATA, false),
                    offsets,
                    bytes,
                }
            }
            _ => Values::Direct {
                lengths: integers(proto::LENGTH, false),
                bytes: stream(proto::DATA),
            },
        };
        Ok(Self {
            hive_type: column.hive_type.clone(),
            data_type: column.hive_type.data_type(),
            present: stripe
                .has(column.id, proto::PRESENT)
                .then(|| Bits::new(stream(proto::PRESENT))),
            values,
            children: column
                .children
                .iter()
                .map(|child| Self::new(child, stripe))
                .collect::<Result<_>>()?,
        })
    }

    /// The nulls among the next rows. A row whose parent is null has no bit of its own.
    pub fn nulls(
        present: Option<&mut Bits>,
        rows: usize,
        parent: Option<&NullBuffer>,
    ) -> Result<Option<NullBuffer>> {
        let Some(present) = present else {
            return Ok(parent.cloned());
        };
        let bits = present.read(rows - parent.map_or(0, NullBuffer::null_count))?;
        Ok(Some(NullBuffer::new(spread_bits(bits, parent))).filter(|nulls| nulls.null_count() > 0))
    }

    pub fn read(&mut self, rows: usize, parent: Option<&NullBuffer>) -> Result<ArrayRef> {
        let nulls = Self::nulls(self.present.as_mut(), rows, parent)?;
        let count = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let shape = Shape {
            data_type: &self.data_type,
            nulls,
        };
        match &mut self.values {
            Values::Booleans(bits) => Ok(Arc::new(BooleanArray::new(
                spread_bits(bits.read(count)?, shape.nulls.as_ref()),
                shape.nulls,
            ))),
            Values::Bytes(bytes) => Ok(shape.primitive::<Int8Type>(
                bytes
                    .read(count)?
                    .into_iter()
                    .map(u8::cast_signed)
                    .collect(),
            )),
            Values::Integers(integers) => shape.integers(integers.read(count)?),
            Values::JulianDays(days) => {
                let days = narrow::<i32>(days.read(count)?)?;
                shape.integers(
                    days.into_iter()
                        .map(|day| from_julian(day.into()))
                        .collect(),
                )
            }
            Values::Floats(stream) if self.hive_type == HiveType::Float => {
                Ok(shape.primitive::<Float32Type>(floats(stream, count, f32::from_le_bytes)?))
            }
            Values::Floats(stream) => {
                Ok(shape.primitive::<Float64Type>(floats(stream, count, f64::from_le_bytes)?))
            }
            Values::Direct { lengths, bytes } => {
                let offsets = offsets_of(shape.spread(lengths.read(count)?))?;
                let mut values = Vec::new();
                bytes.read_into(total(&offsets), &mut values)?;
                shape.text(&self.hive_type, offsets, values)
            }
            Values::Dictionary {
                indexes,
                offsets,
                bytes,
            } => {
                let (lengths, values) = look_up(indexes.read(count)?, offsets, bytes)?;
                let offsets = offsets_of(shape.spread(lengths))?;
                shape.text(&self.hive_type, offsets, values)
            }
            Values::Decimals {
                digits,
                scales,
                precision,
                scale,
            } => {
                let limit = 10u128.pow(u32::from(*precision));
                let values = scales.read(count)?.into_iter().map(|stored_scale| {
                    let value = rescale(digits.parse(19, wide_varint)?, stored_scale, *scale)
                        .filter(|value| value.unsigned_abs() < limit);
                    value.ok_or_else(|| {
                        Error::bad_data(format!("a value does not fit {}", self.hive_type))
                    })
                });
                Ok(shape.primitive::<Decimal128Type>(values.collect::<Result<_>>()?))
            }
            Values::Timestamps {
                seconds,
                nanos,
                clock,
            } => {
                let stored = seconds.read(count)?.into_iter().zip(nanos.read(count)?);
                let values = stored
                    .map(|(seconds, nanos)| clock.wall_nanos(seconds, nanos).map(i256::from_i128));
                Ok(shape.primitive::<Decimal256Type>(values.collect::<Result<_>>()?))
            }
            Values::Lengths(lengths) => {
                let offsets = offsets_of(shape.spread(lengths.read(count)?))?;
                let items = limited(total(&offsets))?;
                let parts = self
                    .children
                    .iter_mut()
                    .map(|child| child.read(items, None));
                shape.collection(offsets, parts.collect::<Result<_>>()?)
            }
            Values::Tags(tags) => {
                let tags = shape.spread(tags.read(count)?);
                let mut members: Vec<ArrayRef> = vec![Arc::new(
                    PrimitiveArray::<Int8Type>::from_iter_values_with_nulls(
                        tags.iter().map(|tag| tag.cast_signed()),
                        shape.nulls.clone(),
                    ),
                )];
                for (tag, child) in self.children.iter_mut().enumerate() {
                    let chosen: NullBuffer = tags
                        .iter()
                        .map(|stored| usize::from(*stored) == tag)
                        .collect();
                    members.push(child.read(
                        rows,
                        NullBuffer::union(Some(&chosen), shape.nulls.as_ref()).as_ref(),
                    )?);
                }
                shape.structure(members, rows)
            }
            Values::Members => {
                let members = self
                    .children
                    .iter_mut()
                    .map(|child| child.read(rows, shape.nulls.as_ref()))
                    .collect::<Result<_>>()?;
                shape.structure(members, rows)
            }
        }
    }
}

/// The type and nulls of the array being built. Streams hold values for the other rows only.
struct Shape<'a> {
    data_type: &'a DataType,
    nulls: Option<NullBuffer>,
}

impl Shape<'_> {
    fn spread<T: Copy + Default>(&self, values: Vec<T>) -> Vec<T> {
        let Some(nulls) = &self.nulls else {
            return values;
        };
        let mut all = vec![T::default(); nulls.len()];
        nulls
            .valid_indices()
            .zip(values)
            .for_each(|(row, value)| all[row] = value);
        all
    }

    fn primitive<T: ArrowPrimitiveType>(self, values: Vec<T::Native>) -> ArrayRef {
        Arc::new(
            PrimitiveArray::<T>::new(self.spread(values).into(), self.nulls)
                .with_data_type(self.data_type.clone()),
        )
    }

    fn integers(self, values: Vec<i64>) -> Result<ArrayRef> {
        Ok(match self.data_type {
            DataType::Int16 => self.primitive::<Int16Type>(narrow(values)?),
            DataType::Int32 => self.primitive::<Int32Type>(narrow(values)?),
            DataType::Date32 => self.primitive::<Date32Type>(narrow(values)?),
            _ => self.primitive::<Int64Type>(values),
        })
    }

    fn text(
        self,
        hive_type: &HiveType,
        offsets: OffsetBuffer<i32>,
        bytes: Vec<u8>,
    ) -> Result<ArrayRef> {
        let mut array = BinaryArray::try_new(offsets, bytes.into(), self.nulls).map_err(corrupt)?;
        match hive_type {
            HiveType::Binary => return Ok(Arc::new(array)),
            HiveType::Char(_) => {
                let unpadded = |value: &[u8]| {
                    value
                        .iter()
                        .rposition(|byte| *byte != b' ')
                        .map_or(0, |last| last + 1)
                };
                array = array
                    .iter()
                    .map(|value| value.map(|value| &value[..unpadded(value)]))
                    .collect();
            }
            _ => {}
        }
        Ok(Arc::new(strings_from_bytes(array)?))
    }

    fn collection(self, offsets: OffsetBuffer<i32>, mut parts: Vec<ArrayRef>) -> Result<ArrayRef> {
        match self.data_type {
            DataType::List(item) => Ok(Arc::new(
                ListArray::try_new(item.clone(), offsets, parts.remove(0), self.nulls)
                    .map_err(corrupt)?,
            )),
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                let pairs = StructArray::try_new(pair.clone(), parts, None)
                    .map_err(|_| Error::bad_data("a map has a NULL key"))?;
                Ok(Arc::new(
                    MapArray::try_new(entries.clone(), offsets, pairs, self.nulls, false)
                        .map_err(corrupt)?,
                ))
            }
            other => Err(Error::failed(format!("{other} is not a collection"))),
        }
    }

    fn structure(self, members: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let DataType::Struct(fields) = self.data_type else {
            return Err(Error::failed(format!("{} is not a struct", self.data_type)));
        };
        Ok(Arc::new(
            StructArray::try_new_with_length(fields.clone(), members, self.nulls, rows)
                .map_err(corrupt)?,
        ))
    }
}

fn spread_bits(bits: BooleanBuffer, nulls: Option<&NullBuffer>) -> BooleanBuffer {
    let Some(nulls) = nulls else { return bits };
    let mut all = BooleanBufferBuilder::new(nulls.len());
    all.append_n(nulls.len(), false);
    nulls
        .valid_indices()
        .zip(&bits)
        .for_each(|(row, bit)| all.set_bit(row, bit));
    all.finish()
}

fn narrow<T: TryFrom<i64> + Default>(values: Vec<i64>) -> Result<Vec<T>> {
    let mut fits = true;
    let narrowed = values
        .iter()
        .map(|value| {
            T::try_from(*value)
                .inspect_err(|_| fits = false)
                .unwrap_or_default()
        })
        .collect();
    if fits {
        Ok(narrowed)
    } else {
        Err(corrupt("a value does not fit its type"))
    }
}

fn floats<T, const SIZE: usize>(
    stream: &mut Stream,
    count: usize,
    convert: impl Fn([u8; SIZE]) -> T,
) -> Result<Vec<T>> {
    let mut bytes = Vec::new();
    stream.read_into(count * SIZE, &mut bytes)?;
    Ok(bytes
        .as_chunks()
        .0
        .iter()
        .map(|value| convert(*value))
        .collect())
}

fn limited(items: usize) -> Result<usize> {
    if items > MAX_ITEMS {
        return Err(Error::bad_data(format!(
            "{items} items at once are more than the {MAX_ITEMS} that howdah reads"
        )));
    }
    Ok(items)
}

fn checked_total(lengths: &[i64]) -> Result<usize> {
    let total = lengths
        .iter()
        .fold(0u64, |total, length| total.saturating_add(*length as u64));
    i32::try_from(total)
        .map(|total| total as usize)
        .map_err(|_| Error::bad_data("neighbouring values add up to more than 2 GB"))
}

fn offsets_of(lengths: Vec<i64>) -> Result<OffsetBuffer<i32>> {
    checked_total(&lengths)?;
    Ok(OffsetBuffer::from_lengths(
        lengths.into_iter().map(|length| length as usize),
    ))
}

fn total(offsets: &OffsetBuffer<i32>) -> usize {
    offsets[offsets.len() - 1] as usize
}

/// The lengths and the joined bytes of some dictionary entries.
fn look_up(indexes: Vec<i64>, offsets: &[i32], dictionary: &[u8]) -> Result<(Vec<i64>, Vec<u8>)> {
    if indexes
        .iter()
        .any(|index| *index as u64 >= offsets.len() as u64 - 1)
    {
        return Err(corrupt("a value is not in its dictionary"));
    }
    let lengths: Vec<i64> = indexes
        .iter()
        .map(|index| i64::from(offsets[*index as usize + 1] - offsets[*index as usize]))
        .collect();
    let mut values = vec![0; checked_total(&lengths)? + COPY_WIDTH];
    let mut end = 0;
    for (index, length) in indexes.iter().zip(&lengths) {
        let (start, length) = (offsets[*index as usize] as usize, *length as usize);
        if length <= COPY_WIDTH {
            values[end..end + COPY_WIDTH].copy_from_slice(&dictionary[start..start + COPY_WIDTH]);
        } else {
            values[end..end + length].copy_from_slice(&dictionary[start..start + length]);
        }
        end += length;
    }
    values.truncate(end);
    Ok((lengths, values))
}
