//! Files as people save them give the clean file's rows, or a message that names the cause.

use howdah_core::Kind;

use crate::Lab;

const ROWS: &str =
    "{\"id\":1,\"name\":\"é, b\",\"day\":\"2027-01-31\"}\n{\"id\":2,\"name\":null,\"day\":null}\n";

fn read(name: &str, content: &[u8]) -> howdah_core::Result<String> {
    Lab::with(&[(name, content)]).json(name, "")
}

#[test]
fn csv_in_any_dialect() {
    let clean = "id,name,day\n1,\"é, b\",2027-01-31\n2,,\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(read("t.csv", &utf16).unwrap(), ROWS);
    for text in [
        clean,
        clean.trim_end(),
        &format!("\u{feff}{clean}"),
        &clean.replace('\n', "\r\n"),
        &clean.replace('\n', "\r"),
        &clean.replace('\n', "\n\n"),
        &clean.replace('\n', ",\n"),
        &format!("Orders,,\n,,\n{clean}"),
        &format!("Orders\n\n{clean}"),
        "sep=;\r\nid;name;day\r\n1;é, b;2027-01-31\r\n2;;\r\n",
        "id\tname\tday\n1\té, b\t2027-01-31\n2\t\t\n",
        "id|name|day\n1|é, b|2027-01-31\n2||\n",
        "\"id\",\"name\",\"day\"\r\n\"1\",\"é, b\",\"2027-01-31\"\r\n\"2\",,\"\"\r\n",
        "id, name, day\n1, \"é, b\", 2027-01-31\n 2,, \n",
    ] {
        assert_eq!(read("t.csv", text.as_bytes()).unwrap(), ROWS, "{text:?}");
    }
}

#[test]
fn a_tsv_file_has_tabs() {
    assert_eq!(
        read("t.tsv", b"a\tb, c\nx\ty, z\n").unwrap(),
        "{\"a\":\"x\",\"b, c\":\"y, z\"}\n"
    );
}

#[test]
fn json_in_any_layout() {
    for text in [
        ROWS,
        &format!("\u{feff}{}", ROWS.replace('\n', "\r\n\r\n")),
        &ROWS.replace('é', "\\u00e9").replace("\":", "\" : "),
        &format!("[\n{}]", ROWS.replacen('\n', ",\n", 1)),
        &ROWS.replace('{', "{\n  ").replace('}', "\n}"),
        &ROWS.replace(
            "\"id\":2,\"name\":null,\"day\":null",
            "\"day\":null,\"id\":2",
        ),
    ] {
        assert_eq!(read("t.json", text.as_bytes()).unwrap(), ROWS, "{text:?}");
    }
}

#[test]
fn a_quote_inside_a_value_is_a_character() {
    assert_eq!(
        read("t.csv", b"a, b\nx, 01\n").unwrap(),
        "{\"a\":\"x\",\"b\":\"01\"}\n"
    );
    let rows = read("t.csv", b"a,b\n5\" pipe,\"x\"\"\ny\"\n").unwrap();
    assert_eq!(rows, "{\"a\":\"5\\\" pipe\",\"b\":\"x\\\"\\ny\"}\n");
}

#[test]
fn one_column_keeps_its_nulls_and_its_delimiters() {
    let rows = "{\"a\":\"x;y\"}\n{\"a\":null}\n{\"a\":\"\"}\n{\"a\":\"y;z\"}\n";
    let lab = Lab::with(&[("t.jsonl", rows.as_bytes())]);
    lab.copy("t.jsonl", "t.csv", &Default::default()).unwrap();
    assert_eq!(lab.json("t.csv", "").unwrap(), rows);
}

#[test]
fn what_is_ambiguous_is_kept_and_noted() {
    for (content, note) in [
        ("a,b\nx,1\ny,2\nTotal,n/a\n", "b stays text, since `n/a`"),
        ("a;b\nx;1,5\n", "b stays text, since `1,5`"),
        ("a,b\nx,31 Jan 2027\n", "b stays text, since `31 Jan 2027`"),
        ("a,b\nx,1\n,\n", "rows of empty cells"),
        ("1,2\n3,4\n", "--no-header"),
        ("Orders\na,b\nx,1\n", "`Orders` is above the header"),
        ("a,a\nx,1\n", "the later one is a_2"),
    ] {
        let lab = Lab::with(&[("t.csv", content.as_bytes())]);
        lab.json("t.csv", "").unwrap();
        let notes = lab.context.progress.notes();
        assert!(
            matches!(&notes[..], [only] if only.contains(note)),
            "{notes:?}"
        );
    }
}

#[test]
fn what_cannot_be_read_is_named() {
    for (name, content, message) in [
        (
            "t.csv",
            &b"a,b\n1,2\n3\n"[..],
            "line 3: the row has 1 values where the header has 2",
        ),
        (
            "t.csv",
            b"a,b\n1,2\n3,4,5\n",
            "line 3: the row has 3 values",
        ),
        (
            "t.csv",
            b"a,b\n1,2\n3,\"4\n5,6\n",
            "line 3: a quote is not closed",
        ),
        (
            "t.csv",
            b"a,b\n1,\"5\" pipe\"\n",
            "line 2: text follows the closing quote",
        ),
        (
            "t.csv",
            b"a,b\n1,caf\xe9\n",
            "line 2: the text is not UTF-8",
        ),
        ("t.csv", b"caf\xe9,b\n1,2\n", "not UTF-8"),
        ("t.csv", b"tags\na;b\nc;d\n", "may be a title"),
        (
            "t.csv",
            b"name,\nann,x\nbob,y\n",
            "a header with only one name",
        ),
        (
            "t.csv",
            b"Name;Preis, EUR\nann;1,50\n",
            "the delimiter may be `,` or `;`",
        ),
        ("t.csv", b"PK\x03\x04", "Excel"),
        ("t.csv", b"", "empty"),
        (
            "t.jsonl",
            b"{\"a\":1}\n{\"a\":2\n",
            "line 2: the line ends where",
        ),
        (
            "t.jsonl",
            b"{\"a\":1}\n{'a':2}\n",
            "line 2: `'a':2}` stands where JSON needs a key",
        ),
        (
            "t.jsonl",
            b"{\"a\":1,\"a\":2}\n",
            "line 1: a: the key stands twice",
        ),
        ("t.jsonl", b"{\"a\":\"\\ud800\"}\n", "a valid escape"),
        ("t.json", b"[{\"a\":1},", "ends before its JSON array"),
        ("t.parquet", b"a,b\n1,2\n", "Parquet footer"),
    ] {
        let error = read(name, content).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
        assert!(error.to_string().contains(name), "{error}");
        assert_eq!(error.kind(), Kind::BadData, "{error}");
    }
}

#[test]
fn any_bytes_give_rows_or_an_error() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = [
        "a", "1", ",", ";", "\"", "\n", "\r", " ", "{", "}", "[", "]", ":", "\\", "é", "{\"a\":",
        "null", ".",
    ];
    let mut read_well = 0;
    for _ in 0..1500 {
        let text: String = (0..random.usize(..12))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        read_well += usize::from(read("t.csv", text.as_bytes()).is_ok());
        read_well += usize::from(read("t.jsonl", format!("{{\"a\":{text}}}").as_bytes()).is_ok());
    }
    assert!(read_well > 500);
}
