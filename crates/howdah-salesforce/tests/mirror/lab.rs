//! An org, a lake, and short ways to run jobs between them.

use howdah_core::{Error, Result, Retry};
use howdah_faults::{Flavour, World};
use howdah_formats::{Format, WriteOptions, Writer, avro};
use howdah_job::Context;
use howdah_salesforce::{
    self as salesforce, Check, Lake, ObjectReport, Options, Report, Selection, StateFile,
};
use howdah_salesforce_api::{Client, Config, Credentials, Filter, ReadRequest, Types, Wsdl};
use howdah_sim::salesforce::{
    CLIENT_ID, CLIENT_SECRET, DEMO_WSDL, Field, Kind, Object, Org, Row, Sim,
};
use howdah_store::{Location, runs};

use crate::table::{assert_rows_equal, file_names, select_all};

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;
pub const START: i64 = 1_790_000_000;
pub const BASE: &str = "mem://a/lake";
pub const STATE: &str = "mem://a/home/.sf2hadoop/state";
pub const THING: &str = "Thing__c";
pub const FORMATS: [Format; 2] = [Format::Avro, Format::Parquet];

pub struct Lab {
    pub sim: Sim,
    pub org: salesforce::Org,
    pub world: World,
    pub options: Options,
    /// The whole memory budget, to force spills.
    pub memory: Option<u64>,
    pub threads: usize,
    pub dry_run: bool,
    pub notes: parking_lot::Mutex<Vec<String>>,
}

pub fn thing(name: &str) -> Object {
    let object = Object::standard(name)
        .field("Name", Kind::Text)
        .field("Size__c", Kind::Int);
    object.with(Field::new("Age__c", Kind::Double).formula())
}

/// Reads of more than fifty rows use Bulk.
pub fn login(sim: &Sim) -> Client {
    let credentials = Credentials::ClientCredentials {
        client_id: CLIENT_ID.into(),
        client_secret: CLIENT_SECRET.into(),
    };
    let config = Config {
        retry: Retry::immediate(4),
        bulk_threshold: 50,
        ..Config::new(sim.url(), credentials)
    };
    Client::login(config).unwrap()
}

pub fn lake(context: &Context) -> Lake {
    let at = |uri| context.stores.resolve(uri).unwrap();
    Lake {
        hive: None,
        base: at(BASE),
        state: StateFile::new(at(STATE)),
    }
}

pub fn succeeded(report: Result<Report>) -> Result<()> {
    report?.failure().map_or(Ok(()), Err)
}

#[derive(Clone, Copy, Debug)]
pub enum Job {
    Init,
    Update,
    Compact,
    Verify,
    Repair,
}

impl Lab {
    /// The demo org and [`THING`], with the clock stopped.
    pub fn new() -> Self {
        let mut org = Org::demo(7);
        org.define(thing(THING)).unwrap();
        Self::of(org)
    }

    pub fn of(mut org: Org) -> Self {
        org.set_time(START);
        org.settings.api_max = 10_000_000;
        org.settings.bulk_jobs_max = 1_000_000;
        let sim = Sim::start(org).unwrap();
        Self {
            org: salesforce::Org::new(login(&sim), None),
            sim,
            world: World::new(&[Flavour::Disk]),
            options: Options::default(),
            memory: None,
            threads: 1,
            dry_run: false,
            notes: Default::default(),
        }
    }

    /// A dataset of `rows` things that were last changed long before its import.
    pub fn with_things(rows: usize, options: Options) -> (Self, Vec<String>) {
        let lab = Self {
            options,
            ..Self::new()
        };
        let ids = lab.seed(THING, rows);
        lab.ok(Job::Init, THING);
        (lab, ids)
    }

    pub fn use_wsdl(&mut self, text: &str) {
        self.org = salesforce::Org::new(login(&self.sim), Some(Wsdl::parse(text).unwrap()));
    }

