//! `msgrpc broker`.

use msgrpc::mqtt::EmbeddedBroker;

use crate::error::{Error, Result};
use crate::interrupt::Interrupt;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  msgrpc broker
  msgrpc broker --port 0";

/// Run an MQTT broker for development, on loopback
///
/// It prints its URL once peers can connect, and runs until Ctrl-C or SIGTERM. It asks for no credentials and keeps
/// everything in memory, so deploy Mosquitto, EMQX or the like instead.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The port on 127.0.0.1; 0 picks a free one
    #[arg(long, default_value_t = 1883)]
    port: u16,
}

impl Args {
    pub async fn run(self) -> Result {
        let broker = EmbeddedBroker::start_on(self.port).await.map_err(|cause| {
            Error::failed(cause).hint("a broker may be running there already; --port 0 picks a free port")
        })?;
        let mut interrupt = Interrupt::catch()?;
        output::line(broker.url())?;
        interrupt.wait().await;
        Ok(())
    }
}
