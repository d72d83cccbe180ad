//! One agent's components, built and checked but not started.

use std::{collections::BTreeMap, rc::Rc};

use howdah_core::{Error, Result, did_you_mean};

use super::{Finding, Properties, Settings, Severity, settings::Book, unused};
use crate::{
    Interceptor, Registry, Sink, Source, channel::ChannelSpec, groups::Policy, selector::Selector,
};

/// What an agent would run, and what is wrong with it. Making one opens no connection and writes
/// nothing.
pub struct Plan {
    pub(crate) name: String,
    pub(crate) channels: BTreeMap<String, ChannelSpec>,
    pub(crate) sources: Vec<SourcePlan>,
    pub(crate) groups: Vec<GroupPlan>,
    pub(crate) properties: Properties,
    pub(crate) registry: Registry,
    findings: Vec<Finding>,
}

pub(crate) struct SourcePlan {
    pub name: String,
    pub source: Box<dyn Source>,
    pub interceptors: Vec<Box<dyn Interceptor>>,
    pub channels: Vec<String>,
    pub selector: Selector,
    /// A reload leaves the source running if this stays the same. `None` for a source with a
    /// keystore, which may have been renewed.
    pub fingerprint: Option<Vec<(String, String)>>,
}

/// Sinks that share a thread. One outside any group is a group of its own.
pub(crate) struct GroupPlan {
    pub policy: Policy,
    pub sinks: Vec<SinkPlan>,
}

pub(crate) struct SinkPlan {
    pub name: String,
    pub kind: String,
    pub channel: String,
    pub sink: Box<dyn Sink>,
}

impl Plan {
    pub fn new(properties: &Properties, agent: &str, registry: &Registry) -> Self {
        let book = Rc::new(Book {
            properties: properties.clone(),
            registry: registry.clone(),
            asked: Default::default(),
            findings: Default::default(),
        });
        let mut plan = Self {
            name: agent.to_owned(),
            channels: BTreeMap::new(),
            sources: Vec::new(),
            groups: Vec::new(),
            properties: properties.clone(),
            registry: registry.clone(),
            findings: Vec::new(),
        };
        let settings = Settings::of_agent(book.clone(), agent);
        if settings.words("channels").is_empty() {
            let message = match &properties.agents()[..] {
                [] => "is required".to_owned(),
                agents => format!("is required. The file's agents are: {}", agents.join(", ")),
            };
            settings.reject("channels", message);
        }
        plan.add_channels(&settings);
        plan.add_sources(&settings);
        plan.add_sinks(&settings);
        if !settings.words("configfilters").is_empty() {
            settings.under("configfilters").ignore_all();
            settings.reject(
                "configfilters",
                "howdah has no configuration filters. Use ${env:NAME}",
            );
        }
        unused::report(&book, agent);
        plan.findings = book.findings.take().into_iter().collect();
        plan
    }

    /// In the order of their lines.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Whether the agent may start.
    pub fn is_valid(&self) -> bool {
        self.require_valid().is_ok()
    }

    pub(crate) fn require_valid(&self) -> Result<()> {
        let errors = self
            .findings
            .iter()
            .filter(|it| it.severity == Severity::Error);
        let errors: Vec<String> = errors.map(Finding::to_string).collect();
        match errors.is_empty() {
            true => Ok(()),
            false => Err(Error::usage(format!(
                "the configuration is invalid:\n{}",
                errors.join("\n")
            ))),
        }
    }

    fn add_channels(&mut self, agent: &Settings) {
        let mut folders = BTreeMap::new();
        for name in agent.configured("channels") {
            let settings = agent.member("channels", &name);
            let Some((_, spec)) = self.registry.channels.build(&settings) else {
                continue;
            };
            if let Some(own) = spec.folder()
                && let Some(other) = folders.insert(own.clone(), name.clone())
            {
                settings.reject(
                    "dataDirs",
                    format_args!("is also the folder of channel {other}"),
                );
            }
            self.channels.insert(name, spec);
        }
    }

