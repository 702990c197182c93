//! The bytes that a connection has read and not yet parsed.

use std::io;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::envelope::Chunk;

const SHORTEST_READ: usize = 512;
const LONGEST_READ: usize = 128 * 1024;

/// It grows with the bytes that arrive, never with a length that a header claims.
pub(crate) struct ReadBuffer {
    bytes: BytesMut,
    /// The room that the next read is given. It doubles when a read fills it.
    room: usize,
}

impl ReadBuffer {
    pub(crate) fn new() -> Self {
        Self { bytes: BytesMut::new(), room: SHORTEST_READ }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Where the next bytes go, with room for a read.
    pub(crate) fn space(&mut self) -> &mut BytesMut {
        if self.bytes.capacity() - self.bytes.len() < self.room / 2 {
            self.bytes.reserve(self.room);
        }
        &mut self.bytes
    }

    /// Reads once, and returns how many bytes arrived. Zero is the end of the stream.
    pub(crate) fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> Poll<io::Result<usize>> {
        let count = ready!(pin!(stream.read_buf(self.space())).poll(cx))?;
        if self.is_full() {
            self.room = (2 * self.room).min(LONGEST_READ);
        }
        Poll::Ready(Ok(count))
    }

    /// Right after a read: whether more may be waiting in the stream.
    pub(crate) fn is_full(&self) -> bool {
        self.bytes.len() == self.bytes.capacity()
    }

    /// Lends the first `size` bytes to `parse`, and removes them.
    pub(crate) fn consume<T>(&mut self, size: usize, parse: impl FnOnce(Chunk<'_>) -> T) -> T {
        if size > LONGEST_READ {
            return parse(Chunk::Owned(&self.take(size)));
        }
        let parsed = parse(Chunk::Borrowed(&self.bytes[..size]));
        self.skip(size);
        parsed
    }

    /// Removes the first `size` bytes. A small frame is copied, so that it does not keep the buffer alive; one
    /// that is larger than any read takes the buffer with it.
    pub(crate) fn take(&mut self, size: usize) -> Bytes {
        if size <= LONGEST_READ {
            return self.consume(size, |frame| Bytes::copy_from_slice(frame.bytes()));
        }
        let rest = BytesMut::from(&self.bytes[size..]);
        let mut frame = std::mem::replace(&mut self.bytes, rest);
        frame.truncate(size);
        frame.freeze()
    }

    pub(crate) fn skip(&mut self, size: usize) {
        self.bytes.advance(size);
    }

    /// Gives back the memory of a connection that has gone quiet.
    pub(crate) fn shrink(&mut self) {
        if self.bytes.is_empty() && self.room > SHORTEST_READ {
            *self = Self::new();
        }
    }
}
