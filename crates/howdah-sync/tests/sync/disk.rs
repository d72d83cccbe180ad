//! What only a real file system has: modes, links, and limits on names.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use howdah_store::{HadoopConf, Stores};
use howdah_sync::Preserve;
use tempfile::TempDir;

use super::*;

struct Disk {
    from: PathBuf,
    to: PathBuf,
    _folder: TempDir,
}

impl Disk {
    fn with(files: Files<'_>) -> Self {
        let folder = TempDir::new().unwrap();
        let (from, to) = (folder.path().join("from"), folder.path().join("to"));
        for (path, content) in files {
            fs::create_dir_all(from.join(path).parent().unwrap()).unwrap();
            fs::write(from.join(path), content).unwrap();
        }
        Self {
            from,
            to,
            _folder: folder,
        }
    }

    fn sync(&self, options: &SyncOptions) -> Result<SyncReport> {
        let context = Context::new(Stores::with_conf(HadoopConf::default()), "test");
        sync(
            &context,
            self.from.to_str().unwrap(),
            self.to.to_str().unwrap(),
            options,
        )
    }
}

fn set(path: &Path, mode: u32, seconds: u64) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    let time = UNIX_EPOCH + Duration::from_secs(seconds);
    File::open(path).unwrap().set_modified(time).unwrap();
}

fn mode_and_time(path: &Path) -> (u32, i64) {
    let metadata = fs::metadata(path).unwrap();
    (metadata.mode() & 0o7777, metadata.mtime())
}

#[test]
fn modes_times_and_empty_folders_follow() {
    let disk = Disk::with(&[("closed/secret", "1"), ("tool", "2")]);
    fs::create_dir(disk.from.join("empty")).unwrap();
    let wanted = [
        ("closed/secret", 0o600, 100),
        ("closed", 0o700, 200),
        ("empty", 0o750, 300),
    ];
    for (path, mode, time) in wanted {
        set(&disk.from.join(path), mode, time);
    }
    set(&disk.from.join("tool"), 0o4755, 400);
    set(&disk.from, 0o710, 500);
    assert_eq!(disk.sync(&deleting()).unwrap().failure(), None);
    for (path, mode, time) in wanted {
        assert_eq!(
            mode_and_time(&disk.to.join(path)),
            (mode, time as i64),
            "{path}"
        );
    }
    assert_eq!(mode_and_time(&disk.to.join("tool")), (0o755, 400));
    assert_eq!(mode_and_time(&disk.to).0, 0o710);

    set(&disk.from.join("tool"), 0o700, 400);
    let report = disk.sync(&deleting()).unwrap();
    assert_eq!((report.updated.files, report.commits), (1, 0));
    assert_eq!(mode_and_time(&disk.to.join("tool")), (0o700, 400));
}

#[test]
fn with_nothing_preserved_a_replacement_keeps_the_old_files_mode() {
    let disk = Disk::with(&[("a", "new")]);
    set(&disk.from.join("a"), 0o666, 100);
    fs::create_dir(&disk.to).unwrap();
    fs::write(disk.to.join("a"), "old").unwrap();
    set(&disk.to.join("a"), 0o600, 200);
    let options = SyncOptions {
        preserve: Preserve::NOTHING,
        ..deleting()
    };
    assert_eq!(disk.sync(&options).unwrap().replaced.files, 1);
    let (mode, time) = mode_and_time(&disk.to.join("a"));
    assert!(mode == 0o600 && time > 200);
}

#[test]
fn links_never_lead_a_sync_outside_its_destination() {
    let disk = Disk::with(&[("a", "1"), ("wanted/b", "2"), ("../outside/precious", "3")]);
    let outside = disk.from.with_file_name("outside");
    fs::create_dir(&disk.to).unwrap();
    symlink("a", disk.from.join("to-file")).unwrap();
    symlink(".", disk.from.join("loop")).unwrap();
    symlink(&outside, disk.to.join("extra")).unwrap();
    symlink(&outside, disk.to.join("wanted")).unwrap();
    let report = disk.sync(&deleting()).unwrap();
    assert_eq!(
        (report.links_skipped, report.failures[0].path.as_str()),
        (1, "wanted")
    );
    assert_eq!(fs::read(disk.to.join("to-file")).unwrap(), b"1");

    fs::remove_file(disk.to.join("wanted")).unwrap();
    assert_eq!(disk.sync(&deleting()).unwrap().failure(), None);
    assert_eq!(fs::read_dir(outside).unwrap().count(), 1);
}

#[test]
fn a_destination_that_links_to_the_source_is_refused() {
    let disk = Disk::with(&[("x/a", "1")]);
    symlink(disk.from.join("x"), &disk.to).unwrap();
    assert!(
        disk.sync(&deleting())
            .unwrap_err()
            .message()
            .contains("overlap")
    );
}

#[test]
fn a_name_that_the_destination_refuses_fails_that_file_alone() {
    let disk = Disk::with(&[]);
    let world = world(
        Flavour::Disk,
        &[(&"n".repeat(300), "1"), ("10:30", "2")],
        &[],
    );
    for copied in [1, 0] {
        let to = disk.to.to_str().unwrap();
        let report = sync(&world.context(), SOURCE, to, &deleting()).unwrap();
        assert_eq!(
            (report.failed, report.copied.files, report.stopped),
            (1, copied, None)
        );
    }
}

#[test]
fn a_forced_copy_leaves_no_stale_checksum_file() {
    use howdah_sync::fs::{Copying, Editor, Item};

    let disk = Disk::with(&[("a", "new"), ("b", "new"), (".b.crc", "new")]);
    fs::create_dir(&disk.to).unwrap();
    for name in ["a", ".a.crc", "b", ".b.crc"] {
        fs::write(disk.to.join(name), "old").unwrap();
    }
    let context = Context::new(Stores::with_conf(HadoopConf::default()), "test");
    let [from, to] =
        [&disk.from, &disk.to].map(|path| context.stores.resolve(path.to_str().unwrap()).unwrap());
    let how = Copying {
        overwrite: true,
        preserve: Preserve::NOTHING,
    };
    let from = Item::at(&from).unwrap().unwrap();
    Editor::new(&context).copy(&from, &to, how).unwrap();
    assert!(!disk.to.join(".a.crc").exists());
    assert_eq!(fs::read(disk.to.join(".b.crc")).unwrap(), b"new");
}
