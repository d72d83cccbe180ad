//! Cutting a file at region boundaries, in one pass however many there are.

use std::{convert::Infallible, ops::ControlFlow};

use howdah_core::{Result, ResultExt};
use howdah_hfile::Settings;
use howdah_store::Location;

use super::inputs::HFile;
use crate::{
    cluster::{Region, region_of},
    files::NewFile,
    open_hfile,
};

/// Writes a piece into `staging` for each region that has cells of the file.
pub(super) fn recut(
    file: &HFile,
    regions: &[Region],
    settings: Settings,
    staging: &Location,
) -> Result<Vec<HFile>> {
    let settings = Settings {
        tags: file.settings.tags,
        ..settings
    };
    let mut pieces = Vec::new();
    let mut finish = |piece: Option<(&Region, NewFile)>| -> Result<()> {
        if let Some((_, piece)) = piece {
            let (name, _, bytes) = piece.finish()?;
            pieces.push(HFile::open(staging.join(name), &file.family, bytes, false)?);
        }
        Ok(())
    };
    let mut open: Option<(&Region, NewFile)> = None;
    let scanned = open_hfile(&file.location, file.bytes)?.scan::<Infallible>(|cell| {
        let row = cell.key.row;
        finish(open.take_if(|(region, _)| region.keys.ends_before(row)))?;
        let (_, piece) = match &mut open {
            Some(open) => open,
            none => none.insert((
                &regions[region_of(regions, row)],
                NewFile::create(Some(staging), &file.family, &settings)?,
            )),
        };
        piece
            .writer
            .append(row, [cell.into()])
            .map(ControlFlow::Continue)
    });
    scanned.context(&file.location)?;
    finish(open)?;
    Ok(pieces)
}
