//! The servers and clients that msgrpc is compared with, one module each.

mod bare_rumqttc;
mod bare_tcp;
mod grpc;
mod nats;
mod raw;
mod socket;
mod tarpc_bincode;

use anyhow::{Result, bail};
use bench_harness::command::{self, Command, Load, Setup, Work};
use bench_harness::subject::{Subject, name};
use bench_harness::{load, streams};

fn main() -> Result<()> {
    command::main(|command| async move {
        match command {
            Command::Serve { setup, store: None } => serve(setup).await,
            Command::Call { setup, load } if matches!(load.work, Work::Download | Work::Items) => {
                receive(setup, load).await
            }
            Command::Call { setup, load } if load.work != Work::Keyed => call(setup, load).await,
            _ => bail!("only msgrpc's subjects have stores and keyed commands"),
        }
    })
}

async fn serve(Setup { subject, address, variant }: Setup) -> Result<()> {
    match subject {
        Subject::Tarpc => tarpc_bincode::serve(address, variant).await,
        Subject::Tonic => grpc::serve(address).await,
        Subject::Nats => nats::serve(address).await,
        Subject::BareRumqttc | Subject::BareRumqttcForwarder => bare_rumqttc::serve(address).await,
        Subject::BareTcp => bare_tcp::serve(address).await,
        _ => bail!("{} is served by {}", name(&subject), subject.program()),
    }
}

async fn call(Setup { subject, address, variant }: Setup, load: Load) -> Result<()> {
    match subject {
        Subject::Tarpc => load::run(load, |_| tarpc_bincode::connect(address, variant)).await,
        Subject::Tonic => load::run(load, |_| grpc::connect(address)).await,
        Subject::Nats => load::run(load, |_| nats::connect(address)).await,
        Subject::BareRumqttc | Subject::BareRumqttcForwarder => {
            load::run(load, |number| bare_rumqttc::connect(address, number)).await
        }
        Subject::BareTcp => load::run(load, |_| bare_tcp::connect(address)).await,
        _ => bail!("{} is called by {}", name(&subject), subject.program()),
    }
}

async fn receive(Setup { subject, address, .. }: Setup, load: Load) -> Result<()> {
    match (subject, load.work) {
        (Subject::Tonic, work) => {
            streams::measure(load, grpc::receive(grpc::connect(address).await?, work)).await
        }
        (Subject::BareRumqttc, Work::Download) => {
            streams::measure(load, bare_rumqttc::prepare_download(address).await?).await
        }
        _ => bail!("{} has no such stream", name(&subject)),
    }
}
