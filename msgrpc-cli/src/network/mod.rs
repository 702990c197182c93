//! The options that the subcommands share, and the peer that they make of them.

mod connection;
pub mod describe;
pub mod probe;
mod session;
pub mod suggest;

use std::path::{Path, PathBuf};
use std::time::Duration;

use msgrpc::{Endpoint, KeyLookup, KeyRing, Peer, PeerBuilder, SigningKey, mqtt};
use msgrpc_transport::internal::recognises;

pub use connection::{Connection, Remote};
pub use session::Session;

use crate::error::{Error, Result};
use crate::{args, secrets};

/// How long a graceful shutdown may take.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// The group of which the command is a replica.
const GROUP: &str = "cli";
const SHARED_RENEWAL: Duration = Duration::from_secs(5);

/// The options of a subcommand that takes part in the network as a peer. Flatten it after the other fields.
#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Identity")]
pub struct Network {
    /// Be the peer of this name [default: the --key file's name, or a random one]
    #[arg(long, env = "MSGRPC_NAME", hide_env_values = true, value_parser = args::peer_name)]
    name: Option<String>,
    /// Sign with this key: Ed25519 in PKCS#8 PEM, or a secret in NAME.hmac
    #[arg(long, env = "MSGRPC_KEY", hide_env_values = true, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Accept only frames signed with a key in this folder: PEER.pub, PEER.hmac, or any in PEER.keys/
    #[arg(long, env = "MSGRPC_TRUST", hide_env_values = true, value_name = "DIR")]
    trust: Option<PathBuf>,
    #[command(flatten)]
    pub connection: Connection,
}

/// What the command connects for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Caller,
    /// A caller that needs the list of who is online.
    Finder,
    /// A server forgets a subscriber when it goes offline, so a subscriber needs a presence and a will.
    Subscriber,
    /// A subscriber that needs that list too.
    Console,
}

/// Who the command is, with its key files read.
pub struct Identity {
    pub name: String,
    /// A replica has no presence, and does not evict whoever else has its name.
    pub is_replica: bool,
    pub key: Option<SigningKey>,
    pub trusted: Option<KeyRing>,
}

impl Identity {
    /// Whether the folder of trusted keys, which a site usually shares, has another key under the command's own name.
    pub fn has_wrong_key(&self) -> bool {
        let on_file = self.trusted.as_ref().and_then(|folder| folder.key_of(&self.name));
        on_file.zip(self.key.as_ref()).is_some_and(|(on_file, key)| !recognises(&on_file, key))
    }
}

impl Network {
    /// The name by which the next command with these options will be the same peer.
    pub fn chosen_name(&self) -> Option<String> {
        self.name.clone().or_else(|| Some(self.key.as_ref()?.file_stem()?.to_str()?.to_owned()))
    }

    pub fn identity(&self, role: Role) -> Result<Identity> {
        let chosen_name = self.chosen_name();
        let subscribes = matches!(role, Role::Subscriber | Role::Console);
        Ok(Identity {
            is_replica: self.connection.remote()? == Remote::Broker
                && self.name.is_none()
                && (!subscribes || chosen_name.is_some()),
            name: chosen_name.unwrap_or_else(random_name),
            key: self.key.as_deref().map(signing_key).transpose()?,
            trusted: self.trust.as_deref().map(trusted_keys).transpose()?,
        })
    }

    /// Refuses to take the place of the server that is to be called.
    pub fn check_target(&self, server: &str) -> Result {
        let evicts = match self.connection.remote()? {
            Remote::Broker => self.name.as_deref() == Some(server),
            Remote::Mqtt311Broker => self.chosen_name().as_deref() == Some(server),
            Remote::Peer => false,
        };
        if evicts {
            return Err(Error::usage(format_args!(
                "under the name {server}, this command would evict that peer from the broker"
            ))
            .hint("--name and MSGRPC_NAME are the caller's own name: leave it out, or choose another"));
        }
        Ok(())
    }

    pub async fn connect_to(&self, server: &str) -> Result<Session> {
        self.check_target(server)?;
        self.connect_as(Role::Caller).await
    }

    pub async fn connect_as(&self, role: Role) -> Result<Session> {
        self.connect_with(role, |peer| peer).await
    }

    pub async fn connect_with(
        &self,
        role: Role,
        configure: impl FnOnce(PeerBuilder) -> PeerBuilder,
    ) -> Result<Session> {
        let identity = self.identity(role)?;
        let mut builder = self.builder(&identity).connect(self.endpoint(role)?);
        if identity.is_replica {
            // Another command with this key may end the subscriptions that the two share.
            builder = builder.replica_of(GROUP).unsubscribe_as_replica().resubscribe_every(SHARED_RENEWAL);
        }
        let peer = configure(builder).start().await.map_err(|cause| self.connection.start_error(cause))?;
        Ok(Session {
            peer,
            identity,
            remote: self.connection.remote()?,
            logs_in: self.connection.username().is_some(),
            has_certificate: self.connection.has_certificate(),
        })
    }

    /// A peer that has nowhere to connect yet.
    pub fn builder(&self, identity: &Identity) -> PeerBuilder {
        let mut builder = Peer::builder(&identity.name).drain_timeout(DRAIN_TIMEOUT);
        if let Some(prefix) = &self.connection.prefix {
            builder = builder.prefix(prefix);
        }
        if let Some(key) = &identity.key {
            builder = builder.sign_with(key.clone());
        }
        if let Some(trusted) = &identity.trusted {
            builder = builder.trust(trusted.clone());
        }
        builder
    }

    fn endpoint(&self, role: Role) -> Result<Endpoint> {
        let scope = match role {
            Role::Finder | Role::Console => mqtt::PresenceScope::All,
            Role::Caller | Role::Subscriber => mqtt::PresenceScope::Named,
        };
        let mut options = self.connection.mqtt_options().presence(scope);
        if self.chosen_name().is_none() {
            // Nobody will come back for this session.
            options = options.session_expiry(Duration::ZERO);
        }
        Ok(self.connection.endpoint()?.mqtt(options))
    }

    /// The flags with which another command joins in the same way. They hold no secret, and no `--name`, which would evict.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = self.connection.flags();
        for (flag, path) in [("--key", &self.key), ("--trust", &self.trust)] {
            flags.extend(path.as_deref().map(|path| connection::path_flag(flag, path)));
        }
        flags
    }
}

pub fn random_name() -> String {
    format!("cli-{:012x}", rand::random::<u64>() >> 16)
}

fn signing_key(file: &Path) -> Result<SigningKey> {
    SigningKey::from_file(secrets::file("--key", file)?).map_err(|cause| {
        Error::usage(cause).hint("`msgrpc keygen NAME` writes NAME.key for --key, and NAME.pub for --trust")
    })
}

pub fn trusted_keys(folder: &Path) -> Result<KeyRing> {
    KeyRing::watch_dir(folder).map_err(|cause| {
        Error::usage(cause).hint("--trust takes a folder with a PEER.pub or PEER.hmac for each peer")
    })
}
