//! tarpc over TCP with bincode, the faster of the two codecs that it ships. Its default deadline is 10 s.

use std::net::SocketAddr;

use anyhow::Result;
use bench_harness::load::Caller;
use bench_harness::subject::{Dispatch, Variant};
use bytes::Bytes;
use futures_util::StreamExt;
use tarpc::context::{self, Context};
use tarpc::server::{BaseChannel, Channel};
use tarpc::tokio_serde::formats::Bincode;
use tarpc::{client, serde_transport};
use tokio::net::TcpStream;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use crate::socket;

const LARGE_BUFFER_BYTES: usize = 256 * 1024;

#[tarpc::service]
pub trait Bench {
    async fn add(a: i64, b: i64) -> i64;
    async fn echo(data: Bytes) -> Bytes;
}

#[derive(Clone)]
struct Methods;

impl Bench for Methods {
    async fn add(self, _: Context, a: i64, b: i64) -> i64 {
        a.wrapping_add(b)
    }

    async fn echo(self, _: Context, data: Bytes) -> Bytes {
        data
    }
}

fn framed(stream: TcpStream, variant: Variant) -> Framed<TcpStream, LengthDelimitedCodec> {
    if !variant.large_buffers {
        return Framed::new(stream, LengthDelimitedCodec::new());
    }
    let mut framed = Framed::with_capacity(stream, LengthDelimitedCodec::new(), LARGE_BUFFER_BYTES);
    framed.set_backpressure_boundary(LARGE_BUFFER_BYTES);
    framed
}

pub async fn serve(address: SocketAddr, variant: Variant) -> Result<()> {
    socket::serve(address, |stream| async move {
        let transport = serde_transport::new(framed(stream, variant), Bincode::default());
        let requests = BaseChannel::with_defaults(transport).execute(Methods.serve());
        match variant.dispatch.unwrap_or(Dispatch::Spawn) {
            Dispatch::Spawn => requests.for_each(|request| async { drop(tokio::spawn(request)) }).await,
            Dispatch::Concurrent => requests.for_each_concurrent(None, |request| request).await,
            Dispatch::Inline => requests.for_each(|request| request).await,
        }
    })
    .await
}

pub async fn connect(address: SocketAddr, variant: Variant) -> Result<BenchClient> {
    let transport =
        serde_transport::new(framed(socket::connect(address).await?, variant), Bincode::default());
    Ok(BenchClient::new(client::Config::default(), transport).spawn())
}

impl Caller for BenchClient {
    async fn add(&mut self, a: i64, b: i64) -> Result<i64> {
        Ok(BenchClient::add(self, context::current(), a, b).await?)
    }

    async fn echo(&mut self, data: Bytes) -> Result<Bytes> {
        Ok(BenchClient::echo(self, context::current(), data).await?)
    }
}
