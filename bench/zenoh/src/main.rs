//! Zenoh's queries between two peers on one TCP link, with scouting off.

#[path = "../../rivals/src/raw.rs"]
mod raw;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use bench_harness::command::{self, Command, announce_ready};
use bench_harness::load;
use bytes::Bytes;
use zenoh::bytes::ZBytes;
use zenoh::query::{ConsolidationMode, Querier};
use zenoh::{Config, Session, Wait};

use raw::{Exchange, Raw, answer};

const KEY: &str = "bench";

fn main() -> Result<()> {
    command::main(|command| async move {
        match command {
            Command::Serve { setup, store: None } => {
                serve(setup.address).await.map_err(|error| anyhow!(error))
            }
            Command::Serve { .. } => bail!("only msgrpc's subjects have stores"),
            Command::Call { setup, load } => {
                load::run(load, async |_| connect(setup.address).await.map_err(|error| anyhow!(error))).await
            }
        }
    })
}

/// `side` is `listen` or `connect`.
async fn open(side: &str, address: SocketAddr) -> zenoh::Result<Session> {
    let mut config = Config::default();
    config.insert_json5("scouting/multicast/enabled", "false")?;
    config.insert_json5("scouting/gossip/enabled", "false")?;
    config.insert_json5("listen/endpoints", "[]")?;
    config.insert_json5(&format!("{side}/endpoints"), &format!(r#"["tcp/{address}"]"#))?;
    zenoh::open(config).await
}

/// A callback answers on Zenoh's own thread, which is faster than a channel to a task.
async fn serve(address: SocketAddr) -> zenoh::Result<()> {
    let session = open("listen", address).await?;
    let _queryable = session
        .declare_queryable(KEY)
        .callback(|query| {
            let request = query.payload().map(bytes_of).unwrap_or_default();
            // A caller that gets no answer fails the measurement.
            let _ = query.reply(query.key_expr(), answer(request)).wait();
        })
        .await?;
    announce_ready();
    std::future::pending().await
}

#[derive(Clone)]
struct Client {
    querier: std::sync::Arc<Querier<'static>>,
    _session: Session,
}

async fn connect(address: SocketAddr) -> zenoh::Result<Raw<Client>> {
    let session = open("connect", address).await?;
    // Otherwise an answer is held until the query's final message.
    let querier = session.declare_querier(KEY).consolidation(ConsolidationMode::None).await?;
    while !querier.matching_status().await?.matching() {
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(Raw(Client { querier: querier.into(), _session: session }))
}

impl Exchange for Client {
    async fn exchange(&mut self, request: Bytes) -> Result<Bytes> {
        let replies = self.querier.get().payload(request).await.map_err(|error| anyhow!(error))?;
        let reply = replies.recv_async().await.map_err(|error| anyhow!(error))?;
        Ok(bytes_of(reply.result().map_err(|error| anyhow!("{error}"))?.payload()))
    }
}

fn bytes_of(payload: &ZBytes) -> Bytes {
    payload.to_bytes().into_owned().into()
}
