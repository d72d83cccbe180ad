//! A run: lock some topics, reconcile their hours a batch at a time, and commit each topic's part.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use howdah_core::{Error, Progress, Result, parallel_map};
use howdah_job::{Context, Engine};
use howdah_store::Location;

use crate::{
    HourReport, Mode, Report, Settings, Status, TopicFailure,
    hour::Hour,
    hours::CamusHour,
    names::CamusName,
    pipeline::{Pipeline, Staged, Work},
    scratch::Scratch,
    session::Session,
    topic::{Cluster, Topic},
};

const TOPICS_AT_ONCE: usize = 16;
/// How many folders are listed, and their listings held, at once.
const FOLDERS_AT_ONCE: usize = 96;
/// A batch bounds the scratch space and the work that a crash costs. It has at least one hour.
const BATCH_BYTES: u64 = 1 << 30;
const BYTES_PER_SLOT: u64 = 128 << 20;
const BATCH_FILES: usize = 5000;

/// Fails if a cluster cannot be reached. Failures of topics and hours are in the report.
pub fn run(context: &Context, settings: &Settings) -> Result<Report> {
    let clusters = Cluster::open_all(context, settings)?;
    let roots = || clusters.iter().map(|cluster| &cluster.root);
    let folder =
        |hour: Option<&CamusHour>| hour.map(|hour| hour.folder.clone()).unwrap_or_default();
    let mut run = Run::new(
        context,
        settings,
        Report {
            mode: settings.mode,
            clusters: roots().map(Location::to_string).collect(),
            time_zone: settings.time_zone.clone(),
            first_hour: folder(settings.hours.first()),
            last_hour: folder(settings.hours.last()),
            hours: Vec::new(),
            empty_hours: 0,
            failed_topics: Vec::new(),
            held_bytes: 0,
        },
    );
    run.width = roots()
        .map(|root| root.capabilities().concurrency)
        .max()
        .unwrap_or(1);

    let found = parallel_map(run.width, &settings.topics, |topic| {
        Topic::find(&clusters, topic, settings.namespaces.as_deref())
    });
    let mut topics: Vec<Topic> = Vec::new();
    for (wanted, topic) in settings.topics.iter().zip(found) {
        match topic {
            // `a.b` and `a_b` are one folder.
            Ok(topic) if topics.iter().any(|earlier| earlier.roots == topic.roots) => {}
            Ok(topic) => topics.push(topic),
            Err(error) => run.fail_topic(&wanted.name, error),
        }
    }
    topics
        .chunks(TOPICS_AT_ONCE)
        .for_each(|topics| run.reconcile_topics(topics));

    let mut report = run.report;
    let position = |hour: &HourReport| topics.iter().position(|topic| topic.name == hour.topic);
    report
        .hours
        .sort_by_cached_key(|hour| (position(hour), hour.namespace.clone(), hour.hour.clone()));
    Ok(report)
}

struct Run<'a> {
    context: Context,
    settings: &'a Settings,
    /// `None` when tasks run in other processes, and so meet in a staging folder.
    scratch: Option<Location>,
    salt: u64,
    /// How many calls to the stores are worth having in flight.
    width: usize,
    report: Report,
}

impl<'a> Run<'a> {
    fn new(context: &Context, settings: &'a Settings, report: Report) -> Self {
        let mut context = context.clone();
        if context.dry_run {
            context.engine = Engine::Threads;
        }
        let scratch = context.engine.is_threads().then(|| {
            let share = context.memory.usable() / 3;
            context = context.with_memory(context.memory.usable() - share);
            let store = Arc::new(Scratch::new(share));
            context.stores.mount(store.clone());
            Location::new(store, "/")
        });
        Self {
            context,
            settings,
            scratch,
            salt: RandomState::new().hash_one(0),
            width: 1,
            report,
        }
    }

    fn fail_topic(&mut self, topic: &str, error: Error) {
        let topic = topic.to_owned();
        self.report
            .failed_topics
            .push(TopicFailure { topic, error });
    }

