//! Runs a stand-in, or tells a running one what to do.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use howdah_sim::salesforce::{Org, Pages, Sim};
use howdah_sim::{Error, Result, bigquery};
use serde_json::{Map, Value as Json, json};

const GENERATED_AGE_SECONDS: i64 = 90 * 86_400;

/// Stand-ins for services that tests cannot reach
#[derive(Parser)]
#[command(version)]
enum Service {
    /// A Salesforce org
    Salesforce {
        /// The running stand-in, for the commands that change or show it
        #[arg(long, global = true, env = "HOWDAH_SIM_URL")]
        url: Option<String>,
        #[command(subcommand)]
        verb: Verb,
    },
    /// BigQuery's tables, insertAll and Storage Write API
    Bigquery {
        /// The running stand-in, for the commands that change or show it
        #[arg(long, global = true, env = "HOWDAH_SIM_URL")]
        url: Option<String>,
        #[command(subcommand)]
        verb: BigQueryVerb,
    },
}

#[derive(Subcommand)]
enum BigQueryVerb {
    /// Serve REST and gRPC on one loopback port, and print its URL
    Serve {
        /// 0 picks a free port
        #[arg(long, default_value_t = 0)]
        port: u16,
        /// Require a login, and write a service account's key for it here
        #[arg(long, value_name = "FILE")]
        key_file: Option<PathBuf>,
    },
    /// Make PROJECT.DATASET.TABLE, and its dataset, with columns such as id:INTEGER,name:STRING
    Create { table: String, columns: String },
    /// Print a table's rows as JSON lines
    Rows { table: String },
    /// Send any command of the control API
    Control { json: String },
}

#[derive(Subcommand)]
enum Verb {
    /// Serve an org on the loopback interface, and print its URL
    Serve(Serve),
    /// Render the Bulk pages of the benchmark object, Bench__c
    Render {
        #[arg(long)]
        rows: u64,
        #[arg(long, default_value_t = 1)]
        seed: u64,
        #[arg(long, default_value_t = 100_000)]
        page_rows: u64,
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Insert rows, and print their Ids
    Generate { object: String, count: usize },
    /// Edit scattered rows, and print their Ids
    Edit { object: String, count: usize },
    /// Delete scattered rows, and print their Ids
    Delete { object: String, count: usize },
    /// Set fields of one row
    Set {
        object: String,
        id: String,
        #[arg(value_name = "FIELD=VALUE", value_parser = assignment, required = true)]
        values: Vec<(String, Json)>,
    },
    /// Print an object's true rows as JSON lines
    Rows { object: String },
    /// Move the org's clock forward
    Advance { seconds: i32 },
    /// Forget every change to an object's rows
    Reset { object: String },
    /// Print the request log as JSON lines
    Requests,
    /// Send any command of the control API
    Control { json: String },
}

#[derive(Args)]
struct Serve {
    /// 0 picks a free port
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Decides the org's Id and every generated value
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// An Enterprise WSDL. With no --wsdl, --describe or --pages, the org is the demo org
    #[arg(long, value_name = "FILE")]
    wsdl: Vec<PathBuf>,
    /// An object's describe, as JSON
    #[arg(long, value_name = "FILE")]
    describe: Vec<PathBuf>,
    /// A folder that `render` wrote
    #[arg(long, value_name = "DIR")]
    pages: Option<PathBuf>,
    /// Rows to generate in each object, stamped over the past 90 days
    #[arg(long, default_value_t = 0)]
    rows: usize,
    /// Added to every reply
    #[arg(long, default_value_t = 0)]
    latency_ms: u64,
}

fn assignment(text: &str) -> Result<(String, Json), &'static str> {
    let (field, value) = text.split_once('=').ok_or("write it as FIELD=VALUE")?;
    Ok((field.to_owned(), value.into()))
}

fn main() -> ExitCode {
    let outcome = match Service::parse() {
        Service::Salesforce { url, verb } => salesforce(url, verb),
        Service::Bigquery { url, verb } => bigquery(url, verb),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("howdah-sim: {error}");
            ExitCode::FAILURE
        }
    }
}

