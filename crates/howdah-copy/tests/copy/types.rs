//! Guessed types lose nothing, and converted values are exact.

use howdah_copy::{CopyOptions, Existing};
use howdah_core::Kind;

use crate::{Lab, declaring};

#[test]
fn a_type_is_guessed_only_if_it_loses_nothing() {
    for (values, guessed) in [
        ("1 -20", "bigint"),
        ("1 007", "string"),
        ("+4915112345678", "string"),
        ("9223372036854775808", "string"),
        ("1.5 2 1e-7 NaN", "double"),
        ("1.5 9007199254740993", "string"),
        ("12e45", "string"),
        ("0.12345678901234567891", "string"),
        ("true FALSE", "boolean"),
        ("0001-01-01 9999-12-31", "date"),
        ("2027-02-30", "string"),
        ("01/02/2027", "string"),
        ("23:59:59", "time"),
        ("2027-01-31T10:00:00.5", "timestamp_us"),
        ("2027-01-31T10:00:00.123456789", "timestamp"),
        (
            "2027-01-31T10:00:00+05:30 2027-01-31T10:00:00Z",
            "timestamptz",
        ),
        ("2027-01-31T10:00:00 2027-01-31T10:00:00Z", "string"),
    ] {
        let lab = Lab::with(&[(
            "t.csv",
            format!("a\n{}", values.replace(' ', "\n")).as_bytes(),
        )]);
        let copied = lab.copy("t.csv", "t.jsonl", &Default::default()).unwrap();
        assert_eq!(copied.columns[0].to, guessed, "{values}");
    }
}

#[test]
fn a_late_value_changes_the_guess() {
    let rows = "12345,,1234567890123456789012345678901234567890\n".repeat(40_000);
    let lab = Lab::with(&[(
        "t.csv",
        format!("zip,rare,pad\n{rows}01234,7,x\n").as_bytes(),
    )]);
    let json = lab.json("t.csv", "").unwrap();
    assert!(json.starts_with("{\"zip\":\"12345\",\"rare\":null,"));
    assert!(json.ends_with("{\"zip\":\"01234\",\"rare\":7,\"pad\":\"x\"}\n"));

    let rows =
        "{\"a\":1,\"b\":{\"x\":[1]},\"pad\":\"123456789012345678901234567890\"}\n".repeat(20_000);
    let lab = Lab::with(&[(
        "t.jsonl",
        format!("{rows}{{\"a\":[2],\"b\":{{\"x\":[0.5],\"y\":true}},\"c\":3}}").as_bytes(),
    )]);
    let json = lab.json("t.jsonl", "").unwrap();
    assert!(json.starts_with("{\"a\":\"1\",\"b\":{\"x\":[1.0],\"y\":null},"));
    assert!(
        json.ends_with("{\"a\":\"[2]\",\"b\":{\"x\":[0.5],\"y\":true},\"pad\":null,\"c\":3}\n")
    );
}

#[test]
fn a_value_that_would_change_stops_the_copy() {
    for (value, stored, wanted) in [
        ("128", "int", "tinyint"),
        ("1.005", "decimal(4,3)", "decimal(4,2)"),
        ("100.5", "double", "decimal(3,1)"),
        ("0.5", "double", "int"),
        ("9007199254740993", "bigint", "double"),
        ("0.123456789", "double", "float"),
        ("2027-01-31 10:00:00.0005", "timestamp_us", "timestamp_ms"),
        ("9999-01-01 00:00:00", "timestamp_us", "timestamp_ns"),
        ("x", "string", "date"),
        ("/w==", "binary", "string"),
    ] {
        let lab = Lab::with(&[("t.csv", format!("a\n{value}").as_bytes())]);
        lab.copy("t.csv", "t.parquet", &declaring(&format!("a {stored}")))
            .unwrap();
        let error = lab
            .copy("t.parquet", "u.avro", &declaring(&format!("a {wanted}")))
            .unwrap_err();
        assert_eq!(error.kind(), Kind::BadData, "{value}: {error}");
        assert!(error.to_string().contains("column a"), "{error}");
        assert!(!lab.world.at("mem://a/u.avro").exists().unwrap());
    }
}

#[test]
fn nanoseconds_survive_or_stop_the_copy() {
    let lab = Lab::with(&[("t.csv", b"a\n2027-01-31 10:00:00.123456789\n")]);
    lab.copy("t.csv", "t.orc", &Default::default()).unwrap();
    let error = lab
        .copy("t.orc", "t.parquet", &Default::default())
        .unwrap_err();
    assert!(error.to_string().contains("timestamp_ns"), "{error}");
    lab.copy("t.orc", "t.parquet", &declaring("a timestamp_ns"))
        .unwrap();
    assert_eq!(
        lab.json("t.parquet", "").unwrap(),
        "{\"a\":\"2027-01-31 10:00:00.123456789\"}\n"
    );
}

