//! Where to connect, and how that connection is protected.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use fluent_uri::pct_enc::{EStr, encoder::IUserinfo};
use msgrpc::tap::Tap;
use msgrpc::{Endpoint, KeyRing, SetupError, Tls, mqtt};
use msgrpc_transport::internal::ConnectionFailure;

use crate::error::{Error, Result};
use crate::{output, secrets};

const PASSWORD_VARIABLE: &str = "MSGRPC_PASSWORD";
const BROKER_SCHEMES: [&str; 4] = ["mqtt", "mqtts", "ws", "wss"];
const DIRECT_SCHEMES: [&str; 5] = ["onp", "onps", "onp+serial", "npc", "npcs"];

// No `Debug`: the URL may hold a password.
#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Connection")]
pub struct Connection {
    /// The broker (mqtt, mqtts, ws, wss; HOST,HOST for several) or the listening peer (onp, onps, onp+serial, npc, npcs)
    #[arg(long, env = "MSGRPC_URL", hide_env_values = true, default_value = "mqtt://localhost")]
    pub url: String,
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
    /// Accept only this server certificate (PEM), whatever its name or issuer; may be repeated
    #[arg(long, value_name = "FILE", conflicts_with = "tls_ca")]
    tls_pin: Vec<PathBuf>,
    /// The client certificate for mutual TLS (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The private key of the client certificate (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The name in the server's certificate, if that is not the URL's host
    #[arg(long, value_name = "HOST")]
    tls_server_name: Option<String>,
    /// Offer this application protocol (ALPN) to the server; may be repeated
    #[arg(long, value_name = "NAME")]
    tls_alpn: Vec<String>,
    /// A header for a WebSocket's HTTP request; may be repeated
    #[arg(long, env = "MSGRPC_HEADER", hide_env_values = true, value_name = "NAME: VALUE", value_parser = header)]
    header: Vec<(String, String)>,
    /// Permit an unencrypted connection beyond loopback
    #[arg(long)]
    pub allow_plaintext: bool,
}

/// What a URL leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Remote {
    Broker,
    Mqtt311Broker,
    Peer,
}

