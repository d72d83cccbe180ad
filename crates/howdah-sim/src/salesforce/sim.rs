//! A running stand-in.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::api::Service;
use super::{Fault, Org, Request, Route, control};
use crate::Result;
use crate::http::Server;

/// Serves an org on the loopback interface until it is dropped.
pub struct Sim {
    url: String,
    org: Arc<Mutex<Org>>,
    service: Arc<Mutex<Service>>,
    _server: Server,
}

impl Sim {
    /// Starts on a free port.
    pub fn start(org: Org) -> Result<Self> {
        Self::start_on(org, 0)
    }

    pub fn start_on(org: Org, port: u16) -> Result<Self> {
        let (listener, url) = Server::bind(port)?;
        let org = Arc::new(Mutex::new(org));
        let service = Arc::new(Mutex::new(Service::new(&url)));
        let shared = (Arc::clone(&org), Arc::clone(&service));
        let server = Server::start(listener, axum::Router::new(), move |call| {
            // The org first: a caller may hold it while asking about the service.
            let (mut org, mut service) = (shared.0.lock(), shared.1.lock());
            match call.path() {
                "/sim" => control::handle(&mut org, &mut service, call),
                _ => service.handle(&mut org, call),
            }
        })?;
        Ok(Self {
            url,
            org,
            service,
            _server: server,
        })
    }

    /// Both the login URL and the instance URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The server answers nothing while this guard lives.
    pub fn org(&self) -> MutexGuard<'_, Org> {
        self.org.lock()
    }

    /// A valid access token, without a login.
    pub fn session(&self) -> String {
        self.service.lock().sessions.open("00D")
    }

    pub fn expire_sessions(&self) {
        self.service.lock().sessions.expire_all();
    }

    /// The refresh token that is valid now.
    pub fn refresh_token(&self) -> String {
        self.service.lock().sessions.refresh_token()
    }

    pub fn fail(&self, fault: Fault) {
        self.service.lock().faults.0.push(fault);
    }

    pub fn clear_faults(&self) {
        self.service.lock().faults.0.clear();
    }

    /// How many faults have yet to strike, or to strike again.
    pub fn pending_faults(&self) -> usize {
        self.service.lock().faults.0.len()
    }

    /// Changes the org once, just before the next request on `route`.
    pub fn before(&self, route: Route, change: impl FnOnce(&mut Org) + Send + 'static) {
        self.service.lock().hooks.push((route, Box::new(change)));
    }

    pub fn requests(&self) -> Vec<Request> {
        self.service.lock().log.clone()
    }

    pub fn count(&self, route: Route) -> usize {
        self.count_where(|request| route.covers(request.route))
    }

    /// The logged requests that count against the daily quota.
    pub fn api_calls(&self) -> usize {
        self.count_where(|request| request.metered)
    }

    pub fn clear_requests(&self) {
        self.service.lock().log.clear();
    }

    fn count_where(&self, wanted: impl Fn(&&Request) -> bool) -> usize {
        self.service.lock().log.iter().filter(wanted).count()
    }
}
