//! The side that connects.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;

use super::transport::RunningTransport;
use super::{CloseReason, ConnectionService, Remote, Rpc, StreamTransport};
use crate::error::{ConnectionFailure, SetupError};
use crate::link::{Link, LinkKind, LocalPeer, OpenLink};
use crate::net::redial::{self, Dial, Startup};
use crate::net::shutdown::{Phase, Shutdown};
use crate::net::source::ConnectionSource;

/// Not every listener answers a hello, so `start` waits no longer than this.
const HELLO_TIMEOUT: Duration = Duration::from_secs(2);
/// A serial port has one user, so no fleet can crowd it, and trying it costs next to nothing.
const LONGEST_SERIAL_WAIT: Duration = Duration::from_millis(250);

struct Dialler<Io> {
    service: Arc<dyn ConnectionService<Io>>,
    source: ConnectionSource<Io>,
    connect_timeout: Duration,
    local: Option<Arc<LocalPeer>>,
    far_end: Option<String>,
    /// Opened with the first connection, and kept for the later ones.
    link: Option<OpenLink>,
    /// For the first connection to drop when its hello is answered.
    hello_pending: Option<oneshot::Sender<()>>,
    /// The last connection ended with the far end's ERROR, which may well be repeated.
    was_refused: bool,
}

pub(super) async fn start<Io: Send + 'static>(
    transport: StreamTransport<Io>,
    local: Option<Arc<LocalPeer>>,
) -> Result<RunningTransport, SetupError> {
    let serves = local.as_ref().is_some_and(|local| local.role().serves());
    let (hello_pending, hello_answered) = oneshot::channel();
    let dialler = Dialler {
        source: transport.source.await?,
        connect_timeout: transport.service.tuning().connect,
        service: transport.service,
        local,
        far_end: transport.far_end,
        link: None,
        hello_pending: Some(hello_pending),
        was_refused: false,
    };
    let task = redial::start(dialler, transport.retry_for).await?;
    if serves {
        // Calls can arrive only once the listener knows this peer's name, and a bridge has put it on the broker.
        let _ = timeout(HELLO_TIMEOUT, hello_answered).await;
    }
    Ok(RunningTransport { task, url: None })
}

impl<Io: Send + 'static> Dial for Dialler<Io> {
    type Connection = (Io, Remote);
    type Error = io::Error;

    async fn connect(&mut self) -> Option<io::Result<Self::Connection>> {
        self.was_refused = false;
        let opening = (self.source.open)()?;
        let connected = timeout(self.connect_timeout, async { opening.await?.await }).await;
        let waited = humantime::format_duration(self.connect_timeout);
        Some(connected.unwrap_or_else(|_| Err(io::Error::other(format!("no answer came within {waited}")))))
    }

    async fn serve(
        &mut self,
        (connection, remote): Self::Connection,
        startup: &mut Startup,
        shutdown: &Arc<Shutdown>,
    ) -> io::Result<()> {
        let label = &self.source.label;
        if !startup.is_pending() {
            tracing::info!(link = label, "connected again");
        } else if let Some(local) = &self.local {
            self.link = Some(Link::open(local, LinkKind::Dialled, label.clone(), self.far_end.take()));
        }
        // The link is connected before the peer hears that it has started.
        let rpc = self.link.as_ref().map(|link| Rpc::dialled(link, self.hello_pending.take()));
        startup.complete();
        let closing = shutdown.signal(Phase::Closing);
        let reason = Arc::clone(&self.service).serve(connection, remote, rpc, closing).await;
        self.was_refused = matches!(reason, CloseReason::RemoteError(_));
        if !shutdown.has_reached(Phase::Closing) {
            tracing::warn!(link = label, reason = ?reason.to_string(), "lost a connection");
        }
        Ok(())
    }

    fn longest_wait(&self) -> Duration {
        if self.source.is_exclusive && !self.was_refused { LONGEST_SERIAL_WAIT } else { Duration::MAX }
    }

    fn retrying(&mut self, error: io::Error) {
        tracing::debug!(link = self.source.label, %error, "cannot connect");
    }

    fn give_up(&self, error: io::Error) -> SetupError {
        let message = format!("cannot connect to {}: {error}", self.source.label);
        if error.kind() == io::ErrorKind::InvalidData {
            return SetupError::connection(ConnectionFailure::Tls, message);
        }
        let advice =
            "Check the address and that the far end has started; code can wait for it with `retry_for`";
        SetupError::connection(ConnectionFailure::Unreachable, format!("{message}. {advice}"))
    }
}
