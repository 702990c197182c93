//! The options that the subcommands share, and the peer that they make of them.

mod connection;

use std::path::PathBuf;
use std::time::Duration;

use msgrpc::{KeyRing, Peer, SigningKey};

pub use connection::{Connection, FarEnd};

use crate::error::{Error, Result};

/// The options of a subcommand that takes part in the network as a peer. Flatten it after the other fields.
#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Identity")]
pub struct Network {
    /// Be the peer of this name [default: the --key file's name, or a random one]
    #[arg(long, env = "MSGRPC_NAME", hide_env_values = true)]
    name: Option<String>,
    /// Sign with this key: Ed25519 in PKCS#8 PEM, or a secret in NAME.hmac
    #[arg(long, env = "MSGRPC_KEY", hide_env_values = true, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Accept only frames signed with a key in this folder: PEER.pub or PEER.hmac
    #[arg(long, env = "MSGRPC_TRUST", hide_env_values = true, value_name = "DIR")]
    trust: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

/// This command's peer, while it is connected.
pub struct Session {
    peer: Peer,
}

impl Network {
    pub async fn join(&self) -> Result<Session> {
        let name = self.name.clone().unwrap_or_else(|| format!("cli-{:012x}", rand::random::<u64>() >> 16));
        let mut builder =
            Peer::builder(name).connect(self.connection.endpoint()?).drain_timeout(Duration::from_secs(2));
        if self.name.is_none() && self.connection.far_end()? == FarEnd::Broker {
            builder = builder.replica_of("cli");
        }
        if let Some(prefix) = &self.connection.prefix {
            builder = builder.prefix(prefix);
        }
        if let Some(file) = &self.key {
            builder = builder.sign_with(SigningKey::from_file(file).map_err(Error::usage)?);
        }
        if let Some(folder) = &self.trust {
            builder = builder.trust(KeyRing::from_dir(folder).map_err(Error::usage)?);
        }
        Ok(Session { peer: builder.start().await.map_err(msgrpc::Error::from)? })
    }
}

impl Session {
    pub fn peer(&self) -> &Peer {
        &self.peer
    }

    pub async fn leave(self) {
        self.peer.shutdown().await;
    }
}
