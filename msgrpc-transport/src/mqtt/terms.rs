//! What a broker's CONNACK allows, for a diagnosis.

use std::time::Duration;

use super::broker::Broker;
use super::packet::{ConnectParams, Version};
use crate::{Limits, SetupError};

/// What a server asks for by default.
const SESSION_SECONDS: u32 = 3600;

#[derive(Clone, Debug)]
pub struct BrokerTerms {
    pub has_qos_1: bool,
    pub retains: bool,
    pub has_wildcards: bool,
    pub has_shared_subscriptions: bool,
    pub receive_maximum: u16,
    pub largest_packet: usize,
    /// `None` if it keeps a session for as long as a server asks.
    pub session_limit: Option<Duration>,
}

impl Broker {
    /// Connects under a random client id, and leaves no session behind.
    pub(crate) async fn terms(&self) -> Result<BrokerTerms, SetupError> {
        let session_expiry = if self.version() == Version::V5 { SESSION_SECONDS } else { 0 };
        let params = ConnectParams { session_expiry, ..ConnectParams::for_tool("ask") };
        let (_, mut stream) = self.connect(&params, None).await.map_err(|cause| self.unreachable(&cause))?;
        let connack = stream.connack.clone();
        stream.disconnect(session_expiry > 0).await;
        let granted = connack.session_expiry.filter(|granted| *granted < session_expiry);
        Ok(BrokerTerms {
            has_qos_1: connack.acknowledges,
            retains: connack.retains,
            has_wildcards: connack.has_wildcards,
            has_shared_subscriptions: connack.shares,
            receive_maximum: connack.receive_maximum,
            largest_packet: connack.largest_packet,
            session_limit: granted.map(|seconds| Duration::from_secs(seconds.into())),
        })
    }
}

impl ConnectParams {
    /// For a client that is no peer. With a `label` of three letters, the id is within the 23 letters and digits that
    /// every broker must accept.
    pub(crate) fn for_tool(label: &str) -> Self {
        let client_id = format!("msgrpc{label}{:012x}", rand::random::<u64>() >> 16);
        Self { client_id, frame_bytes: Limits::default().frame_bytes, ..Self::default() }
    }
}
