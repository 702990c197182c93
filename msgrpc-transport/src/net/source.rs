//! Where connections come from: a TCP address to dial or to listen on, a serial line, or the application.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::{self, BoxFuture};
use tokio::net::{TcpListener, TcpStream};

use super::line::SerialLine;
use super::remote::Remote;
use crate::error::ConnectionFailure;
use crate::net::Side;
use crate::net::address::Address;
use crate::net::tls::{Acceptor, Connector, Stream};
use crate::{Certificate, SetupError, Tls};

/// An open byte stream.
pub(crate) struct ByteStream {
    pub(crate) stream: Box<dyn Stream>,
    /// For a serial line.
    pub(crate) baud: Option<u32>,
    pub(crate) line: Option<Arc<SerialLine>>,
}

impl ByteStream {
    pub(crate) fn new(stream: impl Stream) -> Self {
        Self { stream: Box::new(stream), baud: None, line: None }
    }
}

/// What remains to be done once a connection exists. A listener does it in the connection's own task.
pub(crate) type Handshake<Io> = BoxFuture<'static, io::Result<(Io, Remote)>>;

pub(crate) type Opening<Io> = BoxFuture<'static, io::Result<Handshake<Io>>>;

/// A source that may have yet to bind its port.
pub(crate) type PendingSource<Io> = BoxFuture<'static, Result<ConnectionSource<Io>, SetupError>>;

pub(crate) struct ConnectionSource<Io> {
    /// Names it in messages.
    pub(crate) label: String,
    /// Whether the label is a URL that reaches it.
    pub(crate) is_url: bool,
    /// Whether the next connection must wait for the last one's end.
    pub(crate) is_exclusive: bool,
    /// `None` if there will be no more.
    pub(crate) open: Box<dyn FnMut() -> Option<Opening<Io>> + Send>,
}

impl<Io: Send + 'static> ConnectionSource<Io> {
    pub(crate) fn from_fn<F>(label: &str, mut open: impl FnMut() -> Option<F> + Send + 'static) -> Self
    where
        F: Future<Output = io::Result<Io>> + Send + 'static,
    {
        let open = move || {
            let opening = open()?;
            Some(Box::pin(async move {
                let connection = opening.await?;
                Ok(Box::pin(future::ok((connection, Remote::default()))) as Handshake<Io>)
            }) as Opening<Io>)
        };
        Self { label: label.to_owned(), is_url: false, is_exclusive: false, open: Box::new(open) }
    }

    pub(crate) fn once(label: &str, connection: Io) -> Self {
        let mut connection = Some(connection);
        Self::from_fn(label, move || connection.take().map(future::ok))
    }

    pub(crate) fn ready(self) -> PendingSource<Io> {
        Box::pin(future::ok(self))
    }
}

/// Checks a URL and reads its certificates now. The future binds the port, if there is one to bind.
pub(crate) fn at(
    mut address: Address,
    side: Side,
    tls: Option<Tls>,
    default_port: Option<u16>,
) -> Result<PendingSource<ByteStream>, SetupError> {
    let is_serial = address.scheme.ends_with("+serial");
    address.allow_options(match (side, is_serial) {
        (Side::Connect, true) => &["peer", "baud", "parity", "stop_bits"],
        (Side::Connect, false) => &["peer"],
        (Side::Listen, true) => &["baud", "parity", "stop_bits"],
        (Side::Listen, false) => &[],
    })?;
    if is_serial {
        #[cfg(feature = "serial")]
        return Ok(Box::pin(async move { super::serial::source(&address, side) }));
        #[cfg(not(feature = "serial"))]
        return Err(SetupError::needs_feature("a serial line", "serial"));
    }
    address.port = address.port.or(default_port);
    let (Some(port), false, "" | "/") = (address.port, address.host.is_empty(), address.path.as_str()) else {
        let scheme = &address.scheme;
        return Err(SetupError::new(format!(
            "{address} must be a host and a port: write {scheme}://HOST:PORT"
        )));
    };
    let tls = address.has_tls().then(|| tls.unwrap_or_default());
    Ok(match side {
        Side::Connect => {
            let connector = tls.map(|tls| Connector::new(&tls, &address.host)).transpose()?;
            dialling(&address, port, connector).ready()
        }
        Side::Listen => Box::pin(listening(address, port, tls.as_ref().map(Acceptor::new).transpose()?)),
    })
}

fn dialling(address: &Address, port: u16, connector: Option<Connector>) -> ConnectionSource<ByteStream> {
    let host = address.host.clone();
    let open = move || {
        let host = host.clone();
        let connector = connector.clone();
        Some(Box::pin(async move {
            let socket = TcpStream::connect((host, port)).await?;
            let far = socket.peer_addr()?;
            Ok(handshake(socket, far, connector.map(|tls| |socket| async move { tls.connect(socket).await })))
        }) as Opening<ByteStream>)
    };
    ConnectionSource { label: address.to_string(), is_url: true, is_exclusive: false, open: Box::new(open) }
}

async fn listening(
    mut address: Address,
    port: u16,
    acceptor: Option<Acceptor>,
) -> Result<ConnectionSource<ByteStream>, SetupError> {
    let bound = TcpListener::bind((address.host.as_str(), port)).await;
    let (local, listener) = bound.and_then(|it| Ok((it.local_addr()?, Arc::new(it)))).map_err(|error| {
        SetupError::connection(
            ConnectionFailure::OwnPort,
            format!(
                "cannot listen on {address}: {error}. Use an address of this machine, and a port that is free"
            ),
        )
    })?;
    address.port = Some(local.port());
    let open = move || {
        let listener = Arc::clone(&listener);
        let acceptor = acceptor.clone();
        Some(Box::pin(async move {
            let (socket, far) = listener.accept().await?;
            Ok(handshake(socket, far, acceptor.map(|tls| |socket| async move { tls.accept(socket).await })))
        }) as Opening<ByteStream>)
    };
    Ok(ConnectionSource {
        label: address.to_string(),
        is_url: true,
        is_exclusive: false,
        open: Box::new(open),
    })
}

fn handshake<F>(
    socket: TcpStream,
    far: SocketAddr,
    secure: Option<impl FnOnce(TcpStream) -> F + Send + 'static>,
) -> Handshake<ByteStream>
where
    F: Future<Output = io::Result<(Box<dyn Stream>, Option<Certificate>)>> + Send,
{
    Box::pin(async move {
        socket.set_nodelay(true)?;
        super::pacing::limit_unsent_bytes(&socket);
        let is_tls = secure.is_some();
        let (stream, certificate) = match secure {
            Some(secure) => secure(socket).await?,
            None => (Box::new(socket) as Box<dyn Stream>, None),
        };
        Ok((
            ByteStream { stream, baud: None, line: None },
            Remote { address: Some(far), is_tls, certificate },
        ))
    })
}
