//! Unary gRPC on tonic, with HTTP/2 windows and frames large enough never to hold a call back.

use std::net::SocketAddr;

use anyhow::Result;
use bench_harness::command::announce_ready;
use bench_harness::load::Caller;
use bytes::Bytes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{Request, Response, Status};

use self::bench_client::BenchClient;
use self::bench_server::{Bench, BenchServer};

include!(concat!(env!("OUT_DIR"), "/bench.Bench.rs"));

const WINDOW_BYTES: u32 = 16 << 20;
const FRAME_BYTES: u32 = 64 << 10;

#[derive(Clone, prost::Message)]
pub struct Terms {
    #[prost(int64, tag = "1")]
    a: i64,
    #[prost(int64, tag = "2")]
    b: i64,
}

#[derive(Clone, prost::Message)]
pub struct Sum {
    #[prost(int64, tag = "1")]
    value: i64,
}

#[derive(Clone, prost::Message)]
pub struct Blob {
    #[prost(bytes = "bytes", tag = "1")]
    data: Bytes,
}

struct Methods;

#[tonic::async_trait]
impl Bench for Methods {
    async fn add(&self, request: Request<Terms>) -> Result<Response<Sum>, Status> {
        let Terms { a, b } = request.into_inner();
        Ok(Response::new(Sum { value: a.wrapping_add(b) }))
    }

    async fn echo(&self, request: Request<Blob>) -> Result<Response<Blob>, Status> {
        Ok(Response::new(request.into_inner()))
    }
}

pub async fn serve(address: SocketAddr) -> Result<()> {
    let incoming = TcpIncoming::bind(address)?.with_nodelay(Some(true));
    announce_ready();
    let server = Server::builder()
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES);
    Ok(server.serve_with_incoming(BenchServer::new(Methods), incoming).await?)
}

pub async fn connect(address: SocketAddr) -> Result<BenchClient<Channel>> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))?
        .tcp_nodelay(true)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES);
    Ok(BenchClient::new(endpoint.connect().await?))
}

impl Caller for BenchClient<Channel> {
    async fn add(&mut self, a: i64, b: i64) -> Result<i64> {
        Ok(BenchClient::add(self, Terms { a, b }).await?.into_inner().value)
    }

    async fn echo(&mut self, data: Bytes) -> Result<Bytes> {
        Ok(BenchClient::echo(self, Blob { data }).await?.into_inner().data)
    }
}
