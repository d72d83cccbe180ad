//! The benchmark object: millions of rows that are a function of a seed and a position, and so
//! need no memory. Their Bulk pages are rendered once, and then served from disk as they are.
//!
//! A folder holds `page-00000.csv.gz` and so on, then `pages.json`, which is written last.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use fastrand::Rng;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::csv::Dialect;
use super::table::Record;
use super::{Kind, Object, Value, generate, id};
use crate::{Error, Result};

pub const BENCH_OBJECT: &str = "Bench__c";
/// The fields of `Object::standard`. None of them ever falls from one row to the next.
pub(crate) const ORDERED_FIELDS: usize = 5;

const MANIFEST: &str = "pages.json";
/// Raise it when the rows of a seed change, so that stale pages are refused.
const FORMAT_VERSION: u32 = 1;
const KEY_PREFIX: &str = "b00";
/// Two rows share each second from the start of 2024, and `MAX_ROWS` keeps them in that year.
const FIRST_STAMP: i64 = 1_704_067_200;
const MAX_ROWS: u64 = 60_000_000;
const FLUSH_BYTES: usize = 256 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub struct Pages {
    version: u32,
    seed: u64,
    pub(crate) rows: u64,
    pub(crate) page_rows: u64,
    #[serde(skip)]
    folder: PathBuf,
    #[serde(skip, default = "bench_object")]
    object: Object,
}

fn bench_object() -> Object {
    let mix = [
        (Kind::Text, 8),
        (Kind::Picklist, 4),
        (Kind::Reference, 3),
        (Kind::Currency, 3),
        (Kind::Double, 3),
        (Kind::Int, 3),
        (Kind::Boolean, 3),
        (Kind::Date, 3),
        (Kind::DateTime, 2),
        (Kind::Email, 1),
        (Kind::Phone, 1),
        (Kind::TextArea, 1),
    ];
    let mut object = Object::standard(BENCH_OBJECT);
    object.key_prefix = Some(KEY_PREFIX.to_owned());
    for round in 1..=8 {
        for (kind, _) in mix.into_iter().filter(|&(_, count)| round <= count) {
            object = object.field(&format!("{kind:?}{round}__c"), kind);
        }
    }
    object
}

impl Pages {
    /// Renders the pages on every core.
    pub fn render(folder: &Path, seed: u64, rows: u64, page_rows: u64) -> Result<Self> {
        if rows > MAX_ROWS || page_rows == 0 {
            let message = format!("render at most {MAX_ROWS} rows, and at least one to a page");
            return Err(Error::new(message));
        }
        let pages = Self {
            version: FORMAT_VERSION,
            seed,
            rows,
            page_rows,
            folder: folder.to_owned(),
            object: bench_object(),
        };
        let context = Error::context(format!("cannot render into {}", folder.display()));
        pages.write_all().map_err(context)?;
        Ok(pages)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST);
        let text = fs::read_to_string(&path).map_err(Error::context(path.display()))?;
        let mut pages: Self =
            serde_json::from_str(&text).map_err(Error::context(path.display()))?;
        if pages.version != FORMAT_VERSION || pages.page_rows == 0 {
            let message = format!("{} is of another version; render it again", path.display());
            return Err(Error::new(message));
        }
        pages.folder = folder.to_owned();
        Ok(pages)
    }

    fn write_all(&self) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let manifest = self.folder.join(MANIFEST);
        if manifest.exists() {
            fs::remove_file(&manifest)?;
        }
        let next = AtomicU64::new(0);
        let work = || {
            let pages = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            pages
                .take_while(|page| page * self.page_rows < self.rows)
                .try_for_each(|page| self.write_page(page))
        };
        thread::scope(|scope| {
            let cores = thread::available_parallelism()?.get();
            let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
            let crashed = |_| io::Error::other("a worker crashed");
            let mut workers = workers.into_iter();
            workers.try_for_each(|worker| worker.join().map_err(crashed)?)
        })?;
        fs::write(manifest, serde_json::to_vec(self)?)
    }

    fn write_page(&self, page: u64) -> io::Result<()> {
        // Level 1 uses fixed Huffman codes, which no server does and which inflate differently.
        let mut file = GzEncoder::new(File::create(self.path(page))?, Compression::new(2));
        let names = self.object.fields().map(|field| field.name.as_str());
        let mut text = Dialect::DEFAULT.header(names);
        for row in self.rows_of(page) {
            Dialect::DEFAULT.write_line(&mut text, self.values(row));
            if text.len() >= FLUSH_BYTES {
                file.write_all(text.as_bytes())?;
                text.clear();
            }
        }
        file.write_all(text.as_bytes())?;
        file.finish().map(drop)
    }

    fn path(&self, page: u64) -> PathBuf {
        self.folder.join(format!("page-{page:05}.csv.gz"))
    }

    fn rows_of(&self, page: u64) -> Range<u64> {
        page * self.page_rows..self.rows.min((page + 1) * self.page_rows)
    }

    /// The file that holds exactly these rows.
    pub(crate) fn file(&self, rows: &Range<u64>) -> Option<PathBuf> {
        let page = rows.start / self.page_rows;
        (self.rows_of(page) == *rows).then(|| self.path(page))
    }

    pub(crate) fn object(&self) -> &Object {
        &self.object
    }

    pub(crate) fn id(&self, row: u64) -> String {
        id::make(KEY_PREFIX, row + 1)
    }

    pub(crate) fn position(&self, id: &str) -> Option<u64> {
        let row = id::number(id)?.checked_sub(1)?;
        (row < self.rows && self.id(row) == id).then_some(row)
    }

    pub(crate) fn record(&self, row: u64) -> Record {
        Record::new(self.values(row).collect())
    }

    /// The row's first `width` fields, which is quicker than all of them.
    pub(crate) fn partial_record(&self, row: u64, width: usize) -> Record {
        Record::new(self.values(row).take(width).collect())
    }

    fn values(&self, row: u64) -> impl Iterator<Item = Value> {
        let stamp = || Value::DateTime((FIRST_STAMP + row as i64 / 2) * 1000);
        let ordered: [Value; ORDERED_FIELDS] =
            [self.id(row).into(), false.into(), stamp(), stamp(), stamp()];
        // Seeds next to each other must not give the same rows shifted by one.
        let mut rng = Rng::with_seed(Rng::with_seed(self.seed).u64(..) ^ row).fork();
        let others = self.object.all_fields[ORDERED_FIELDS..].iter();
        let others = others.map(move |field| generate::usual(&mut rng, field.kind));
        ordered.into_iter().chain(others)
    }
}
