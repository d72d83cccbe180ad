//! Reads Parquet files, a row group at a time.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use bytes::{Buf, Bytes, buf::Reader};
use howdah_core::{Error, Result, ResultExt};
use parquet::{
    arrow::{
        ARROW_SCHEMA_META_KEY, ProjectionMask,
        arrow_reader::{
            ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
        },
    },
    basic::{ColumnOrder, Compression, SortOrder, Type},
    errors::ParquetError,
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData},
        reader::{ChunkReader, Length},
    },
};

use super::{LAYOUT, MAGIC, chunk::Pages};
use crate::{
    Batches, Changes, RangeRead,
    evolve::Projection,
    io::{corrupt, guarded, read_checked, truncated},
    merge::{check_within, rows_within},
};

const TAIL_BYTES: u64 = 256 << 10;
const MAX_FOOTER_BYTES: u64 = 256 << 20;
/// Reading this much that is not needed is cheaper than another call.
const MAX_GAP_BYTES: u64 = 256 << 10;
const BATCH_BYTES: u64 = 4 << 20;

pub struct ParquetFile {
    source: Box<dyn RangeRead>,
    pub(super) footer: ArrowReaderMetadata,
    pub schema: SchemaRef,
    pub metadata: BTreeMap<String, String>,
    /// Whether its pages are laid out as this version of howdah writes them.
    pub(super) is_ours: bool,
    /// The position of each row group's first row, and the number of rows.
    starts: Vec<u64>,
}

impl ParquetFile {
    pub fn open(source: Box<dyn RangeRead>) -> Result<Self> {
        let footer = read_footer(&*source)?;
        let footer = Arc::new(guarded(|| ParquetMetaDataReader::decode_metadata(&footer))?);
        let file = footer.file_metadata();
        let is_ours = file
            .created_by()
            .is_some_and(|name| name.starts_with("howdah ") && name.ends_with(LAYOUT));
        let metadata = (file.key_value_metadata().into_iter().flatten())
            .filter(|entry| entry.key != ARROW_SCHEMA_META_KEY)
            .map(|entry| (entry.key.clone(), entry.value.clone().unwrap_or_default()))
            .collect();
        let mut starts = vec![0];
        let mut rows = 0;
        for group in footer.row_groups() {
            rows += u64::from(
                u32::try_from(group.num_rows()).map_err(|_| corrupt("a row count is invalid"))?,
            );
            starts.push(rows);
        }
        if is_ours && rows != file.num_rows() as u64 {
            return Err(corrupt("its row groups do not add up to its rows"));
        }
        let footer = guarded(|| with_arrow_types(footer.clone(), is_ours))?;
        Ok(Self {
            source,
            schema: Arc::new(Schema::new(footer.schema().fields().clone())),
            footer,
            metadata,
            is_ours,
            starts,
        })
    }

    pub fn rows(&self) -> u64 {
        self.starts[self.groups()]
    }

