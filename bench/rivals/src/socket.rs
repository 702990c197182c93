//! TCP connections with Nagle's algorithm off.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use bench_harness::command::announce_ready;
use tokio::net::{TcpListener, TcpStream};

pub async fn connect(address: SocketAddr) -> Result<TcpStream> {
    let stream = TcpStream::connect(address).await.with_context(|| format!("cannot reach {address}"))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Gives each connection a task.
pub async fn serve<F>(address: SocketAddr, connection: impl Fn(TcpStream) -> F) -> Result<()>
where
    F: Future<Output: Send> + Send + 'static,
{
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    announce_ready();
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(connection(stream));
    }
}
