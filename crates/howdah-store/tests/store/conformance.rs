//! What every store must do.

use std::io::{Read, Write};

use howdah_core::{Kind, parallel_map};
use howdah_faults::{Flavour, World, visible_files};
use howdah_job::Context;
use howdah_store::{Access, Location, Overwrite, Ownership, Stores, runs};
use jiff::Timestamp;

use crate::ledger;

#[test]
fn local_disk() {
    let folder = tempfile::tempdir().unwrap();
    let stores = Stores::from_env();
    conforms(
        &stores,
        &stores.resolve(folder.path().to_str().unwrap()).unwrap(),
    );
}

#[test]
fn the_fault_harness_s_own_stores() {
    for flavour in [Flavour::Disk, Flavour::Bucket] {
        let world = World::new(&[flavour]);
        conforms(&world.context().stores, &world.at("mem://a/test"));
    }
}

#[test]
#[ignore = "interop/ runs it against each server, named by HOWDAH_TEST_PLACE"]
fn real_server() {
    let stores = Stores::from_env();
    let place = stores
        .resolve(&std::env::var("HOWDAH_TEST_PLACE").unwrap())
        .unwrap();
    conforms(&stores, &place.join(uuid::Uuid::new_v4().to_string()));
}

fn conforms(stores: &Stores, base: &Location) {
    type Check = fn(&Location);
    let checks: [(&str, Check); 9] = [
        ("missing", missing_is_not_empty),
        ("ranges", reads_ranges),
        ("large", keeps_a_large_file),
        ("listing", lists_one_level),
        ("names", keeps_awkward_names),
        ("absent", lets_one_creator_win),
        ("moves", renames_and_duplicates),
        ("deletes", deletes_only_what_is_named),
        ("access", keeps_access_and_times),
    ];
    parallel_map(checks.len(), checks, |(name, check)| {
        check(&base.join(name))
    });
    commits_and_undoes(stores, &base.join("commit"));
    base.delete_tree().unwrap();
    assert_eq!(base.list().unwrap(), None);
}

fn names(folder: &Location) -> Vec<String> {
    let entries = folder.list().unwrap().unwrap_or_default();
    entries
        .into_iter()
        .map(|entry| entry.name + if entry.is_folder { "/" } else { "" })
        .collect()
}

fn missing_is_not_empty(folder: &Location) {
    let file = folder.join("file");
    assert_eq!(
        (
            file.stat().unwrap(),
            folder.list().unwrap(),
            file.read_if_exists().unwrap()
        ),
        (None, None, None)
    );
    assert!(
        file.read()
            .unwrap_err()
            .to_string()
            .contains(&file.to_string()),
        "errors name the file"
    );
    file.delete().unwrap();
    folder.delete_tree().unwrap();

    file.create().unwrap().finish().unwrap();
    assert_eq!(file.read_if_exists().unwrap(), Some(Vec::new()));
    assert!(
        file.stat()
            .unwrap()
            .is_some_and(|entry| !entry.is_folder && entry.size == 0)
    );
}

fn reads_ranges(folder: &Location) {
    let file = folder.join("digits");
    file.put(b"0123456789").unwrap();
    let range =
        |offset, length| std::io::read_to_string(file.open_range(offset, length).unwrap()).unwrap();
    assert_eq!(
        [range(3, Some(4)), range(7, None), range(8, Some(100))],
        ["3456", "789", "89"]
    );
    assert_eq!(
        [range(4, Some(0)), range(10, None), range(50, Some(5))],
        ["", "", ""]
    );
    assert_eq!(
        file.read_exact_at(8, &mut [0; 3]).unwrap_err().kind(),
        Kind::BadData
    );
    assert!(file.list().is_err(), "a file is not an empty folder");
    assert_eq!(file.join("below").stat().unwrap(), None);
}

