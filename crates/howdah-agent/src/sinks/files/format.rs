//! Events to bytes. A file is a head and then runs of events, and is valid after any run.

use std::io::{self, Write};

use super::{codec::Codec, sequence};
use crate::{
    Batch, Settings,
    avro::{put_bytes, put_long},
    rpc::EVENT_FIELDS,
    sinks::describe_headers,
};

/// Where a reader of a SequenceFile or an Avro file can start.
pub(super) type Marker = [u8; 16];

#[derive(Clone, Copy, Debug)]
pub(super) enum Format {
    /// `DataStream`, or with a codec `CompressedStream`.
    Stream(Serializer, Option<Codec>),
    Sequence {
        as_text: bool,
        codec: Option<Codec>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Serializer {
    Text { headers: bool, newline: bool },
    Avro(AvroCodec),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum AvroCodec {
    Null,
    Deflate,
    Snappy,
}

impl Serializer {
    pub fn configure(settings: &Settings) -> Self {
        let (text, with_headers, avro) = (Some(Some(false)), Some(Some(true)), Some(None));
        let kinds = [
            ("text", text),
            ("header_and_text", with_headers),
            ("avro_event", avro),
            (
                "org.apache.flume.serialization.BodyTextEventSerializer$Builder",
                text,
            ),
            (
                "org.apache.flume.serialization.HeaderAndBodyTextEventSerializer$Builder",
                with_headers,
            ),
            (
                "org.apache.flume.serialization.FlumeEventAvroEventSerializer$Builder",
                avro,
            ),
        ];
        let own = settings.under("serializer");
        let kind = settings.choice("serializer", None, &kinds);
        if kind.is_none() && settings.text("serializer").is_some() {
            own.ignore_all();
        }
        match kind.unwrap_or(Some(false)) {
            Some(headers) => Self::Text {
                headers,
                newline: own.flag("appendNewline", true),
            },
            None => {
                own.ignore(&["syncIntervalBytes"]);
                let codecs = [AvroCodec::Null, AvroCodec::Deflate, AvroCodec::Snappy];
                Self::Avro(own.choice(
                    "compressionCodec",
                    AvroCodec::Null,
                    &codecs.map(|it| (it.name(), it)),
                ))
            }
        }
    }

    fn encode(
        self,
        events: &Batch,
        marker: &Marker,
        is_first: bool,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        match self {
            Self::Text { headers, newline } => {
                for event in events.iter() {
                    if headers {
                        write!(out, "{} ", describe_headers(event))?;
                    }
                    out.extend(event.body());
                    out.extend(newline.then_some(b'\n'));
                }
            }
            Self::Avro(codec) => {
                if is_first {
                    let schema =
                        format!(r#"{{"type":"record","name":"Event","fields":{EVENT_FIELDS}}}"#);
                    out.extend(b"Obj\x01");
                    put_long(out, 2);
                    for text in ["avro.schema", &schema, "avro.codec", codec.name()] {
                        put_bytes(out, text.as_bytes());
                    }
                    out.push(0);
                    out.extend(marker);
                }
                // A batch already is a block of these records.
                put_long(out, events.len() as i64);
                put_bytes(out, &codec.compress(events.bytes())?);
                out.extend(marker);
            }
        }
        Ok(())
    }
}

impl AvroCodec {
    fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Deflate => "deflate",
            Self::Snappy => "snappy",
        }
    }

    fn compress(self, plain: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Null => Ok(plain.to_vec()),
            Self::Deflate => {
                let mut encoder =
                    flate2::write::DeflateEncoder::new(Vec::new(), Default::default());
                encoder.write_all(plain).and_then(|()| encoder.finish())
            }
            Self::Snappy => {
                let mut packed = snap::raw::Encoder::new().compress_vec(plain)?;
                packed.extend(crc32fast::hash(plain).to_be_bytes());
                Ok(packed)
            }
        }
    }
}

impl Format {
    pub fn codec(self) -> Option<Codec> {
        match self {
            Self::Stream(_, codec) | Self::Sequence { codec, .. } => codec,
        }
    }

    /// One run of events, after the file's head if it `is_first`.
    pub fn encode(self, events: &Batch, marker: &Marker, is_first: bool) -> io::Result<Vec<u8>> {
        let mut out = Vec::with_capacity(events.bytes().len());
        match self {
            Self::Stream(serializer, None) => {
                serializer.encode(events, marker, is_first, &mut out)?
            }
            Self::Stream(serializer, Some(codec)) => {
                codec.compress(
                    &Self::Stream(serializer, None).encode(events, marker, is_first)?,
                    &mut out,
                )?;
            }
            Self::Sequence { as_text, codec } => {
                if is_first {
                    sequence::put_head(&mut out, as_text, codec, marker);
                }
                sequence::put_run(&mut out, events, as_text, codec, marker)?;
            }
        }
        Ok(out)
    }
}