#[test]
fn an_append_takes_the_destinations_columns() {
    let lab = Lab::with(&[
        ("old.csv", b"First Name,price,n\nx,a,1\n"),
        ("new.csv", b"PRICE,first name\n12.50,y\n"),
        ("wide.csv", b"price,other\na,b\n"),
        ("dated.jsonl", b"{\"n\":[1]}"),
    ]);
    let append = CopyOptions {
        existing: Existing::Append,
        ..Default::default()
    };
    for table in ["folder", "one.avro"] {
        lab.copy("old.csv", table, &append).unwrap();
        lab.copy("new.csv", table, &append).unwrap();
        assert!(
            lab.copy("wide.csv", table, &append)
                .unwrap_err()
                .to_string()
                .contains("no place for other")
        );
        assert!(lab.copy("dated.jsonl", table, &append).is_err());
        assert_eq!(
            lab.json(table, "").unwrap(),
            "{\"First_Name\":\"x\",\"price\":\"a\",\"n\":1}\n{\"First_Name\":\"y\",\"price\":\"12.50\",\"n\":null}\n"
        );
    }
}

#[test]
fn an_append_to_text_keeps_what_is_there() {
    let lab = Lab::with(&[
        ("old.csv", b"a;b\r\n1.50;x"),
        ("new.jsonl", b"{\"b\":\"y;z\",\"a\":2}"),
    ]);
    let append = CopyOptions {
        existing: Existing::Append,
        ..Default::default()
    };
    lab.copy("new.jsonl", "old.csv", &append).unwrap();
    assert_eq!(lab.text("old.csv"), "a;b\r\n1.50;x\n2;\"y;z\"\n");
    for packed in ["t.csv.gz", "t.jsonl.zst"] {
        (0..2).for_each(|_| _ = lab.copy("new.jsonl", packed, &append).unwrap());
        assert_eq!(
            lab.json(packed, "").unwrap(),
            "{\"b\":\"y;z\",\"a\":2}\n".repeat(2)
        );
    }
}

#[test]
fn a_folder_is_the_union_of_its_files_and_their_folders() {
    let lab = Lab::with(&[
        ("1.csv", b"a\n1\n"),
        ("2.csv", b"b,a\nx,2\n"),
        ("t/_SUCCESS", b"x"),
    ]);
    lab.copy(
        "1.csv",
        "t/day=2027-01-31/zip=01/x.orc",
        &declaring("a int"),
    )
    .unwrap();
    lab.copy(
        "2.csv",
        "t/day=__HIVE_DEFAULT_PARTITION__/zip=a%2Fb/x.orc",
        &Default::default(),
    )
    .unwrap();
    assert_eq!(
        lab.json("t", "").unwrap(),
        "{\"a\":1,\"b\":null,\"day\":\"2027-01-31\",\"zip\":\"01\"}\n{\"a\":2,\"b\":\"x\",\"day\":null,\"zip\":\"a/b\"}\n"
    );
    lab.copy("1.csv", "t/y.orc", &declaring("a boolean"))
        .unwrap();
    assert!(
        lab.json("t", "")
            .unwrap_err()
            .to_string()
            .contains("column a is boolean, but bigint")
    );
    assert!(
        lab.json("t", "a string")
            .unwrap()
            .contains("\"a\":\"true\"")
    );
}

#[test]
fn a_folder_gives_its_value_to_a_file_that_lacks_the_column() {
    let lab = Lab::with(&[("t/k=1/a.csv", b"id,k\n1,1\n"), ("t/k=2/a.csv", b"id\n2\n")]);
    assert_eq!(
        lab.json("t", "").unwrap(),
        "{\"id\":1,\"k\":1}\n{\"id\":2,\"k\":2}\n"
    );
}

#[test]
fn an_append_to_json_matches_its_keys() {
    let lab = Lab::with(&[
        ("t.jsonl", b"{\"a\":1}\n"),
        ("a.csv", b"A\n2\n"),
        ("b.csv", b"b\n3\n"),
    ]);
    let append = CopyOptions {
        existing: Existing::Append,
        ..Default::default()
    };
    lab.copy("a.csv", "t.jsonl", &append).unwrap();
    assert!(lab.copy("b.csv", "t.jsonl", &append).is_err());
    assert_eq!(lab.text("t.jsonl"), "{\"a\":1}\n{\"a\":2}\n");
}
