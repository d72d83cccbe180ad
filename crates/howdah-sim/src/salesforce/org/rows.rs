//! What users, automation and the platform do to rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;

use super::{ORGANIZATION, Org};
use crate::salesforce::schema::EDIT_STAMPS;
use crate::salesforce::table::{Record, Table, Write};
use crate::salesforce::{Field, Kind, Object, Value, generate, id};
use crate::{Error, Result};

impl Org {
    /// Inserts rows of seeded values, stamped now.
    pub fn generate(&mut self, object: &str, count: usize) -> Result<Vec<String>> {
        self.generate_aged(object, count, 0)
    }

    /// Inserts rows of seeded values, with stamps spread over the past `seconds`.
    pub fn generate_aged(
        &mut self,
        object: &str,
        count: usize,
        seconds: i64,
    ) -> Result<Vec<String>> {
        if object.eq_ignore_ascii_case(ORGANIZATION) {
            return self.ids(object);
        }
        let mut rng = self.rng.fork();
        let start = self.now() - seconds;
        let rows = (0..count as i64).map(|row| {
            let stamp = start + seconds * row / count as i64;
            self.create(object, stamp, |table, record| {
                for (field, value) in table.object.all_fields.iter().zip(&mut record.values) {
                    if !field.is_system() {
                        *value = generate::value(&mut rng, field);
                    }
                }
                Ok(())
            })
        });
        rows.collect()
    }

    /// Fields that are not given are null, or false.
    pub fn insert(&mut self, object: &str, values: &[(&str, Value)]) -> Result<String> {
        self.create(object, self.now(), |table, record| {
            assign(table, record, values)
        })
    }

    pub fn update(&mut self, object: &str, id: &str, values: &[(&str, Value)]) -> Result<()> {
        let now = self.now();
        self.change(object, id, |table, record| {
            expect_deleted(record, false)?;
            stamp(&table.object, record, now);
            assign(table, record, values)
        })
    }

    /// Gives about a third of the row's fields new values.
    pub fn edit(&mut self, object: &str, id: &str) -> Result<()> {
        let mut rng = self.rng.fork();
        let fields = self.object(object)?.all_fields.iter();
        let editable: Vec<Field> = fields
            .filter(|field| !field.is_system() && !field.calculated && !field.kind.is_compound())
            .cloned()
            .collect();
        // Benchmarks compare with tools that mangle awkward values, so their rows stay usual.
        let make: fn(&mut Rng, &Field) -> Value = match self.table(object)?.pages {
            Some(_) => |rng, field| generate::usual(rng, field.kind),
            None => generate::value,
        };
        let chosen = rng.choose_multiple(&editable, editable.len().div_ceil(3));
        let values = chosen
            .into_iter()
            .map(|field| (field.name.as_str(), make(&mut rng, field)));
        self.update(object, id, &values.collect::<Vec<_>>())
    }

    /// Changes values and moves no stamp. It may set the stamps themselves.
    pub fn set_silently(&mut self, object: &str, id: &str, values: &[(&str, Value)]) -> Result<()> {
        self.change(object, id, |table, record| assign(table, record, values))
    }

    /// Moves the row to the recycle bin, if its object has one, and logs the delete.
    pub fn delete(&mut self, object: &str, id: &str) -> Result<()> {
        let (now, transaction) = (self.now(), self.current);
        let table = self.table_mut(object)?;
        let mut record = table.checkout(id, transaction)?;
        expect_deleted(&record, false)?;
        set_deleted(&table.object, &mut record, true, now);
        let binned = table.object.recycle_bin && table.object.position("IsDeleted").is_some();
        let write = Write {
            record: binned.then(|| Arc::new(record)),
            logged_at: Some(now),
        };
        table.write(id, write, transaction);
        Ok(())
    }

    pub fn undelete(&mut self, object: &str, id: &str) -> Result<()> {
        let now = self.now();
        self.change(object, id, |table, record| {
            expect_deleted(record, true)?;
            set_deleted(&table.object, record, false, now);
            Ok(())
        })
    }

    /// Empties the row from the recycle bin. Its entry in the delete log stays.
    pub fn purge(&mut self, object: &str, id: &str) -> Result<()> {
        expect_deleted(&self.table(object)?.checkout(id, self.current)?, true)?;
        self.hard_delete(object, id, false)
    }

    /// Removes the row, past the recycle bin.
    pub fn hard_delete(&mut self, object: &str, id: &str, logged: bool) -> Result<()> {
        let (now, transaction) = (self.now(), self.current);
        let table = self.table_mut(object)?;
        table.checkout(id, transaction)?;
        let write = Write {
            record: None,
            logged_at: logged.then_some(now),
        };
        table.write(id, write, transaction);
        Ok(())
    }

