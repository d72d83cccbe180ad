//! However a file is cut and joined, each row comes once and in its place.

use std::fmt::Write;

use howdah_core::MemoryBudget;

use crate::{Lab, declaring};

#[test]
fn every_format_is_read_and_written_in_parts() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = String::from("n,word\n");
    for n in 0..9000 {
        let word: String = std::iter::repeat_with(|| random.alphabetic())
            .take(1000)
            .collect();
        writeln!(text, "{n},{word}").unwrap();
    }
    let mut lab = Lab::with(&[("t.csv", text.as_bytes())]);
    lab.context.memory = MemoryBudget::with_usable(150 << 20);
    // A decimal takes Avro and Parquet to their other readers and writers.
    for (round, schema) in ["", "n decimal(9,0)"].into_iter().enumerate() {
        let mut from = "t.csv".to_owned();
        for to in ["avro", "parquet", "orc", "jsonl", "csv"].map(|kind| format!("{round}.{kind}")) {
            assert_eq!(lab.copy(&from, &to, &declaring(schema)).unwrap().rows, 9000);
            from = to;
        }
        assert!(lab.text(&from) == text);
    }
}

#[test]
fn a_cut_inside_a_quoted_value_is_found_out() {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(["n", "note"]).unwrap();
    for n in 0..12 {
        writer
            .write_record([n.to_string(), "1,looks like a row\n".repeat(15_000)])
            .unwrap();
    }
    let text = writer.into_inner().unwrap();
    let lab = Lab::with(&[("t.csv", &text)]);
    assert_eq!(
        lab.copy("t.csv", "u.csv", &Default::default())
            .unwrap()
            .rows,
        12
    );
    assert!(lab.text("u.csv").as_bytes() == text);
}

#[test]
fn an_error_far_into_a_file_names_its_line() {
    let rows = format!("1,{}\n", "x".repeat(100)).repeat(30_000);
    let lab = Lab::with(&[(
        "t.csv",
        format!("\u{feff}n,pad\n{rows}x,y\n{rows}").as_bytes(),
    )]);
    let error = lab.copy("t.csv", "t.orc", &declaring("n int")).unwrap_err();
    assert!(
        error
            .to_string()
            .contains("line 30002: column n: `x` does not fit int"),
        "{error}"
    );
}

#[test]
fn no_rows_still_give_the_columns() {
    let lab = Lab::with(&[("t.csv", b"a,b\n")]);
    for to in ["t.avro", "t.parquet", "t.orc", "t.csv.gz", "folder"] {
        lab.copy("t.csv", to, &Default::default()).unwrap();
        lab.copy(to, &format!("{to}.back.csv"), &Default::default())
            .unwrap();
        assert_eq!(lab.text(&format!("{to}.back.csv")), "a,b\n");
    }
}
