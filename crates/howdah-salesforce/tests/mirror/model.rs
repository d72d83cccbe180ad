//! Random histories of an org. After each update, the dataset equals it.
//!
//! `HOWDAH_SOAK=N` runs N seeds instead of a few, and `HOWDAH_SEED=N` replays one.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use howdah_faults::{Fault as StoreFault, Flavour, World};
use howdah_formats::Format;
use howdah_salesforce::{Options, Outcome, Selection};
use howdah_salesforce_api::Types;
use howdah_sim::salesforce::{
    Effect, Fault, Field, Kind, Object, Org, Route, Row, Transaction, Value,
};

use crate::{
    lab::*,
    table::{assert_rows_equal, column, text},
};

const QUICK_SEEDS: u64 = 4;
const ROUNDS: usize = 14;
const KINDS: [Kind; 7] = [
    Kind::Text,
    Kind::Int,
    Kind::Long,
    Kind::Double,
    Kind::Date,
    Kind::DateTime,
    Kind::Boolean,
];

struct Model {
    lab: Lab,
    rng: Rng,
    has_log: bool,
    open: Vec<Transaction>,
    custom_fields: Vec<String>,
    hidden: BTreeSet<String>,
    unshared: Vec<String>,
    /// Something changed that only a sweep can find.
    owes_sweep: bool,
    /// The dataset after the last update.
    last: BTreeMap<String, Row>,
}

impl Model {
    fn new(seed: u64, format: Format) -> Self {
        let mut rng = Rng::with_seed(seed);
        let object = Object::standard(THING)
            .all_kinds()
            .field("IsArchived", Kind::Boolean);
        let object = object.with(Field::new("Age__c", Kind::Double).formula());
        let shape = rng.u8(..6);
        let object = match shape {
            0 => object.not_replicateable(),
            1 => object.no_recycle_bin(),
            2 => object.no_bulk(),
            _ => object,
        };
        let mut org = Org::demo(seed);
        org.define(object).unwrap();
        org.settings.bulk_chunk_rows = 23;
        org.settings.rest_page_rows = 17;
        let mut lab = Lab::of(org);
        lab.world = World::new(&[if rng.bool() {
            Flavour::Disk
        } else {
            Flavour::Bucket
        }]);
        lab.memory = rng.bool().then_some(120_000);
        lab.threads = rng.usize(1..=2);
        lab.options = Options {
            format: Some(format),
            types: Some(if rng.bool() {
                Types::Text
            } else {
                Types::Logical
            }),
            file_size: Some(rng.u64(8_000..40_000)),
            history: Some(rng.bool()),
            overlap: jiff::SignedDuration::from_mins(rng.i64(0..3)),
            ..Options::default()
        };
        lab.seed(THING, rng.usize(0..90));
        let custom_fields = ["Int__c", "Text__c", "Date__c", "Double__c"]
            .map(String::from)
            .to_vec();
        Self {
            lab,
            rng,
            has_log: shape != 0,
            open: Vec::new(),
            custom_fields,
            hidden: BTreeSet::new(),
            unshared: Vec::new(),
            owes_sweep: false,
            last: BTreeMap::new(),
        }
    }

    fn change_a_row(&mut self, org: &mut Org) -> howdah_sim::Result<()> {
        let mut pick = |ids: Vec<String>| {
            let free: Vec<String> = ids
                .into_iter()
                .filter(|id| !org.is_locked(THING, id))
                .collect();
            self.rng.choice(free)
        };
        let (live, binned) = (pick(org.ids(THING)?), pick(org.deleted_ids(THING)?));
        match (self.rng.u8(..14), live, binned) {
            (0..=4, Some(id), _) => org.edit(THING, &id),
            (5 | 6, Some(id), _) => org.delete(THING, &id),
            (7 | 8, _, Some(id)) => org.undelete(THING, &id),
            (9, Some(id), _) if self.has_log => org.hard_delete(THING, &id, true),
            (10, _, Some(id)) if self.has_log => org.purge(THING, &id),
            _ => org.generate(THING, self.rng.usize(1..4)).map(drop),
        }
    }

    fn change_silently(&mut self, org: &mut Org) -> howdah_sim::Result<()> {
        self.owes_sweep = true;
        let free = org
            .ids(THING)?
            .into_iter()
            .filter(|id| !org.is_locked(THING, id));
        match (self.rng.u8(..5), self.rng.choice(free.collect::<Vec<_>>())) {
            (0, Some(id)) => org.hard_delete(THING, &id, false),
            (1, Some(id)) => org.archive(THING, &id),
            (2, Some(id)) => {
                self.unshared.push(id.clone());
                org.set_shared(THING, &id, false)
            }
            (3, _) => self
                .unshared
                .drain(..)
                .try_for_each(|id| org.set_shared(THING, &id, true)),
            _ => org.recalculate(THING),
        }
    }

    fn drift(&mut self, org: &mut Org) -> howdah_sim::Result<()> {
        let kind = KINDS[self.rng.usize(..KINDS.len())];
        let field = self.rng.choice(self.custom_fields.clone());
        match (self.rng.u8(..5), field) {
            (0 | 1, Some(field)) => {
                let hide = self.hidden.insert(field.clone()) || !self.hidden.remove(&field);
                org.set_field_hidden(THING, &field, hide)
            }
            (2, Some(field)) if !self.hidden.contains(&field) => {
                // A change and its reversal between two runs leave no trace in `describe`.
                self.custom_fields.retain(|other| *other != field);
                org.retype_field(THING, &field, kind)
            }
            (3, Some(field)) => {
                self.custom_fields.retain(|other| *other != field);
                org.remove_field(THING, &field)
            }
            _ => {
                let name = format!("New{}__c", self.rng.u32(..));
                self.custom_fields.push(name.clone());
                org.add_field(THING, Field::new(&name, kind), self.rng.bool())
            }
        }
    }

