//! The way from a source, through its interceptors and selector, into its channels.

use std::time::Duration;

use howdah_core::{Kind, Result};

use crate::{
    Batch, BatchBuilder, Channel, Context, Counter, Draft, Interceptor, selector::Selector,
};

/// Where a source puts its events. Its threads may share it.
pub struct Outlet {
    context: Context,
    interceptors: Vec<Box<dyn Interceptor>>,
    selector: Selector,
    channels: Vec<Channel>,
    received: Counter,
    accepted: Counter,
}

impl Outlet {
    pub(crate) fn new(
        context: Context,
        interceptors: Vec<Box<dyn Interceptor>>,
        selector: Selector,
        channels: Vec<Channel>,
    ) -> Self {
        Self {
            received: context.counter("EventReceivedCount"),
            accepted: context.counter("EventAcceptedCount"),
            context,
            interceptors,
            selector,
            channels,
        }
    }

    /// Returns once every required channel has the events. After an error some may have them, so
    /// a client that sends them again can cause duplicates there.
    pub fn put(&self, batch: Batch) -> Result<()> {
        self.deliver(batch, false)
    }

    /// For a source that cannot refuse events: waits for room until the source is stopped.
    pub fn put_patiently(&self, batch: Batch) -> Result<()> {
        self.deliver(batch, true)
    }

    fn deliver(&self, batch: Batch, patient: bool) -> Result<()> {
        let count = batch.len() as u64;
        if count == 0 {
            return Ok(());
        }
        self.received.add(count);
        let (deliveries, unrouted) = self
            .selector
            .route(self.intercept(batch), self.channels.len());
        for delivery in deliveries {
            while let Err(error) = self.channels[delivery.channel].put(delivery.batch.clone()) {
                if !delivery.required {
                    let missed = delivery.batch.len() as u64;
                    self.context.counter("EventMissedOptionalCount").add(missed);
                    self.context.complain("OptionalChannelWriteFail", error);
                    break;
                }
                self.context.complain("ChannelWriteFail", &error);
                let may_pass = patient && error.kind() == Kind::Retryable;
                if !may_pass || !self.context.stop.sleep(Duration::from_millis(20)) {
                    return Err(error);
                }
            }
        }
        if unrouted > 0 {
            self.context.counter("EventUnroutedCount").add(unrouted - 1);
            self.context.complain(
                "EventUnroutedCount",
                "the selector has no channel for an event",
            );
        }
        self.accepted.add(count);
        Ok(())
    }

    fn intercept(&self, batch: Batch) -> Batch {
        if self.interceptors.is_empty() {
            return batch;
        }
        let (mut kept, mut draft) = (BatchBuilder::default(), Draft::default());
        for event in batch.iter() {
            draft.load(event);
            let keeps = |interceptor: &dyn Interceptor, draft: &mut Draft<'_>| {
                interceptor.intercept(draft).unwrap_or_else(|error| {
                    self.context.complain("InterceptorFail", error);
                    true
                })
            };
            if self.interceptors.iter().all(|it| keeps(&**it, &mut draft)) {
                kept.push(
                    draft.headers.iter().map(|(name, value)| (name, value)),
                    &draft.body,
                );
            }
        }
        self.context
            .counter("EventFilteredCount")
            .add((batch.len() - kept.len()) as u64);
        kept.finish()
    }
}
