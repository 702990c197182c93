//! A raw connection that writes frames as fast as the server takes them, and searches what comes back.

use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::server::Ports;
use crate::wire::{Request, Transport};
use crate::{MIB, Result};

const MARKER: &str = "end of the round";
/// A broker would hold a whole flood itself, so on MQTT a flood waits for the server after this much.
const ROUND_FRAMES: usize = 4096;
const ROUND_BYTES: usize = 32 * MIB;
/// After this, the marker or its answer is taken to have been dropped.
const MARKER_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default)]
struct Heard {
    markers: usize,
    refusal: bool,
}

pub struct Flooder {
    transport: Transport,
    writer: OwnedWriteHalf,
    heard: watch::Receiver<Heard>,
    sent: u32,
}

/// With a small buffer, so that the system does not do the reading for a connection that stops.
pub async fn connect(ports: Ports, transport: Transport) -> Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.set_recv_buffer_size(128 * 1024)?;
    let mut stream = socket.connect((Ipv4Addr::LOCALHOST, ports.of(transport)).into()).await?;
    stream.write_all(&transport.greeting()).await?;
    Ok(stream)
}

impl Flooder {
    /// Listens for a refusal that contains `refusal`.
    pub async fn connect(ports: Ports, transport: Transport, refusal: &'static str) -> Result<Self> {
        let ((reader, writer), (tell, heard)) =
            (connect(ports, transport).await?.into_split(), watch::channel(Heard::default()));
        tokio::spawn(search(reader, refusal, tell));
        Ok(Self { transport, writer, heard, sent: 0 })
    }

    pub async fn send(&mut self, mut frame: Vec<u8>) -> Result<()> {
        self.sent += 1;
        self.transport.number(&mut frame, self.sent);
        Ok(self.writer.write_all(&frame).await?)
    }

    /// Returns once the server has read them all, and has refused one in the expected words.
    pub async fn exceed(&mut self, frames: impl Iterator<Item = Vec<u8>>) -> Result<()> {
        self.pour(frames).await?;
        self.refused().await
    }

    /// Returns once the server has read them all.
    pub async fn pour(&mut self, frames: impl Iterator<Item = Vec<u8>>) -> Result<()> {
        let (mut count, mut bytes) = (0, 0);
        for frame in frames {
            (count, bytes) = (count + 1, bytes + frame.len());
            self.send(frame).await?;
            if self.transport == Transport::Mqtt && (count >= ROUND_FRAMES || bytes >= ROUND_BYTES) {
                (count, bytes) = (0, 0);
                self.end_round().await?;
            }
        }
        self.end_round().await
    }

    pub async fn refused(&mut self) -> Result<()> {
        let heard = self.heard.wait_for(|heard| heard.refusal).await;
        Ok(heard.map(drop).map_err(|_| "the connection ended without the expected refusal")?)
    }

    /// Any answer to the marker will do, since a refusal carries its correlation too.
    async fn end_round(&mut self) -> Result<()> {
        let (before, mut marker) = (self.heard.borrow().markers, Request::call("dropped", &[]));
        marker.correlation = MARKER;
        loop {
            self.send(self.transport.frame(&marker)).await?;
            if let Ok(heard) = timeout(MARKER_PATIENCE, self.heard.wait_for(|it| it.markers > before)).await {
                return Ok(heard.map(drop).map_err(|_| "the flooder's connection was closed")?);
            }
        }
    }
}

async fn search(mut reader: OwnedReadHalf, refusal: &str, tell: watch::Sender<Heard>) {
    let mut unread = Vec::with_capacity(64 * 1024);
    while reader.read_buf(&mut unread).await.is_ok_and(|count| count > 0) {
        let text = String::from_utf8_lossy(&unread);
        let (has_marker, has_refusal) = (text.contains(MARKER), text.contains(refusal));
        tell.send_modify(|heard| {
            *heard = Heard {
                markers: heard.markers + usize::from(has_marker),
                refusal: heard.refusal || has_refusal,
            }
        });
        // Either text may be cut by the end of this read.
        let longest = if has_marker { MARKER.len() } else { MARKER.len().max(refusal.len()) };
        unread.drain(..unread.len().saturating_sub(longest - 1));
    }
}
