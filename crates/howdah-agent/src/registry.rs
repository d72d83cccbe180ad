//! The component types that a configuration may name.

use std::sync::Arc;

use howdah_core::{Error, Result, did_you_mean};

use crate::{
    Interceptor, RowFactory, Settings, Sink, Source, channel::ChannelSpec, interceptors, sinks,
    sources,
};

/// Maps each `type` to the function that builds it. The default holds the built-in ones.
///
/// A factory reads its [`Settings`] and does nothing else, since `--check` calls it too. Names
/// match in any case, and a later entry wins over an earlier one.
#[derive(Clone)]
pub struct Registry {
    pub(crate) channels: Catalogue<ChannelSpec>,
    pub(crate) sources: Catalogue<Box<dyn Source>>,
    pub(crate) sinks: Catalogue<Box<dyn Sink>>,
    pub(crate) interceptors: Catalogue<Box<dyn Interceptor>>,
    pub(crate) row_factories: Catalogue<Box<dyn RowFactory>>,
}

impl Default for Registry {
    fn default() -> Self {
        let mut registry = Self {
            channels: Catalogue::new("channel"),
            sources: Catalogue::new("source"),
            sinks: Catalogue::new("sink"),
            interceptors: Catalogue::new("interceptor"),
            row_factories: Catalogue::new("row factory"),
        };
        let memory = ["memory", "org.apache.flume.channel.MemoryChannel"];
        let file = ["file", "org.apache.flume.channel.file.FileChannel"];
        registry
            .channels
            .add(&memory, |it| Ok(ChannelSpec::memory(it)));
        registry.channels.add(&file, |it| Ok(ChannelSpec::file(it)));
        sources::register(&mut registry);
        sinks::register(&mut registry);
        interceptors::register(&mut registry);
        registry
    }
}

impl Registry {
    pub fn source(
        &mut self,
        names: &[&str],
        factory: impl Fn(&Settings) -> Result<Box<dyn Source>> + Send + Sync + 'static,
    ) {
        self.sources.add(names, factory);
    }

    pub fn sink(
        &mut self,
        names: &[&str],
        factory: impl Fn(&Settings) -> Result<Box<dyn Sink>> + Send + Sync + 'static,
    ) {
        self.sinks.add(names, factory);
    }

    pub fn interceptor(
        &mut self,
        names: &[&str],
        factory: impl Fn(&Settings) -> Result<Box<dyn Interceptor>> + Send + Sync + 'static,
    ) {
        self.interceptors.add(names, factory);
    }

    /// Adds a value for the BigQuery sink's `rowFactory`. It gets the keys below that one.
    pub fn row_factory(
        &mut self,
        names: &[&str],
        factory: impl Fn(&Settings) -> Result<Box<dyn RowFactory>> + Send + Sync + 'static,
    ) {
        self.row_factories.add(names, factory);
    }
}

type Factory<T> = Arc<dyn Fn(&Settings) -> Result<T> + Send + Sync>;

pub(crate) struct Catalogue<T> {
    noun: &'static str,
    entries: Vec<(Vec<String>, Factory<T>)>,
}

impl<T> Clone for Catalogue<T> {
    fn clone(&self) -> Self {
        Self {
            noun: self.noun,
            entries: self.entries.clone(),
        }
    }
}

impl<T> Catalogue<T> {
    fn new(noun: &'static str) -> Self {
        Self {
            noun,
            entries: Vec::new(),
        }
    }

    fn add(
        &mut self,
        names: &[&str],
        factory: impl Fn(&Settings) -> Result<T> + Send + Sync + 'static,
    ) {
        let names = names.iter().map(|name| (*name).to_owned()).collect();
        self.entries.push((names, Arc::new(factory)));
    }

    /// The component and the first name of its type, or `None` with the reason recorded.
    pub fn build(&self, settings: &Settings) -> Option<(String, T)> {
        let built = settings.accept("type", self.make(settings.kind(), settings));
        if built.is_none() && !settings.kind().is_empty() {
            // Nobody can tell which of its keys are right.
            settings.ignore_all();
        }
        built
    }

    pub fn make(&self, kind: &str, settings: &Settings) -> Result<(String, T)> {
        let is_named = |names: &[String]| names.iter().any(|it| it.eq_ignore_ascii_case(kind));
        match self.entries.iter().rfind(|(names, _)| is_named(names)) {
            Some((names, factory)) => Ok((names[0].clone(), factory(settings)?)),
            None => Err(Error::usage(self.explain_absence(kind))),
        }
    }

    fn explain_absence(&self, kind: &str) -> String {
        let short = || {
            self.entries
                .iter()
                .filter_map(|(names, _)| names.first())
                .map(String::as_str)
        };
        let noun = self.noun;
        match did_you_mean(kind, short()) {
            _ if kind.is_empty() => "is required".to_owned(),
            Some(near) => format!("howdah has no {noun} `{kind}`. Did you mean `{near}`?"),
            None => format!(
                "howdah has no {noun} `{kind}`. It has {}",
                short().collect::<Vec<_>>().join(", ")
            ),
        }
    }
}
