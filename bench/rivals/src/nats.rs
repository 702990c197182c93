//! Core NATS request and reply. The client sets `TCP_NODELAY` and a 10 s timeout by itself.

use std::net::SocketAddr;

use anyhow::{Context, Result, bail};
use async_nats::{Client, Subject};
use bench_harness::command::announce_ready;
use bytes::Bytes;
use futures_util::StreamExt;

use crate::raw::{Exchange, Raw, answer};

const REQUESTS: &str = "bench";

pub async fn serve(broker: SocketAddr) -> Result<()> {
    let Raw(client) = connect(broker).await?;
    let mut requests = client.subscribe(REQUESTS).await?;
    // The broker handles one client's messages in order, so this comes back only once the subscription holds.
    client.publish(REQUESTS, Bytes::new()).await?;
    requests.next().await;
    announce_ready();
    while let Some(request) = requests.next().await {
        client
            .publish(request.reply.context("a request has no reply subject")?, answer(request.payload))
            .await?;
    }
    bail!("the broker ended the subscription")
}

pub async fn connect(broker: SocketAddr) -> Result<Raw<Client>> {
    Ok(Raw(async_nats::connect(broker.to_string()).await?))
}

impl Exchange for Client {
    async fn exchange(&mut self, request: Bytes) -> Result<Bytes> {
        Ok(self.request(Subject::from_static(REQUESTS), request).await?.payload)
    }
}
