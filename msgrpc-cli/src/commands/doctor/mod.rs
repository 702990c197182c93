//! `msgrpc doctor`. It checks the `setup` and the `broker`, and asks the peer: then it examines either its `answers`
//! or its `silence`. Each `finding` is printed as soon as it is made.

mod answers;
mod broker;
mod finding;
mod setup;
mod silence;

use std::time::Duration;

use msgrpc::Encoding;
use msgrpc_transport::internal::{Frame, Outbound, PresenceWatch};

use crate::args;
use crate::error::Result;
use crate::network::probe::{Exchange, Probe, Signing};
use crate::network::{Identity, Network, Remote, Role};
use finding::{Finding, Report, Topic};

const EXAMPLES: &str = "\
Examples:
  msgrpc doctor plantServer
  msgrpc doctor plantServer --key hmi.key --trust keys/ --watch 60s";

/// Find out why a peer does not answer, and what to do about it
///
/// Give it the options of the call that fails. It checks the connection, the broker's settings, rights, keys, clocks and the
/// peer itself, with built-in queries alone. The exit status is 1 if it finds a problem.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The peer to examine
    #[arg(value_parser = args::peer_name)]
    peer: String,
    /// How long to wait for an answer
    #[arg(long, default_value = "3s", value_name = "DURATION", value_parser = args::duration)]
    timeout: Duration,
    /// How long to watch the peer for a second one with its name, or for the broker to give it up as frozen
    #[arg(long, default_value = "6s", value_name = "DURATION", value_parser = args::duration)]
    watch: Duration,
    /// Print each finding as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    network: Network,
}

/// What the checks on a connected doctor share.
struct Examination<'a> {
    args: &'a Args,
    identity: &'a Identity,
    remote: Remote,
    probe: &'a Probe,
    /// `None` where there is no presence.
    presence: Option<PresenceWatch>,
    report: &'a Report,
}

/// The first requests, which are sent together.
struct FirstContact {
    /// Answered whatever the clocks say.
    time: Exchange,
    clock: Exchange,
    clock_in_json: Exchange,
}

impl FirstContact {
    fn all(&self) -> [&Exchange; 3] {
        [&self.clock, &self.clock_in_json, &self.time]
    }
}

impl Args {
    pub async fn run(self) -> Result {
        self.network.check_target(&self.peer)?;
        let identity = self.network.identity(Role::Caller)?;
        let report = Report::new(self.json);
        setup::check_keys(&identity, &self.peer, &report)?;
        self.connect_and_examine(&identity, &report).await?;
        report.verdict()
    }

    async fn connect_and_examine(&self, identity: &Identity, report: &Report) -> Result {
        let connection = &self.network.connection;
        let remote = connection.remote()?;
        let probe = match Probe::start(&self.network, identity, &self.peer, Signing::AsAPeerDoes).await? {
            Ok(probe) => probe,
            Err(cause) => return report.add(setup::no_connection(connection, &cause)),
        };
        report.add(Finding::ok(
            Topic::Connection,
            format!("connected to {} as {}", probe.link.label(), identity.name),
        ))?;
        if remote == Remote::Peer {
            probe.link.send(Outbound::new(probe.identity().hello()));
        } else {
            broker::check(connection, report).await?;
        }
        let presence = probe.link.watch_by_name(&self.peer);
        if let Some(presence) = &presence {
            let _ = tokio::time::timeout(self.timeout, presence.in_place()).await;
        }
        let examination = Examination { args: self, identity, remote, probe: &probe, presence, report };
        let contact = examination.first_contact().await;
        let result = match contact.all().iter().any(|exchange| !exchange.answers.is_empty()) {
            true => examination.examine_answers(&contact).await,
            false => examination.examine_silence(&contact).await,
        };
        probe.close().await;
        result
    }
}

impl Examination<'_> {
    /// A built-in query that also asks for the server's clock, whose id tells one process from another.
    fn query(&self, method: &str, encoding: Encoding) -> Box<Frame> {
        let mut request = self.probe.request("msgrpc", method, &[], encoding, self.args.timeout);
        request.epoch = "@".into();
        request
    }

    async fn first_contact(&self) -> FirstContact {
        let requests = [("time", Encoding::MsgPack), ("clock", Encoding::MsgPack), ("clock", Encoding::Json)]
            .map(|(method, encoding)| self.query(method, encoding));
        for request in &requests {
            self.probe.send(request, self.args.timeout);
        }
        let probe = self.probe;
        if probe.until(self.args.timeout, |heard| requests.iter().any(|it| heard.of(it).is_settled())).await {
            probe.until(self.args.timeout, |heard| requests.iter().all(|it| heard.of(it).is_settled())).await;
        }
        let [time, clock, clock_in_json] = requests.map(|request| probe.heard().of(&request));
        FirstContact { time, clock, clock_in_json }
    }
}
