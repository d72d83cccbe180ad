//! What a file's footers say of its columns.

use std::cell::RefCell;

use arrow_schema::{DataType, Field, Schema, TimeUnit};
use howdah_core::Result;

use super::{
    OrcFile,
    proto::{self, Kind, Type},
};
use crate::{hive_text::TIMESTAMP, nested::map_leaves, tabular::Bounds};

/// The timestamp types in the order of a schema's leaves.
pub(super) fn is_timestamp(stored: &Type) -> bool {
    [Kind::Timestamp as i32, Kind::Instant as i32].contains(&stored.kind)
}

impl OrcFile {
    /// The columns in Hive's types, except that an instant is a timestamp in UTC.
    pub fn schema(&self) -> Schema {
        let timestamps = RefCell::new(
            self.footer
                .types
                .iter()
                .filter(|stored| is_timestamp(stored)),
        );
        let meant = |leaf: &DataType| {
            let stored = (*leaf == TIMESTAMP)
                .then(|| timestamps.borrow_mut().next())
                .flatten();
            match stored.is_some_and(|stored| stored.kind == Kind::Instant as i32) {
                true => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
                false => leaf.clone(),
            }
        };
        let columns = self.columns().into_iter();
        let fields = columns
            .map(|(name, kind)| Field::new(name, map_leaves(&kind.data_type(), &meant), true));
        Schema::new(fields.collect::<Vec<_>>())
    }

    /// For each stripe, the bounds of a column of integers or dates.
    pub(crate) fn bounds(&self, column: usize) -> Result<Vec<Option<Bounds>>> {
        let statistics = self.statistics()?.stripes;
        let root = self
            .footer
            .types
            .first()
            .filter(|root| root.kind == Kind::Struct as i32);
        let id = root.and_then(|root| root.children.get(column));
        let bounds = |stripe: usize| {
            let found = statistics.get(stripe)?.columns.get(*id? as usize)?;
            let dates = found
                .dates
                .filter(|_| self.footer.calendar != proto::JULIAN_GREGORIAN);
            found
                .integers
                .or(dates)
                .map(|bounds| Bounds::Integers(bounds.least, bounds.greatest))
        };
        Ok((0..self.footer.stripes.len()).map(bounds).collect())
    }
}