    pub fn seed(&self, object: &str, rows: usize) -> Vec<String> {
        let mut org = self.sim.org();
        let ids = org.generate_aged(object, rows, 30 * DAY).unwrap();
        org.advance(HOUR);
        ids
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Org) -> howdah_sim::Result<T>) -> T {
        change(&mut self.sim.org()).unwrap()
    }

    pub fn advance(&self, seconds: i64) {
        self.sim.org().advance(seconds);
    }

    pub fn run_in(&self, context: &Context, job: Job, objects: &Selection) -> Result<Report> {
        let context = self
            .memory
            .map_or(context.clone(), |bytes| context.with_memory(bytes));
        let context = &Context {
            threads: self.threads,
            dry_run: self.dry_run,
            ..context
        };
        let (org, lake, options) = (&self.org, &lake(context), &self.options);
        let report = match job {
            Job::Init => salesforce::init(context, org, lake, objects, options),
            Job::Update => salesforce::update(context, org, lake, objects, options),
            Job::Compact => salesforce::compact(context, lake, objects, options),
            Job::Verify => salesforce::verify(context, org, lake, objects, options, Check::Only),
            Job::Repair => {
                salesforce::verify(context, org, lake, objects, options, Check::AndRepair)
            }
        };
        *self.notes.lock() = context.progress.notes();
        report
    }

    pub fn run(&self, job: Job, objects: &[&str]) -> Result<Report> {
        self.run_in(&self.world.context(), job, &Selection::named(objects))
    }

    #[track_caller]
    pub fn ok(&self, job: Job, object: &str) -> ObjectReport {
        let mut report = self.run(job, &[object]).unwrap();
        assert_eq!(report.failure(), None);
        report.objects.remove(0)
    }

    #[track_caller]
    pub fn fails(&self, job: Job, object: &str, saying: &str) -> Error {
        let error = succeeded(self.run(job, &[object])).unwrap_err();
        assert!(error.to_string().contains(saying), "{error}");
        error
    }

    /// What the last run told the user.
    pub fn notes(&self) -> String {
        self.notes.lock().join("\n")
    }

    pub fn folder(&self, object: &str) -> Location {
        self.world.at(BASE).join(object.to_lowercase())
    }

    pub fn files(&self, object: &str) -> Vec<String> {
        file_names(&self.folder(object))
    }

    pub fn rows(&self, object: &str) -> Vec<Row> {
        select_all(&self.folder(object))
    }

    pub fn history(&self, object: &str) -> Vec<Row> {
        self.rows(&format!("{object}_history"))
    }

    pub fn state_file(&self) -> String {
        String::from_utf8(self.world.at(STATE).read().unwrap()).unwrap()
    }

    #[track_caller]
    pub fn assert_mirrors(&self, object: &str) {
        assert_rows_equal(
            &self.rows(object),
            &self.change(|org| org.rows(object)),
            &[],
        );
    }

    #[track_caller]
    pub fn update_and_check(&self, object: &str) -> ObjectReport {
        let report = self.ok(Job::Update, object);
        self.assert_mirrors(object);
        report
    }

    pub fn undo_last(&self, object: &str) {
        let (context, root) = (self.world.context(), self.folder(object));
        let last = runs::history(&root).unwrap().pop().unwrap().run;
        runs::undo(
            &context.stores,
            &root,
            &last,
            &context.run,
            &context.lock_options,
        )
        .unwrap();
    }

    /// Writes a file as salesforce2hadoop would, of every row or only some, and returns its name.
    pub fn old_tool_imports(&self, object: &str, ids: Option<&[String]>) -> String {
        let client = login(&self.sim);
        let declared = Wsdl::parse(DEMO_WSDL)
            .unwrap()
            .object(object)
            .unwrap()
            .schema(Types::Text);
        let (folder, json) = (
            self.folder(object),
            avro::schema_to_json(&declared).unwrap(),
        );
        for path in [".metadata/schema.avsc", ".metadata/schemas/1.avsc"] {
            folder.join(path).put_if_absent(json.as_bytes()).unwrap();
        }
        let descriptor = b"#Dataset descriptor\nversion=1\nformat=avro\ncompressionType=snappy\n";
        folder
            .join(".metadata/descriptor.properties")
            .put(descriptor)
            .unwrap();

        let request = ReadRequest {
            filter: Filter {
                ids: ids.map(<[String]>::to_vec),
                ..Filter::default()
            },
            ..ReadRequest::new(&client.describe(object).unwrap(), declared.into())
        };
        let mut writer = Writer::new(
            Vec::new(),
            request.schema.clone(),
            &WriteOptions::new(Format::Avro),
        )
        .unwrap();
        for batch in client
            .read(request)
            .unwrap()
            .splits(1)
            .into_iter()
            .flatten()
        {
            writer.write(&batch.unwrap()).unwrap();
        }
        let name = format!("{}.avro", uuid::Uuid::new_v4());
        folder
            .join(&name)
            .put(&writer.finish().unwrap().out)
            .unwrap();
        let line = format!(
            "{object},{}",
            client.server_time().strftime("%Y-%m-%dT%H:%M:%S.412+00:00")
        );
        self.world.at(STATE).put(line.as_bytes()).unwrap();
        name
    }
}
