//! One endpoint of ONP/1 or NPC, with what its connections share.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, watch};

use super::close::flush_and_close;
use super::counters::AtomicCounters;
use super::driver::Driver;
use super::handlers::QueueLimit;
use super::{
    CloseReason, ConnectionHandle, ConnectionService, Fault, Protocol, QueuePermit, Remote, Rpc,
    StreamTransport, Tuning, WriteBuffer,
};
use crate::SetupError;
use crate::link::Transport;
use crate::net::address::Address;
use crate::net::shutdown::ShutdownSignal;
use crate::net::source::{self, ByteStream};
use crate::net::{Settings, Side};
use crate::topics::check_name;

type ReceiveQueue<M> = (QueueLimit, mpsc::UnboundedSender<(M, QueuePermit)>);

pub(crate) struct EndpointState<P: Protocol> {
    pub(crate) options: P::Options,
    pub(crate) counters: AtomicCounters,
    pub(super) side: Side,
    /// What its connections hold of frames that are not yet whole.
    pub(super) arriving_bytes: Arc<AtomicUsize>,
    /// A standalone client's messages. They outlast a connection, so their limit is the endpoint's.
    pub(super) receive_queue: OnceLock<ReceiveQueue<P::Message>>,
    /// By the handle's address.
    pub(super) connections: watch::Sender<BTreeMap<usize, Arc<ConnectionHandle<P>>>>,
}

impl<P: Protocol> EndpointState<P> {
    pub(crate) fn new(side: Side, options: P::Options) -> Arc<Self> {
        Arc::new(Self {
            options,
            counters: AtomicCounters::default(),
            side,
            arriving_bytes: Arc::default(),
            receive_queue: OnceLock::new(),
            connections: watch::Sender::default(),
        })
    }

    pub(super) fn at(
        address: Address,
        side: Side,
        settings: Settings<P::Options>,
    ) -> Result<(Arc<Self>, StreamTransport<ByteStream>), SetupError> {
        if !matches!(address.scheme.strip_prefix(P::SCHEME), Some("" | "s" | "+serial")) {
            return Err(SetupError::new(format!("{address} is another protocol's: use {}://", P::SCHEME)));
        }
        if settings.credentials.is_some() {
            return Err(SetupError::new(format!(
                "{address} cannot carry a user name or password: use mutual TLS, or signatures"
            )));
        }
        let far_end = address.option("peer").map(str::to_owned);
        if let Some(name) = &far_end {
            check_name("peer name", name)?;
        }
        let source = source::at(address, side, settings.tls, P::DEFAULT_PORT)?;
        let state = Self::new(side, settings.options);
        let transport =
            StreamTransport { service: state.clone(), source, side, retry_for: settings.retry_for, far_end };
        Ok((state, transport))
    }
}

pub(crate) fn transport_at<P: Protocol>(
    address: Address,
    side: Side,
    settings: Settings<P::Options>,
) -> Result<Box<dyn Transport>, SetupError> {
    let (_, transport) = EndpointState::<P>::at(address, side, settings)?;
    Ok(Box::new(transport))
}

impl<P: Protocol> ConnectionService<ByteStream> for EndpointState<P> {
    fn serve(
        self: Arc<Self>,
        io: ByteStream,
        remote: Remote,
        rpc: Option<Rpc>,
        stop: ShutdownSignal,
    ) -> BoxFuture<'static, CloseReason> {
        let frame_bytes = self.tuning().frame_bytes(rpc.as_ref().map(|rpc| &**rpc.local()));
        let handle = Arc::new(ConnectionHandle::new(self, remote, frame_bytes));
        let registration = Registration::new(Arc::clone(&handle));
        // Boxed, since a future keeps room both for its argument and for the place that it moves that to.
        let driver = Box::new(Driver::new(io, handle, rpc, stop));
        Box::pin(async move {
            let _registration = registration;
            driver.run().await
        })
    }

    fn reject(&self, io: ByteStream, fault: Fault) -> BoxFuture<'static, ()> {
        self.counters.connections_refused.add(1);
        let mut output = WriteBuffer::default();
        P::write_close(&fault.into(), &mut output);
        let write_timeout = self.tuning().write;
        Box::pin(async move { flush_and_close(io, &output, write_timeout).await })
    }

    fn tuning(&self) -> &Tuning {
        P::tuning(&self.options)
    }
}

/// Keeps a connection in its endpoint's list, and ends its handle however its task ends.
struct Registration<P: Protocol>(Arc<ConnectionHandle<P>>);

impl<P: Protocol> Registration<P> {
    fn new(handle: Arc<ConnectionHandle<P>>) -> Self {
        handle.endpoint.counters.connections.add(1);
        let key = Arc::as_ptr(&handle).addr();
        handle.endpoint.connections.send_modify(|all| drop(all.insert(key, Arc::clone(&handle))));
        Self(handle)
    }
}

impl<P: Protocol> Drop for Registration<P> {
    fn drop(&mut self) {
        self.0.end("this end dropped the connection");
        self.0.endpoint.connections.send_modify(|all| drop(all.remove(&Arc::as_ptr(&self.0).addr())));
    }
}
