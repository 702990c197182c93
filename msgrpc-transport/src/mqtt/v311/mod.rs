//! The older layout, for MQTT 3.1.1: a JSON header, `$` and a body, all on `<prefix>/rpc/<target>`.
//!
//! A signature covers a whole packet, which can hold a batch of calls, so it is checked here. The frames that
//! come out have the ordinary topics. `header` and `body` are the two halves; `value` reads and writes both
//! encodings of a body.

mod body;
mod header;
#[cfg(test)]
mod tests;
mod value;

use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use smol_str::SmolStr;

use self::header::Header;
use super::error::EncodeError;
use super::layout::{Unreadable, check_topic};
use super::packet::Publish;
use super::received::Received;
use crate::SetupError;
use crate::drops::{DropReason, Dropped};
use crate::frame::{Frame, plain_integer};
use crate::link::{Link, LocalPeer, Outbound, Proof};
use crate::signing::{PendingSignature, Verifier, unix_millis};
use crate::topics::{Channel, Topics};

pub(crate) const DEFAULT_PREFIX: &str = "msgrpc/v1";

/// One publish, split into its header and its body.
pub(crate) struct Packet {
    header: Header,
    body: Bytes,
}

impl Packet {
    pub(crate) fn read(payload: &Bytes) -> Result<Self, Dropped> {
        let (header, body) = Header::read(payload).map_err(malformed)?;
        Ok(Self { header, body: payload.slice_ref(body) })
    }

    /// `topics` are those of the frame.
    pub(super) fn of(frame: &Frame, topics: &Topics, time: u64, seq: u64) -> Result<Self, EncodeError> {
        let channel = Channel::of(frame.kind);
        let target = topics.split(&frame.topic).map(|(_, peer)| peer);
        let target = target.filter(|peer| frame.topic == topics.topic(channel, peer));
        let is_usual = |topic| topic == topics.topic(Channel::Response, &frame.source);
        let Some(target) = target.filter(|_| frame.response_topic().is_none_or(is_usual)) else {
            let cause = "on MQTT 3.1.1 frames go to peers by name, not to other topics";
            return Err(EncodeError::Layout(cause.to_owned()));
        };
        let source = frame.source.to_string();
        let header = Header { source, target: target.to_owned(), time, seq, nonce: None, sig: None };
        Ok(Self { header, body: body::write(frame)?.into() })
    }

    /// For a frame that its link has stamped. The token is the packet's number.
    fn of_stamped(outbound: &Outbound, topics: &Topics) -> Result<Self, EncodeError> {
        let frame = &outbound.frame;
        let mut packet =
            Self::of(frame, topics, plain_integer(&frame.timestamp).unwrap_or(0), outbound.token)?;
        packet.header.nonce = Some(frame.nonce.to_string());
        packet.header.sig = Some(frame.signature.to_string());
        Ok(packet)
    }

    fn signed_input(&self) -> Vec<u8> {
        self.header.signed_input(&self.body)
    }

    pub(super) fn write(&self) -> Result<Bytes, EncodeError> {
        self.header.write(&self.body).map(Bytes::from)
    }

    pub(crate) fn pending_signature(&self, verifier: &Verifier) -> Result<PendingSignature, Dropped> {
        let (Some(_), Some(signature)) = (&self.header.nonce, &self.header.sig) else {
            return Err(DropReason::Unsigned.because("this peer requires signatures"));
        };
        let key = verifier.key_of(&self.header.source)?;
        Ok(PendingSignature { key, input: self.signed_input(), signature: SmolStr::new(signature) })
    }

    fn verify(&self, verifier: &Verifier, now: u64) -> Result<(), Dropped> {
        self.pending_signature(verifier)?.check()?;
        let Header { source, time, nonce, .. } = &self.header;
        verifier.admit(source, *time, nonce.as_deref().unwrap_or_default(), now)
    }

    /// Each call of a batch stands alone, so one that is malformed does not spoil the others. They
    /// share the nonce of a signed packet.
    pub(crate) fn frames(&self, topics: &Topics) -> impl Iterator<Item = Result<Box<Frame>, Dropped>> {
        let frames = body::read(&self.body).unwrap_or_else(|cause| vec![Err(cause)]);
        frames.into_iter().map(move |frame| {
            let mut frame = frame.map_err(malformed)?;
            frame.source = self.header.source.as_str().into();
            // The signed target decides whom it addresses, not the topic that it came on.
            frame.topic = topics.topic(Channel::of(frame.kind), &self.header.target);
            if let (Some(nonce), Some(_)) = (&self.header.nonce, &self.header.sig) {
                frame.nonce = nonce.into();
            }
            Ok(frame)
        })
    }
}

pub(super) struct HeaderLayout {
    pub(super) topics: Topics,
    sent: u64,
}

impl HeaderLayout {
    pub(super) fn new(local: &LocalPeer) -> Result<Self, SetupError> {
        let me = local.identity();
        let topics = if me.has_default_prefix() {
            Topics::new(DEFAULT_PREFIX).map_err(SetupError::new)?
        } else {
            me.topics().clone()
        };
        Ok(Self { topics, sent: 0 })
    }

    pub(super) fn inbox(&self, peer: &str) -> String {
        format!("{}/rpc/{peer}", self.topics.prefix())
    }

    pub(super) fn sign_packets_on(link: &Link) {
        let topics = link.local().identity().topics().clone();
        let signed = AtomicU64::new(0);
        link.set_signed_input(move |outbound| {
            outbound.token = signed.fetch_add(1, Ordering::Relaxed);
            // A frame that has no packet is refused when it is written.
            Packet::of_stamped(outbound, &topics).map(|packet| packet.signed_input()).unwrap_or_default()
        });
    }

    pub(super) fn write(&mut self, local: &LocalPeer, outbound: &Outbound) -> Result<Publish, EncodeError> {
        let topics = local.identity().topics();
        let packet = match local.signs() {
            true => Packet::of_stamped(outbound, topics)?,
            false => Packet::of(&outbound.frame, topics, unix_millis(), self.sent)?,
        };
        self.sent += 1;
        let topic = self.inbox(&packet.header.target);
        check_topic("topic", &topic)?;
        Ok(Publish { topic: topic.into(), payload: packet.write()?, ..Publish::default() })
    }

    pub(super) fn read(
        local: &LocalPeer,
        publish: &Received,
        mut deliver: impl FnMut(Box<Frame>, Proof),
    ) -> Result<(), Unreadable> {
        let packet = Packet::read(&publish.keep_payload()).map_err(|dropped| Unreadable::new("", dropped))?;
        let source = &packet.header.source;
        let mut proof = Proof::None;
        if let Some(verifier) = &local.config().verifier {
            packet.verify(verifier, unix_millis()).map_err(|dropped| Unreadable::new(source, dropped))?;
            proof = Proof::Signature;
        }
        for frame in packet.frames(local.identity().topics()) {
            match frame {
                Ok(frame) => deliver(frame, proof),
                Err(dropped) => local.drop_frame(source, &dropped),
            }
        }
        Ok(())
    }
}

fn malformed(cause: String) -> Dropped {
    DropReason::Malformed.because(cause)
}
