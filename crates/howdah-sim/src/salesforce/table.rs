//! The rows of one object: committed, awaiting a commit, and deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Object, Pages, Row, Transaction, Value};
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub struct Record {
    /// In the order of the object's fields, hidden ones included.
    pub values: Vec<Value>,
    pub deleted: bool,
    pub archived: bool,
    pub shared: bool,
}

impl Record {
    pub fn new(values: Vec<Value>) -> Self {
        Self {
            values,
            deleted: false,
            archived: false,
            shared: true,
        }
    }

    pub fn id(&self) -> &str {
        match self.values.first() {
            Some(Value::Text(id)) => id,
            _ => "",
        }
    }

    /// Whether `query` finds it, or `queryAll` if `all`.
    pub fn is_visible(&self, all: bool) -> bool {
        self.shared && (all || !(self.deleted || self.archived))
    }

    /// Does nothing if the object has no such field.
    pub fn set(&mut self, object: &Object, field: &str, value: Value) {
        if let Some(index) = object.position(field) {
            self.values[index] = value;
        }
    }
}

/// A change to one row.
#[derive(Debug, Clone)]
pub struct Write {
    /// `None` removes the row.
    pub record: Option<Arc<Record>>,
    /// When the delete log says that the row went.
    pub logged_at: Option<i64>,
}

#[derive(Debug, Clone)]
pub struct Table {
    pub object: Object,
    pub key_prefix: String,
    pub last_number: u64,
    pub rows: BTreeMap<String, Arc<Record>>,
    pub pending: BTreeMap<String, (Transaction, Write)>,
    pub delete_log: BTreeMap<String, i64>,
    pub log_purged_at: i64,
    /// Rows that are computed from a seed, not held.
    pub pages: Option<Arc<Pages>>,
    /// The positions in `pages` of rows that have since been changed or removed.
    pub superseded: BTreeSet<u64>,
}

impl Table {
    pub fn new(object: Object, key_prefix: String) -> Self {
        Self {
            object,
            key_prefix,
            last_number: 0,
            rows: BTreeMap::new(),
            pending: BTreeMap::new(),
            delete_log: BTreeMap::new(),
            log_purged_at: i64::MIN,
            pages: None,
            superseded: BTreeSet::new(),
        }
    }

    pub fn committed(&self, id: &str) -> Option<Arc<Record>> {
        self.rows.get(id).cloned().or_else(|| {
            let pages = self.pages.as_ref()?;
            let position = pages.position(id)?;
            (!self.superseded.contains(&position)).then(|| Arc::new(pages.record(position)))
        })
    }

    /// The row as `transaction` sees it, to be changed and written back.
    pub fn checkout(&self, id: &str, transaction: Option<Transaction>) -> Result<Record> {
        let name = &self.object.name;
        let record = match self.pending.get(id) {
            Some((owner, write)) if Some(*owner) == transaction => write.record.clone(),
            Some(_) => {
                let message = format!("{name} {id} is locked by an open transaction");
                return Err(Error::new(message));
            }
            None => self.committed(id),
        };
        let record = record.ok_or_else(|| Error::new(format!("{name} has no row {id}")))?;
        Ok(Arc::unwrap_or_clone(record))
    }

    pub fn write(&mut self, id: &str, mut write: Write, transaction: Option<Transaction>) {
        if let Some(transaction) = transaction {
            // Purging a row that the same transaction deleted must not lose its log entry.
            let earlier = self.pending.get(id).and_then(|(_, write)| write.logged_at);
            write.logged_at = write.logged_at.or(earlier);
            self.pending.insert(id.to_owned(), (transaction, write));
            return;
        }
        let position = self.pages.as_ref().and_then(|pages| pages.position(id));
        self.superseded.extend(position);
        if write.record.as_ref().is_some_and(|record| !record.deleted) {
            self.delete_log.remove(id);
        } else if let Some(time) = write.logged_at {
            self.delete_log.insert(id.to_owned(), time);
        }
        match write.record {
            Some(record) => self.rows.insert(id.to_owned(), record),
            None => self.rows.remove(id),
        };
    }

    pub fn commit(&mut self, transaction: Transaction) {
        let writes = self
            .pending
            .extract_if(.., |_, (owner, _)| *owner == transaction);
        for (id, (_, write)) in writes.collect::<Vec<_>>() {
            self.write(&id, write, None);
        }
    }

    /// Every held version of every row, for a change to the schema.
    pub fn versions_mut(&mut self) -> impl Iterator<Item = &mut Record> {
        let pending = self.pending.values_mut();
        let pending = pending.filter_map(|(_, write)| write.record.as_mut());
        self.rows.values_mut().chain(pending).map(Arc::make_mut)
    }

    /// The committed rows that the user may see, in or out of the recycle bin, in Id order.
    pub fn shared(&self, deleted: bool) -> Vec<Arc<Record>> {
        let held = self.rows.values();
        let held = held.filter(|record| record.shared && record.deleted == deleted);
        let mut records: Vec<_> = held.cloned().collect();
        if let Some(pages) = self.pages.as_ref().filter(|_| !deleted) {
            let untouched = (0..pages.rows).filter(|row| !self.superseded.contains(row));
            records.extend(untouched.map(|row| Arc::new(pages.record(row))));
            records.sort_by(|a, b| a.id().cmp(b.id()));
        }
        records
    }

    pub fn field_position(&self, field: &str) -> Result<usize> {
        let missing = || Error::new(format!("{} has no field {field}", self.object.name));
        self.object.position(field).ok_or_else(missing)
    }

    pub fn to_row(&self, record: &Record) -> Row {
        let fields = self.object.all_fields.iter().zip(&record.values);
        fields
            .filter(|(field, _)| !field.hidden && !field.kind.is_compound())
            .map(|(field, value)| (field.name.clone(), value.clone()))
            .collect()
    }
}
