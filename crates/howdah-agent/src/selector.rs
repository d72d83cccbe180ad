//! Which of a source's channels each event goes to.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::{Batch, BatchBuilder, Settings};

/// Channels, by their position in the source's list.
#[derive(Clone, Debug, Default)]
pub(crate) struct Route {
    required: Vec<usize>,
    optional: Vec<usize>,
}

#[derive(Debug)]
pub(crate) enum Selector {
    Replicating(Route),
    Multiplexing {
        header: String,
        routes: HashMap<String, Route>,
        default: Route,
    },
    /// Whole batches take turns, so that they stay as they came.
    LoadBalancing {
        random: bool,
        turn: AtomicUsize,
    },
}

/// Events for one channel.
pub(crate) struct Delivery {
    pub channel: usize,
    pub required: bool,
    pub batch: Batch,
}

impl Selector {
    pub fn configure(settings: &Settings, channels: &[String]) -> Self {
        type Build = fn(&Settings, &[String]) -> Selector;
        let kinds: [(&str, Build); 6] = [
            ("replicating", Self::replicating),
            ("multiplexing", Self::multiplexing),
            ("load_balancing", Self::load_balancing),
            (
                "org.apache.flume.channel.ReplicatingChannelSelector",
                Self::replicating,
            ),
            (
                "org.apache.flume.channel.MultiplexingChannelSelector",
                Self::multiplexing,
            ),
            (
                "org.apache.flume.channel.LoadBalancingChannelSelector",
                Self::load_balancing,
            ),
        ];
        settings.choice("type", Self::replicating as Build, &kinds)(settings, channels)
    }

    fn replicating(settings: &Settings, channels: &[String]) -> Self {
        let optional = positions(settings, "optional", channels);
        let required = (0..channels.len())
            .filter(|it| !optional.contains(it))
            .collect();
        Self::Replicating(Route { required, optional })
    }

    fn multiplexing(settings: &Settings, channels: &[String]) -> Self {
        let default = Route {
            required: positions(settings, "default", channels),
            optional: Vec::new(),
        };
        if default.required.is_empty() {
            settings.note(
                "default",
                "is not set, so events with no mapping are counted and dropped",
            );
        }
        let mut routes = HashMap::<String, Route>::new();
        let (mapping, optional) = (settings.under("mapping"), settings.under("optional"));
        for (value, _) in mapping.entries() {
            routes.entry(value.clone()).or_default().required =
                positions(&mapping, &value, channels);
        }
        for (value, _) in optional.entries() {
            let route = routes
                .entry(value.clone())
                .or_insert_with(|| default.clone());
            route.optional = positions(&optional, &value, channels);
            route.optional.retain(|it| !route.required.contains(it));
        }
        Self::Multiplexing {
            header: settings.text_or("header", "flume.selector.header"),
            routes,
            default,
        }
    }

    fn load_balancing(settings: &Settings, _: &[String]) -> Self {
        Self::LoadBalancing {
            random: settings.choice("policy", false, &[("round_robin", false), ("random", true)]),
            turn: AtomicUsize::new(0),
        }
    }

    /// Splits a batch between `channels` channels, and counts the events that go to none.
    pub fn route(&self, batch: Batch, channels: usize) -> (Vec<Delivery>, u64) {
        let delivery = |(channel, required), batch| Delivery {
            channel,
            required,
            batch,
        };
        match self {
            Self::Replicating(route) => (
                route
                    .targets()
                    .map(|target| delivery(target, batch.clone()))
                    .collect(),
                0,
            ),
            Self::LoadBalancing { random, turn } => {
                let pick = if *random {
                    fastrand::usize(..)
                } else {
                    turn.fetch_add(1, Relaxed)
                };
                (vec![delivery((pick % channels.max(1), true), batch)], 0)
            }
            Self::Multiplexing {
                header,
                routes,
                default,
            } => {
                let mut parts = std::collections::BTreeMap::<_, BatchBuilder>::new();
                let mut unrouted = 0;
                for event in batch.iter() {
                    let route = event
                        .header(header)
                        .and_then(|it| routes.get(it))
                        .unwrap_or(default);
                    unrouted += u64::from(route.targets().next().is_none());
                    for (channel, required) in route.targets() {
                        parts
                            .entry((!required, channel))
                            .or_default()
                            .push_event(event);
                    }
                }
                let deliveries = parts.into_iter().map(|((optional, channel), mut events)| {
                    delivery((channel, !optional), events.finish())
                });
                (deliveries.collect(), unrouted)
            }
        }
    }
}

impl Route {
    fn targets(&self) -> impl Iterator<Item = (usize, bool)> {
        let required = self.required.iter().map(|channel| (*channel, true));
        required.chain(self.optional.iter().map(|channel| (*channel, false)))
    }
}

fn positions(settings: &Settings, key: &str, channels: &[String]) -> Vec<usize> {
    let position = |name: &String| {
        let found = channels.iter().position(|channel| channel == name);
        settings.accept(
            key,
            found.ok_or(format!("`{name}` is not one of the source's channels")),
        )
    };
    settings.words(key).iter().filter_map(position).collect()
}