    fn live_a_while(&mut self, org: &mut Org) -> howdah_sim::Result<()> {
        for _ in 0..self.rng.usize(..12) {
            match self.rng.u8(..40) {
                0..=21 => self.change_a_row(org)?,
                22..=25 => {
                    let transaction = org.begin();
                    org.within(transaction, |org| self.change_a_row(org))?;
                    self.open.push(transaction);
                }
                26..=29 if !self.open.is_empty() => org.commit(self.open.remove(0))?,
                30 | 31 => self.change_silently(org)?,
                32 | 33 => self.drift(org)?,
                34 if self.has_log && self.rng.bool() => org.purge_delete_log(THING)?,
                35 if self.rng.u8(..3) == 0 => org.advance(self.rng.i64(DAY..45 * DAY)),
                36 => {
                    let free = org
                        .ids(THING)?
                        .into_iter()
                        .filter(|id| !org.is_locked(THING, id));
                    free.collect::<Vec<_>>()
                        .iter()
                        .try_for_each(|id| org.edit(THING, id))?;
                }
                _ => org.advance(self.rng.i64(0..1500)),
            }
        }
        Ok(())
    }

    fn disturb(&mut self, job: Job) {
        let sim = &self.lab.sim;
        match self.rng.u8(..8) {
            0 => sim.fail(Fault::on(Route::Any, Effect::ExpireSession).after(self.rng.usize(..5))),
            1 => sim.fail(Fault::on(Route::BulkResults, Effect::CutBody)),
            2 => sim.fail(Fault::on(Route::QueryMore, Effect::CutBody)),
            3..=5 => {
                let fault = StoreFault::ALL[self.rng.usize(..StoreFault::ALL.len())];
                let run = |context: &_| self.lab.run_in(context, job, &Selection::named(&[THING]));
                let _ = self
                    .lab
                    .world
                    .run_failing(self.rng.usize(..220), fault, run);
            }
            _ => {}
        }
    }

    fn round(&mut self, job: Job) {
        let mut org = std::mem::replace(&mut *self.lab.sim.org(), Org::new(0));
        self.live_a_while(&mut org).unwrap();
        if self.owes_sweep {
            org.advance(DAY);
        }
        *self.lab.sim.org() = org;
        self.disturb(job);
        let report = self.lab.ok(job, THING);
        self.lab.sim.clear_faults();
        self.owes_sweep = false;

        let rows = self.lab.rows(THING);
        assert_rows_equal(&rows, &self.lab.change(|org| org.rows(THING)), &[]);
        assert_eq!(report.rows, rows.len() as u64);
        assert!(report.watermark.unwrap().as_second() <= self.lab.sim.org().covered_until());
        self.check_nothing_is_lost(rows);
        match self.rng.u8(..8) {
            0 => assert_eq!(self.lab.ok(Job::Update, THING).files_written, 0),
            1 => assert_eq!(self.lab.ok(Job::Verify, THING).outcome, Outcome::Matches),
            2 => drop(self.lab.ok(Job::Compact, THING)),
            _ => {}
        }
    }

    fn check_nothing_is_lost(&mut self, rows: Vec<Row>) {
        let now: BTreeMap<String, Row> = rows
            .into_iter()
            .map(|row| (text(&row, "Id"), row))
            .collect();
        let history = self.lab.history(THING);
        let deleted = history
            .iter()
            .filter(|row| text(row, "howdah_change") == "deleted");
        let deleted = column(&deleted.cloned().collect::<Vec<_>>(), "Id");
        let shown: Vec<String> = self
            .lab
            .sim
            .org()
            .object(THING)
            .unwrap()
            .fields()
            .map(|field| field.name.clone())
            .collect();
        for (id, before) in &self.last {
            let Some(after) = now.get(id) else {
                assert!(deleted.contains(id), "{id} is gone, and not in the history");
                continue;
            };
            for (name, value) in before.iter().filter(|(name, _)| !shown.contains(name)) {
                assert_eq!(
                    after.get(name).unwrap_or(&Value::Null),
                    value,
                    "the hidden {name} of {id}"
                );
            }
        }
        self.last = now;
    }
}

fn run_seeds(format: Format) {
    let variable = |name| {
        std::env::var(name)
            .ok()
            .map(|value| value.parse::<u64>().unwrap())
    };
    let seeds = match variable("HOWDAH_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..variable("HOWDAH_SOAK").unwrap_or(QUICK_SEEDS),
    };
    for seed in seeds {
        println!("HOWDAH_SEED={seed}");
        let mut model = Model::new(2 * seed + u64::from(format == Format::Parquet), format);
        model.round(Job::Init);
        (0..ROUNDS).for_each(|_| model.round(Job::Update));
    }
}

#[test]
fn an_avro_dataset_equals_the_org_after_every_update() {
    run_seeds(Format::Avro);
}

#[test]
fn a_parquet_dataset_equals_the_org_after_every_update() {
    run_seeds(Format::Parquet);
}
