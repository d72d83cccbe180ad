use std::{fs, path::Path};

use howdah_hfile::Reader;

use crate::read;

#[test]
#[ignore = "needs HOWDAH_CORPUS"]
fn reads_and_verifies_the_files_that_hbase_wrote() {
    let folder = Path::new(&std::env::var("HOWDAH_CORPUS").unwrap()).join("hive/hfile");
    for (ending, cells, rows, levels) in [
        ("16KB_NONE_5000", 5_000, 5_000, 1),
        ("16KB_GZ_20000", 20_000, 20_000, 1),
        ("200_20_non_unique", 4_200, 200, 1),
        ("fake_first_key", 20_000, 20_000, 1),
        ("deep_index", 10_000, 10_000, 3),
        ("no_entry", 0, 0, 1),
    ] {
        let mut paths = fs::read_dir(&folder)
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let path = paths.find(|path| {
            path.file_stem()
                .unwrap()
                .to_str()
                .unwrap()
                .ends_with(ending)
        });
        let file = fs::read(path.unwrap()).unwrap();
        let reader = Reader::open(&file[..]).unwrap();
        let found = reader.verify().unwrap();
        assert_eq!((found.cells, found.rows), (cells, rows), "{ending}");
        assert_eq!(reader.summary().unwrap().index_levels, levels, "{ending}");
        for (index, cell) in read(&file)
            .unwrap()
            .iter()
            .enumerate()
            .filter(|_| cells == rows)
        {
            assert_eq!(cell.value, format!("hudi-value-{index:09}").as_bytes());
        }
    }
}
