//! The `hdfs` and `file_roll` sinks: two configurations of one writer.

mod codec;
mod format;
mod naming;
mod output;
mod sequence;
mod sink;

use std::time::Duration;

use codec::Codec;
use format::{Format, Serializer};
use howdah_core::Result;
use howdah_store::Login;
use naming::Naming;
use sink::{FileSink, Layout, Rolling};

use crate::{Settings, Sink, java, template::Template};

pub(super) fn hdfs(sink: &Settings) -> Result<Box<dyn Sink>> {
    let settings = &sink.under("hdfs");
    settings.ignore(&[
        "callTimeout",
        "closeTries",
        "minBlockReplicas",
        "retryInterval",
        "rollTimerPoolSize",
        "threadsPoolSize",
        "txnEventMax",
        "useRawLocalFileSystem",
    ]);
    let login = login(settings);
    let format = hdfs_format(sink, settings);
    let name_part = |key, default: &str| {
        let part = settings.text_or(key, default);
        if part.contains('/') {
            settings.reject(key, "cannot hold a /");
        }
        part
    };
    let in_use_suffix = name_part("inUseSuffix", ".tmp");
    let naming = Naming::Numbered {
        suffix: name_part("fileSuffix", format.codec().map_or("", Codec::extension)),
        in_use_prefix: name_part("inUsePrefix", ""),
        in_use_suffix: if settings.flag("emptyInUseSuffix", false) {
            String::new()
        } else {
            in_use_suffix
        },
    };
    let folder = settings.required("path");
    let path = format!("{folder}/{}", settings.text_or("filePrefix", "FlumeData"));
    let path = settings.accept("path", Template::parse(&path, settings));
    let root = path.as_ref().and_then(|path| {
        let start = path.constant_start();
        let root = start
            .rfind('/')
            .map(|end| &start[..=end])
            .filter(|it| !it.ends_with("://"));
        let message = "must start with a fixed store and folder, so that no header can choose them";
        settings.accept("path", root.map(str::to_owned).ok_or(message))
    });
    let layout = Layout {
        root: root.unwrap_or_default(),
        on_default_fs: true,
        path,
        naming,
    };
    let rolling = Rolling {
        interval: seconds(settings, "rollInterval", 30),
        idle: seconds(settings, "idleTimeout", 0),
        events: settings.number("rollCount", 10),
        body_bytes: settings.number("rollSize", 1024),
    };
    let batch_size = settings.batch_size("batchSize", 100);
    let max_open = settings.number_in("maxOpenFiles", 5000, 1..=1 << 20);
    let sink = FileSink::new(layout, format, rolling, batch_size, max_open);
    Ok(Box::new(sink.with_login(login)))
}

fn hdfs_format(sink: &Settings, settings: &Settings) -> Format {
    let (codec, serializer) = (
        Codec::configure(settings, "codeC"),
        Serializer::configure(sink),
    );
    let as_text = settings.choice("writeFormat", false, &[("Writable", false), ("Text", true)]);
    let types = [
        ("SequenceFile", None),
        ("DataStream", Some(false)),
        ("CompressedStream", Some(true)),
    ];
    match settings.choice("fileType", None, &types) {
        None => Format::Sequence { as_text, codec },
        Some(compressed) => {
            if compressed
                && settings
                    .text("codeC")
                    .is_none_or(|it| it.eq_ignore_ascii_case("none"))
            {
                settings.reject("codeC", "is required for CompressedStream");
            } else if !compressed && codec.is_some() {
                settings.reject(
                    "codeC",
                    "needs the fileType CompressedStream or SequenceFile",
                );
            }
            Format::Stream(serializer, codec)
        }
    }
}

/// The sink's own login, if it has one.
fn login(settings: &Settings) -> Option<Login> {
    // The HDFS client takes the user to impersonate from the environment.
    let given = settings.global("", "HADOOP_PROXY_USER");
    if let Some(wanted) = settings
        .text("proxyUser")
        .filter(|it| given.as_deref() != Some(it))
    {
        settings.reject(
            "proxyUser",
            format_args!(
                "an agent impersonates one user. Start it with HADOOP_PROXY_USER={wanted}"
            ),
        );
    }
    let (principal, keytab) = (
        settings.text("kerberosPrincipal"),
        settings.text("kerberosKeytab"),
    );
    (principal.is_some() || keytab.is_some())
        .then(|| Login::new(principal.as_deref(), keytab.as_deref(), None))
}

pub(super) fn file_roll(sink: &Settings) -> Result<Box<dyn Sink>> {
    let settings = &sink.under("sink");
    let by_roll_time = settings.choice(
        "pathManager",
        false,
        &[("default", false), ("rolltime", true)],
    );
    let extension = settings.text("pathManager.extension");
    let layout = Layout {
        root: settings.required("directory"),
        on_default_fs: false,
        path: None,
        naming: Naming::Series {
            prefix: settings.text_or("pathManager.prefix", ""),
            extension: extension.map(|it| format!(".{it}")).unwrap_or_default(),
            roll_time: by_roll_time.then(|| java::default_zone(sink)),
            series: String::new(),
            index: 0,
        },
    };
    let format = Format::Stream(Serializer::configure(settings), None);
    let rolling = Rolling {
        interval: seconds(settings, "rollInterval", 30),
        ..Rolling::default()
    };
    let batch_size = settings.batch_size("batchSize", 100);
    Ok(Box::new(FileSink::new(
        layout, format, rolling, batch_size, 1,
    )))
}

fn seconds(settings: &Settings, key: &str, default: u64) -> Duration {
    Duration::from_secs(settings.number(key, default))
}
