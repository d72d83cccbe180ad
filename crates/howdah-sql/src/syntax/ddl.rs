//! CREATE TABLE.

use howdah_core::{Error, Result};
use howdah_hive::{Column, Properties, Storage};

use super::{
    ast::CreateTable,
    parser::{Parser, unsupported},
};

const DELIMITERS: [(&str, &str); 6] = [
    ("fields terminated by", "field.delim"),
    ("escaped by", "escape.delim"),
    ("collection items terminated by", "collection.delim"),
    ("map keys terminated by", "mapkey.delim"),
    ("lines terminated by", "line.delim"),
    ("null defined as", "serialization.null.format"),
];

impl Parser {
    /// Starts after the word TABLE.
    pub fn create_table(&mut self, external: bool) -> Result<CreateTable> {
        let if_absent = self.eat("if not exists");
        let name = self.table_name()?;
        if self.at("like") {
            return Err(unsupported("CREATE TABLE LIKE"));
        }
        let columns = if self.at("(") {
            self.columns()?
        } else {
            Vec::new()
        };
        let comment = self.after("comment", Self::text)?;
        let partition_columns = self
            .after("partitioned by", Self::columns)?
            .unwrap_or_default();
        self.refuse(&["clustered by", "skewed by"])?;
        let (mut storages, mut serde_properties) = (Vec::new(), Properties::new());
        if self.eat("row format delimited") {
            while let Some((_, key)) = DELIMITERS.into_iter().find(|(phrase, _)| self.eat(phrase)) {
                serde_properties.insert(key.to_owned(), self.text()?);
            }
        } else if self.eat("row format serde") {
            storages.push(Storage::of_class(&self.text()?)?);
        }
        serde_properties.extend(
            self.after("with serdeproperties", Self::properties)?
                .unwrap_or_default(),
        );
        storages.extend(self.stored_as()?);
        serde_properties.extend(
            self.after("with serdeproperties", Self::properties)?
                .unwrap_or_default(),
        );
        if storages.iter().any(|storage| *storage != storages[0]) {
            return Err(Error::usage(
                "the SerDe and the file formats do not belong together",
            ));
        }
        let location = self.after("location", Self::text)?;
        let mut properties = self
            .after("tblproperties", Self::properties)?
            .unwrap_or_default();
        properties.extend(comment.map(|comment| ("comment".to_owned(), comment)));
        let external = external
            || properties
                .get("EXTERNAL")
                .is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let query = self.after("as", Self::query)?;
        Ok(CreateTable {
            name,
            external,
            if_absent,
            columns,
            partition_columns,
            storage: storages.pop(),
            location,
            serde_properties,
            properties,
            query,
        })
    }

    fn stored_as(&mut self) -> Result<Vec<Storage>> {
        match self.eat_any(&["stored by", "stored as inputformat", "stored as"]) {
            None => Ok(Vec::new()),
            Some("stored by") => Ok(vec![Storage::of_class(&self.text()?)?]),
            Some("stored as") => Ok(vec![storage_named(&self.name()?)?]),
            Some(_) => {
                let input = Storage::of_class(&self.text()?)?;
                self.expect("outputformat")?;
                Ok(vec![input, Storage::of_class(&self.text()?)?])
            }
        }
    }

    fn columns(&mut self) -> Result<Vec<Column>> {
        let column = |parser: &mut Self| {
            let column = Column::new(&parser.name()?, parser.hive_type()?);
            parser.refuse(&["not null", "default", "primary key", "check", "unique"])?;
            Ok(Column {
                comment: parser.after("comment", Self::text)?,
                ..column
            })
        };
        self.parenthesised(|parser| parser.list(column))
    }

    pub fn properties(&mut self) -> Result<Properties> {
        let pair = |parser: &mut Self| {
            let key = parser.text()?;
            parser.expect("=")?;
            Ok((key, parser.text()?))
        };
        Ok(self
            .parenthesised(|parser| parser.list(pair))?
            .into_iter()
            .collect())
    }
}

pub fn storage_named(name: &str) -> Result<Storage> {
    match name.to_ascii_lowercase().as_str() {
        "textfile" => Ok(Storage::Text),
        "orc" | "orcfile" => Ok(Storage::Orc),
        "parquet" | "parquetfile" => Ok(Storage::Parquet),
        "avro" | "avrofile" => Ok(Storage::Avro),
        other => Err(
            unsupported(format_args!("STORED AS {}", other.to_uppercase()))
                .remedy("Use TEXTFILE, ORC, PARQUET or AVRO"),
        ),
    }
}
