//! The side that listens: a task for each connection, up to a limit.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::transport::RunningTransport;
use super::{ConnectionService, Fault, Remote, Rpc, StreamTransport};
use crate::SetupError;
use crate::drops::LogLimit;
use crate::link::LocalPeer;
use crate::net::backoff::Backoff;
use crate::net::inline::with_inline_requests;
use crate::net::shutdown::{Phase, Shutdown};
use crate::net::source::{ConnectionSource, Handshake, Opening};
use crate::net::task::EndpointTask;

/// So many connections beyond the limit are told why at once. Any more are just closed.
const MOST_REJECTIONS: usize = 64;
/// Between two connections on one serial line, and after the first failure to accept.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

static WARNINGS: LogLimit = LogLimit::new();

struct AcceptLoop<Io> {
    service: Arc<dyn ConnectionService<Io>>,
    local: Option<Arc<LocalPeer>>,
    label: Arc<str>,
    handshake_timeout: Duration,
    most_connections: usize,
    shutdown: Arc<Shutdown>,
    connections: JoinSet<()>,
    rejections: JoinSet<()>,
}

pub(super) async fn start<Io: Send + 'static>(
    transport: StreamTransport<Io>,
    local: Option<Arc<LocalPeer>>,
) -> Result<RunningTransport, SetupError> {
    let source = transport.source.await?;
    let url = source.is_url.then(|| source.label.clone());
    let task = EndpointTask::spawn(|shutdown| {
        let listener = AcceptLoop {
            label: source.label.as_str().into(),
            handshake_timeout: transport.service.tuning().connect,
            most_connections: transport.service.tuning().connections(local.as_deref()),
            service: transport.service,
            local,
            shutdown,
            connections: JoinSet::new(),
            rejections: JoinSet::new(),
        };
        listener.run(source)
    });
    Ok(RunningTransport { task, url })
}

impl<Io: Send + 'static> AcceptLoop<Io> {
    async fn run(mut self, source: ConnectionSource<Io>) {
        self.accept(source).await;
        while self.connections.join_next().await.is_some() {}
        while self.rejections.join_next().await.is_some() {}
    }

    async fn accept(&mut self, mut source: ConnectionSource<Io>) {
        let mut draining = self.shutdown.signal(Phase::Draining);
        let mut backoff = Backoff::new(SHORTEST_PAUSE, LONGEST_PAUSE);
        let mut pause = None;
        // It is kept across iterations of the loop, because the application's may not bear being cancelled.
        let mut opening: Option<Opening<Io>> = None;
        loop {
            let is_taken = source.is_exclusive && !self.connections.is_empty();
            if opening.is_none() && pause.is_none() && !is_taken {
                let Some(next) = (source.open)() else { return };
                opening = Some(next);
            }
            tokio::select! {
                biased;
                () = &mut draining => return,
                Some(_) = self.connections.join_next() => if source.is_exclusive {
                    pause = Some(Box::pin(sleep(SHORTEST_PAUSE)));
                },
                Some(_) = self.rejections.join_next() => {}
                Some(()) = OptionFuture::from(pause.as_mut()) => pause = None,
                Some(opened) = OptionFuture::from(opening.as_mut()) => {
                    opening = None;
                    match opened {
                        Ok(handshake) => {
                            backoff = Backoff::new(SHORTEST_PAUSE, LONGEST_PAUSE);
                            self.admit(handshake);
                        }
                        Err(error) => {
                            warn(&self.label, "cannot accept a connection", &error.to_string());
                            pause = Some(Box::pin(sleep(backoff.next_wait())));
                        }
                    }
                }
            }
        }
    }

    fn admit(&mut self, handshake: Handshake<Io>) {
        let service = Arc::clone(&self.service);
        let label = Arc::clone(&self.label);
        let handshake = shake_hands(handshake, self.handshake_timeout, Arc::clone(&label));
        if self.connections.len() >= self.most_connections {
            let fault = Fault::TooManyConnections(self.most_connections);
            warn(&label, "turned a connection away", &fault.to_string());
            if self.rejections.len() < MOST_REJECTIONS {
                self.rejections.spawn(async move {
                    if let Some((io, _)) = handshake.await {
                        service.reject(io, fault).await;
                    }
                });
            }
            return;
        }
        let local = self.local.clone();
        let mut closing = self.shutdown.signal(Phase::Closing);
        self.connections.spawn(with_inline_requests(async move {
            let connection = tokio::select! {
                connection = handshake => connection,
                () = &mut closing => None,
            };
            let Some((io, remote)) = connection else { return };
            let label = remote.address().map_or_else(|| label.to_string(), |far| format!("{far} on {label}"));
            let rpc = local.map(|local| Rpc::accepted(&local, label.clone(), &remote));
            let reason = service.serve(io, remote, rpc, closing).await;
            tracing::debug!(link = label, reason = ?reason.to_string(), "a connection ended");
        }));
    }
}

async fn shake_hands<W>(handshake: Handshake<W>, limit: Duration, label: Arc<str>) -> Option<(W, Remote)> {
    let outcome = timeout(limit, handshake).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    outcome.inspect_err(|error| warn(&label, "a handshake failed", &error.to_string())).ok()
}

fn warn(listener: &str, what: &str, cause: &str) {
    if WARNINGS.allows(std::time::Instant::now()) {
        tracing::warn!(listener, ?cause, "{what}");
    }
}
