//! An org: its objects, their rows, its clock and its open transactions.

mod demo;
mod drift;
mod rows;

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

pub use demo::DEMO_WSDL;

use super::table::{Record, Table};
use super::{Kind, Object, Pages, Row, Settings, describe, id, wsdl};
use crate::{Error, Result};

const ORGANIZATION: &str = "organization";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Transaction(pub(crate) u64);

/// Names of objects and fields may be in any letter case. Times are Unix seconds.
#[derive(Debug, Clone)]
pub struct Org {
    pub id: String,
    pub settings: Settings,
    /// By lower-case name.
    tables: BTreeMap<String, Table>,
    objects_defined: u64,
    rng: Rng,
    frozen_at: Option<i64>,
    clock_offset: i64,
    transactions_begun: u64,
    /// With the time when each began.
    open: BTreeMap<Transaction, i64>,
    /// The transaction that writes now belong to.
    current: Option<Transaction>,
}

impl Org {
    /// An org with no object but `Organization`. The seed also decides its Id.
    pub fn new(seed: u64) -> Self {
        let mut org = Self {
            id: id::make("00D", seed),
            settings: Settings::default(),
            tables: BTreeMap::new(),
            objects_defined: 0,
            rng: Rng::with_seed(seed),
            frozen_at: None,
            clock_offset: 0,
            transactions_begun: 0,
            open: BTreeMap::new(),
            current: None,
        };
        let organization = Object::bare("Organization")
            .field("Name", Kind::Text)
            .field("IsSandbox", Kind::Boolean);
        org.put(organization);
        org
    }

    /// Adds an object with no rows, in place of any of that name.
    pub fn define(&mut self, object: Object) -> Result<()> {
        let is_api_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let fields = object.all_fields.iter().map(|field| &field.name);
        if let Some(name) = fields.chain([&object.name]).find(|name| !is_api_name(name)) {
            return Err(Error::new(format!("{name:?} is not a valid API name")));
        }
        self.put(object);
        Ok(())
    }

    fn put(&mut self, object: Object) -> &mut Table {
        let prefix = object.key_prefix.clone();
        let prefix = prefix.unwrap_or_else(|| id::custom_prefix(self.objects_defined));
        self.objects_defined += 1;
        let key = object.name.to_lowercase();
        let mut table = Table::new(object, prefix);
        if key == ORGANIZATION {
            self.seat_identity(&mut table);
        }
        self.tables.entry(key).insert_entry(table).into_mut()
    }

    /// Keeps `Organization`'s one row in step with `id`, which callers may change.
    pub(crate) fn refresh_identity(&mut self) {
        let table = self.tables.get(ORGANIZATION);
        if let Some(stale) = table.filter(|table| !table.rows.contains_key(&self.id)) {
            self.put(stale.object.clone());
        }
    }

    fn seat_identity(&self, table: &mut Table) {
        let mut record = rows::blank(&table.object, &self.id, self.now());
        record.set(&table.object, "Name", "Stand-in".into());
        table.rows.insert(self.id.clone(), Arc::new(record));
    }

    /// Defines every object of an Enterprise WSDL.
    pub fn load_wsdl(&mut self, text: &str) -> Result<()> {
        let mut objects = wsdl::objects(text)?.into_iter();
        objects.try_for_each(|object| self.define(object))
    }

    /// Defines the object that a reply of `/sobjects/X/describe` describes.
    pub fn load_describe(&mut self, json: &str) -> Result<()> {
        self.define(describe::parse(json)?)
    }

    /// Defines the benchmark object over rendered pages.
    pub fn load_pages(&mut self, pages: Pages) {
        let table = self.put(pages.object().clone());
        table.last_number = pages.rows;
        table.pages = Some(Arc::new(pages));
    }

