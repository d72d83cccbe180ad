//! The built-in sources.

mod avro;
mod exec;
mod http;
mod lines;
mod netcat;
mod positions;
mod spooldir;
mod syslog;
mod syslog_format;
mod taildir;

pub(crate) use lines::Charset;

use crate::{Registry, Settings, Source};

pub(crate) fn register(registry: &mut Registry) {
    type Build = fn(&Settings) -> Box<dyn Source>;
    let built_in: [(&str, &str, Build); 9] = [
        ("avro", "AvroSource", avro::configure),
        ("http", "http.HTTPSource", http::configure),
        ("taildir", "taildir.TaildirSource", taildir::configure),
        ("spooldir", "SpoolDirectorySource", spooldir::configure),
        ("netcat", "NetcatSource", netcat::configure),
        ("exec", "ExecSource", exec::configure),
        ("syslogtcp", "SyslogTcpSource", syslog::tcp),
        (
            "multiport_syslogtcp",
            "MultiportSyslogTCPSource",
            syslog::multiport,
        ),
        ("syslogudp", "SyslogUDPSource", syslog::udp),
    ];
    for (name, class, build) in built_in {
        let class = format!("org.apache.flume.source.{class}");
        registry.source(&[name, &class], move |settings| Ok(build(settings)));
    }
}

/// The name of a header that `flag` turns on, such as `fileHeader` with its `fileHeaderKey`.
fn optional_header(settings: &Settings, flag: &str, default: &str) -> Option<String> {
    let name = settings.text_or(&format!("{flag}Key"), default);
    settings.flag(flag, false).then_some(name)
}
