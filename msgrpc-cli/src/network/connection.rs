//! Where to connect, and how that connection is protected.

use std::path::{Path, PathBuf};

use fluent_uri::Iri;
use msgrpc::{Endpoint, Tls};

use crate::error::{Error, Result};

const PASSWORD_VARIABLE: &str = "MSGRPC_PASSWORD";
const BROKER_SCHEMES: [&str; 4] = ["mqtt", "mqtts", "ws", "wss"];
const DIRECT_SCHEMES: [&str; 5] = ["onp", "onps", "onp+serial", "npc", "npcs"];

// No `Debug`: the URL may hold a password.
#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The broker (mqtt, mqtts, ws, wss) or the listening peer (onp, onps, onp+serial, npc, npcs)
    #[arg(long, env = "MSGRPC_URL", hide_env_values = true, default_value = "mqtt://localhost")]
    url: String,
    /// The start of every topic [default: msgrpc/v2, or msgrpc/v1 on MQTT 3.1.1]
    #[arg(long, env = "MSGRPC_PREFIX", hide_env_values = true)]
    pub prefix: Option<String>,
    /// The user name at the broker; the password comes from --password-file or MSGRPC_PASSWORD
    #[arg(long, env = "MSGRPC_USERNAME", hide_env_values = true, value_name = "USER")]
    username: Option<String>,
    /// A file that holds the password
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Trust only these certificate authorities (PEM), in place of the system's
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// The client certificate for mutual TLS (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The private key of the client certificate (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The name in the server's certificate, if that is not the URL's host
    #[arg(long, value_name = "HOST")]
    tls_server_name: Option<String>,
    /// Permit an unencrypted connection beyond loopback
    #[arg(long)]
    allow_plaintext: bool,
}

/// What a URL leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FarEnd {
    Broker,
    Mqtt311Broker,
    Peer,
}

impl FarEnd {
    pub fn of(url: &str) -> Result<Self> {
        // The library's complaint about a broken URL leaves out the password.
        Endpoint::new(url).is_exposed().map_err(Error::usage)?;
        let url = Iri::parse(url.trim()).map_err(Error::usage)?;
        let scheme = url.scheme().as_str().to_ascii_lowercase();
        let mut options = url.query().into_iter().flat_map(|query| query.split('&'));
        if DIRECT_SCHEMES.contains(&scheme.as_str()) {
            Ok(Self::Peer)
        } else if !BROKER_SCHEMES.contains(&scheme.as_str()) {
            Err(Error::usage(format_args!("a URL cannot begin with {scheme}://")).hint(format_args!(
                "use {} for a broker, or {} for a peer",
                BROKER_SCHEMES.join(", "),
                DIRECT_SCHEMES.join(", ")
            )))
        } else if options.any(|option| option == "protocol=4") {
            Ok(Self::Mqtt311Broker)
        } else {
            Ok(Self::Broker)
        }
    }
}

impl Connection {
    pub fn far_end(&self) -> Result<FarEnd> {
        FarEnd::of(&self.url)
    }

    pub fn endpoint(&self) -> Result<Endpoint> {
        let mut endpoint = self.guarded(&self.url, "--url")?;
        if let Some(tls) = self.tls() {
            endpoint = endpoint.tls(tls);
        }
        if let Some((username, password)) = self.credentials()? {
            endpoint = endpoint.credentials(username, password);
        }
        Ok(endpoint)
    }

    /// The endpoint at `url`, unless that would put plaintext on a network without leave.
    pub fn guarded(&self, url: &str, flag: &str) -> Result<Endpoint> {
        let endpoint = Endpoint::new(url);
        if endpoint.is_exposed().map_err(Error::usage)? && !self.allow_plaintext {
            return Err(Error::usage(format_args!("{flag} is neither encrypted nor on loopback")).hint(
                "use TLS (mqtts, wss, onps, npcs), or add --allow-plaintext if you trust that network",
            ));
        }
        Ok(endpoint)
    }

    fn tls(&self) -> Option<Tls> {
        let mut tls = None::<Tls>;
        if let Some(authorities) = &self.tls_ca {
            tls = Some(Tls::new().ca_file(authorities));
        }
        if let (Some(certificate), Some(key)) = (&self.tls_cert, &self.tls_key) {
            tls = Some(tls.unwrap_or_default().identity_files(certificate, key));
        }
        if let Some(name) = &self.tls_server_name {
            tls = Some(tls.unwrap_or_default().server_name(name));
        }
        tls
    }

    fn credentials(&self) -> Result<Option<(&str, String)>> {
        let password = match &self.password_file {
            Some(path) => Some(read_password(path)?),
            None => std::env::var(PASSWORD_VARIABLE).ok().filter(|password| !password.is_empty()),
        };
        match (&self.username, password) {
            (Some(username), password) => Ok(Some((username, password.unwrap_or_default()))),
            (None, None) => Ok(None),
            (None, Some(_)) => Err(Error::usage("there is a password, but no user name")
                .hint(format_args!("add --username, or leave out --password-file and {PASSWORD_VARIABLE}"))),
        }
    }
}

fn read_password(path: &Path) -> Result<String> {
    // The path is not repeated, in case the password itself was given in its place.
    let text = std::fs::read_to_string(path)
        .map_err(|cause| Error::usage(format_args!("cannot read the file of --password-file: {cause}")))?;
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}
