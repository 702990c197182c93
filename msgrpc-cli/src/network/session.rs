//! The command's peer, and what it can tell about a request that failed.

use std::time::Duration;

use msgrpc::{Code, DropReason, KeyLookup, Peer};

use super::{Identity, Remote};
use crate::args::shell_quoted;
use crate::error::Error;

/// How long a broker is given to say that a server is online, after a request to it has failed.
const PRESENCE_TIMEOUT: Duration = Duration::from_millis(300);

/// This command's peer, while it is connected.
pub struct Session {
    pub(super) peer: Peer,
    pub(super) remote: Remote,
    pub(super) identity: Identity,
    pub(super) logs_in: bool,
    pub(super) has_certificate: bool,
}

impl Session {
    pub fn peer(&self) -> &Peer {
        &self.peer
    }

    pub fn trusted(&self) -> Option<msgrpc::KeyRing> {
        self.identity.trusted.clone()
    }

    pub async fn close(self) {
        self.peer.shutdown().await;
    }

    pub async fn with_hints<T>(&self, server: &str, outcome: msgrpc::Result<T>) -> Result<T, Error> {
        match outcome {
            Ok(value) => Ok(value),
            Err(failure) => Err(self.add_hints(server, &failure, failure.clone().into()).await),
        }
    }

    /// Adds what to do about the `failure` of a request to `server`, where there is something to say.
    pub async fn add_hints(&self, server: &str, failure: &msgrpc::Error, report: Error) -> Error {
        if self.remote != Remote::Peer && failure.code() == Code::Timeout {
            let _ = self.peer.wait_for(server, PRESENCE_TIMEOUT).await;
        }
        let hints =
            [self.hint(server, failure), self.access_rules_hint(failure), doctor_hint(server, failure)];
        hints.into_iter().flatten().fold(report, Error::hint)
    }

    /// A broker tells nobody but the server that it has refused an answer.
    fn access_rules_hint(&self, failure: &msgrpc::Error) -> Option<String> {
        let applies = self.logs_in && self.remote == Remote::Broker && failure.code() == Code::Timeout;
        applies.then(|| {
            format!(
                "the broker's access rules must let answers through on rsp/{}/#; --name and --key choose the name",
                self.peer.name()
            )
        })
    }

    fn hint(&self, server: &str, failure: &msgrpc::Error) -> Option<String> {
        match failure.code() {
            Code::ClassNotFound | Code::MethodNotFound | Code::InvalidParams => Some(format!(
                "`msgrpc describe {}` lists its methods and events, with their arguments",
                shell_quoted(server)
            )),
            Code::Unauthorized | Code::Forbidden => Some(format!(
                "this command was the peer {}; --name and --key choose another",
                self.peer.name()
            )),
            Code::TransportError if failure.message().contains("nobody on") => self.offline_hint(server),
            Code::TransportError
                if self.identity.trusted.as_ref().is_some_and(|it| it.key_of(server).is_none()) =>
            {
                Some(format!(
                    "no answer can be accepted until the --trust folder holds {server}.pub or {server}.hmac"
                ))
            }
            Code::Timeout if failure.message().starts_with("the ticket") => {
                Some("--ticket-timeout sets how long to wait for the outcome".to_owned())
            }
            Code::Timeout => self
                .rejected_answer_hint(server)
                .or_else(|| {
                    self.offline_hint(server).map(|offline| self.with_replica_caveat(&offline, server))
                })
                .or_else(|| Some(self.no_answer_hint(server))),
            // NPC must answer even a frame that it drops.
            Code::UnknownOutcome if failure.message().contains("empty RESPONSE") => {
                Some(self.no_answer_hint(server))
            }
            _ => None,
        }
    }

    fn offline_hint(&self, server: &str) -> Option<String> {
        let is_absent = self.remote != Remote::Peer && !self.peer.peers().iter().any(|name| name == server);
        is_absent.then(|| format!("the broker does not list {server} as online; `msgrpc peers` shows who is"))
    }

    fn rejected_answer_hint(&self, server: &str) -> Option<String> {
        let saw = |reason| self.peer.dropped_frames(reason) > 0;
        if saw(DropReason::Unsigned) {
            Some(format!("an answer came without a signature: give {server} a key, or leave out --trust"))
        } else if saw(DropReason::BadSignature) {
            Some(format!(
                "an answer came with a signature that does not fit the --trust folder's key for {server}"
            ))
        } else if saw(DropReason::Stale) {
            Some(format!("an answer came with a stale signature: compare this clock with that of {server}"))
        } else {
            None
        }
    }

    fn with_replica_caveat(&self, offline: &str, server: &str) -> String {
        format!(
            "{offline}. Replicas are never listed, so {server} may still be there; {}",
            self.signing_hint()
        )
    }

    fn signing_hint(&self) -> String {
        if self.identity.has_wrong_key() {
            format!("--key is not the key that the --trust folder has for {}", self.peer.name())
        } else if self.identity.key.is_some() {
            format!("it must also trust this key under the name {}", self.peer.name())
        } else {
            "if it requires signatures, add --key".to_owned()
        }
    }

    fn no_answer_hint(&self, server: &str) -> String {
        let signing = self.signing_hint();
        match self.remote {
            Remote::Peer if self.has_certificate => format!(
                "check that {} is a name in --tls-cert (--name sets it), \
                 and that {server} is at this URL; {signing}",
                self.peer.name()
            ),
            Remote::Peer => {
                format!("check that `msgrpc peers` shows {server} at this URL; {signing}")
            }
            Remote::Broker | Remote::Mqtt311Broker => {
                format!("{server} may need a longer --timeout; {signing}")
            }
        }
    }
}

fn doctor_hint(server: &str, failure: &msgrpc::Error) -> Option<String> {
    let is_silence = failure.code() == Code::Timeout && !failure.message().starts_with("the ticket");
    is_silence.then(|| {
        format!("`msgrpc doctor {}`, with the same options, looks for the cause", shell_quoted(server))
    })
}
