//! A transactional ORC file, each of whose rows is an event:
//!
//! ```text
//! operation            0 inserts, 2 deletes; 1 is Hive 2's update
//! originalTransaction  \
//! bucket                > the row's id, for life
//! rowId                /
//! currentTransaction   the write that made this event
//! row                  the table's columns, NULL in a delete
//! ```

use std::{
    collections::{HashMap, VecDeque},
    ops::RangeInclusive,
    sync::Arc,
};

use arrow_array::{
    Array, BooleanArray, RecordBatch,
    cast::AsArray,
    types::{Int32Type, Int64Type},
};
use howdah_core::{Error, Result, ResultExt};
use howdah_formats::orc::OrcFile;
use howdah_store::Stores;
use serde::{Deserialize, Serialize};

use super::{Ids, Visibility};
use crate::{
    HiveType, Table,
    files::{
        Input, RowStream, Rows,
        orc::{batches, match_columns, owned_stripes},
    },
};

const INSERT: i32 = 0;
const DELETE: i32 = 2;
const HEADER: [usize; 5] = [0, 1, 2, 3, 4];
const ROW: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RowId {
    pub write: i64,
    pub bucket: i32,
    pub row: i64,
}

/// Bounds of some rows' ids. Every bucket's files span much the same writes, so the buckets have
/// bounds of their own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Extent {
    ids: RangeInclusive<RowId>,
    buckets: RangeInclusive<i32>,
}

impl Extent {
    fn widen(extent: &mut Option<Self>, id: RowId) {
        fn with<T: Ord + Copy>(range: &RangeInclusive<T>, value: T) -> RangeInclusive<T> {
            value.min(*range.start())..=value.max(*range.end())
        }
        let known = extent.get_or_insert(Self {
            ids: id..=id,
            buckets: id.bucket..=id.bucket,
        });
        known.ids = with(&known.ids, id);
        known.buckets = with(&known.buckets, id.bucket);
    }

    fn overlaps(&self, other: &Self) -> bool {
        fn meet<T: Ord>(a: &RangeInclusive<T>, b: &RangeInclusive<T>) -> bool {
            a.start() <= b.end() && b.start() <= a.end()
        }
        meet(&self.ids, &other.ids) && meet(&self.buckets, &other.buckets)
    }
}

/// A stripe of a delete delta's file that has committed deletes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeleteStripe {
    uri: String,
    file_size: u64,
    stripe: usize,
    writes: Ids,
    extent: Extent,
}

/// The types of the `row` of a file of events.
fn row_members(file: &OrcFile) -> Option<Vec<(String, HiveType)>> {
    use HiveType::{BigInt, Int, Struct};
    let (names, types): (Vec<_>, Vec<_>) = file.columns().into_iter().unzip();
    match &types[..] {
        [Int, BigInt, Int, BigInt, BigInt, Struct(members)]
            if names[0].eq_ignore_ascii_case("operation")
                && names[ROW].eq_ignore_ascii_case("row") =>
        {
            Some(members.clone())
        }
        _ => None,
    }
}

fn no_events() -> Error {
    Error::bad_data("the file lacks the row ids of a transactional table")
}

/// Each event's row, or `None` if its write is not committed.
fn row_ids<'a>(
    batch: &'a RecordBatch,
    operation: i32,
    writes: &'a Ids,
) -> Result<impl Iterator<Item = Option<RowId>> + 'a> {
    let ints = |index: usize| batch.column(index).as_primitive::<Int32Type>().values();
    let longs = |index: usize| batch.column(index).as_primitive::<Int64Type>().values();
    if batch.columns()[..ROW]
        .iter()
        .any(|column| column.null_count() > 0)
    {
        return Err(no_events());
    }
    if ints(0).iter().any(|found| *found != operation) {
        return Err(
            Error::bad_data("the file mixes inserts, updates and deletes, as Hive 2 did")
                .remedy("Run a major compaction in Hive"),
        );
    }
    let (original, bucket, row, current) = (longs(1), ints(2), longs(3), longs(4));
    // Neighbours nearly always come from one write.
    let mut last = (0, writes.is_committed(0));
    Ok((0..batch.num_rows()).map(move |index| {
        if last.0 != current[index] {
            last = (current[index], writes.is_committed(current[index]));
        }
        last.1.then(|| RowId {
            write: original[index],
            bucket: bucket[index],
            row: row[index],
        })
    }))
}

fn for_each_id(
    file: &OrcFile,
    stripe: usize,
    operation: i32,
    writes: &Ids,
    mut visit: impl FnMut(RowId),
) -> Result<()> {
    row_members(file).ok_or_else(no_events)?;
    for batch in file.read_stripe(stripe, &HEADER)? {
        row_ids(&batch?, operation, writes)?
            .flatten()
            .for_each(&mut visit);
    }
    Ok(())
}

/// Reads a delete delta's file once, so that each split can skip the stripes that miss its rows.
pub fn delete_stripes(input: &Input, writes: &Ids) -> Result<Vec<DeleteStripe>> {
    let (file, mut found) = (OrcFile::open(input.clone())?, Vec::new());
    for stripe in 0..file.stripes().len() {
        let mut extent = None;
        for_each_id(&file, stripe, DELETE, writes, |id| {
            Extent::widen(&mut extent, id)
        })?;
        found.extend(extent.map(|extent| DeleteStripe {
            uri: input.file.to_string(),
            file_size: input.size,
            stripe,
            writes: writes.clone(),
            extent,
        }));
    }
    Ok(found)
}

