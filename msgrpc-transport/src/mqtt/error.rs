//! Why a connection to a broker ends, and why a packet cannot be sent.

use std::io;
use std::time::Duration;

use humantime::format_duration;

use super::packet::{LARGEST_PACKET, Version};
use super::reason::{self, Reason, explain};
use crate::error::ConnectionFailure;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectionError {
    #[error("{0}; check the host and port, and that a broker runs there")]
    Unreachable(io::Error),
    #[error("the TLS handshake failed: {0}")]
    Tls(io::Error),
    #[cfg(feature = "websocket")]
    #[error(
        "the WebSocket handshake failed ({0}); check that this port serves MQTT over WebSocket, and the path, \
         which is often /mqtt"
    )]
    WebSocket(Box<tokio_tungstenite::tungstenite::Error>),
    #[error("no answer within {}; check the scheme, host and port, and any firewall between", format_duration(*.0))]
    ConnectTimeout(Duration),
    #[error("the broker did not accept the connection ({cause}); {advice}")]
    NoConnAck { cause: io::Error, advice: String },
    #[error("the broker refused: {}{}", reason::explain_refusal(.0.code, *.1), .0.remarks)]
    Refused(Reason, Version),
    #[error("the proxy {0} did not connect: {1}")]
    Proxy(String, io::Error),
    #[error("there is no login for this connection: {0}")]
    Login(String),
    #[error("none of its brokers accepted. {}", .0.join(". "))]
    NoBroker(Vec<String>, ConnectionFailure),
    #[error("the broker is unfit: {}", explain(reason::NO_SHARED_SUBSCRIPTIONS))]
    NoSharedSubscriptions,
    #[error("the broker refused a subscription to {filter:?}: {reason}")]
    SubscriptionRefused { filter: String, reason: Reason },
    #[error("the broker did not answer a subscription")]
    SubscribeTimeout,
    #[error("the broker answered no ping for {}", format_duration(*.0))]
    PingTimeout(Duration),
    #[error("the broker has stopped acknowledging what it is sent")]
    AckTimeout,
    #[error("the broker disconnected: {0}")]
    Disconnected(Reason),
    #[error("the broker closed the connection")]
    Closed,
    #[error("the connection broke: {0}")]
    Io(#[from] io::Error),
    #[error("the broker broke the protocol with {0}")]
    Protocol(String),
    #[error(transparent)]
    Encode(#[from] EncodeError),
    /// Mosquitto gives no reason when it evicts a client.
    #[error(
        "{cause}; as this keeps happening, another peer may have the same name (client id {client_id:?})"
    )]
    Repeated { cause: Box<Self>, client_id: String },
}

impl ConnectionError {
    pub(super) fn failure(&self) -> ConnectionFailure {
        match self {
            Self::Unreachable(_) | Self::ConnectTimeout(_) | Self::Proxy(..) => {
                ConnectionFailure::Unreachable
            }
            Self::Tls(_) => ConnectionFailure::Tls,
            Self::Refused(reason, _) if reason.refuses_login() => ConnectionFailure::Credentials,
            Self::Login(_) => ConnectionFailure::Credentials,
            Self::SubscriptionRefused { .. } => ConnectionFailure::AccessRules,
            Self::NoBroker(_, first) => *first,
            _ => ConnectionFailure::Protocol,
        }
    }
}

/// Nothing was written, so the connection can go on.
#[derive(Debug, thiserror::Error)]
pub(crate) enum EncodeError {
    #[error("its {0} has {1} bytes, over MQTT's limit of 65535")]
    FieldTooLong(&'static str, usize),
    #[error("its {0} holds the character {1:?}, which MQTT does not allow")]
    Character(&'static str, char),
    #[error("its {0} is empty, has a wildcard or starts with `$`")]
    Topic(&'static str),
    #[error("its {0} has more than the limit of {1} levels")]
    TopicTooDeep(&'static str, usize),
    #[error("its {0} bytes exceed MQTT's limit of {LARGEST_PACKET} for a packet")]
    OverProtocolLimit(usize),
    #[error("its {size} bytes exceed the broker's Maximum Packet Size of {limit}")]
    OverBrokerLimit { size: usize, limit: usize },
    #[error("MQTT cannot carry it: {0}")]
    Codec(String),
    /// The MQTT 3.1.1 layout has no place for some part of the frame.
    #[error("{0}")]
    Layout(String),
}
