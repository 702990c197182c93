//! `msgrpc mock`. `script` says what each member does, and `service` does it.

mod script;
mod service;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use msgrpc::contract::Contract;
use msgrpc::{Encoding, Endpoint, PeerBuilder, mqtt};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::error::{Error, Result};
use crate::interrupt::Interrupt;
use crate::network::probe::{Probe, Signing};
use crate::network::{self, Identity, Network, Remote, Role};
use crate::source::Source;
use crate::{output, text_file};
use script::Script;

const EXAMPLES: &str = r#"Examples:
  msgrpc mock plant.json
  msgrpc mock plant.json --values values.json --listen onp://127.0.0.1:8765

A file of values:
  {"plant.readSetpoint": {"value": 1200},
   "plant.dispense": {"error": {"code": "Busy", "message": "refilling"}, "delay": "2s"},
   "plant.alarm": {"args": ["hot"], "every": "30s"}}"#;

const RELOAD_INTERVAL: Duration = Duration::from_millis(500);
/// How long a broker gets to say that the name is taken.
const PRESENCE_TIMEOUT: Duration = Duration::from_secs(10);
/// Each start may wait this long, since a tap hides that nobody else listens.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// Serve a fake of a contract, with values that fit its schemas
///
/// It takes the contract's name, checks arguments, and keeps every guarantee of a real server. It prints `ready`, and then each
/// call as a line of JSON, until Ctrl-C or SIGTERM.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A contract file, - for standard input, or peer:NAME
    #[arg(value_name = "CONTRACT")]
    source: Source,
    /// JSON that sets results, errors, delays, events and states, by PATH.NAME; a change counts at once
    #[arg(long, value_name = "FILE")]
    values: Option<PathBuf>,
    /// Accept direct connections here, in place of connecting to --url; may be repeated
    #[arg(long, value_name = "URL")]
    listen: Vec<String>,
    #[command(flatten)]
    network: Network,
}

impl Args {
    pub async fn run(self) -> Result {
        let contract = Arc::new(self.source.load(&self.network).await?);
        let text = self.values.as_deref().map(read_values).transpose()?;
        let (script, current) = watch::channel(Arc::new(self.script(&contract, text.as_deref())?));
        let name = self.network.chosen_name().unwrap_or_else(|| contract.name().to_owned());
        let identity = Identity { name, ..self.network.identity(Role::Caller)? };

        let mut tasks = JoinSet::new();
        let mut builder = self.place(self.network.builder(&identity).serve_later(), &identity).await?;
        for service in contract.services() {
            builder = builder.expose(service::start(service, &current, &mut tasks).map_err(Error::usage)?);
        }
        let peer = builder.start().await.map_err(|cause| self.network.connection.start_error(cause))?;
        let mut interrupt = Interrupt::catch()?;
        output::diagnostic(format_args!("serving a mock as {}", identity.name));
        for url in peer.listening_on() {
            output::diagnostic(format_args!("listening on {url}"));
        }
        output::line("ready")?;
        interrupt.run_until_signal(self.follow_values(&contract, text, &script)).await;
        peer.shutdown().await;
        Ok(())
    }

    fn script(&self, contract: &Contract, values: Option<&str>) -> Result<Script> {
        let file = self.values.as_deref().unwrap_or(Path::new("--values")).display();
        Script::new(contract, values)
            .map_err(|cause| Error::usage(format_args!("cannot use {file}: {cause}")))
    }

    async fn place(&self, builder: PeerBuilder, identity: &Identity) -> Result<PeerBuilder> {
        let connection = &self.network.connection;
        if !self.listen.is_empty() {
            return self.listen.iter().try_fold(builder, |builder, url| {
                Ok(builder.listen(connection.refuse_exposed(Endpoint::new(url))?))
            });
        }
        if connection.remote()? != Remote::Peer {
            self.check_name_is_free(identity).await?;
        }
        // With a client id and a session of its own, it evicts no real server and takes none of its backlog.
        let options =
            connection.mqtt_options().client_id(network::random_name()).session_expiry(Duration::ZERO);
        Ok(builder.connect(connection.endpoint()?.mqtt(options.presence(mqtt::PresenceScope::Named))))
    }

    /// Beside the real server, a mock would answer for commands that have also moved a machine.
    async fn check_name_is_free(&self, identity: &Identity) -> Result {
        let connection = &self.network.connection;
        let name = &identity.name;
        // Access rules know the mock's name, and as a replica it changes nothing at the broker.
        let is_replica = connection.remote()? == Remote::Broker;
        let own_name = if is_replica { name.clone() } else { network::random_name() };
        let key = identity.key.clone().filter(|_| is_replica);
        let asker = Identity { name: own_name, is_replica, key, trusted: None };
        let probe = Probe::start(&self.network, &asker, name, Signing::AsAPeerDoes).await?;
        let probe = probe.map_err(|cause| connection.start_error(cause))?;
        let presence = probe.link.watch_by_name(name);
        if let Some(presence) = &presence {
            let _ = tokio::time::timeout(PRESENCE_TIMEOUT, presence.in_place()).await;
        }
        let is_listed = probe.heard().is_online;
        let is_taken = is_listed || is_replica && has_replicas(&probe).await;
        probe.close().await;
        if is_taken {
            return Err(Error::failed(format_args!(
                "{name} is online, and would get the same calls as its mock"
            ))
            .hint("give the mock another --name, --prefix or broker"));
        }
        Ok(())
    }

    async fn follow_values(
        &self,
        contract: &Contract,
        mut text: Option<String>,
        script: &watch::Sender<Arc<Script>>,
    ) {
        let Some(path) = self.values.as_deref().filter(|path| path.is_file()) else {
            return std::future::pending().await;
        };
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            // An editor may be replacing the file just now.
            let Some(new_text) = read_values(path).ok().filter(|new_text| Some(new_text) != text.as_ref())
            else {
                continue;
            };
            match self.script(contract, Some(&new_text)) {
                Ok(new_script) => {
                    script.send_replace(Arc::new(new_script));
                    output::diagnostic(format_args!("read {} again", path.display()));
                }
                Err(error) => output::diagnostic(format_args!("warning: the earlier values stay: {error}")),
            }
            text = Some(new_text);
        }
    }
}

/// Replicas have no presence, but they answer.
async fn has_replicas(probe: &Probe) -> bool {
    let request = probe.request("msgrpc", "clock", &[], Encoding::MsgPack, ANSWER_TIMEOUT);
    !probe.exchange(&request, ANSWER_TIMEOUT).await.answers.is_empty()
}

fn read_values(path: &Path) -> Result<String> {
    text_file::read(path)
        .map_err(|cause| Error::usage(format_args!("cannot read {}: {cause}", path.display())))
}
