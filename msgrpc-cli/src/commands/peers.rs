//! `msgrpc peers`.

use std::collections::BTreeSet;
use std::time::Duration;

use msgrpc::tap::Observed;
use tokio::time::timeout;

use crate::error::{Error, Result};
use crate::network::{Network, Remote, Role};
use crate::{args, output};

const EXAMPLES: &str = "\
Examples:
  msgrpc peers
  msgrpc peers --url onp://localhost:8765";

/// List the peers that are online, one name a line
///
/// On a broker these are the peers that have announced themselves, which replicas do not. On a direct link it is
/// the peer at the far end.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// How long to wait for the list
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = args::duration)]
    timeout: Duration,
    #[command(flatten)]
    network: Network,
}

impl Args {
    pub async fn run(self) -> Result {
        let names = match self.network.connection.remote()? {
            Remote::Peer => self.on_direct_link().await?,
            Remote::Broker | Remote::Mqtt311Broker => self.on_broker().await?,
        };
        if names.is_empty() {
            output::diagnostic("no peer is online under this prefix; replicas are never listed");
        }
        names.iter().try_for_each(output::line)
    }

    /// A tap, unlike a peer, knows when the broker's list is complete, and is not on it.
    async fn on_broker(&self) -> Result<Vec<String>> {
        let mut tap = self.network.connection.tap(None).await?;
        let mut names = BTreeSet::new();
        let listed = async {
            while let Some(observed) = tap.recv().await {
                match observed {
                    Observed::Presence { peer, online: true, .. } => drop(names.insert(peer)),
                    Observed::Presence { peer, .. } => drop(names.remove(&peer)),
                    Observed::CaughtUp => break,
                    Observed::Disconnected(_) => names.clear(),
                    Observed::Skipped(_) => {
                        output::diagnostic("the broker is so busy that some peers may be missing")
                    }
                    _ => {}
                }
            }
        };
        timeout(self.timeout, listed).await.map_err(|_| {
            Error::failed("the broker did not finish its list in time").hint("give it a longer --timeout")
        })?;
        Ok(names.into_iter().collect())
    }

    async fn on_direct_link(&self) -> Result<Vec<String>> {
        let session = self.network.connect_as(Role::Caller).await?;
        let _ = timeout(self.timeout, session.peer().watch_peers().recv()).await;
        let names = session.peer().peers();
        session.close().await;
        if names.is_empty() {
            return Err(Error::failed("the far end did not say its name").hint(
                "a peer that requires signatures needs --key; for a bridge, give the URL of its broker",
            ));
        }
        Ok(names)
    }
}