fn keeps_a_large_file(folder: &Location) {
    let mut content = vec![0; 17 << 20];
    fastrand::Rng::with_seed(1).fill(&mut content);
    let file = folder.join("large");
    let mut writer = file.create().unwrap();
    content
        .chunks(3_000_001)
        .for_each(|piece| writer.write_all(piece).unwrap());
    writer.finish().unwrap();
    assert_eq!(file.stat().unwrap().unwrap().size, content.len() as u64);
    assert!(file.read().unwrap() == content);
    let mut middle = Vec::new();
    file.open_range(8_000_000, Some(1 << 20))
        .unwrap()
        .read_to_end(&mut middle)
        .unwrap();
    assert!(middle == content[8_000_000..][..1 << 20]);
}

fn lists_one_level(folder: &Location) {
    for path in ["b", "a/deep/file", "a.txt", ".hidden", "_SUCCESS"] {
        folder.join(path).put(path.as_bytes()).unwrap();
    }
    assert_eq!(names(folder), [".hidden", "_SUCCESS", "a/", "a.txt", "b"]);
    assert!(folder.join("a").stat().unwrap().unwrap().is_folder);
    assert_eq!(
        folder.list().unwrap().unwrap().pop(),
        folder.join("b").stat().unwrap()
    );
}

fn keeps_awkward_names(folder: &Location) {
    let mut expected = ["dt=2024-01-01 10%3A00", "naïve 名前", "a+b&c#d?e", "[*]"];
    expected
        .iter()
        .for_each(|name| folder.join(name).put(name.as_bytes()).unwrap());
    expected.sort_unstable();
    assert_eq!(names(folder), expected);
    for name in expected {
        folder
            .join(name)
            .duplicate(&folder.join(format!("{name} copy")))
            .unwrap();
        assert_eq!(
            folder.join(format!("{name} copy")).read().unwrap(),
            name.as_bytes()
        );
    }
}

fn lets_one_creator_win(folder: &Location) {
    let file = folder.join("entry");
    let won = parallel_map(8, 0..8u8, |racer| file.put_if_absent(&[racer]).unwrap());
    assert_eq!(won.iter().filter(|won| **won).count(), 1);
    assert!(won[usize::from(file.read().unwrap()[0])]);
    assert_eq!(names(folder), ["entry"]);
    file.put(b"replaced").unwrap();
    assert_eq!(file.read().unwrap(), b"replaced");
}

fn renames_and_duplicates(folder: &Location) {
    let [a, b, c] = ["a", "b", "c"].map(|name| folder.join(name));
    a.put(b"first").unwrap();
    a.duplicate(&b).unwrap();
    a.put(b"second").unwrap();
    assert_eq!(b.read().unwrap(), b"first");
    assert!(c.duplicate(&folder.join("d")).is_err());
    if folder.capabilities().renames {
        assert!(a.rename(&b, Overwrite::No).is_err());
        assert!(
            a.rename(&folder.join("missing/a"), Overwrite::No).is_err(),
            "the commit's fence depends on this"
        );
        assert!(c.rename(&b, Overwrite::Yes).is_err());
        a.rename(&c, Overwrite::No).unwrap();
        c.rename(&b, Overwrite::Yes).unwrap();
        assert_eq!(
            (names(folder), b.read().unwrap()),
            (vec!["b".to_owned()], b"second".to_vec())
        );
    }
}

fn deletes_only_what_is_named(folder: &Location) {
    for path in ["1/a", "1/sub/b", "10/c", "file"] {
        folder.join(path).put(b"x").unwrap();
    }
    folder.join("empty").make_folder().unwrap();
    for name in ["empty", "10", "file"] {
        folder.join(name).delete_empty_folder().unwrap();
    }
    folder.join("1").delete_tree().unwrap();
    assert_eq!(
        visible_files(folder).into_keys().collect::<Vec<_>>(),
        ["10/c", "file"]
    );
    assert_eq!(folder.join("empty").stat().unwrap(), None);
}

