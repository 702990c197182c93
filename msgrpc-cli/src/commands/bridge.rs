//! `msgrpc bridge`.

use std::path::PathBuf;
use std::time::Duration;

use msgrpc::bridge::{Bridge, BridgeBuilder};
use msgrpc::{Endpoint, Tls};
use tokio::time::{Instant, sleep};

use crate::error::{Error, Result};
use crate::interrupt::Interrupt;
use crate::network::Connection;
use crate::{args, output, secrets};

const RETRY_INTERVAL: Duration = Duration::from_millis(500);

const EXAMPLES: &str = "\
Examples:
  msgrpc bridge --listen onp://127.0.0.1:8765 --listen onp+serial:///dev/ttyUSB0
  msgrpc bridge --url mqtts://broker.plant --listen npc://0.0.0.0:9000 --allow pump --allow doser
  msgrpc bridge --listen onps://0.0.0.0:8765 --listen-cert bridge.crt --listen-key bridge.key --listen-ca site.crt";

/// Join devices on ONP/1, serial lines and NPC to a broker
///
/// It relays frames unchanged and holds no signing keys. It prints `ready` once devices can connect, and runs until
/// Ctrl-C or SIGTERM. Beyond loopback a listener needs --allow or mutual TLS.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where devices connect: onp, onps, onp+serial, npc or npcs. Repeat it for several
    #[arg(long, required = true, value_name = "URL")]
    listen: Vec<String>,
    /// Let a device use this name, and refuse all that are not listed. Repeat it for several
    #[arg(long, value_name = "NAME", value_parser = args::peer_name)]
    allow: Vec<String>,
    /// The certificate of the onps and npcs listeners (PEM)
    #[arg(long, value_name = "FILE", requires = "listen_key")]
    listen_cert: Option<PathBuf>,
    /// The private key of that certificate (PEM)
    #[arg(long, value_name = "FILE", requires = "listen_cert")]
    listen_key: Option<PathBuf>,
    /// Mutual TLS: each device shows a certificate from this authority (PEM), and may use only the names in it
    #[arg(long, value_name = "FILE", requires = "listen_cert")]
    listen_ca: Option<PathBuf>,
    /// Keep trying for this long if the broker or a port is not there yet
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub async fn run(self) -> Result {
        let bridge = self.start().await?;
        let mut interrupt = Interrupt::catch()?;
        for url in bridge.listening_on() {
            let is_exposed = Endpoint::new(&url).is_exposed().unwrap_or(false);
            let warning = if is_exposed { " (beyond loopback, and not encrypted)" } else { "" };
            output::diagnostic(format_args!("listening on {url}{warning}"));
        }
        output::line("ready")?;
        interrupt.wait().await;
        bridge.shutdown().await;
        Ok(())
    }

    async fn start(&self) -> Result<Bridge> {
        let broker = self.connection.endpoint()?;
        let began = Instant::now();
        let mut last_said = String::new();
        loop {
            let cause = match self.builder(broker.clone())?.start().await {
                Ok(bridge) => return Ok(bridge),
                Err(cause) if !cause.is_connection_failure() => return Err(Error::usage(cause)),
                Err(cause) => cause,
            };
            match self.wait {
                None => return Err(self.connection.start_error(cause).hint("--wait DURATION keeps trying")),
                Some(wait) if began.elapsed() >= wait => return Err(self.connection.start_error(cause)),
                Some(_) if cause.to_string() == last_said => {}
                Some(_) => {
                    last_said = cause.to_string();
                    output::diagnostic(format_args!("waiting: {last_said}"));
                }
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    fn builder(&self, broker: Endpoint) -> Result<BridgeBuilder> {
        let mut builder = Bridge::builder(broker);
        for listener in self.listeners()? {
            builder = builder.listen(listener);
        }
        for name in &self.allow {
            builder = builder.allow(name);
        }
        if let Some(prefix) = &self.connection.prefix {
            builder = builder.prefix(prefix);
        }
        Ok(builder)
    }

    fn listeners(&self) -> Result<Vec<Endpoint>> {
        let listeners = self.listen.iter();
        match (self.tls()?, listeners.clone().any(|url| wants_tls(url))) {
            (Some(tls), true) => Ok(listeners
                .map(|url| if wants_tls(url) { Endpoint::new(url).tls(tls.clone()) } else { url.into() })
                .collect()),
            (None, false) => Ok(listeners.map(Endpoint::new).collect()),
            (Some(_), false) => Err(Error::usage("there is a --listen-cert, but no listener has TLS")
                .hint("listen on onps:// or npcs://")),
            (None, true) => Err(Error::usage("a listener with TLS needs a certificate")
                .hint("add --listen-cert and --listen-key")),
        }
    }

    fn tls(&self) -> Result<Option<Tls>> {
        let (Some(certificate), Some(key)) = (&self.listen_cert, &self.listen_key) else { return Ok(None) };
        let tls = Tls::new().identity_files(certificate, secrets::file("--listen-key", key)?);
        Ok(Some(match &self.listen_ca {
            Some(authority) => tls.ca_file(authority),
            None => tls,
        }))
    }
}

fn wants_tls(url: &str) -> bool {
    let url = url.trim().to_ascii_lowercase();
    url.starts_with("onps:") || url.starts_with("npcs:")
}
