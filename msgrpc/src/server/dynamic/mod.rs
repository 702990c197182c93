//! A service from a contract and one handler, for programs that learn their methods only when they run.

mod call;
mod events;

use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};

use foldhash::HashSet;
use msgrpc_transport::SetupError;
use msgrpc_transport::internal::lock;

pub use call::{DynamicReply, IncomingCall};
pub use events::DynamicEvents;

use super::{Context, Instance, Server};
use crate::Result;
use crate::codec::Arguments;
use crate::contract::{Event, Method, Semantics, Service};
use crate::protocol::MethodSpec;

const RESERVED_METHODS: [&str; 3] = ["on", "off", "removeListener"];
const LONGEST_HISTORY: usize = 1000;

/// Serves a [contract](Service) with one handler, under every guarantee that a trait has.
///
/// The contract decides how each method runs, and how many arguments it takes. Their types are the handler's to check.
///
/// ```
/// use msgrpc::contract::Contract;
/// use msgrpc::{DynamicServer, Peer};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let file = r#"{"name": "plant", "namespaces": [{"name": "valve", "methods": [{"name": "open", "paramNames": ["percent"]}]}]}"#;
/// let valve = Contract::from_json(file)?.services()[0].clone();
/// let server = DynamicServer::new(valve, async |call| Ok(call.argument::<u8>(0)?.min(100).into()))?;
///
/// let plant = Peer::builder("plant").expose(server).connect("memory://dynamic").start().await?;
/// assert_eq!(plant.dynamic("plant").call("valve", "open", [140.into()]).await?, 100.into());
/// # Ok(()) }
/// ```
pub struct DynamicServer {
    instance: Instance,
    events: DynamicEvents,
}

impl DynamicServer {
    /// The handler is called once a request has passed every guard.
    ///
    /// # Errors
    ///
    /// The contract has something that cannot be served, such as one name twice.
    pub fn new<F>(
        contract: Service,
        handler: impl Fn(IncomingCall) -> F + Send + Sync + 'static,
    ) -> Result<Self, SetupError>
    where
        F: Future<Output = Result<DynamicReply>> + Send + 'static,
    {
        check(&contract)?;
        let handler = Arc::new(handler);
        let mut instance = Instance::with_contract(contract.clone());
        for method in contract.methods() {
            let handler = Arc::clone(&handler);
            let declared = Arc::new(method.clone());
            instance.method(spec(method), move |arguments: &mut Arguments, cx: Context| {
                let call = IncomingCall::read(cx.clone(), Arc::clone(&declared), arguments)?;
                let handler = Arc::clone(&handler);
                let returns_stream = declared.returns_stream();
                Ok(async move {
                    let reply = handler(call).await.map_err(crate::Error::returned_by_a_method)?;
                    reply.encode(&cx, returns_stream)
                })
            });
        }
        let events = DynamicEvents::new(instance.emitter.clone(), contract.events());
        Ok(Self { instance, events })
    }

    /// For a handler that passes calls on to a queue of its own, such as another language's event loop. It must call
    /// [`IncomingCall::start`] just before the method's first instruction, and until then the request counts as waiting:
    /// if its time runs out or it is cancelled, it is refused and the handler's future is dropped.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn queued<F>(
        contract: Service,
        handler: impl Fn(IncomingCall) -> F + Send + Sync + 'static,
    ) -> Result<Self, SetupError>
    where
        F: Future<Output = Result<DynamicReply>> + Send + 'static,
    {
        let mut server = Self::new(contract, handler)?;
        for handler in &mut server.instance.handlers {
            handler.starts_late = true;
        }
        Ok(server)
    }

    /// The way to emit its events and set its states.
    pub fn events(&self) -> DynamicEvents {
        self.events.clone()
    }
}

impl Server for DynamicServer {
    fn into_instance(self) -> Instance {
        self.instance
    }
}

impl fmt::Debug for DynamicServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DynamicServer").field(&self.instance).finish()
    }
}

fn spec(method: &Method) -> MethodSpec {
    MethodSpec {
        name: intern(method.name()),
        semantics: method.semantics(),
        serial: method.is_serial() || method.is_latest(),
        deferred: method.is_deferred(),
        blocking: false,
        leased: method.is_leased(),
        latest: method.is_latest(),
        cancellable: method.is_cancellable(),
    }
}

/// The runtime copies names freely, as those of a trait last for ever. So each is kept once for the process.
fn intern(name: &str) -> &'static str {
    static NAMES: LazyLock<Mutex<HashSet<&str>>> = LazyLock::new(Mutex::default);
    let mut names = lock(&NAMES);
    let name = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
    names.insert(name);
    name
}

/// The rules that the macro holds a trait to.
fn check(contract: &Service) -> Result<(), SetupError> {
    let methods = contract.methods().iter().map(|it| (it.name(), method_problem(it)));
    let events = contract.events().iter().map(|it| (it.name(), event_problem(it)));
    let mut names = HashSet::default();
    for (name, problem) in methods.chain(events) {
        let problem = match names.insert(name) {
            false => Some("the name is there twice"),
            true if name.is_empty() || name.contains(char::is_control) => {
                Some("a name is text without controls")
            }
            true => problem,
        };
        if let Some(problem) = problem {
            return Err(SetupError::new(format_args!(
                "cannot serve {name:?} of {:?}: {problem}",
                contract.name()
            )));
        }
    }
    Ok(())
}

fn method_problem(method: &Method) -> Option<&'static str> {
    let is_query = method.semantics() == Semantics::Query;
    let rules = [
        (RESERVED_METHODS.contains(&method.name()), "the name is reserved"),
        (method.is_latest() && is_query, "only a command can be `latest`"),
        (method.is_cancellable() && !is_query, "only a query can be `cancellable`"),
        (
            method.is_deferred() && method.returns_stream(),
            "a method that returns a stream cannot be `deferred`",
        ),
    ];
    rules.into_iter().find_map(|(is_broken, problem)| is_broken.then_some(problem))
}

fn event_problem(event: &Event) -> Option<&'static str> {
    let rules = [
        (event.is_state() && event.params().len() != 1, "a state has one argument"),
        (event.is_state() && event.history() > 0, "a state keeps only its present value"),
        (event.history() > LONGEST_HISTORY, "a history has at most 1000 emissions"),
    ];
    rules.into_iter().find_map(|(is_broken, problem)| is_broken.then_some(problem))
}