impl Remote {
    fn of(url: &str) -> Result<Self> {
        // The library's error for a broken URL leaves out the password.
        Endpoint::new(url).is_exposed().map_err(Error::usage)?;
        // No URL parser reads a list of brokers.
        let scheme = url.trim().split(':').next().unwrap_or_default().to_ascii_lowercase();
        let mut options = url.trim().split_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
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
    pub fn remote(&self) -> Result<Remote> {
        Remote::of(&self.url)
    }

    /// The endpoint at the URL, unless that would put plaintext on a network without --allow-plaintext.
    pub fn endpoint(&self) -> Result<Endpoint> {
        self.remote()?;
        let mut endpoint = self.refuse_exposed(Endpoint::new(&self.url).mqtt(self.mqtt_options()))?;
        if let Some(tls) = self.tls()? {
            endpoint = endpoint.tls(tls);
        }
        if let Some((username, password)) = self.credentials()? {
            endpoint = endpoint.credentials(username, password);
        }
        Ok(endpoint)
    }

    pub fn refuse_exposed(&self, endpoint: Endpoint) -> Result<Endpoint> {
        if endpoint.is_exposed().map_err(Error::usage)? && !self.allow_plaintext {
            return Err(Error::usage("the URL is neither encrypted nor on loopback").hint(
                "use TLS (mqtts, wss, onps, npcs), or add --allow-plaintext if you trust that network",
            ));
        }
        Ok(endpoint)
    }

    pub fn mqtt_options(&self) -> mqtt::Options {
        let login =
            self.header.iter().fold(mqtt::Login::new(), |login, (name, value)| login.header(name, value));
        let account = self.username().zip(self.password_file.clone().filter(|path| path.is_file()));
        // A file is read for each connection, so that it can hold a token which is replaced. A pipe cannot be.
        mqtt::Options::new().login(move || {
            std::future::ready(match &account {
                Some((username, file)) => match read_password(file) {
                    Ok(password) => Ok(login.clone().credentials(username, password)),
                    Err(_) => Err("the file of --password-file no longer holds a password".into()),
                },
                None => Ok(login.clone()),
            })
        })
    }

    pub fn username(&self) -> Option<String> {
        self.username.clone().or_else(|| Some(self.credentials_in_url()?.0))
    }

    pub fn has_certificate(&self) -> bool {
        self.tls_cert.is_some()
    }

    /// Listens to the broker without being a peer.
    pub async fn tap(&self, trusted: Option<KeyRing>) -> Result<Tap> {
        let mut builder = Tap::builder(self.endpoint()?);
        if let Some(prefix) = &self.prefix {
            builder = builder.prefix(prefix);
        }
        if let Some(trusted) = trusted {
            builder = builder.trust(trusted);
        }
        builder.start().await.map_err(|cause| self.start_error(cause))
    }

    /// Tells a connection that failed from settings that were wrong before one was tried.
    pub fn start_error(&self, cause: SetupError) -> Error {
        if !cause.is_connection_failure() {
            return Error::usage(cause);
        }
        let remedy = self.remedy(&cause);
        remedy.into_iter().fold(msgrpc::Error::from(cause).into(), Error::hint)
    }

    /// What the flags can do about a connection that failed.
    pub fn remedy(&self, cause: &SetupError) -> Option<String> {
        let message = cause.to_string();
        let is_broker = self.remote().is_ok_and(|remote| remote != Remote::Peer);
        let remedy = match cause.connection_failure()? {
            _ if message.contains("ALPN") && !message.contains("certificate") => {
                "--tls-alpn sets the protocol"
            }
            failure if failure == ConnectionFailure::Tls || message.contains("certificate") => {
                "--tls-ca, --tls-pin, --tls-server-name, --tls-cert and --tls-key set the certificates"
            }
            ConnectionFailure::Credentials => {
                return Some(format!("log in with --username, and --password-file or {PASSWORD_VARIABLE}"));
            }
            ConnectionFailure::AccessRules => {
                "the broker's access rules must know the command's name, which --name and --key choose"
            }
            ConnectionFailure::Unreachable | ConnectionFailure::Protocol if is_broker => {
                "name a running broker with --url or MSGRPC_URL; `msgrpc broker` starts one to try things"
            }
            _ => return None,
        };
        Some(remedy.to_owned())
    }

    /// The URL without a user or a password, and without a WebSocket's query, which may be a signature.
    pub fn public_url(&self) -> String {
        let (scheme, rest) = self.url.trim().split_once("://").unwrap_or_default();
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let place = place.rsplit_once('@').map_or(place, |(_, place)| place);
        let is_websocket = scheme.to_ascii_lowercase().starts_with("ws");
        let is_public = |option: &&str| {
            !option.is_empty() && !option.contains('@') && (!is_websocket || *option == "protocol=4")
        };
        let options: Vec<_> = query.split('&').filter(is_public).collect();
        let separator = if options.is_empty() { "" } else { "?" };
        format!("{scheme}://{place}{separator}{}", options.join("&"))
    }

    /// Without a password or a header.
    pub(super) fn flags(&self) -> Vec<String> {
        let mut flags = vec![format!("--url={}", self.public_url())];
        let texts = [
            ("--prefix", self.prefix.clone()),
            ("--username", self.username()),
            ("--tls-server-name", self.tls_server_name.clone()),
        ];
        flags.extend(texts.into_iter().filter_map(|(flag, text)| Some(format!("{flag}={}", text?))));
        flags.extend(self.tls_alpn.iter().map(|name| format!("--tls-alpn={name}")));
        let files = [
            ("--password-file", &self.password_file),
            ("--tls-ca", &self.tls_ca),
            ("--tls-cert", &self.tls_cert),
            ("--tls-key", &self.tls_key),
        ];
        flags.extend(files.into_iter().filter_map(|(flag, path)| Some(path_flag(flag, path.as_deref()?))));
        flags.extend(self.tls_pin.iter().map(|path| path_flag("--tls-pin", path)));
        flags.extend(self.allow_plaintext.then(|| "--allow-plaintext".to_owned()));
        flags
    }

    fn tls(&self) -> Result<Option<Tls>> {
        let mut tls = None::<Tls>;
        if let Some(authorities) = &self.tls_ca {
            tls = Some(Tls::new().ca_file(authorities));
        }
        if let (Some(certificate), Some(key)) = (&self.tls_cert, &self.tls_key) {
            tls = Some(tls.unwrap_or_default().identity_files(certificate, secrets::file("--tls-key", key)?));
        }
        if let Some(name) = &self.tls_server_name {
            tls = Some(tls.unwrap_or_default().server_name(name));
        }
        for pin in &self.tls_pin {
            tls = Some(tls.unwrap_or_default().pin_file(pin));
        }
        if !self.tls_alpn.is_empty() {
            tls = Some(tls.unwrap_or_default().alpn(&self.tls_alpn));
        }
        Ok(tls)
    }

    /// A flag or a variable wins over its part of the URL.
    fn credentials(&self) -> Result<Option<(String, String)>> {
        let password = match &self.password_file {
            Some(path) => Some(read_password(path)?),
            None => std::env::var(PASSWORD_VARIABLE).ok().filter(|password| !password.is_empty()),
        };
        if self.password_file.is_some() && password.as_ref().is_some_and(|it| it.trim() != it) {
            // Some commands make several connections.
            static WARNED: std::sync::Once = std::sync::Once::new();
            WARNED.call_once(|| {
                output::diagnostic("warning: the password in --password-file includes the spaces around it")
            });
        }
        match (self.username(), password.or_else(|| self.credentials_in_url()?.1)) {
            (Some(username), password) => Ok(Some((username, password.unwrap_or_default()))),
            (None, None) => Ok(None),
            (None, Some(_)) => Err(Error::usage("there is a password, but no user name")
                .hint(format_args!("add --username, or leave out --password-file and {PASSWORD_VARIABLE}"))),
        }
    }

    fn credentials_in_url(&self) -> Option<(String, Option<String>)> {
        let authority = self.url.split_once("://")?.1.split(['/', '?']).next()?;
        let userinfo = EStr::<IUserinfo>::new(authority.rsplit_once('@')?.0)?;
        let decoded = |text: &EStr<_>| text.decode().to_string_lossy().into_owned();
        Some(match userinfo.split_once(':') {
            Some((username, password)) => (decoded(username), Some(decoded(password))),
            None => (decoded(userinfo), None),
        })
    }
}

/// With the whole path, so that it holds in any folder.
pub(super) fn path_flag(flag: &str, path: &Path) -> String {
    format!("{flag}={}", std::path::absolute(path).as_deref().unwrap_or(path).display())
}

fn header(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("write it like 'Authorization: Bearer TOKEN'")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

fn read_password(path: &Path) -> Result<String> {
    let unusable =
        |cause: &dyn Display| Error::usage(format_args!("cannot use the file of --password-file: {cause}"));
    // The path is not repeated, in case the password itself was given in its place.
    let bytes = std::fs::read(path).map_err(|cause| unusable(&cause))?;
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| unusable(&"it is not UTF-8 text").hint("save it as UTF-8"))?;
    let mut lines =
        text.trim_start_matches('\u{feff}').split(['\r', '\n']).filter(|line| !line.trim().is_empty());
    match (lines.next(), lines.next()) {
        (Some(password), None) => Ok(password.to_owned()),
        (None, _) => Err(unusable(&"it is empty")),
        (Some(_), Some(_)) => Err(unusable(&"it has several lines").hint("leave only the password in it")),
    }
}
