use howdah_hfile::{Bloom, Compression, Encoding, Entry, Reader, Settings, Writer};

use crate::{random_cells, read, write};

#[test]
fn every_setting_gives_the_cells_back() {
    let mut seed = 0;
    for &compression in Compression::ALL {
        for encoding in [Encoding::None, Encoding::FastDiff, Encoding::RowIndexV1] {
            for &bloom in Bloom::ALL {
                seed += 1;
                let settings = Settings {
                    compression,
                    encoding,
                    bloom,
                    block_size: 200,
                    index_block_size: 100,
                    framed_zstd: compression == Compression::Zstd && bloom == Bloom::Row,
                    tags: seed % 2 == 0,
                };
                let cells = random_cells(seed, 1000, settings.tags);
                let file = write(&cells, &settings).unwrap();
                assert_eq!(read(&file).unwrap(), cells, "{settings:?}");
                let reader = Reader::open(&file[..]).unwrap();
                assert_eq!(reader.verify().unwrap().bloom_checked, bloom != Bloom::None);
                assert!(reader.summary().unwrap().index_levels >= 3);
                assert_eq!(reader.settings().framed_zstd, settings.framed_zstd);
            }
        }
    }
}

#[test]
fn a_file_may_be_empty() {
    let file = write(&[], &Settings::default()).unwrap();
    let reader = Reader::open(&file[..]).unwrap();
    assert_eq!(reader.verify().unwrap().cells, 0);
    assert_eq!(reader.summary().unwrap().first_key, None);
}

#[test]
fn large_cells_and_many_rows_span_pieces_and_chunks() {
    let settings = Settings {
        compression: Compression::Snappy,
        ..Settings::default()
    };
    let mut writer = Writer::new(Vec::new(), b"cf", &settings).unwrap();
    let large: Vec<u8> = (0..1_000_000u32).map(|n| (n % 251) as u8).collect();
    for row in 0..120_000u32 {
        let value = if row == 7 { &large[..] } else { &[] };
        writer
            .append(&row.to_be_bytes(), [Entry::put(b"q", 1, value)])
            .unwrap();
    }
    let file = writer.finish(1).unwrap().out;
    assert_eq!(
        Reader::open(&file[..]).unwrap().verify().unwrap().rows,
        120_000
    );
    assert!(read(&file).unwrap()[7].value == large);
}

#[test]
fn cells_out_of_order_and_impossible_rows_are_refused() {
    let after_b = |row: &[u8], qualifier: &[u8], timestamp| {
        let mut writer = Writer::new(Vec::new(), b"cf", &Settings::default()).unwrap();
        writer.append(b"b", [Entry::put(b"q", 5, b"")]).unwrap();
        let outcome = writer.append(row, [Entry::put(qualifier, timestamp, b"")]);
        outcome.unwrap_err().to_string()
    };
    assert_eq!(
        after_b(b"a\n", b"q", 5),
        "the cell a\\x0A/cf:q/5/Put sorts before the previous one, b/cf:q/5/Put"
    );
    assert!(after_b(b"b", b"", 5).contains("sorts before"));
    assert!(after_b(b"b", b"q", 6).contains("sorts before"));
    assert!(after_b(b"", b"q", 5).contains("has 0 bytes"));
    assert!(after_b(&[b'c'; 32_768], b"q", 5).contains("has 32768 bytes"));
}
