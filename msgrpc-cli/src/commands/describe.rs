//! `msgrpc describe`.

use crate::error::Result;
use crate::network::Network;
use crate::output;
use crate::source::Source;

/// Show a peer's methods and events
#[derive(clap::Args)]
pub struct Args {
    /// The peer to ask
    peer: String,
    #[command(flatten)]
    network: Network,
}

impl Args {
    pub async fn run(self) -> Result {
        output::document(&Source::Peer(self.peer).load(&self.network).await?.to_json())
    }
}
