use bytes::Bytes;
use fastrand::Rng;
use howdah_core::{Kind, Result};
use howdah_formats::{Changes, Codec, DataFile, Format, WriteOptions, Writer};

use crate::{read::foreign_parquet, table::*};

fn merge(file: &Bytes, options: &WriteOptions) -> Result<Bytes> {
    let changes = Changes::new(schema(), "Id", &[], [id(5)])?;
    let mut writer = Writer::new(Vec::new(), schema(), options)?;
    writer.merge(&DataFile::open(file.clone())?, &changes, &mut |_| Ok(()))?;
    Ok(writer.finish()?.out.into())
}

fn small_groups(format: Format, codec: Codec) -> WriteOptions {
    WriteOptions {
        memory: 8 << 10,
        ..options(format, codec)
    }
}

fn flip(file: &Bytes, offset: usize, rng: &mut Rng) -> Bytes {
    let mut damaged = file.to_vec();
    damaged[offset] ^= rng.u8(1..);
    damaged.into()
}

#[test]
fn a_cut_file_is_bad_data() {
    let rows = table(&mut Rng::with_seed(1), (0..40).map(id));
    for format in FORMATS {
        let options = options(format, Codec::Snappy);
        let file = write(&rows, &options);
        // An Avro file that is cut right after its header is a valid file of no rows.
        let header = write(&rows.slice(0, 0), &options).len();
        for length in (0..file.len())
            .step_by(7)
            .chain([file.len() - 1])
            .filter(|&length| length != header)
        {
            let cut = file.slice(..length);
            assert_eq!(read(&cut, &schema()).unwrap_err().kind(), Kind::BadData);
            assert_eq!(merge(&cut, &options).unwrap_err().kind(), Kind::BadData);
        }
    }
}

#[test]
fn damage_to_checksummed_data_never_yields_other_values() {
    let mut rng = Rng::with_seed(2);
    let rows = table(&mut rng, (0..60).map(id));
    let survivors = pick(&rows, (0..60).filter(|&row| row != 5));
    for (format, codec) in [
        (Format::Avro, Codec::Snappy),
        (Format::Avro, Codec::Zstd),
        (Format::Parquet, Codec::None),
    ] {
        let options = small_groups(format, codec);
        let file = write(&rows, &options);
        let data = match format {
            Format::Avro => write(&rows.slice(0, 0), &options).len()..file.len(),
            Format::Parquet => {
                4..file.len()
                    - 8
                    - u32::from_le_bytes(*file[..file.len() - 4].last_chunk().unwrap()) as usize
            }
        };
        for _ in 0..200 {
            let damaged = flip(&file, rng.usize(data.clone()), &mut rng);
            match read(&damaged, &schema()) {
                Ok(read) => assert_same(&read, &rows, "read"),
                Err(error) => assert_eq!(error.kind(), Kind::BadData),
            }
            match merge(&damaged, &options).and_then(|merged| read(&merged, &schema())) {
                Ok(merged) => assert_same(&sorted(&merged), &survivors, "merge"),
                Err(error) => assert_eq!(error.kind(), Kind::BadData),
            }
        }
    }
}

#[test]
fn damage_anywhere_is_bad_data_or_goes_unnoticed_but_never_panics() {
    let mut rng = Rng::with_seed(3);
    let rows = table(&mut rng, (0..60).map(id));
    let (avro, parquet) = (
        small_groups(Format::Avro, Codec::None),
        small_groups(Format::Parquet, Codec::None),
    );
    for (file, options) in [
        (write(&rows, &avro), &avro),
        (write(&rows, &parquet), &parquet),
        (foreign_parquet(&rows), &parquet),
    ] {
        let mut noticed = 0;
        for _ in 0..400 {
            let damaged = flip(&file, rng.usize(..file.len()), &mut rng);
            for error in [
                read(&damaged, &schema()).err(),
                merge(&damaged, options).err(),
            ]
            .into_iter()
            .flatten()
            {
                assert_eq!(error.kind(), Kind::BadData, "{error}");
                noticed += 1;
            }
        }
        assert!(noticed > 100);
    }
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let error = |bytes: &'static [u8]| {
        DataFile::open(Bytes::from(bytes))
            .err()
            .unwrap()
            .to_string()
    };
    assert_eq!(error(b"Id,Name\n"), "the file is neither Avro nor Parquet");
    assert!(error(b"").starts_with("the file is empty"));
}