/// The deleted among one split's rows, as a bit for each in words of 64 neighbours. So its size is
/// bounded by the split's, however many deletes the table has.
#[derive(Default)]
struct Deleted(HashMap<(i64, i32, i64), u64>);

impl Deleted {
    fn within(stores: &Stores, deletes: &[DeleteStripe], rows: Option<Extent>) -> Result<Self> {
        let mut deleted = Self::default();
        let Some(rows) = rows else {
            return Ok(deleted);
        };
        for part in deletes.iter().filter(|part| part.extent.overlaps(&rows)) {
            let input = Input::whole(stores.resolve(&part.uri)?, part.file_size);
            let file = OrcFile::open(input).context(&part.uri)?;
            let add = |id: RowId| {
                if rows.ids.contains(&id) && rows.buckets.contains(&id.bucket) {
                    *deleted.0.entry(Self::word(id)).or_default() |= 1 << (id.row & 63);
                }
            };
            for_each_id(&file, part.stripe, DELETE, &part.writes, add).context(&part.uri)?;
        }
        Ok(deleted)
    }

    fn word(id: RowId) -> (i64, i32, i64) {
        (id.write, id.bucket, id.row >> 6)
    }

    /// Whether each row is committed and not deleted.
    fn survivors(&self, ids: impl Iterator<Item = Option<RowId>>) -> Vec<bool> {
        let mut last = None;
        let mut survives = |id: RowId| {
            let word = Self::word(id);
            let cached = last.filter(|(cached, _)| *cached == word);
            let found = cached.unwrap_or_else(|| (word, self.0.get(&word).copied().unwrap_or(0)));
            last = Some(found);
            found.1 >> (id.row & 63) & 1 == 0
        };
        ids.map(|id| id.is_some_and(&mut survives)).collect()
    }
}

pub fn read(
    stores: &Stores,
    input: Input,
    table: &Table,
    wanted: &[usize],
    visibility: &Arc<Visibility>,
) -> Result<RowStream> {
    let file = OrcFile::open(input.clone())?;
    let stripes = owned_stripes(&file, &input);
    if stripes.is_empty() {
        return Ok(Box::new(std::iter::empty()));
    }
    let Some(members) = row_members(&file) else {
        return read_original(stores, file, stripes, table, wanted, visibility);
    };
    let mut extent = None;
    for stripe in stripes.iter().filter(|_| !visibility.deletes.is_empty()) {
        let widen = |id| Extent::widen(&mut extent, id);
        for_each_id(&file, *stripe, INSERT, &visibility.writes, widen)?;
    }
    let deleted = Deleted::within(stores, &visibility.deletes, extent)?;
    let matching = match_columns(&members, table, wanted)?;
    // Two readers, so that only the wanted members of `row` are decoded.
    let rows = batches(file.member(ROW)?, stripes.clone(), matching.to_read.clone());
    let mut headers = batches(file, stripes, HEADER.to_vec());
    let (mut verdicts, visibility) = (VecDeque::new(), visibility.clone());
    Ok(Box::new(rows.map(move |batch| {
        let rows = matching.rows(&batch?);
        while verdicts.len() < rows.count {
            let header = headers.next().ok_or_else(no_events)??;
            verdicts.extend(deleted.survivors(row_ids(&header, INSERT, &visibility.writes)?));
        }
        let kept = verdicts.drain(..rows.count).collect();
        filtered(rows, kept)
    })))
}

/// A plain ORC file, whose rows' ids follow from their positions.
fn read_original(
    stores: &Stores,
    file: OrcFile,
    stripes: Vec<usize>,
    table: &Table,
    wanted: &[usize],
    visibility: &Visibility,
) -> Result<RowStream> {
    let matching = match_columns(&file.columns(), table, wanted)?;
    let first = match visibility.first_row {
        Some(first) => first,
        None if visibility.deletes.is_empty() => RowId {
            write: 0,
            bucket: 0,
            row: 0,
        },
        None => return Err(no_events()),
    };
    let at = move |position: u64| RowId {
        row: first.row.saturating_add_unsigned(position),
        ..first
    };
    let rows: Vec<u64> = file.stripes().iter().map(|stripe| stripe.rows).collect();
    let mut position: u64 = rows[..stripes[0]].iter().sum();
    let count: u64 = stripes.iter().map(|stripe| rows[*stripe]).sum();
    let extent = Extent {
        ids: at(position)..=at(position + count),
        buckets: first.bucket..=first.bucket,
    };
    let deleted = Deleted::within(stores, &visibility.deletes, Some(extent))?;
    let batches = batches(file, stripes, matching.to_read.clone());
    Ok(Box::new(batches.map(move |batch| {
        let rows = matching.rows(&batch?);
        let start = position;
        position += rows.count as u64;
        filtered(
            rows,
            deleted.survivors((start..position).map(|each| Some(at(each)))),
        )
    })))
}

fn filtered(mut rows: Rows, kept: Vec<bool>) -> Result<Rows> {
    let kept = BooleanArray::from(kept);
    rows.count = kept.true_count();
    if rows.count < kept.len() {
        let filter = arrow_select::filter::FilterBuilder::new(&kept)
            .optimize()
            .build();
        for column in rows.columns.iter_mut().flatten() {
            *column = filter.filter(column).map_err(Error::failed)?;
        }
    }
    Ok(rows)
}