    pub fn groups(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn positions(&self, group: usize) -> Range<u64> {
        self.starts[group]..self.starts[group + 1]
    }

    pub(super) fn group(&self, group: usize) -> &RowGroupMetaData {
        self.footer.metadata().row_group(group)
    }

    /// False if the statistics of the key column rule out every changed key.
    pub fn may_hold(&self, group: usize, key_column: usize, changes: &Changes) -> bool {
        let bounds = self.leaves(&[key_column]).next().and_then(|leaf| {
            // Old writers compared strings as signed bytes, or got them wrong altogether.
            let order = self.footer.metadata().file_metadata().column_order(leaf);
            let stats = self.group(group).column(leaf).statistics()?;
            if order != ColumnOrder::TYPE_DEFINED_ORDER(SortOrder::UNSIGNED)
                || stats.is_min_max_deprecated()
            {
                return None;
            }
            stats.min_bytes_opt().zip(stats.max_bytes_opt())
        });
        bounds.is_none_or(|(min, max)| changes.touches(min, max))
    }

    pub fn read(
        self: &Arc<Self>,
        projection: Projection,
        positions: Option<Vec<u64>>,
    ) -> Result<Batches> {
        check_within(positions.as_deref().unwrap_or_default(), self.rows())?;
        let file = self.clone();
        Ok(Batches::new((0..self.groups()).flat_map(move |group| {
            file.read_group(group, &projection, positions.as_deref())
                .unwrap_or_else(|error| Batches::new([Err(error)].into_iter()))
        })))
    }

    pub fn read_group(
        &self,
        group: usize,
        projection: &Projection,
        positions: Option<&[u64]>,
    ) -> Result<Batches> {
        let group_rows = self.group(group).num_rows() as usize;
        let picked: Option<Vec<_>> =
            positions.map(|positions| rows_within(positions, self.positions(group)).collect());
        let mut rows_left = picked.as_ref().map_or(group_rows, Vec::len);
        if rows_left == 0 {
            return Ok(Batches::new(std::iter::empty()));
        }
        let leaves: Vec<usize> = self.leaves(projection.columns()).collect();
        let chunks = self.fetch_to_decode(group, &leaves)?;
        let mut builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, self.footer.clone())
                .with_row_groups(vec![group])
                .with_projection(ProjectionMask::leaves(
                    self.footer.parquet_schema(),
                    leaves.iter().copied(),
                ))
                .with_batch_size(self.batch_rows(group, &leaves).min(projection.batch_rows()));
        if let Some(picked) = picked {
            let ranges = picked.into_iter().map(|row| row..row + 1);
            builder = builder
                .with_row_selection(RowSelection::from_consecutive_ranges(ranges, group_rows));
        }
        let mut reader = guarded(|| builder.build())?;
        let projection = projection.clone();
        let miscounted = || corrupt("a row group does not hold the rows that it claims");
        let mut next = move || match guarded(|| reader.next().transpose())? {
            Some(batch) => {
                rows_left = rows_left
                    .checked_sub(batch.num_rows())
                    .ok_or_else(miscounted)?;
                projection
                    .apply(batch.columns(), batch.num_rows())
                    .map(Some)
            }
            None if rows_left > 0 => Err(miscounted()),
            None => Ok(None),
        };
        Ok(Batches::new(std::iter::from_fn(move || next().transpose())))
    }

    /// The chunks that store the ascending `columns` of the schema.
    pub(super) fn leaves(&self, columns: &[usize]) -> impl Iterator<Item = usize> {
        let schema = self.footer.parquet_schema();
        (0..schema.num_columns()).filter(move |&leaf| {
            columns
                .binary_search(&schema.get_column_root_idx(leaf))
                .is_ok()
        })
    }

    pub(super) fn batch_rows(&self, group: usize, leaves: &[usize]) -> usize {
        let group = self.group(group);
        let decoded_bytes = |chunk: &ColumnChunkMetaData| {
            chunk
                .uncompressed_size()
                .max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0)) as u64
        };
        let bytes = leaves
            .iter()
            .map(|&leaf| decoded_bytes(group.column(leaf)))
            .fold(1, u64::saturating_add);
        (group.num_rows() as u64 * BATCH_BYTES / bytes).clamp(1, 1 << 20) as usize
    }

    fn fetch_to_decode(&self, group: usize, leaves: &[usize]) -> Result<Fetched> {
        let metadata = self.group(group);
        let mut fetched = Vec::new();
        for (&leaf, bytes) in leaves
            .iter()
            .zip(self.fetch(group, leaves.iter().copied())?)
        {
            let chunk = metadata.column(leaf);
            check_codec(chunk)?;
            if self.is_ours {
                Pages::read(&bytes, metadata.num_rows() as usize)
                    .context(format_args!("column {}", chunk.column_descr().name()))?;
            }
            fetched.push((byte_range(chunk)?.start, bytes));
        }
        fetched.sort_by_key(|(start, _)| *start);
        Ok(Fetched(fetched))
    }

    /// The bytes of some chunks of a row group. Neighbours come from one read.
    pub(super) fn fetch(
        &self,
        group: usize,
        leaves: impl Iterator<Item = usize>,
    ) -> Result<Vec<Bytes>> {
        let ranges = leaves
            .map(|leaf| byte_range(self.group(group).column(leaf)))
            .collect::<Result<Vec<_>>>()?;
        let mut chunks = Vec::new();
        for run in ranges
            .chunk_by(|left, right| (left.end..=left.end + MAX_GAP_BYTES).contains(&right.start))
        {
            let start = run[0].start;
            let bytes = read_checked(&*self.source, start..run[run.len() - 1].end)?;
            chunks.extend(run.iter().map(|range| {
                bytes.slice((range.start - start) as usize..(range.end - start) as usize)
            }));
        }
        Ok(chunks)
    }
}

