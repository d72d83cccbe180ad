//! How a dataset's schema follows the org's. Columns are added and widened, never removed or narrowed.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use howdah_core::{Error, Result};
use howdah_salesforce_api::{FieldKind, ObjectInfo, Types};

use super::Exclusions;
use crate::rows::{ID, select};

/// The columns of one run.
#[derive(Clone, Debug)]
pub struct Columns {
    /// The dataset's, from this run on.
    pub schema: SchemaRef,
    /// Those of them that the org has.
    pub fetched: SchemaRef,
    pub kinds: BTreeMap<String, FieldKind>,
    /// New, back in sight or retyped, so that their values changed without a stamp.
    pub unread: Vec<String>,
    /// The existing files have a narrower type for some column.
    pub retyped: bool,
    /// What to tell the user.
    pub notes: Vec<String>,
}

/// What decides the columns.
pub struct Drift<'a> {
    pub stored: &'a Schema,
    /// The org's fields at the last run, if there was one.
    pub kinds: &'a BTreeMap<String, FieldKind>,
    pub org: &'a ObjectInfo,
    /// The fields that the dataset should gain, if any.
    pub declared: Option<&'a ObjectInfo>,
    pub types: Types,
    pub excluded: &'a Exclusions,
    pub widened: &'a Widened,
}

/// The types that the org's values have proved to need, by column.
pub type Widened = HashMap<String, DataType>;

/// The object's columns, without those that are left out.
pub fn declared_schema(object: &ObjectInfo, types: Types, excluded: &Exclusions) -> SchemaRef {
    select(&object.schema(types), |name| {
        let is_location = || {
            object
                .field(name)
                .is_some_and(|field| field.kind == FieldKind::Location)
        };
        !(excluded.covers(name) || excluded.covers_part_of(name) && is_location())
    })
}

impl Drift<'_> {
    pub fn columns(&self) -> Result<Columns> {
        if self.org.field(ID).is_none() {
            return Err(
                Error::usage("it has no Id field, so its rows cannot be told apart")
                    .remedy("Leave it out"),
            );
        }
        self.excluded.require_absent_from(self.stored)?;
        let grown = match self.declared {
            Some(declared) => with_new(
                self.stored,
                &declared_schema(declared, self.types, self.excluded),
                |_| true,
            ),
            None => self
                .stored
                .fields()
                .iter()
                .map(|field| (**field).clone())
                .collect(),
        };
        let in_org = self.org.schema(self.types);
        let in_org = by_name(&in_org);
        let (mut kinds, mut fields) = (BTreeMap::new(), Vec::new());
        let (mut unread, mut retyped, mut lost) = (Vec::new(), Vec::new(), Vec::new());
        for (place, field) in grown.into_iter().enumerate() {
            let name = field.name().clone();
            let (Some(theirs), Some(info)) =
                (in_org.get(&name.to_lowercase()), self.org.field(&name))
            else {
                if self.kinds.is_empty() || self.kinds.contains_key(&name) {
                    lost.push(name);
                }
                fields.push(field.with_nullable(true));
                continue;
            };
            let needed = [Some(theirs.data_type()), self.widened.get(&name)];
            let data_type = needed
                .into_iter()
                .flatten()
                .fold(field.data_type().clone(), |so_far, next| {
                    wider(&so_far, next)
                });
            let is_new = place >= self.stored.fields().len();
            let is_wider = &data_type != field.data_type();
            if is_wider && !is_new {
                retyped.push(format!("{name} to {}", type_name(&data_type)));
            }
            if is_new
                || is_wider
                || !self.kinds.is_empty() && self.kinds.get(&name) != Some(&info.kind)
            {
                unread.push(name.clone());
            }
            kinds.insert(name, info.kind);
            fields.push(if is_wider {
                retype(&field, data_type)
            } else {
                field
            });
        }
        let added: Vec<String> = fields[self.stored.fields().len()..]
            .iter()
            .map(|field| field.name().clone())
            .collect();
        let schema = Arc::new(Schema::new_with_metadata(
            fields,
            self.stored.metadata().clone(),
        ));
        let notes = [
            ("new columns", &added),
            ("widened", &retyped),
            (
                "removed from the org or hidden from this user, so no longer refreshed",
                &lost,
            ),
        ];
        let notes = notes.iter().filter(|(_, names)| !names.is_empty());
        Ok(Columns {
            fetched: select(&schema, |name| kinds.contains_key(name)),
            notes: notes
                .map(|(what, names)| format!("{what}: {}", names.join(", ")))
                .collect(),
            schema,
            kinds,
            unread,
            retyped: !retyped.is_empty(),
        })
    }

    /// The org's fields that neither the dataset has nor the user left out.
    pub fn not_imported(&self, columns: &Columns) -> Vec<String> {
        let (wanted, have) = (
            declared_schema(self.org, self.types, self.excluded),
            by_name(&columns.schema),
        );
        let names = wanted.fields().iter().map(|field| field.name().clone());
        names
            .filter(|name| !have.contains_key(&name.to_lowercase()))
            .collect()
    }
}

impl Columns {
    pub fn fetched_names(&self) -> Vec<String> {
        self.fetched
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect()
    }

    /// Whether a difference in this column makes a new version in an append-only dataset. A formula
    /// moves by itself, and salesforce2hadoop spelt three kinds of value in its own way.
    pub fn tells_versions_apart(&self, object: &ObjectInfo, name: &str) -> bool {
        use FieldKind::{Any, Json, Location};
        self.unread.iter().any(|unread| unread == name)
            || object.field(name).is_some_and(|field| {
                !field.calculated && !matches!(field.kind, Any | Json | Location)
            })
    }
}

/// `ours`, followed by the columns that only `theirs` has and that `keep` accepts.
pub fn union(ours: &Schema, theirs: &Schema, keep: impl Fn(&str) -> bool) -> SchemaRef {
    Arc::new(Schema::new_with_metadata(
        with_new(ours, theirs, keep),
        ours.metadata().clone(),
    ))
}

fn with_new(ours: &Schema, theirs: &Schema, keep: impl Fn(&str) -> bool) -> Vec<Field> {
    let known = by_name(ours);
    let is_new = |field: &&Arc<Field>| {
        !known.contains_key(&field.name().to_lowercase()) && keep(field.name())
    };
    // Null by default, or the files already written could not be read.
    let new = theirs
        .fields()
        .iter()
        .filter(is_new)
        .map(|field| Field::new(field.name(), field.data_type().clone(), true));
    ours.fields()
        .iter()
        .map(|field| (**field).clone())
        .chain(new)
        .collect()
}

fn by_name(schema: &Schema) -> HashMap<String, &Field> {
    schema
        .fields()
        .iter()
        .map(|field| (field.name().to_lowercase(), field.as_ref()))
        .collect()
}

fn retype(field: &Field, data_type: DataType) -> Field {
    Field::new(field.name(), data_type, true)
}

/// The narrowest type that holds every value of both exactly. No number does for long and double.
fn wider(a: &DataType, b: &DataType) -> DataType {
    use DataType::{Float64, Int32, Int64, Utf8};
    match (a, b) {
        _ if a == b => a.clone(),
        (Int32, wide @ (Int64 | Float64)) | (wide @ (Int64 | Float64), Int32) => wide.clone(),
        _ => Utf8,
    }
}

fn type_name(data_type: &DataType) -> &'static str {
    match data_type {
        DataType::Int64 => "long",
        DataType::Float64 => "double",
        _ => "text",
    }
}
