#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod corpus;
mod damage;
mod round_trip;

use std::ops::ControlFlow;

use howdah_core::Result;
use howdah_hfile::{CellKind, Entry, Reader, Settings, Writer};

#[derive(Clone, Debug, PartialEq)]
struct Owned {
    row: Vec<u8>,
    qualifier: Vec<u8>,
    timestamp: i64,
    kind: CellKind,
    value: Vec<u8>,
    tags: Vec<u8>,
}

/// Sorted cells whose parts often repeat or begin alike.
fn random_cells(seed: u64, count: usize, tags: bool) -> Vec<Owned> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = |least: usize, most: usize| -> Vec<u8> {
        let most = if random.u8(..50) == 0 { 300 } else { most };
        let length = random.usize(least..=most);
        (0..length)
            .map(|_| [0, b'a', 0xFF][random.usize(..3)])
            .collect()
    };
    let mut cells: Vec<Owned> = (0..count)
        .map(|index| Owned {
            row: bytes(1, 6),
            qualifier: bytes(0, 2),
            timestamp: [0, 255, 256, 1 << 40, i64::MAX][index % 5],
            kind: if index % 7 == 0 {
                CellKind::DELETE_COLUMN
            } else {
                CellKind::PUT
            },
            value: bytes(0, 2),
            tags: if tags { bytes(0, 1) } else { Vec::new() },
        })
        .collect();
    cells.sort_by(|a, b| {
        (&a.row, &a.qualifier, b.timestamp, b.kind).cmp(&(
            &b.row,
            &b.qualifier,
            a.timestamp,
            a.kind,
        ))
    });
    cells
}

fn write(cells: &[Owned], settings: &Settings) -> Result<Vec<u8>> {
    let mut writer = Writer::new(Vec::new(), b"cf", settings)?;
    for part in cells
        .chunk_by(|a, b| a.row == b.row)
        .flat_map(|row| row.chunks(3))
    {
        let entries = part.iter().map(|cell| Entry {
            kind: cell.kind,
            tags: &cell.tags,
            ..Entry::put(&cell.qualifier, cell.timestamp, &cell.value)
        });
        writer.append(&part[0].row, entries)?;
    }
    Ok(writer.finish(1)?.out)
}

fn read(file: &[u8]) -> Result<Vec<Owned>> {
    let mut cells = Vec::new();
    Reader::open(file)?.scan::<()>(|cell| {
        cells.push(Owned {
            row: cell.key.row.to_vec(),
            qualifier: cell.key.qualifier.to_vec(),
            timestamp: cell.key.timestamp,
            kind: cell.key.kind,
            value: cell.value.to_vec(),
            tags: cell.tags.to_vec(),
        });
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(cells)
}
