//! A small job for the commit's tests: it merges a folder's numbered lines into one file, and
//! keeps a schema and a cursor beside them.

use std::{collections::BTreeSet, io::Write};

use howdah_core::Result;
use howdah_faults::{Flavour, World, visible_files};
use howdah_job::Context;
use howdah_store::{Changes, Location, Origin, Place, Snapshot, State};
use serde_json::json;

pub fn stage(place: &Place, content: &[u8]) -> Result<Location> {
    let staged = place.new_staged_file();
    let mut file = staged.create()?;
    file.write_all(content)?;
    file.finish()?;
    Ok(staged)
}

pub fn roots(context: &Context, clusters: usize) -> Vec<Location> {
    ('a'..)
        .take(clusters)
        .map(|name| {
            context
                .stores
                .resolve(&format!("mem://{name}/data"))
                .unwrap()
        })
        .collect()
}

/// Cluster `n` starts with lines 1, 2 and 10 + n, in two files.
pub fn world(flavours: &[Flavour]) -> World {
    let world = World::new(flavours);
    for (index, root) in roots(&world.context(), flavours.len()).iter().enumerate() {
        root.join("part/one").put(b"1\n2\n").unwrap();
        root.join("part/two")
            .put(format!("{}\n", 10 + index).as_bytes())
            .unwrap();
        root.join(".metadata/schema").put(b"old").unwrap();
    }
    world
}

/// Leaves every root with one file of all roots' lines, unless the state says that is done.
pub fn merge(context: &Context, roots: &[Location]) -> Result<()> {
    let mut lock = context.lock(roots)?;
    if lock
        .places()
        .iter()
        .all(|place| place.state().contains_key("cursor"))
    {
        return lock.release();
    }
    let mut lines = BTreeSet::new();
    let mut all_changes = Vec::new();
    for root in roots {
        let mut changes = Changes::new("merged");
        for file in root.join("part").list()?.unwrap_or_default() {
            let content = root.join("part").join(&file.name).read()?;
            lines.extend(
                String::from_utf8(content)
                    .unwrap()
                    .lines()
                    .map(|line| format!("{line}\n")),
            );
            changes.retire(format!("part/{}", file.name), Origin::Foreign);
        }
        all_changes.push(changes);
    }
    let merged: String = lines.into_iter().collect();
    for (place, changes) in lock.places().iter().zip(&mut all_changes) {
        changes.publish(
            &stage(place, merged.as_bytes())?,
            format!("part/merged-{}", context.run.id),
        );
        changes.replace(&stage(place, b"new")?, ".metadata/schema", Origin::Foreign);
        changes.set_state("cursor", json!(1));
    }
    lock.commit(all_changes)?;
    lock.release()
}

/// The files, with fresh names made alike, and the state.
pub fn observe(root: &Location) -> (Vec<(String, String)>, State) {
    let plain = |(path, content): (String, Vec<u8>)| {
        (
            path.split('-').next().unwrap().to_owned(),
            String::from_utf8(content).unwrap(),
        )
    };
    let snapshot = Snapshot::read(root).unwrap();
    (
        visible_files(root).into_iter().map(plain).collect(),
        snapshot.state,
    )
}

/// What a reader of the folder gets at this moment.
pub fn visible_lines(root: &Location) -> BTreeSet<String> {
    let text = String::from_utf8(
        visible_files(&root.join("part"))
            .into_values()
            .flatten()
            .collect(),
    )
    .unwrap();
    text.lines().map(str::to_owned).collect()
}
