//! The services that a peer exposes, by path.

use std::sync::{Arc, Mutex, Weak};

use msgrpc_transport::SetupError;
use msgrpc_transport::internal::{Frame, Kind, lock};
use smol_str::{SmolStr, format_smolstr};
use tokio::time::Instant;

use super::admission::Overload;
use super::builtin;
use super::events::Emitter;
use super::instance::{Handler, Instance};
use super::serial_queue::{Place, SerialQueue};
use crate::contract::{Contract, Event, Method, Service};
use crate::protocol::{BUILTIN_PATH, MethodSpec};
use crate::{Code, Error, Result, time};

pub(super) struct Exposed {
    pub(super) path: SmolStr,
    pub(super) store_name: SmolStr,
    pub(super) instance: Instance,
    serial: SerialQueue,
    /// Keeps an `off` and the `on` after it in order.
    subscribing: SerialQueue,
}

impl Exposed {
    pub(super) fn has_event(&self, name: &str) -> bool {
        self.event(name).is_some()
    }

    fn event(&self, name: &str) -> Option<&Event> {
        self.instance.contract.iter().flat_map(Service::events).find(|event| event.name() == name)
    }

    pub(super) fn find_event(&self, name: &str) -> Result<&Event> {
        self.event(name)
            .ok_or_else(|| not_found(Code::MethodNotFound, &format!("{} has no event", self.path), name))
    }

    pub(super) fn find_method(&self, name: &str) -> Result<&Handler> {
        let place = self.instance.places.get(name).ok_or_else(|| no_method(&self.path, name))?;
        Ok(&self.instance.handlers[*place])
    }

    /// `None` if it has no such method.
    fn member(&self, frame: &Frame) -> Option<Member> {
        match (frame.kind(), frame.method()) {
            (Kind::Call, method) => self.instance.places.get(method).copied().map(Member::Method),
            (Kind::Subscribe, "on") | (Kind::Unsubscribe, "off" | "removeListener") => {
                Some(Member::Subscription)
            }
            _ => None,
        }
    }

    pub(super) fn leased_methods(&self) -> impl Iterator<Item = &str> {
        self.instance.contract.iter().flat_map(Service::methods).filter(|it| it.is_leased()).map(Method::name)
    }

    pub(super) fn check_version(&self, declared: Option<&str>) -> Result<()> {
        match (declared, self.instance.contract.as_ref().and_then(Service::version)) {
            (Some(theirs), Some(ours)) if theirs.split('.').next() != ours.split('.').next() => {
                Err(Error::not_run(
                    Code::IncompatibleVersion,
                    format_args!(
                        "{} is at version {ours}, and the caller was written for {theirs:?}",
                        self.path
                    ),
                ))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy)]
enum Member {
    /// By its place among the handlers.
    Method(usize),
    Subscription,
}

/// What a request's path and method were found to name on its arrival.
pub(super) struct Lookup {
    service: Option<Arc<Exposed>>,
    member: Option<Member>,
}

impl Lookup {
    #[inline]
    pub(super) fn resolved(&self) -> Option<ResolvedMethod<'_>> {
        let service = self.service.as_deref()?;
        let handler = match self.member? {
            Member::Method(place) => Some(&service.instance.handlers[place]),
            Member::Subscription => None,
        };
        Some(ResolvedMethod { service, handler })
    }

    /// Why nothing was found.
    #[cold]
    pub(super) fn refusal(&self, frame: &Frame) -> Error {
        match self.service {
            Some(_) => no_method(frame.path(), frame.method()),
            None => no_service(frame.path()),
        }
    }
}

/// What a request asks for.
#[derive(Clone, Copy)]
pub(super) struct ResolvedMethod<'a> {
    pub(super) service: &'a Exposed,
    /// `None` to subscribe or unsubscribe.
    pub(super) handler: Option<&'a Handler>,
}

impl ResolvedMethod<'_> {
    pub(super) fn take_place(self, deadline: Option<Instant>) -> Result<Option<Place>, Overload> {
        let place = match self.handler {
            Some(handler) if !handler.method.serial => return Ok(None),
            Some(handler) => self.service.serial.join(handler.method, deadline),
            None => self.service.subscribing.join(MethodSpec::query("on"), None),
        };
        place.map(Some).map_err(|wait| Overload::Queue(time::millis(wait)))
    }
}

/// A request keeps the service that it found on arrival, also if that is removed meanwhile.
pub(super) struct Services {
    peer: SmolStr,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    exposed: foldhash::HashMap<SmolStr, Arc<Exposed>>,
    /// Requests may still be running in these.
    removed: Vec<Weak<Exposed>>,
    has_removed_any: bool,
}

