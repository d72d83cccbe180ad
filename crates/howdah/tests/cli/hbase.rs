use std::{fs, path::Path};

use howdah_hfile::{Entry, Settings, Writer};
use serde_json::Value;

use crate::{howdah, json, stdout};

fn write_hfile(path: &Path) {
    let mut writer = Writer::new(Vec::new(), b"cf", &Settings::default()).unwrap();
    writer
        .append(b"a", [Entry::put(b"q", 7, b"tab\there")])
        .unwrap();
    writer.append(b"b\xff", [Entry::put(b"", 8, b"")]).unwrap();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, writer.finish(0).unwrap().out).unwrap();
}

#[test]
fn hfile_shows_the_files_of_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    write_hfile(&folder.path().join("cf/one"));
    fs::write(folder.path().join("_SUCCESS"), "").unwrap();
    let hfile = |words: &[&str]| stdout(howdah().arg("hfile").args(words).arg(folder.path()));
    assert_eq!(
        hfile(&["cat"]),
        "a\tcf:q\t7\tPut\ttab\\x09here\nb\\xFF\tcf:\t8\tPut\t\n"
    );
    assert!(hfile(&["inspect"]).contains("  last key      b\\xFF/cf:/8/Put\n"));
    assert!(hfile(&["verify"]).ends_with("/cf/one: sound; 2 rows, 2 cells, 1 blocks\n"));
    let line: Value = serde_json::from_str(&hfile(&["inspect", "--json"])).unwrap();
    assert_eq!(line["summary"]["time_range"], serde_json::json!([7, 8]));
}

#[test]
fn verify_names_every_damaged_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    write_hfile(&path("sound"));
    let mut bytes = fs::read(path("sound")).unwrap();
    bytes[40] ^= 1;
    fs::write(path("flipped"), bytes).unwrap();
    fs::write(path("text"), "hello").unwrap();
    let run = howdah()
        .args(["hfile", "verify"])
        .arg(folder.path())
        .assert()
        .code(3);
    let printed = String::from_utf8_lossy(&run.get_output().stdout).into_owned();
    assert!(printed.contains("flipped: the block at byte 0: its checksum does not match"));
    assert!(printed.contains("text: it does not end as an HFile does"));
    run.stderr("howdah: 2 of 3 files failed the check\n");
}

#[test]
fn load_refuses_a_cluster_that_is_not_named_or_has_an_unknown_login() {
    let folder = tempfile::tempdir().unwrap();
    let message = || {
        let mut load = howdah();
        load.env("HBASE_CONF_DIR", folder.path())
            .args(["hbase", "load", "/none", "t"]);
        json(&mut load, 2)["error"]["message"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert!(message().ends_with("hbase-site.xml sets no hbase.zookeeper.quorum"));
    let site = r#"<configuration><property name="hbase.zookeeper.quorum" value="127.0.0.1:1"/>
        <property name="hbase.security.authentication" value="kerbros"/></configuration>"#;
    fs::write(folder.path().join("hbase-site.xml"), site).unwrap();
    assert_eq!(message(), "hbase.security.authentication is `kerbros`");
}
