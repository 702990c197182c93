//! `msgrpc console`: a web page, and the peer behind it. The page's source is in `console/` of this crate.
//!
//! `http` serves the page to whoever passes the `guard`. Over one `socket` the page then makes requests, which are answered
//! by `contract`, `calls`, `live` and `command_line`, and from the `directory` and the `traffic` that `observer` fills.

mod calls;
mod command_line;
mod contract;
mod directory;
mod guard;
mod http;
mod live;
mod observer;
mod requests;
mod socket;
mod traffic;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use msgrpc::{Encoding, Target};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::time::Instant;

use crate::error::{Error, Result};
use crate::interrupt::Interrupt;
use crate::network::{Network, Remote, Role, Session};
use crate::output;
use directory::Directory;
use guard::Guard;
use traffic::Traffic;

const EXAMPLES: &str = "\
Examples:
  msgrpc console
  msgrpc console --url mqtts://broker.plant --key engineer.key --trust keys/ --read-only";

/// Serve a web page that shows the network, and calls its peers
///
/// It prints the page's address, with a token that lets its holder act as this peer. It runs until Ctrl-C or SIGTERM.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to serve the page; port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:8642", value_name = "ADDRESS:PORT")]
    listen: SocketAddr,
    /// Allow only queries and watching: no command, cancelling or lease
    #[arg(long)]
    read_only: bool,
    /// A further address at which browsers reach the page, as through a proxy or a tunnel; may be repeated
    #[arg(long, value_name = "URL", value_parser = guard::origin)]
    origin: Vec<String>,
    /// Take the token from this file [default: a new one for each start]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Do not listen to the broker's traffic, so that others' calls to an absent peer still fail at once
    #[arg(long)]
    no_traffic: bool,
    #[command(flatten)]
    network: Network,
}

/// What all pages share.
struct Console {
    session: Session,
    url: String,
    /// For a command line that joins as the console does.
    flags: Vec<String>,
    is_read_only: bool,
    /// The start of the clock by which pages say when they sent a call.
    started_at: Instant,
    directory: Mutex<Directory>,
    traffic: Mutex<Traffic>,
}

/// The peer that a request of the page is for.
#[derive(Deserialize)]
struct Addressee {
    peer: String,
    /// It reads only JSON.
    #[serde(default)]
    json: bool,
}

impl Addressee {
    fn target(&self) -> Target {
        Target::new(&self.peer).encoding(if self.json { Encoding::Json } else { Encoding::MsgPack })
    }
}

impl Args {
    pub async fn run(self) -> Result {
        let connection = &self.network.connection;
        let listener = self.bind().await?;
        let address = listener.local_addr().map_err(Error::failed)?;
        let guard = Guard::new(address, &self.origin, self.token_file.as_deref())?;
        let console = Arc::new(Console {
            session: self.network.connect_as(Role::Console).await?,
            url: connection.public_url(),
            flags: self.network.flags(),
            is_read_only: self.read_only,
            started_at: Instant::now(),
            directory: Mutex::default(),
            traffic: Mutex::default(),
        });
        let tap = match connection.remote()? {
            Remote::Peer => Err("only the two ends of a direct link can hear it".to_owned()),
            _ if self.no_traffic => Err("the console was started with --no-traffic".to_owned()),
            _ => connection.tap(console.session.trusted()).await.map_err(|error| error.to_string()),
        };
        let mut interrupt = Interrupt::catch()?;
        output::line(guard.address_with_token())?;
        let serving = async {
            tokio::join!(
                observer::follow_presence(&console),
                observer::follow_traffic(&console, tap),
                http::serve(listener, guard, &console)
            )
        };
        interrupt.run_until_signal(serving).await;
        if let Some(console) = socket::all_closed(console).await {
            console.session.close().await;
        }
        Ok(())
    }

    async fn bind(&self) -> Result<TcpListener> {
        let address = self.listen;
        if !address.ip().is_loopback() && !self.network.connection.allow_plaintext {
            return Err(Error::usage("beyond loopback, the token would cross the network unencrypted")
                .hint("keep it on loopback behind an SSH tunnel or a TLS proxy, and name that with --origin; or add --allow-plaintext"));
        }
        if address.ip().is_unspecified() && self.origin.is_empty() {
            return Err(Error::usage(format_args!("{} is no address that a browser can use", address.ip()))
                .hint("name the one that it will use with --origin, such as http://console.plant:8642"));
        }
        TcpListener::bind(address).await.map_err(|cause| {
            Error::failed(format_args!("cannot listen on {address}: {cause}"))
                .hint("--listen 127.0.0.1:0 picks a free port")
        })
    }
}