pub(super) fn check_codec(chunk: &ColumnChunkMetaData) -> Result<()> {
    match chunk.compression() {
        Compression::UNCOMPRESSED
        | Compression::SNAPPY
        | Compression::GZIP(_)
        | Compression::ZSTD(_) => Ok(()),
        _ => Err(Error::bad_data(format!(
            "column {}: the Parquet codec {:?} is not supported",
            chunk.column_descr().name(),
            chunk.compression_codec()
        ))
        .remedy("Rewrite the file with snappy, gzip or zstd")),
    }
}

pub(super) fn byte_range(chunk: &ColumnChunkMetaData) -> Result<Range<u64>> {
    let start = chunk
        .dictionary_page_offset()
        .unwrap_or(chunk.data_page_offset());
    match start.checked_add(chunk.compressed_size()) {
        Some(end) if (0..=end).contains(&start) => Ok(start as u64..end as u64),
        _ => Err(corrupt("a column's place in the file is invalid")),
    }
}

pub(super) fn read_footer(source: &dyn RangeRead) -> Result<Bytes> {
    let size = source.size();
    let tail = read_checked(source, size.saturating_sub(TAIL_BYTES)..size)?;
    let (rest, length) = (tail.strip_suffix(MAGIC).and_then(<[u8]>::split_last_chunk))
        .ok_or_else(|| corrupt("it ends without a Parquet footer"))?;
    let length = u64::from(u32::from_le_bytes(*length));
    if length <= rest.len() as u64 {
        return Ok(tail.slice(rest.len() - length as usize..rest.len()));
    }
    let start = (size - 8).checked_sub(length).ok_or_else(truncated)?;
    if length > MAX_FOOTER_BYTES {
        return Err(Error::bad_data(
            "the footer is larger than 256 MiB, the most that howdah reads",
        ));
    }
    read_checked(source, start..size - 8)
}

/// Settles the Arrow type of each column.
fn with_arrow_types(
    footer: Arc<ParquetMetaData>,
    is_ours: bool,
) -> Result<ArrowReaderMetadata, ParquetError> {
    // Another writer's Arrow schema only picks among layouts in memory, such as large strings.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(!is_ours);
    let typed = ArrowReaderMetadata::try_new(footer.clone(), options)?;
    let stored = typed.parquet_schema().root_schema().get_fields();
    let is_int96 = |column: usize| {
        stored[column].is_primitive() && stored[column].get_physical_type() == Type::INT96
    };
    if !(0..stored.len()).any(is_int96) {
        return Ok(typed);
    }
    // Hive's timestamps would be read as nanoseconds, which wrap around outside 1677 to 2262.
    let fields = typed
        .schema()
        .fields()
        .iter()
        .enumerate()
        .map(|(column, field)| match field.data_type() {
            DataType::Timestamp(_, zone) if is_int96(column) => Field::clone(field)
                .with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
            _ => Field::clone(field),
        });
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    ArrowReaderMetadata::try_new(footer, ArrowReaderOptions::new().with_schema(schema))
}

/// Chunks that have been read, by ascending offset in their file.
struct Fetched(Vec<(u64, Bytes)>);

impl Fetched {
    fn from(&self, offset: u64, length: Option<usize>) -> Result<Bytes, ParquetError> {
        let place = self
            .0
            .partition_point(|(start, _)| *start <= offset)
            .checked_sub(1);
        place
            .and_then(|place| {
                let (start, bytes) = &self.0[place];
                let rest = bytes.get((offset - start) as usize..)?;
                Some(bytes.slice_ref(rest.get(..length.unwrap_or(rest.len()))?))
            })
            .ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0
            .last()
            .map_or(0, |(start, bytes)| start + bytes.len() as u64)
    }
}

impl ChunkReader for Fetched {
    type T = Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.from(start, None)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.from(start, Some(length))
    }
}