fn keeps_access_and_times(folder: &Location) {
    let [model, file] = ["model", "file"].map(|name| folder.join(name));
    model.put(b"x").unwrap();
    file.put(b"y").unwrap();
    model
        .set_access(&Access {
            mode: 0o640,
            ownership: Ownership::Unchanged,
        })
        .unwrap();
    let access = model.access().unwrap();
    assert_eq!(access.is_some(), folder.capabilities().renames);
    if let Some(access) = access {
        assert_eq!(access.mode, 0o640);
        file.set_access(&access).unwrap();
        assert_eq!(file.access().unwrap(), Some(access));
    }
    let time = Timestamp::from_millisecond(1_500_000_000_123).unwrap();
    file.set_modified(time).unwrap();
    assert_eq!(
        file.stat().unwrap().unwrap().modified == time,
        folder.capabilities().sets_times
    );
}

fn commits_and_undoes(stores: &Stores, root: &Location) {
    root.join("part/one").put(b"1\n").unwrap();
    root.join("part/two").put(b"2\n").unwrap();
    root.join(".metadata/schema").put(b"old").unwrap();
    let access = root.join("part/two").access().unwrap().map(restricted);
    for name in ["part/one", "part/two"] {
        access
            .iter()
            .for_each(|access| root.join(name).set_access(access).unwrap());
    }
    let before = ledger::observe(root);

    let context = Context::new(stores.clone(), "merge");
    ledger::merge(&context, std::slice::from_ref(root)).unwrap();
    let files = [(".metadata/schema", "new"), ("part/merged", "1\n2\n")];
    assert_eq!(
        ledger::observe(root).0,
        files.map(|(path, content)| (path.to_owned(), content.to_owned()))
    );
    assert_eq!(
        root.join(format!("part/merged-{}", context.run.id))
            .access()
            .unwrap(),
        access
    );

    let lock = context.lock(std::slice::from_ref(root)).unwrap();
    assert_eq!(
        context.lock(std::slice::from_ref(root)).unwrap_err().kind(),
        Kind::Locked
    );
    lock.release().unwrap();

    let next = Context::new(stores.clone(), "undo");
    runs::undo(stores, root, &context.run.id, &next.run, &next.lock_options).unwrap();
    assert_eq!(ledger::observe(root), before);
    assert_eq!(root.join("part/one").access().unwrap(), access);
    assert_eq!(
        runs::prune(stores, root, Timestamp::MAX, &next.run, &next.lock_options).unwrap(),
        14
    );
}

/// Closed to others, and with a named user in the ACL on the stores that have ACLs.
fn restricted(access: Access) -> Access {
    use hdfs_native::acl::AclEntry;
    let ownership = match access.ownership {
        Ownership::Hdfs { user, .. } => {
            let acl = vec![
                AclEntry::new("user", "access", "r--", Some("auditor".into())),
                AclEntry::new("group", "access", "---", None),
            ];
            Ownership::Hdfs {
                user,
                group: "analysts".into(),
                acl,
            }
        }
        Ownership::Local { user, group, .. } => {
            // The kernel's form: a version, then tag, rights and id for owner, user 4242, group, mask and other.
            let entries = [
                (0x01u16, 6u16, u32::MAX),
                (0x02, 4, 4242),
                (0x04, 0, u32::MAX),
                (0x10, 4, u32::MAX),
                (0x20, 0, u32::MAX),
            ];
            let entries = entries.iter().flat_map(|(tag, rights, id)| {
                [
                    &tag.to_le_bytes()[..],
                    &rights.to_le_bytes(),
                    &id.to_le_bytes(),
                ]
                .concat()
            });
            Ownership::Local {
                user,
                group,
                acl: Some(2u32.to_le_bytes().into_iter().chain(entries).collect()),
            }
        }
        other => other,
    };
    Access {
        mode: 0o640,
        ownership,
    }
}
