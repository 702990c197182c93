//! msgrpc's subjects: the generated client and server, with default settings.

mod events;
mod service;
mod streams;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use bench_harness::command::{self, Command, Load, Setup, Work, announce_ready, report};
use bench_harness::load;
use bench_harness::subject::{Subject, name};
use metrics_exporter_prometheus::PrometheusBuilder;
use msgrpc::store::{PostgresStore, RedisStore, SqliteStore};
use msgrpc::{Endpoint, KeyRing, Peer, PeerBuilder, SigningKey, onp};

use crate::service::{BenchEvents, BenchServer, Client, Methods, Semantics};

const SERVER: &str = "server";
/// Known to everybody, like any key in a benchmark.
const SECRET: [u8; 32] = [7; 32];
const BUSY_POLL: Duration = Duration::from_micros(100);

fn main() -> Result<()> {
    command::main(|command| async move {
        let (Command::Serve { setup, .. } | Command::Call { setup, .. }) = &command;
        if setup.subject == Subject::OnpTraced {
            observe()?;
        }
        match command {
            Command::Serve { setup, store } => serve(setup, store).await,
            Command::Call { setup, load } if load.work == Work::Events => {
                report(&events::measure(load, |number| connect(setup, load, number)).await?)
            }
            Command::Call { setup, load } if matches!(load.work, Work::Download | Work::Items) => {
                let client = connect(setup, load, 0).await?;
                bench_harness::streams::measure(load, streams::receive(&client.bench, load.work)).await
            }
            Command::Call { setup, load } => load::run(load, |number| connect(setup, load, number)).await,
        }
    })
}

/// What a program in production has: a subscriber at its default level, and a recorder that is kept up as its exporter would.
fn observe() -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let recorder = PrometheusBuilder::new().install_recorder()?;
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            recorder.run_upkeep();
        }
    });
    Ok(())
}

fn url(Setup { subject, address, .. }: Setup) -> Result<String> {
    let scheme = match subject {
        Subject::Onp
        | Subject::OnpEd25519
        | Subject::OnpCommand
        | Subject::OnpTraced
        | Subject::OnpBusyPoll => "onp",
        Subject::Npc => "npc",
        Subject::Mqtt | Subject::MqttHmac | Subject::MqttEd25519 | Subject::MqttDefaultBroker => "mqtt",
        Subject::MqttForwarder | Subject::MqttHmacForwarder => "mqtt",
        _ => bail!("{} belongs to {}", name(&subject), subject.program()),
    };
    Ok(format!("{scheme}://{address}"))
}

fn endpoint(subject: Subject, url: &str) -> Endpoint {
    match subject {
        Subject::OnpBusyPoll => Endpoint::new(url).onp(onp::Options::new().busy_poll(BUSY_POLL)),
        _ => Endpoint::new(url),
    }
}

fn client_name(number: usize) -> String {
    format!("client{number}")
}

/// A peer that signs, and requires signatures of `other`, if the subject is a signed one.
fn builder(subject: Subject, own: &str, other: &str) -> Result<PeerBuilder> {
    let key = match subject {
        Subject::MqttHmac | Subject::MqttHmacForwarder => SigningKey::hmac(SECRET)?,
        Subject::MqttEd25519 | Subject::OnpEd25519 => SigningKey::ed25519(&SECRET),
        _ => return Ok(Peer::builder(own)),
    };
    Ok(Peer::builder(own).trust(KeyRing::new().with(other, key.trusted_key())).sign_with(key))
}

async fn serve(setup: Setup, store: Option<String>) -> Result<()> {
    let events = BenchEvents::new();
    let service = BenchServer::new(Methods(events.clone())).events(events);
    let mut server = builder(setup.subject, SERVER, &client_name(0))?.expose(service);
    if let Some(store) = store {
        server = match store.strip_prefix("sqlite:") {
            Some(file) => server.store(SqliteStore::open(file).await?),
            None if store.starts_with("postgres:") => server.store(PostgresStore::connect(store).await?),
            None => server.store(RedisStore::connect(store).await?),
        };
    }
    let url = url(setup)?;
    let server = if url.starts_with("mqtt:") {
        server.connect(url)
    } else {
        server.listen(endpoint(setup.subject, &url))
    };
    let _peer = server.start().await?;
    announce_ready();
    std::future::pending().await
}

async fn connect(setup: Setup, load: Load, number: usize) -> Result<Client> {
    let peer = builder(setup.subject, &client_name(number), SERVER)?
        .connect(endpoint(setup.subject, &url(setup)?))
        .start()
        .await?;
    let semantics = match (load.work, setup.subject) {
        (Work::Keyed, _) => Semantics::KeyedCommand,
        (_, Subject::OnpCommand) => Semantics::Command,
        _ => Semantics::Query,
    };
    Ok(Client { bench: peer.client(SERVER), semantics, _peer: Arc::new(peer) })
}
