//! `msgrpc tap`. `pairing` finds the request of each answer, `payload` decodes, and `entry` is one line of output.

pub mod entry;
pub mod pairing;
pub mod payload;

use std::path::PathBuf;

use msgrpc::tap::{Observed, Tap};

use crate::error::{Error, Result};
use crate::interrupt::Interrupt;
use crate::network::{self, Connection, Remote};
use crate::{args, output};
use entry::Entry;
use pairing::Pairing;

const EXAMPLES: &str = "\
Examples:
  msgrpc tap
  msgrpc tap --peer plantServer --trust keys/
  msgrpc tap --json | jq 'select(.elapsedMs > 100)'";

/// Show the traffic on a broker, one line a frame
///
/// Each answer is shown with the method that it answers and the time since that call. A tap only listens: it has no
/// name or presence, and publishes nothing. Times are in UTC.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Show only what comes from this peer or goes to it. Repeat it for several
    #[arg(long, value_name = "NAME", value_parser = args::peer_name)]
    peer: Vec<String>,
    /// Stop after this many frames
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Print lines of JSON, in which long payloads are not cut short
    #[arg(long)]
    json: bool,
    /// Judge each signature by the keys in this folder: PEER.pub or PEER.hmac
    #[arg(long, env = "MSGRPC_TRUST", hide_env_values = true, value_name = "DIR")]
    trust: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub async fn run(self) -> Result {
        if self.connection.remote()? == Remote::Peer {
            return Err(Error::usage("only the two ends of a direct link can hear it")
                .hint("tap a broker, where the traffic of devices behind `msgrpc bridge` shows too"));
        }
        let trusted = self.trust.as_deref().map(network::trusted_keys).transpose()?;
        let tap = self.connection.tap(trusted).await?;
        let mut interrupt = Interrupt::catch()?;
        output::diagnostic("listening");
        interrupt.run_until_signal(self.show(tap)).await.unwrap_or(Ok(()))
    }

    async fn show(&self, mut tap: Tap) -> Result {
        let mut pairing = Pairing::default();
        let mut frames = 0;
        while Some(frames) != self.count
            && let Some(observed) = tap.recv().await
        {
            // A queue that is never empty would otherwise keep Ctrl-C waiting.
            tokio::task::consume_budget().await;
            let entry = match &observed {
                Observed::Frame(frame) if self.wants([Some(frame.source()), frame.target()]) => {
                    frames += 1;
                    Entry::frame(frame, pairing.observe(frame))
                }
                Observed::Presence { peer, online, retained, .. }
                    if self.wants([Some(peer.as_str())]) && (*online || !retained) =>
                {
                    Entry::presence(peer, *online, *retained)
                }
                Observed::Undecodable { topic, cause, .. } => Entry::undecodable(topic, cause),
                Observed::Skipped(count) => Entry::skipped(*count),
                Observed::Disconnected(cause) => Entry::disconnected(cause),
                _ => continue,
            };
            output::line(if self.json { entry.into_json() } else { entry.into_text() })?;
        }
        Ok(())
    }

    fn wants<const N: usize>(&self, names: [Option<&str>; N]) -> bool {
        self.peer.is_empty() || self.peer.iter().any(|peer| names.contains(&Some(peer)))
    }
}
