//! The sink's keys.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use howdah_bigquery::{Client, Credentials, MAX_ROW_BYTES, Options, Schema};
use howdah_core::{Error, Result, ResultExt, read_text};
use serde_json::Value as Json;

use super::{OLD_CLASS, RowFactory, route::Route};
use crate::{Settings, letters};

/// BigQuery's limit for `insertAll`.
const MAX_REQUEST_ROWS: usize = 50_000;
const P12_KEY: &str = "serviceAccountPrivateKeyFromP12File";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Transport {
    InsertAll,
    Grpc,
}

pub(super) struct Config {
    pub client: Client,
    pub transport: Transport,
    pub route: Route,
    pub rows: Box<dyn RowFactory>,
    pub id_header: Option<String>,
    pub batch_size: usize,
    pub request_bytes: usize,
    pub max_in_flight: usize,
    pub max_tries: Option<u32>,
    pub longest_pause: Duration,
    pub creates_tables: bool,
    /// The columns of a new table, unless they are to be taken from its first rows.
    pub new_columns: Option<Json>,
    pub adds_columns: bool,
    pub ignores_unknown: bool,
    pub dead_letters: PathBuf,
    pub max_dead_percent: u64,
}

impl Config {
    pub fn read(settings: &Settings) -> Result<Self> {
        let (transport, batch_size, read_timeout) =
            match settings.kind().eq_ignore_ascii_case(OLD_CLASS) {
                true => (Transport::InsertAll, 100, 10_000),
                false => (Transport::Grpc, 500, 30_000),
            };
        let transports = [
            ("insertAll", Transport::InsertAll),
            ("grpc", Transport::Grpc),
        ];
        let transport = settings.choice("transport", transport, &transports);
        let id_header = settings.text("rowFactory.idHeader");
        if id_header.is_some() && transport == Transport::Grpc {
            settings.note(
                "rowFactory.idHeader",
                "only insertAll drops rows by their id",
            );
        }
        let creates_tables = settings.flag("createTables", false);
        let new_columns = settings.text("schemaFile").and_then(|path| {
            if !creates_tables {
                settings.warn("schemaFile", "has no effect without createTables = true");
            }
            settings.accept("schemaFile", read_columns(Path::new(&path)))
        });
        let folder = settings.text("deadLetterDir").map(PathBuf::from);
        let folder = folder.unwrap_or_else(|| settings.own_folder().join("dead-letters"));
        let max_tries = settings.number("maxTryCount", -1i32);
        Ok(Self {
            client: client(settings, read_timeout)?,
            transport,
            route: Route::read(settings),
            rows: super::factories::configure(settings),
            id_header,
            batch_size: settings
                .batch_size("batchSize", batch_size)
                .min(MAX_REQUEST_ROWS),
            request_bytes: settings.number_in("maxRequestBytes", 2 << 20, 1024..=MAX_ROW_BYTES),
            max_in_flight: settings.number_in("maxInFlight", 16, 1..=256),
            max_tries: (max_tries > 0).then_some(max_tries.unsigned_abs()),
            longest_pause: settings.millis("maxBackoffMs", 30_000),
            creates_tables,
            new_columns,
            adds_columns: settings.flag("addColumns", false),
            ignores_unknown: settings.flag("ignoreUnknownValues", false),
            dead_letters: letters::path(&folder, settings.name())?,
            max_dead_percent: settings.number_in("maxDeadLetterPercent", 5, 0..=100),
        })
    }

    /// The most events that the sink takes at once.
    pub fn round_size(&self) -> usize {
        self.batch_size.saturating_mul(self.max_in_flight)
    }
}

/// After a mistake this gives a stand-in, so that the other keys are still checked.
fn client(settings: &Settings, read_timeout: u64) -> Result<Client> {
    // To Google's Java client, 0 means no limit.
    let timeout = |key, default| Some(settings.millis(key, default)).filter(|it| !it.is_zero());
    let timeout = |key, default| timeout(key, default).unwrap_or(Duration::from_secs(86_400));
    let endpoint = settings.text("endpoint");
    let stand_in = || Options {
        credentials: Some(Credentials::anonymous()),
        ..Options::default()
    };
    let options = Options {
        credentials: credentials(settings, endpoint.as_deref()).or(stand_in().credentials),
        endpoint,
        grpc_endpoint: settings.text("grpcEndpoint"),
        connect_timeout: timeout("connectTimeoutMs", 10_000),
        read_timeout: timeout("readTimeoutMs", read_timeout),
    };
    settings
        .accept("endpoint", Client::new(&options))
        .map_or_else(|| Client::new(&stand_in()), Ok)
}

fn credentials(settings: &Settings, endpoint: Option<&str>) -> Option<Credentials> {
    let token_endpoint = settings.text("tokenEndpoint");
    let keys = ["credentialsFile", "serviceAccountId", P12_KEY];
    let (key, found) = match keys.map(|key| settings.text(key)) {
        [None, None, None] => (
            keys[0],
            Credentials::find(endpoint, |name| settings.global(name, name)),
        ),
        [Some(file), _, None] => (keys[0], Credentials::from_file(Path::new(&file))),
        [None, Some(account), Some(file)] => (
            P12_KEY,
            Credentials::from_p12(&account, Path::new(&file), token_endpoint.as_deref()),
        ),
        [None, Some(_), None] => (
            P12_KEY,
            Err(Error::usage("is required with serviceAccountId")),
        ),
        [None, None, Some(_)] => (keys[1], Err(Error::usage("is required with a P12 key"))),
        [Some(_), _, Some(_)] => (
            keys[0],
            Err(Error::usage("cannot be set together with a P12 key")),
        ),
    };
    settings.accept(key, found)
}

/// Reads what `bq show --schema` prints, or a whole table's description.
fn read_columns(path: &Path) -> Result<Json> {
    let json: Json = read_text(path)?
        .parse()
        .map_err(Error::usage)
        .context(path.display())?;
    let columns = ["/schema/fields", "/fields"]
        .iter()
        .find_map(|at| json.pointer(at))
        .unwrap_or(&json);
    Schema::from_json(columns).context(path.display())?;
    Ok(columns.clone())
}