impl Services {
    pub(super) fn new(peer: &str, instances: Vec<(Option<String>, Instance)>) -> Result<Self, SetupError> {
        let services = Self { peer: peer.into(), table: Mutex::default() };
        services.insert(BUILTIN_PATH.into(), builtin::instance())?;
        for (path, instance) in instances {
            services.add(path.as_deref(), instance)?;
        }
        Ok(services)
    }

    /// A service without a path of its own is exposed at its contract's.
    pub(super) fn add(&self, path: Option<&str>, instance: Instance) -> Result<(), SetupError> {
        let path = SmolStr::from(path.or(instance.contract.as_ref().map(Service::name)).unwrap_or(""));
        if path == BUILTIN_PATH {
            return Err(cannot_expose(&path, "that path is reserved"));
        }
        if path.is_empty() || path.contains(char::is_control) {
            return Err(cannot_expose(&path, "a path is text without controls"));
        }
        self.insert(path, instance)
    }

    fn insert(&self, path: SmolStr, instance: Instance) -> Result<(), SetupError> {
        // Dropping a service runs the application's code, so these outlive the lock.
        let removed: Vec<_> = lock(&self.table).removed.iter().filter_map(Weak::upgrade).collect();
        let mut table = lock(&self.table);
        if table.exposed.contains_key(&path) {
            return Err(cannot_expose(&path, "another is there: give it a path of its own with `expose_at`"));
        }
        // Its serial methods wait for those of the service that it replaces.
        let serial =
            removed.iter().rfind(|it| it.path == path).map(|it| it.serial.clone()).unwrap_or_default();
        instance.emitter.mark_exposed();
        let store_name = store_name(&self.peer, &path);
        let subscribing = SerialQueue::default();
        table
            .exposed
            .insert(path.clone(), Arc::new(Exposed { path, store_name, instance, serial, subscribing }));
        Ok(())
    }

    pub(super) fn remove(&self, path: &str) -> Option<Arc<Exposed>> {
        let mut table = lock(&self.table);
        let service = (path != BUILTIN_PATH).then(|| table.exposed.remove(path))??;
        table.removed.retain(|it| it.strong_count() > 0);
        table.removed.push(Arc::downgrade(&service));
        table.has_removed_any = true;
        Some(service)
    }

    pub(super) fn has_removed_any(&self) -> bool {
        lock(&self.table).has_removed_any
    }

    #[inline]
    pub(super) fn get(&self, path: &str) -> Option<Arc<Exposed>> {
        lock(&self.table).exposed.get(path).cloned()
    }

    pub(super) fn look_up(&self, frame: &Frame) -> Lookup {
        let service = self.get(frame.path());
        Lookup { member: service.as_ref().and_then(|service| service.member(frame)), service }
    }

    pub(super) fn find(&self, path: &str) -> Result<Arc<Exposed>> {
        self.get(path).ok_or_else(|| no_service(path))
    }

    pub(super) fn emitters(&self) -> Vec<Emitter> {
        lock(&self.table).exposed.values().map(|exposed| exposed.instance.emitter.clone()).collect()
    }

    /// By path.
    pub(super) fn sorted(&self) -> Vec<Arc<Exposed>> {
        let mut services: Vec<_> = lock(&self.table).exposed.values().cloned().collect();
        services.sort_by(|a, b| a.path.cmp(&b.path));
        services
    }

    pub(super) fn contract(&self) -> Contract {
        let sorted = self.sorted();
        let services =
            sorted.iter().filter_map(|it| Some(it.instance.contract.clone()?.with_name(it.path.as_str())));
        Contract::new(self.peer.as_str(), services)
    }
}

fn cannot_expose(path: &str, problem: &str) -> SetupError {
    SetupError::new(format!("cannot expose a service at {path:?}: {problem}"))
}

#[cold]
pub(super) fn no_service(path: &str) -> Error {
    not_found(Code::ClassNotFound, "no service is exposed at", path)
}

#[cold]
fn no_method(path: &str, method: &str) -> Error {
    not_found(Code::MethodNotFound, &format!("{path} has no method"), method)
}

/// What the store knows a service by. Stores outlive releases, so it must never change.
pub(super) fn store_name(peer: &str, path: &str) -> SmolStr {
    format_smolstr!("{peer}/{path}")
}

/// The name is a stranger's, so it is quoted and cut short.
#[cold]
pub(super) fn not_found(code: Code, what: &str, name: &str) -> Error {
    Error::not_run(code, format_args!("{what} {:?}", name.chars().take(200).collect::<String>()))
}