    fn reconcile_topics(&mut self, topics: &[Topic]) {
        let opened = parallel_map(self.width, topics, |topic| {
            Session::open(&self.context, topic, self.settings.mode)
        });
        let mut sessions = Vec::new();
        for (topic, session) in topics.iter().zip(opened) {
            match session {
                Ok(session) => sessions.push(session),
                Err(error) => self.fail_topic(&topic.name, error),
            }
        }
        let locked: Vec<&Topic> = sessions.iter().map(|session| session.topic).collect();
        let mut folders = self.settings.hours.iter().flat_map(|time| {
            locked.iter().enumerate().flat_map(move |(session, topic)| {
                let namespaces = topic.namespaces.iter();
                namespaces.map(move |name| (session, Hour::unlisted(topic, name.as_deref(), time)))
            })
        });
        loop {
            let live = folders
                .by_ref()
                .filter(|(session, _)| !sessions[*session].has_failed());
            let some: Vec<_> = live.take(FOLDERS_AT_ONCE).collect();
            if some.is_empty() {
                break;
            }
            let mut changed = self.list(&sessions, some).into_iter().peekable();
            while changed.peek().is_some() {
                let (mut bytes, mut files) = (0, 0);
                let most_bytes = BATCH_BYTES.max(BYTES_PER_SLOT * self.context.slots() as u64);
                let batch = std::iter::from_fn(|| {
                    let next = changed.next_if(|_| bytes < most_bytes && files < BATCH_FILES)?;
                    (bytes, files) = (bytes + next.1.bytes(), files + next.1.inputs.len());
                    Some(next)
                });
                self.reconcile_batch(&mut sessions, batch.collect());
            }
        }
        for (topic, held) in locked
            .iter()
            .zip(parallel_map(self.width, sessions, Session::close))
        {
            match held {
                Ok(bytes) => self.report.held_bytes += bytes,
                Err(error) => self.fail_topic(&topic.name, error),
            }
        }
    }

    /// Reports the hours that a listing settles, and returns the others.
    fn list<'t>(
        &mut self,
        sessions: &[Session<'t>],
        folders: Vec<(usize, Hour<'t>)>,
    ) -> Vec<(usize, Hour<'t>)> {
        let listed = parallel_map(self.width, &folders, |(session, unlisted)| {
            let mut hour = unlisted.list()?;
            let known = sessions[*session].known_events(&hour);
            if known.is_none() && !hour.inputs.is_empty() && self.settings.mode == Mode::Deduplicate
            {
                hour.add_files(true)?;
            }
            Ok((hour, known))
        });
        let mut changed = Vec::new();
        for ((session, unlisted), listed) in folders.iter().zip(listed) {
            match listed {
                Err(error) => self.report.hours.push(HourReport::failed(unlisted, error)),
                Ok((hour, _)) if hour.inputs.is_empty() => {
                    note_strangers(&self.context.progress, &hour);
                    self.report.empty_hours += 1;
                }
                Ok((hour, Some(events))) => self.report.hours.push(HourReport {
                    before: vec![events; hour.clusters()],
                    after: vec![events; hour.clusters()],
                    ..HourReport::new(&hour, Status::Unchanged)
                }),
                Ok((hour, None)) => {
                    note_strangers(&self.context.progress, &hour);
                    changed.push((*session, hour));
                }
            }
        }
        changed
    }

    fn reconcile_batch<'t>(&mut self, sessions: &mut [Session<'t>], batch: Vec<(usize, Hour<'t>)>) {
        let (owners, batch): (Vec<usize>, Vec<Work<'t>>) = (batch.into_iter())
            .filter(|(session, _)| !sessions[*session].has_failed())
            .filter_map(|(session, hour)| {
                let staging = sessions[session].staging();
                let scratch = self.scratch.as_ref().or(staging.first())?.join("scratch");
                Some((
                    session,
                    Work {
                        hour,
                        staging,
                        scratch,
                    },
                ))
            })
            .unzip();
        let pipeline = Pipeline {
            context: &self.context,
            mode: self.settings.mode,
            salt: self.salt,
            slots: self.context.slots() as u64,
        };
        let mut by_session: Vec<Vec<(&Hour<'t>, Result<Staged>)>> =
            sessions.iter().map(|_| Vec::new()).collect();
        for ((owner, work), staged) in owners.iter().zip(&batch).zip(pipeline.run(&batch)) {
            if by_session[*owner].is_empty() {
                // Only to free the space early: a staging folder goes when its lock ends.
                let _ = work.scratch.delete_tree();
            }
            by_session[*owner].push((&work.hour, staged));
        }
        let reports = parallel_map(
            self.width,
            sessions.iter_mut().zip(by_session),
            |(session, hours)| session.commit(hours, self.width),
        );
        self.report.hours.extend(reports.into_iter().flatten());
    }
}

/// Tells of what is in an hour's folder but is not Camus's.
fn note_strangers(progress: &Progress, hour: &Hour<'_>) {
    let note = |mut files: Vec<Location>, what: &str| match (files.len(), files.pop()) {
        (_, None) => {}
        (1, Some(file)) => progress.note(format!("{file}: {what}")),
        (count, Some(file)) => progress.note(format!("{file} and {} more: {what}", count - 1)),
    };
    note(
        hour.ignored.clone(),
        "left alone, as a folder or a file in progress",
    );
    let foreign = hour
        .inputs
        .iter()
        .filter(|input| CamusName::parse(&input.entry.name).is_none());
    note(
        foreign.map(|input| hour.location_of(input)).collect(),
        "not named as Camus names files, and read as events all the same",
    );
}
