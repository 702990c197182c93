//! The far end of a pipe, which writes and reads both protocols by hand.

use std::time::Duration;

use msgrpc_transport::custom::Streams;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

/// Far longer than anything takes, even on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it did not happen in time")
}

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// An ONP/1 frame.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Onp {
    pub kind: u8,
    pub flags: u8,
    pub value_type: u8,
    pub id: u32,
    pub topic: String,
    pub payload: Vec<u8>,
}

impl Onp {
    pub const DATA: u8 = 1;
    pub const ACK: u8 = 2;
    pub const PING: u8 = 3;
    pub const PONG: u8 = 4;
    pub const CLOSE: u8 = 5;
    pub const ERROR: u8 = 6;

    pub fn text(flags: u8, id: u32, topic: &str, text: &str) -> Self {
        Self { kind: Self::DATA, flags, value_type: 1, id, topic: topic.into(), payload: text.into() }
    }

    pub fn control(kind: u8) -> Self {
        Self { kind, value_type: 6, ..Self::default() }
    }

    pub fn ack(flags: u8, id: u32) -> Self {
        Self { flags, id, ..Self::control(Self::ACK) }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let body = [self.topic.as_bytes(), &self.payload].concat();
        let start = [b'O', b'N', 1, self.kind, self.flags, self.value_type];
        let words = [self.id, self.payload.len() as u32, crc32fast::hash(&body), 0].map(u32::to_be_bytes);
        [&start[..], &(self.topic.len() as u16).to_be_bytes(), words.as_flattened(), &body].concat()
    }
}

/// An NPC message: its type, flags, status, SEQ and payload.
#[derive(Clone, Debug, PartialEq)]
pub struct Npc(pub u8, pub u8, pub u8, pub u16, pub Vec<u8>);

impl Npc {
    pub const REQUEST: u8 = 1;
    pub const RESPONSE: u8 = 2;
    pub const PUSH: u8 = 3;
    pub const PING: u8 = 4;
    pub const PONG: u8 = 5;
    pub const SUBSCRIBE: u8 = 6;
    pub const UNSUBSCRIBE: u8 = 7;

    pub fn new(kind: u8, seq: u16, payload: &[u8]) -> Self {
        Self(kind, 0, 0, seq, payload.into())
    }

    pub fn response(seq: u16, status: u8) -> Self {
        Self(Self::RESPONSE, 0, status, seq, Vec::new())
    }

    pub fn bytes(&self) -> Vec<u8> {
        let Self(kind, flags, status, seq, payload) = self;
        [&[1, *kind, *flags, *status][..], &seq.to_be_bytes(), &(payload.len() as u16).to_be_bytes(), payload]
            .concat()
    }
}

pub struct Raw(pub DuplexStream);

pub fn pipe() -> (Streams, Raw) {
    let (near, far) = tokio::io::duplex(64 * 1024);
    (Streams::one(near), Raw(far))
}

impl Raw {
    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        soon(self.0.write_all(bytes.as_ref())).await.unwrap();
    }

    async fn exactly(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        soon(self.0.read_exact(&mut bytes)).await.unwrap();
        bytes
    }

    pub async fn onp(&mut self) -> Onp {
        let header = self.exactly(24).await;
        let word = |at: usize| u32::from_be_bytes(header[at..at + 4].try_into().unwrap());
        let topic = String::from_utf8(self.exactly(word(4) as usize & 0xffff).await).unwrap();
        let (payload, id) = (self.exactly(word(12) as usize).await, word(8));
        let frame = Onp { kind: header[3], flags: header[4], value_type: header[5], id, topic, payload };
        assert_eq!(frame.bytes()[..24], header);
        frame
    }

    /// The text of the ERROR or CLOSE that comes next, and last.
    pub async fn last_words(&mut self, kind: u8) -> String {
        let frame = self.onp().await;
        assert_eq!((frame.kind, frame.value_type, frame.id, self.rest().await), (kind, 1, 0, Vec::new()));
        String::from_utf8(frame.payload).unwrap()
    }

    pub async fn npc(&mut self) -> Npc {
        let header = self.exactly(8).await;
        let [seq, length] = [4, 6].map(|at| u16::from_be_bytes([header[at], header[at + 1]]));
        assert_eq!(header[0], 1);
        Npc(header[1], header[2], header[3], seq, self.exactly(length.into()).await)
    }

    pub async fn ask_onp(&mut self, frame: Onp) -> Onp {
        self.write(frame.bytes()).await;
        self.onp().await
    }

    pub async fn ask_npc(&mut self, message: Npc) -> Npc {
        self.write(message.bytes()).await;
        self.npc().await
    }

    /// Everything until the connection ends.
    pub async fn rest(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        soon(self.0.read_to_end(&mut bytes)).await.unwrap();
        bytes
    }
}
