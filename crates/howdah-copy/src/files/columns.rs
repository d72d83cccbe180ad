//! One schema for all the files of a source.

use std::collections::HashMap;

use arrow_schema::{DataType, Field};
use howdah_core::{Error, Result};
use howdah_formats::{
    hive_text::TIMESTAMP,
    text::{Guess, Wanted},
    types::{list_of, plain_type, type_name},
};

use super::stored::{Content, StoredFile};

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    /// As the files have it, or as it was guessed.
    pub found: DataType,
    pub declared: Option<DataType>,
    /// Files disagree on its type.
    pub conflict: Option<Error>,
    /// Its values are those of `name=value` folders.
    pub is_partition: bool,
}

impl Column {
    fn new(name: &str, found: DataType) -> Self {
        Self {
            name: name.to_owned(),
            found,
            declared: None,
            conflict: None,
            is_partition: false,
        }
    }

    /// A type that cannot be copied stays, to be refused if the column is chosen.
    pub fn field(&self) -> Field {
        let found = || plain_type(&self.found).unwrap_or_else(|_| self.found.clone());
        Field::new(
            &self.name,
            self.declared.clone().unwrap_or_else(found),
            true,
        )
    }

    /// As text is to be read.
    pub fn wanted(&self) -> Wanted {
        Wanted {
            name: self.name.clone(),
            data_type: self.declared.clone().unwrap_or_else(|| self.found.clone()),
            is_guessed: self.declared.is_none(),
        }
    }
}

/// Every column that any file has, by name, and then those of the folders. `guess` is of the text.
pub fn unite(files: &[(StoredFile, Content)], guess: &Guess) -> Result<Vec<Column>> {
    let guessed = |(name, guess): &(String, Guess)| Column::new(name, guess.data_type());
    let mut columns: Vec<Column> = guess.columns().iter().map(guessed).collect();
    let mut places: HashMap<&str, usize> = HashMap::new();
    let mut folders = Guess::default();
    for (file, content) in files {
        for (index, (name, value)) in file.partition.iter().enumerate() {
            let column = folders.column(name, index)?;
            value.iter().for_each(|value| column.see(value.as_bytes()));
        }
        let Content::Typed { schema, .. } = content else {
            continue;
        };
        for field in schema.fields() {
            let place = *places.entry(field.name()).or_insert_with(|| {
                columns.push(Column::new(field.name(), field.data_type().clone()));
                columns.len() - 1
            });
            let column = &mut columns[place];
            match wider(&column.found, field.data_type()) {
                Some(wider) => column.found = wider,
                None => {
                    let (here, earlier) = (type_name(field.data_type()), type_name(&column.found));
                    let error = Error::usage(format!(
                        "{}: column {} is {here}, but {earlier} in other files",
                        file.name(),
                        column.name
                    ));
                    column
                        .conflict
                        .get_or_insert(error.remedy("Give it one type with --schema"));
                }
            }
        }
    }
    for column in folders.columns().iter().map(guessed) {
        if columns.iter().all(|other| other.name != column.name) {
            columns.push(Column {
                is_partition: true,
                ..column
            });
        }
    }
    Ok(columns)
}

/// The type that holds the values of both, as when a dataset's schema has evolved.
fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    if a == b || *b == Null {
        return Some(a.clone());
    } else if *a == Null {
        return Some(b.clone());
    }
    let is_number = |kind: &DataType| kind.is_integer() || kind.is_floating();
    Some(match (plain_type(a).ok()?, plain_type(b).ok()?) {
        (a, b) if a == b => a,
        (a, b) if a.is_integer() && b.is_integer() => {
            std::cmp::max_by_key(a, b, DataType::primitive_width)
        }
        (a, b) if is_number(&a) && is_number(&b) => Float64,
        (Timestamp(a, zone), Timestamp(b, other)) if zone == other => Timestamp(a.max(b), zone),
        (Timestamp(..), wide) | (wide, Timestamp(..)) if wide == TIMESTAMP => wide,
        (Decimal128(p, s), Decimal128(q, t)) => {
            let (whole, scale) = ((p as i8 - s).max(q as i8 - t), s.max(t));
            Decimal128(
                Some((whole + scale) as u8).filter(|digits| *digits <= 38)?,
                scale,
            )
        }
        (List(a), List(b)) => list_of(wider(a.data_type(), b.data_type())?),
        (Struct(a), Struct(b)) => {
            let both = a.iter().map(|member| {
                let other = b
                    .find(member.name())
                    .map_or(&Null, |(_, other)| other.data_type());
                Some(Field::new(
                    member.name(),
                    wider(member.data_type(), other)?,
                    true,
                ))
            });
            let added = b.iter().filter(|member| a.find(member.name()).is_none());
            Struct(
                both.chain(added.map(|member| Some(Field::clone(member))))
                    .collect::<Option<_>>()?,
            )
        }
        _ => return None,
    })
}
