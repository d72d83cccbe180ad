//! Steps over and decodes encoded rows.

use arrow_array::ArrayRef;
use howdah_core::Result;

use super::{AvroFile, schema::Layout};
use crate::{
    column::{ColumnBuilder, Physical},
    io::{corrupt, take},
    varint,
};

/// Reads the union branch, if the field has one, and tells whether a value follows.
#[inline(always)]
fn has_value(input: &mut &[u8], layout: Layout) -> Result<bool> {
    let Some(null_tag) = layout.null_tag else {
        return Ok(true);
    };
    match take(input, 1)?[0] {
        tag @ (0 | 2) => Ok(tag != null_tag),
        _ => Err(corrupt("a union has no such branch")),
    }
}

#[inline(always)]
fn read_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = varint::read_length(input)?;
    take(input, length)
}

#[inline]
pub fn skip_fields(input: &mut &[u8], layouts: &[Layout]) -> Result<()> {
    let mut rest = *input;
    for &layout in layouts {
        if has_value(&mut rest, layout)? {
            match layout.physical {
                Physical::Boolean => _ = take(&mut rest, 1)?,
                Physical::Int | Physical::Long => _ = varint::read_unsigned(&mut rest)?,
                Physical::Double => _ = take(&mut rest, 8)?,
                Physical::Bytes => _ = read_bytes(&mut rest)?,
            }
        }
    }
    *input = rest;
    Ok(())
}

/// Steps over a row and returns its string in column `key`.
pub fn read_key<'a>(
    input: &mut &'a [u8],
    layouts: &[Layout],
    key: usize,
) -> Result<Option<&'a [u8]>> {
    skip_fields(input, &layouts[..key])?;
    let value = has_value(input, layouts[key])?
        .then(|| read_bytes(input))
        .transpose()?;
    skip_fields(input, &layouts[key + 1..])?;
    Ok(value)
}

/// Refuses what is left of a block after its last row.
pub fn check_consumed(rest: &[u8]) -> Result<()> {
    if !rest.is_empty() {
        return Err(corrupt("a block holds more than its rows"));
    }
    Ok(())
}

/// Decodes some columns of rows into arrays.
pub struct RowDecoder<'a> {
    layouts: &'a [Layout],
    builders: Vec<(usize, ColumnBuilder)>,
    pub rows: usize,
    /// The encoded length of the rows.
    pub bytes: usize,
}

impl<'a> RowDecoder<'a> {
    /// `columns` ascend.
    pub fn new(file: &'a AvroFile, columns: &[usize]) -> Result<Self> {
        let builder =
            |&column: &usize| Ok((column, ColumnBuilder::new(&file.schema.fields()[column])?));
        Ok(Self {
            layouts: &file.layouts,
            builders: columns.iter().map(builder).collect::<Result<_>>()?,
            rows: 0,
            bytes: 0,
        })
    }

    pub fn decode(&mut self, input: &mut &[u8]) -> Result<()> {
        let before = input.len();
        let mut next = 0;
        for (column, builder) in &mut self.builders {
            if next < *column {
                skip_fields(input, &self.layouts[next..*column])?;
            }
            decode_value(input, self.layouts[*column], builder)?;
            next = *column + 1;
        }
        skip_fields(input, &self.layouts[next..])?;
        self.rows += 1;
        self.bytes += before - input.len();
        Ok(())
    }

    /// Whether the rows make a batch.
    pub fn is_full(&self, batch_rows: usize) -> bool {
        self.rows >= batch_rows || self.bytes >= 2 << 20
    }

    pub fn finish(self) -> Result<Vec<ArrayRef>> {
        self.builders
            .into_iter()
            .map(|(_, builder)| builder.finish())
            .collect()
    }
}

#[inline(always)]
fn decode_value(input: &mut &[u8], layout: Layout, builder: &mut ColumnBuilder) -> Result<()> {
    if !has_value(input, layout)? {
        builder.push(None);
        return Ok(());
    }
    match layout.physical {
        Physical::Boolean => match take(input, 1)? {
            value @ [0 | 1] => builder.push(Some(value)),
            _ => return Err(corrupt("a Boolean is neither true nor false")),
        },
        Physical::Int => {
            let value = i32::try_from(varint::read_signed(input)?)
                .map_err(|_| corrupt("an int is longer than 32 bits"))?;
            builder.push(Some(&value.to_le_bytes()));
        }
        Physical::Long => builder.push(Some(&varint::read_signed(input)?.to_le_bytes())),
        Physical::Double => builder.push(Some(take(input, 8)?)),
        Physical::Bytes => builder.push(Some(read_bytes(input)?)),
    }
    Ok(())
}