    /// Forgets every change to an object's rows. Rendered pages stay.
    pub fn reset(&mut self, object: &str) -> Result<()> {
        let table = self.table_mut(object)?;
        *table = Table {
            last_number: table.last_number,
            pages: table.pages.take(),
            ..Table::new(table.object.clone(), table.key_prefix.clone())
        };
        Ok(())
    }

    pub fn object(&self, name: &str) -> Result<&Object> {
        Ok(&self.table(name)?.object)
    }

    pub fn object_names(&self) -> Vec<String> {
        let names = self.tables().map(|table| table.object.name.clone());
        names.collect()
    }

    /// What a mirror must hold: committed rows that are shared and not deleted, in Id order.
    pub fn rows(&self, object: &str) -> Result<Vec<Row>> {
        let table = self.table(object)?;
        let records = table.shared(false);
        Ok(records.iter().map(|record| table.to_row(record)).collect())
    }

    /// A committed row, even if it is in the recycle bin or not shared.
    pub fn row(&self, object: &str, id: &str) -> Result<Row> {
        let table = self.table(object)?;
        let missing = || Error::new(format!("{object} has no row {id}"));
        Ok(table.to_row(&*table.committed(id).ok_or_else(missing)?))
    }

    /// The Ids of `rows`.
    pub fn ids(&self, object: &str) -> Result<Vec<String>> {
        Ok(ids_of(&self.table(object)?.shared(false)))
    }

    /// The Ids in the recycle bin.
    pub fn deleted_ids(&self, object: &str) -> Result<Vec<String>> {
        Ok(ids_of(&self.table(object)?.shared(true)))
    }

    /// The server's time. It follows the machine's until `set_time` stops it.
    pub fn now(&self) -> i64 {
        let base = self.frozen_at;
        base.unwrap_or_else(|| jiff::Timestamp::now().as_second()) + self.clock_offset
    }

    pub fn set_time(&mut self, seconds: i64) {
        self.frozen_at = Some(seconds);
        self.clock_offset = 0;
    }

    pub fn advance(&mut self, seconds: i64) {
        self.clock_offset += seconds;
    }

    /// Opens a transaction, which holds `latestDateCovered` back until it commits.
    pub fn begin(&mut self) -> Transaction {
        self.transactions_begun += 1;
        let transaction = Transaction(self.transactions_begun);
        self.open.insert(transaction, self.now());
        transaction
    }

    /// Rows that `change` writes are stamped now, and seen only after `commit`.
    pub fn within<T>(
        &mut self,
        transaction: Transaction,
        change: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if !self.open.contains_key(&transaction) {
            return Err(Error::new(format!("{transaction:?} is not open")));
        }
        let outer = self.current.replace(transaction);
        let outcome = change(self);
        self.current = outer;
        outcome
    }

    pub fn commit(&mut self, transaction: Transaction) -> Result<()> {
        self.within(transaction, |_| Ok(()))?;
        self.open.remove(&transaction);
        for table in self.tables.values_mut() {
            table.commit(transaction);
        }
        Ok(())
    }

    /// Whether an open transaction has written this row.
    pub fn is_locked(&self, object: &str, id: &str) -> bool {
        self.table(object)
            .is_ok_and(|table| table.pending.contains_key(id))
    }

    /// Everything stamped before this time has been committed.
    pub fn covered_until(&self) -> i64 {
        self.open.values().copied().fold(self.now(), i64::min)
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.values()
    }

    pub(crate) fn table(&self, name: &str) -> Result<&Table> {
        let table = self.tables.get(&name.to_lowercase());
        table.ok_or_else(|| no_object(name))
    }

    fn table_mut(&mut self, name: &str) -> Result<&mut Table> {
        let table = self.tables.get_mut(&name.to_lowercase());
        table.ok_or_else(|| no_object(name))
    }
}

fn no_object(name: &str) -> Error {
    Error::new(format!("the org has no object {name}"))
}

fn ids_of(records: &[Arc<Record>]) -> Vec<String> {
    records.iter().map(|record| record.id().into()).collect()
}
