//! A service with its types erased, as generated code hands it to a peer.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::Schema;

use super::Context;
use super::blocking::BlockingPool;
use super::events::Emitter;
use super::scheduling::Quickness;
use super::stats::MethodCounts;
use crate::codec::{Arguments, CodecError};
use crate::contract::{Method, Service};
use crate::protocol::MethodSpec;
use crate::{Client, Result};

/// A service that a peer can [expose](crate::PeerBuilder::expose). `#[service]` implements it for `...Server`.
///
/// The [crate](crate) has an example. It is not for implementing by hand: its hidden items may change in any release.
pub trait Server {
    #[doc(hidden)]
    fn into_instance(self) -> Instance;
}

/// A method with its arguments decoded. Nothing happens until it is polled.
pub(super) type Work = BoxFuture<'static, Result<Bytes>>;

type Prepare = dyn Fn(&mut Arguments, Context) -> Result<Work, CodecError> + Send + Sync;

pub(super) struct Handler {
    pub(super) method: MethodSpec,
    pub(super) prepare: Box<Prepare>,
    pub(super) takes_stream: bool,
    pub(super) returns_stream: bool,
    pub(super) returns_nothing: bool,
    /// The handler says when the method starts.
    pub(super) starts_late: bool,
    /// Set for a blocking method.
    pub(super) pool: Option<BlockingPool>,
    pub(super) counts: MethodCounts,
    pub(super) quickness: Quickness,
    /// The size of its last result, rounded up to a power of two so that it seldom changes.
    result_bytes: AtomicUsize,
}

impl Handler {
    pub(super) fn expected_result_bytes(&self) -> usize {
        self.result_bytes.load(Ordering::Relaxed)
    }

    pub(super) fn note_result(&self, result: &[u8]) {
        let bytes = result.len().next_power_of_two();
        if bytes != self.expected_result_bytes() {
            self.result_bytes.store(bytes, Ordering::Relaxed);
        }
    }
}

#[doc(hidden)]
pub struct Instance {
    /// The built-in service has none.
    pub(super) contract: Option<Service>,
    pub(super) handlers: Vec<Handler>,
    /// The place of each among the handlers.
    pub(super) places: HashMap<&'static str, usize>,
    pub(super) emitter: Emitter,
}

impl Instance {
    pub fn new<C: Client>() -> Self {
        Self::with_contract(C::contract())
    }

    pub(super) fn with_contract(contract: Service) -> Self {
        Self { contract: Some(contract), ..Self::without_contract() }
    }

    pub(super) fn without_contract() -> Self {
        Self { contract: None, handlers: Vec::new(), places: HashMap::default(), emitter: Emitter::new() }
    }

    pub(crate) fn method<F>(
        &mut self,
        mut method: MethodSpec,
        prepare: impl Fn(&mut Arguments, Context) -> Result<F, CodecError> + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<Bytes>> + Send + 'static,
    {
        let prepare = move |arguments: &mut Arguments, cx| Ok(prepare(arguments, cx)?.boxed());
        let declared = self.contract.iter().flat_map(Service::methods).find(|it| it.name() == method.name);
        let takes_stream = declared.is_some_and(|it| it.stream_param().is_some());
        let returns_stream = declared.is_some_and(Method::returns_stream);
        let is_unit = |result: &Schema| result.get("type").is_some_and(|name| name == "null");
        let returns_nothing = !returns_stream && declared.and_then(Method::result).is_some_and(is_unit);
        // Its receipt tells the caller to begin sending.
        method.deferred |= takes_stream;
        let pool = method.blocking.then(BlockingPool::new);
        self.places.insert(method.name, self.handlers.len());
        self.handlers.push(Handler {
            method,
            prepare: Box::new(prepare),
            takes_stream,
            returns_stream,
            returns_nothing,
            starts_late: false,
            pool,
            counts: MethodCounts::default(),
            quickness: Quickness::default(),
            result_bytes: AtomicUsize::new(0),
        });
    }

    #[must_use]
    pub fn events(self, emitter: Emitter) -> Self {
        Self { emitter, ..self }
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.places.keys()).finish()
    }
}
