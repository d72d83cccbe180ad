//! `howdah runs`, on datasets that the library commits to.

use std::{fs, path::Path};

use howdah_job::Context;
use howdah_store::{Changes, Origin, Stores};

use crate::{howdah, json, stdout};

/// One run that replaces `file` in each of two datasets.
fn replace_in_two_datasets(base: &Path) -> Context {
    let context = Context::new(Stores::from_env(), "test");
    for name in ["one", "two"] {
        let root = context
            .stores
            .resolve(base.join(name).to_str().unwrap())
            .unwrap();
        root.join("file").put(b"old").unwrap();
        let mut lock = context.lock(&[root]).unwrap();
        let staged = lock.places()[0].new_staged_file();
        staged.put(b"newer").unwrap();
        let mut changes = Changes::new("replaced a file");
        changes.replace(&staged, "file", Origin::Foreign);
        lock.commit(vec![changes]).unwrap();
    }
    context
}

#[test]
fn lists_shows_undoes_and_prunes() {
    let base = tempfile::tempdir().unwrap();
    let run = replace_in_two_datasets(base.path()).run.id;
    let runs = |verb: &str| {
        let mut command = howdah();
        command.args(["runs", verb]).arg(base.path());
        command
    };
    let contents = || {
        ["one", "two"].map(|name| fs::read_to_string(base.path().join(name).join("file")).unwrap())
    };

    assert_eq!(stdout(&mut runs("list")).matches(&run).count(), 2);
    assert_eq!(
        json(&mut runs("show"), 0)["result"]["commits"][0]["retired"][0]["size"],
        3
    );

    assert!(stdout(runs("undo").arg("--dry-run")).contains("nothing was written"));
    assert_eq!(contents(), ["newer", "newer"]);
    stdout(&mut runs("undo"));
    assert_eq!(contents(), ["old", "old"]);
    assert!(stdout(&mut runs("undo")).contains("already undone"));
    assert_eq!(contents(), ["old", "old"]);

    assert_eq!(
        json(runs("prune").args(["--older-than", "7d"]), 0)["result"]["freed_bytes"],
        0
    );
    assert_eq!(
        json(runs("prune").arg("--dry-run"), 0)["result"]["freed_bytes"],
        16
    );
    assert_eq!(
        json(&mut runs("prune"), 0)["result"],
        serde_json::json!({"freed_bytes": 16, "held_bytes": 0})
    );
    json(runs("undo").arg("no-such-run"), 2);
}

#[test]
fn a_lock_held_by_another_process_exits_with_five() {
    let base = tempfile::tempdir().unwrap();
    let context = replace_in_two_datasets(base.path());
    let place = base.path().join("one");
    let _held = context
        .lock(&[context.stores.resolve(place.to_str().unwrap()).unwrap()])
        .unwrap();
    let result = json(howdah().args(["runs", "prune"]).arg(&place), 5);
    assert!(
        result["error"]["message"]
            .as_str()
            .unwrap()
            .contains(&format!("process {}", std::process::id()))
    );
}
