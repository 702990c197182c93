//! `msgrpc lease`.

use std::time::Duration;

use msgrpc::{Target, Value};

use crate::error::Result;
use crate::network::Network;
use crate::{args, output};

const EXAMPLES: &str = r#"Examples:
  fence=$(msgrpc lease --name hmi --for 5m plantServer plant | tr -d '"')
  msgrpc call --name hmi --fence "$fence" plantServer plant.jog"#;

/// Take exclusive control of a service for a while, and print the lease's generation as JSON text
///
/// The lease stays held when the command exits. Calls under the same name carry it as their --fence. Asking again
/// extends it. While another peer has control, the error names that peer.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The peer that has the service
    #[arg(value_parser = args::peer_name)]
    peer: String,
    /// The service's path; several share one lease
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<String>,
    /// How long the lease lasts
    #[arg(long = "for", default_value = "30s", value_name = "DURATION", value_parser = args::duration)]
    duration: Duration,
    /// Take it from whoever has it, if the server allows that
    #[arg(long)]
    take_over: bool,
    /// How long to wait for the answer
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = args::duration)]
    timeout: Duration,
    #[command(flatten)]
    network: Network,
}

impl Args {
    pub async fn run(self) -> Result {
        let session = self.network.connect_to(&self.peer).await?;
        let client = session.peer().dynamic(Target::new(&self.peer).timeout(self.timeout));
        let mut request = client.lease(&self.paths[0]).for_(self.duration);
        for path in &self.paths[1..] {
            request = request.and_path(path);
        }
        if self.take_over {
            request = request.take_over();
        }
        let generation = session.with_hints(&self.peer, request.without_handle().await).await;
        if generation.is_ok() && self.network.chosen_name().is_none() {
            output::diagnostic(format_args!(
                "note: only calls with --name {} can use this lease",
                session.peer().name()
            ));
        }
        session.close().await;
        output::line(Value::from(generation?))
    }
}
