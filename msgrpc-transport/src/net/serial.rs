//! A serial port as a source of connections. It stays open from one to the next, because opening a port resets
//! many boards. Only a port that has failed, as when it is unplugged, is opened again.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use futures_util::future;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_serial::{Parity, SerialPortBuilder, SerialStream, StopBits};

use super::line::SerialLine;
use super::source::{ByteStream, ConnectionSource};
use crate::error::{ConnectionFailure, SetupError};
use crate::net::Side;
use crate::net::address::Address;
use crate::sync::lock;

const DEFAULT_BAUD: u32 = 115_200;

/// Where the open port waits between two connections.
type Slot = Arc<Mutex<Option<Port>>>;

struct Port {
    stream: SerialStream,
    line: Arc<SerialLine>,
}

pub(crate) fn source(address: &Address, side: Side) -> Result<ConnectionSource<ByteStream>, SetupError> {
    let (settings, baud) = settings(address)?;
    let label = address.to_string();
    let open = move || -> io::Result<Port> {
        Ok(Port { stream: SerialStream::open(&settings)?, line: Arc::new(SerialLine::new(label.clone())) })
    };
    let first = (side == Side::Listen).then(&open).transpose().map_err(|error| {
        SetupError::connection(
            ConnectionFailure::OwnPort,
            format!("cannot open {address}: {error}. Check the port's name and its permissions"),
        )
    })?;
    let slot = Arc::new(Mutex::new(first));
    let next = move || {
        let kept = lock(&slot).take();
        Some(future::ready(kept.map_or_else(&open, Ok).map(|port| ByteStream {
            line: Some(Arc::clone(&port.line)),
            baud: Some(baud),
            stream: Box::new(Lease { port: Some(port), slot: Arc::clone(&slot) }),
        })))
    };
    Ok(ConnectionSource {
        is_url: true,
        is_exclusive: true,
        ..ConnectionSource::from_fn(&address.to_string(), next)
    })
}

/// The port's settings, and its baud rate.
fn settings(address: &Address) -> Result<(SerialPortBuilder, u32), SetupError> {
    let baud = address.option("baud").map_or(Ok(DEFAULT_BAUD), str::parse).ok().filter(|baud| *baud > 0);
    // A port is a path on Unix, and a name such as COM3 on Windows.
    let (Some(baud), true) = (baud, address.host.is_empty() != address.path.is_empty()) else {
        return Err(SetupError::new(format!(
            "{address} must be a port and a whole baud rate: write onp+serial:///dev/ttyUSB0?baud=115200"
        )));
    };
    let invalid = |option: &str, value: &str, choices: &str| {
        SetupError::new(format!("{address} cannot have {value:?} as its {option}: write {choices}"))
    };
    let parity = match address.option("parity") {
        None | Some("none") => Parity::None,
        Some("even") => Parity::Even,
        Some("odd") => Parity::Odd,
        Some(other) => return Err(invalid("parity", other, "parity=none, parity=even or parity=odd")),
    };
    let stop_bits = match address.option("stop_bits") {
        None | Some("1") => StopBits::One,
        Some("2") => StopBits::Two,
        Some(other) => return Err(invalid("stop bits", other, "stop_bits=1 or stop_bits=2")),
    };
    let port = [address.host.as_str(), &address.path].concat();
    Ok((tokio_serial::new(port, baud).parity(parity).stop_bits(stop_bits), baud))
}

/// One connection's use of the port. Dropping it puts the port back in its slot.
struct Lease {
    /// `None` once it has failed. It is closed at once, so that an adapter that returns gets its old name.
    port: Option<Port>,
    slot: Slot,
}

impl Lease {
    fn poll_port<T>(
        &mut self,
        poll: impl FnOnce(Pin<&mut SerialStream>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let port = self.port.as_mut().ok_or_else(port_gone)?;
        poll(Pin::new(&mut port.stream)).map_err(|error| {
            self.port = None;
            error
        })
    }
}

fn port_gone() -> io::Error {
    io::Error::new(io::ErrorKind::BrokenPipe, "the serial port has gone")
}

impl Drop for Lease {
    fn drop(&mut self) {
        *lock(&self.slot) = self.port.take();
    }
}

impl AsyncRead for Lease {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.poll_port(|port| {
            let room = buf.remaining();
            ready!(port.poll_read(cx, buf))?;
            // A line has no end, so an empty read is a hang-up.
            Poll::Ready(if room > 0 && buf.remaining() == room { Err(port_gone()) } else { Ok(()) })
        })
    }
}

impl AsyncWrite for Lease {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_port(|port| port.poll_write(cx, buf))
    }

    /// Flushing a port blocks the thread until its last bit has left, and the driver sends it without that.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_sets_parity_and_stop_bits() {
        for (options, parity, stop_bits) in [
            ("", Parity::None, StopBits::One),
            ("parity=even&stop_bits=1", Parity::Even, StopBits::One),
            ("parity=odd&stop_bits=2", Parity::Odd, StopBits::Two),
        ] {
            let address = Address::parse(&format!("onp+serial://COM3?{options}")).unwrap();
            let expected = tokio_serial::new("COM3", DEFAULT_BAUD).parity(parity).stop_bits(stop_bits);
            assert_eq!(settings(&address).unwrap().0, expected);
        }
    }
}