fn bigquery(url: Option<String>, verb: BigQueryVerb) -> Result<()> {
    let command = match verb {
        BigQueryVerb::Serve { port, key_file } => {
            let sim = bigquery::Sim::start_on(port, key_file.is_some())?;
            if let Some(path) = key_file {
                std::fs::write(&path, sim.key()).map_err(Error::context(path.display()))?;
            }
            stay_at(sim.url())
        }
        BigQueryVerb::Create { table, columns } => {
            json!({"op": "create", "table": table, "columns": columns})
        }
        BigQueryVerb::Rows { table } => json!({"op": "rows", "table": table}),
        BigQueryVerb::Control { json } => json.parse().map_err(Error::context("not JSON"))?,
    };
    control(url, &command)
}

fn salesforce(url: Option<String>, verb: Verb) -> Result<()> {
    let counted = |op, object, count| json!({"op": op, "object": object, "count": count});
    let command = match verb {
        Verb::Serve(options) => return serve(&options),
        Verb::Render {
            rows,
            seed,
            page_rows,
            out,
        } => {
            return Pages::render(&out, seed, rows, page_rows).map(drop);
        }
        Verb::Generate { object, count } => counted("generate", object, count),
        Verb::Edit { object, count } => counted("edit", object, count),
        Verb::Delete { object, count } => counted("delete", object, count),
        Verb::Set { object, id, values } => {
            json!({"op": "set", "object": object, "id": id, "values": Map::from_iter(values)})
        }
        Verb::Rows { object } => json!({"op": "rows", "object": object}),
        Verb::Advance { seconds } => json!({"op": "advance", "seconds": seconds}),
        Verb::Reset { object } => json!({"op": "reset", "object": object}),
        Verb::Requests => json!({"op": "requests"}),
        Verb::Control { json } => json.parse().map_err(Error::context("not JSON"))?,
    };
    control(url, &command)
}

fn control(url: Option<String>, command: &Json) -> Result<()> {
    let url = url.ok_or_else(|| Error::new("give the running stand-in's URL with --url"))?;
    print(send(&url, command)?);
    Ok(())
}

fn serve(options: &Serve) -> Result<()> {
    let is_demo = options.wsdl.is_empty() && options.describe.is_empty() && options.pages.is_none();
    let mut org = if is_demo {
        Org::demo(options.seed)
    } else {
        Org::new(options.seed)
    };
    for path in &options.wsdl {
        load(path, |text| org.load_wsdl(text))?;
    }
    for path in &options.describe {
        load(path, |text| org.load_describe(text))?;
    }
    for object in org.object_names() {
        org.generate_aged(&object, options.rows, GENERATED_AGE_SECONDS)?;
    }
    if let Some(folder) = &options.pages {
        org.load_pages(Pages::open(folder)?);
    }
    org.settings.latency = Duration::from_millis(options.latency_ms);
    let sim = Sim::start_on(org, options.port)?;
    stay_at(sim.url())
}

fn stay_at(url: &str) -> ! {
    println!("{url}");
    loop {
        std::thread::park();
    }
}

fn load(path: &Path, define: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let text = std::fs::read_to_string(path).map_err(Error::context(path.display()))?;
    define(text.trim_start_matches('\u{feff}')).map_err(Error::context(path.display()))
}

fn send(url: &str, command: &Json) -> Result<Json> {
    let exchange = || {
        let client = reqwest::blocking::Client::builder()
            .no_proxy()
            .tls_built_in_root_certs(false)
            .timeout(None)
            .build()?;
        let reply = client.post(format!("{url}/sim")).json(command).send()?;
        reqwest::Result::Ok((reply.status().is_success(), reply.text()?))
    };
    match exchange().map_err(Error::context(format!("no stand-in answers at {url}")))? {
        (true, text) => text.parse().map_err(Error::context("unreadable reply")),
        (false, text) => Err(Error::new(text)),
    }
}

/// One line for each item of a list. It stops quietly at a closed pipe.
fn print(result: Json) {
    let items = match result {
        Json::Null => Vec::new(),
        Json::Array(items) => items,
        other => vec![other],
    };
    let mut out = std::io::stdout().lock();
    let _ = items.iter().try_for_each(|item| match item {
        Json::String(text) => writeln!(out, "{text}"),
        other => writeln!(out, "{other}"),
    });
}