    fn add_sources(&mut self, agent: &Settings) {
        for name in agent.configured("sources") {
            let settings = agent.member("sources", &name);
            let channels = settings.words("channels");
            let settings = self.connect(agent, settings, "channels", &channels);
            let selector = Selector::configure(&settings.under("selector"), &channels);
            let interceptors = settings.words("interceptors");
            let interceptors = interceptors
                .iter()
                .map(|it| settings.member("interceptors", it));
            let interceptors = interceptors.filter_map(|it| self.registry.interceptors.build(&it));
            let interceptors = interceptors.map(|(_, interceptor)| interceptor).collect();
            let fingerprint = settings.fingerprint();
            let uses_tls = |(key, on): &(String, String)| {
                key.to_lowercase().ends_with("ssl") && on.eq_ignore_ascii_case("true")
            };
            if let Some((_, source)) = self.registry.sources.build(&settings) {
                self.sources.push(SourcePlan {
                    name,
                    source,
                    interceptors,
                    channels,
                    selector,
                    fingerprint: (!fingerprint.iter().any(uses_tls)).then_some(fingerprint),
                });
            }
        }
    }

    fn add_sinks(&mut self, agent: &Settings) {
        let (names, mut sinks, mut drained) = (agent.words("sinks"), BTreeMap::new(), Vec::new());
        for name in &agent.configured("sinks") {
            let settings = agent.member("sinks", name);
            let channel = settings.text("channel");
            let settings = self.connect(agent, settings, "channel", channel.as_slice());
            drained.extend(channel.clone());
            if let Some(((kind, sink), channel)) = self.registry.sinks.build(&settings).zip(channel)
            {
                let name = name.clone();
                sinks.insert(
                    name.clone(),
                    SinkPlan {
                        name,
                        kind,
                        channel,
                        sink,
                    },
                );
            }
        }
        for name in self.channels.keys().filter(|name| !drained.contains(name)) {
            let settings = agent.member("channels", name);
            settings.note(
                "type",
                format_args!("no sink takes from {name}, so it will fill up"),
            );
        }
        let mut owners = BTreeMap::new();
        for group in agent.configured("sinkgroups") {
            let settings = agent.member("sinkgroups", &group);
            let mut members = settings.words("sinks");
            require_listed(
                &settings,
                "sinks",
                &members,
                &names,
                &format!("{}.sinks", self.name),
            );
            for member in &members {
                if let Some(other) = owners.insert(member.clone(), group.clone()) {
                    settings.reject(
                        "sinks",
                        format_args!("{member} is already in group {other}"),
                    );
                }
            }
            let policy = Policy::configure(&settings.under("processor"), &mut members);
            let sinks = members
                .iter()
                .filter_map(|name| sinks.remove(name))
                .collect();
            self.groups.push(GroupPlan { policy, sinks });
        }
        self.groups
            .extend(sinks.into_values().map(|sink| GroupPlan {
                policy: Policy::alone(),
                sinks: vec![sink],
            }));
    }

    /// Checks a component's channels, and limits its batches to what they allow.
    fn connect(
        &self,
        agent: &Settings,
        settings: Settings,
        key: &str,
        channels: &[String],
    ) -> Settings {
        let list = format!("{}.channels", self.name);
        require_listed(&settings, key, channels, &agent.words("channels"), &list);
        let specs = channels.iter().filter_map(|name| self.channels.get(name));
        let folder = specs.clone().find_map(ChannelSpec::folder).cloned();
        let limit = specs.map(|spec| spec.transaction_capacity).min();
        settings.with_channels(limit.unwrap_or(usize::MAX), folder)
    }
}

fn require_listed(settings: &Settings, key: &str, names: &[String], listed: &[String], list: &str) {
    if names.is_empty() {
        settings.reject(key, "is required");
    }
    for name in names.iter().filter(|name| !listed.contains(name)) {
        let hint = match did_you_mean(name, listed.iter().map(String::as_str)) {
            _ if name.contains(',') => ". Separate names with spaces".to_owned(),
            Some(near) => format!(". Did you mean {near}?"),
            None => String::new(),
        };
        settings.reject(key, format_args!("`{name}` is not listed in {list}{hint}"));
    }
}
