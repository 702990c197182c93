//! The brokers of one URL and their settings, and the order in which they are tried.

use std::time::Duration;

use rand::seq::SliceRandom;

use super::Options;
use super::error::ConnectionError;
use super::handshake;
use super::packet::{ConnectParams, Version};
use super::packet_stream::PacketStream;
use super::proxy::Proxy;
use super::socket::Host;
use crate::error::{ConnectionFailure, SetupError};
use crate::net::Settings;
use crate::net::address::{Address, Credentials};
use crate::net::tls::Connector;

/// While another broker is left to try, one has only this long to take a TCP connection.
const SHORT_OPEN_TIMEOUT: Duration = Duration::from_secs(3);

/// All that is needed to connect, checked as far as it can be without a network.
pub(crate) struct Broker {
    pub(crate) address: Address,
    pub(crate) retry_for: Duration,
    pub(super) options: Options,
    pub(super) credentials: Option<Credentials>,
    pub(super) proxy: Option<Proxy>,
    /// The preferred one is first.
    pub(super) hosts: Vec<Host>,
}

impl Broker {
    pub(crate) fn new(address: Address, settings: Settings<Options>) -> Result<Self, SetupError> {
        let usual_port = match address.scheme.as_str() {
            "mqtt" => 1883,
            "mqtts" => 8883,
            "ws" | "wss" if cfg!(not(feature = "websocket")) => {
                return Err(SetupError::needs_feature("a WebSocket URL", "websocket"));
            }
            "ws" => 80,
            "wss" => 443,
            _ => {
                return Err(SetupError::new(format!(
                    "{address} is not a broker: use mqtt, mqtts, ws or wss"
                )));
            }
        };
        if address.host.is_empty() {
            return Err(SetupError::new(format!("{address} has no host: write it like mqtt://HOST:1883")));
        }
        if address.scheme.starts_with("mqtt") && !matches!(address.path.as_str(), "" | "/") {
            return Err(SetupError::new(format!(
                "{address} has a path, which only ws and wss use: to choose topics, set the peer's prefix"
            )));
        }
        let options = settings.options.with_url(&address)?;
        let tls = address.has_tls().then(|| settings.tls.unwrap_or_default());
        let mut hosts = Vec::new();
        for address in address.each() {
            let tls = tls.as_ref().map(|tls| Connector::new(tls, &address.host)).transpose()?;
            hosts.push(Host { port: address.port.unwrap_or(usual_port), address, tls });
        }
        if options.spreads {
            hosts.shuffle(&mut rand::rng());
        }
        Ok(Self {
            proxy: options.proxy.as_deref().map(Proxy::new).transpose()?,
            hosts,
            address,
            retry_for: settings.retry_for,
            options,
            credentials: settings.credentials,
        })
    }

    pub(crate) fn version(&self) -> Version {
        self.options.version
    }

    pub(crate) fn unreachable(&self, cause: &ConnectionError) -> SetupError {
        SetupError::connection(cause.failure(), format!("could not connect to {}: {cause}", self.address))
    }

    /// Connects to the first broker that accepts, and gives its place in the list. `last` is tried last.
    pub(crate) async fn connect(
        &self,
        params: &ConnectParams,
        last: Option<usize>,
    ) -> Result<(usize, PacketStream), ConnectionError> {
        let mut failures = Vec::new();
        let mut first_failure = None;
        for index in (0..self.hosts.len()).filter(|index| Some(*index) != last).chain(last) {
            let is_last = failures.len() + 1 == self.hosts.len();
            let host = &self.hosts[index];
            match self.connect_to(host, params, is_last).await {
                Ok(stream) => return Ok((index, stream)),
                Err(cause) if self.hosts.len() == 1 => return Err(cause),
                Err(cause) => {
                    first_failure.get_or_insert(cause.failure());
                    failures.push(format!("{}: {cause}", host.address.authority()));
                }
            }
        }
        Err(ConnectionError::NoBroker(failures, first_failure.unwrap_or(ConnectionFailure::Unreachable)))
    }

    pub(super) async fn connect_to(
        &self,
        host: &Host,
        params: &ConnectParams,
        is_last: bool,
    ) -> Result<PacketStream, ConnectionError> {
        let timeout = self.options.timeout;
        let open_timeout = if is_last { timeout } else { timeout.min(SHORT_OPEN_TIMEOUT) };
        // Boxed, so that a connected peer does not keep the room for a handshake.
        Box::pin(handshake::connect(self, host, params, open_timeout)).await
    }
}