    /// Only `queryAll` finds an archived row. No stamp moves.
    pub fn archive(&mut self, object: &str, id: &str) -> Result<()> {
        self.change(object, id, |table, record| {
            record.archived = true;
            assign(table, record, &[("IsArchived", true.into())])
        })
    }

    /// No call finds a row that is not shared. No stamp moves.
    pub fn set_shared(&mut self, object: &str, id: &str, shared: bool) -> Result<()> {
        self.change(object, id, |_, record| {
            record.shared = shared;
            Ok(())
        })
    }

    /// Forgets the deletes so far, and moves `earliestDateAvailable` to now.
    pub fn purge_delete_log(&mut self, object: &str) -> Result<()> {
        let now = self.now();
        let table = self.table_mut(object)?;
        table.delete_log.clear();
        table.log_purged_at = now;
        Ok(())
    }

    /// The Ids of `count` scattered rows that can be edited or deleted.
    pub fn pick(&mut self, object: &str, count: usize) -> Result<Vec<String>> {
        let mut rng = self.rng.fork();
        let table = self.table(object)?;
        let mut ids: Vec<String> = match &table.pages {
            Some(pages) => {
                let untouched = pages.rows as usize - table.superseded.len();
                let mut rows = BTreeSet::new();
                while rows.len() < count.min(untouched) {
                    let row = rng.u64(..pages.rows);
                    rows.extend((!table.superseded.contains(&row)).then_some(row));
                }
                rows.into_iter().map(|row| pages.id(row)).collect()
            }
            None => {
                let ids = self.ids(object)?.into_iter();
                rng.choose_multiple(ids.filter(|id| !self.is_locked(object, id)), count)
            }
        };
        ids.sort();
        match ids.len() {
            found if found < count => Err(Error::new(format!(
                "{object} has only {found} rows to choose from, not {count}"
            ))),
            _ => Ok(ids),
        }
    }

    fn create(
        &mut self,
        object: &str,
        time: i64,
        fill: impl FnOnce(&Table, &mut Record) -> Result<()>,
    ) -> Result<String> {
        let transaction = self.current;
        let table = self.table_mut(object)?;
        table.last_number += 1;
        let id = id::make(&table.key_prefix, table.last_number);
        let mut record = blank(&table.object, &id, time);
        fill(table, &mut record)?;
        table.write(&id, keep(record), transaction);
        Ok(id)
    }

    fn change(
        &mut self,
        object: &str,
        id: &str,
        apply: impl FnOnce(&Table, &mut Record) -> Result<()>,
    ) -> Result<()> {
        let transaction = self.current;
        let table = self.table_mut(object)?;
        let mut record = table.checkout(id, transaction)?;
        apply(table, &mut record)?;
        table.write(id, keep(record), transaction);
        Ok(())
    }
}

/// What a field holds when nobody has set it: a checkbox is never null.
pub fn unset(kind: Kind) -> Value {
    match kind {
        Kind::Boolean => false.into(),
        _ => Value::Null,
    }
}

pub fn blank(object: &Object, id: &str, time: i64) -> Record {
    let values = object.all_fields.iter().map(|field| unset(field.kind));
    let mut record = Record::new(values.collect());
    record.set(object, "Id", id.into());
    record.set(object, "CreatedDate", Value::DateTime(time * 1000));
    stamp(object, &mut record, time);
    record
}

fn keep(record: Record) -> Write {
    Write {
        record: Some(Arc::new(record)),
        logged_at: None,
    }
}

fn stamp(object: &Object, record: &mut Record, time: i64) {
    for field in EDIT_STAMPS {
        record.set(object, field, Value::DateTime(time * 1000));
    }
}

fn set_deleted(object: &Object, record: &mut Record, deleted: bool, time: i64) {
    record.deleted = deleted;
    record.set(object, "IsDeleted", deleted.into());
    stamp(object, record, time);
}

fn assign(table: &Table, record: &mut Record, values: &[(&str, Value)]) -> Result<()> {
    for (field, value) in values {
        match table.field_position(field)? {
            0 => return Err(Error::new("a row's Id cannot be set")),
            index => record.values[index] = value.clone(),
        }
    }
    Ok(())
}

fn expect_deleted(record: &Record, deleted: bool) -> Result<()> {
    if record.deleted == deleted {
        return Ok(());
    }
    let place = if deleted { "not in" } else { "in" };
    let message = format!("{} is {place} the recycle bin", record.id());
    Err(Error::new(message))
}
