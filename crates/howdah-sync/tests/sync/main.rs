#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod copier;
mod deleting;
mod disk;
mod faults;
mod planning;

use std::collections::BTreeMap;

use howdah_core::Result;
use howdah_faults::{Flavour, World, visible_files};
use howdah_job::Context;
use howdah_store::runs;
use howdah_sync::{SyncOptions, SyncReport, sync};

const SOURCE: &str = "mem://a/from";
const DESTINATION: &str = "mem://b/to";
const FLAVOURS: [Flavour; 2] = [Flavour::Disk, Flavour::Bucket];

type Files<'a> = &'a [(&'a str, &'a str)];

fn write(world: &World, root: &str, files: Files<'_>) {
    for (path, content) in files {
        world.at(root).join(path).put(content.as_bytes()).unwrap();
    }
}

/// A source on a disk, and a destination of the given flavour.
fn world(flavour: Flavour, source: Files<'_>, destination: Files<'_>) -> World {
    let world = World::new(&[Flavour::Disk, flavour]);
    world.at(SOURCE).make_folder().unwrap();
    write(&world, SOURCE, source);
    write(&world, DESTINATION, destination);
    world
}

fn tree(files: Files<'_>) -> BTreeMap<String, Vec<u8>> {
    let owned = |(path, content): &(&str, &str)| (path.to_string(), content.as_bytes().to_vec());
    files.iter().map(owned).collect()
}

fn destination(world: &World) -> BTreeMap<String, Vec<u8>> {
    visible_files(&world.at(DESTINATION))
}

fn deleting() -> SyncOptions {
    SyncOptions {
        delete: true,
        ..SyncOptions::default()
    }
}

fn run_in(context: &Context, options: &SyncOptions) -> Result<SyncReport> {
    let report = sync(context, SOURCE, DESTINATION, options)?;
    report.failure().map_or(Ok(report), Err)
}

fn run(world: &World, options: &SyncOptions) -> SyncReport {
    run_in(&world.context(), options).unwrap()
}

/// Undoes the latest run at the destination.
fn undo(world: &World) {
    let (context, root) = (world.context(), world.at(DESTINATION));
    let latest = runs::history(&root).unwrap().pop().unwrap().run;
    let Context { stores, run, .. } = &context;
    runs::undo(stores, &root, &latest, run, &context.lock_options).unwrap();
}
