//! Where a contract comes from: a file, standard input or a live peer.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs, io};

use msgrpc::contract::Contract;

use crate::error::{Error, Result};
use crate::network::Network;
use crate::network::describe::{self, describe};
use crate::schema;

/// A word of the command line: `FILE`, `-` or `peer:NAME`. Its spelling decides, never which files exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    File(PathBuf),
    StandardInput,
    Peer(String),
}

impl FromStr for Source {
    type Err = Infallible;

    fn from_str(word: &str) -> std::result::Result<Self, Infallible> {
        Ok(match word.strip_prefix("peer:") {
            Some(name) => Self::Peer(name.to_owned()),
            None if word == "-" => Self::StandardInput,
            None => Self::File(word.into()),
        })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::StandardInput => f.write_str("standard input"),
            Self::Peer(name) => write!(f, "peer:{name}"),
        }
    }
}

impl Source {
    /// Only a peer needs the network, or has its options checked.
    pub async fn load(&self, network: &Network) -> Result<Contract> {
        let contract = self.load_as_it_is(network).await?;
        schema::validate(&contract).map_err(|cause| self.unusable(cause))?;
        Ok(contract)
    }

    /// Its schemas may make no sense.
    pub async fn load_as_it_is(&self, network: &Network) -> Result<Contract> {
        let bytes = match self {
            Self::Peer(name) => return fetch(name, network).await,
            Self::File(path) => fs::read(path).map_err(|cause| unreadable(path, &cause))?,
            Self::StandardInput => {
                let mut bytes = Vec::new();
                io::Read::read_to_end(&mut io::stdin(), &mut bytes).map_err(|cause| self.unusable(cause))?;
                bytes
            }
        };
        let text = str::from_utf8(&bytes).map_err(|_| {
            self.unusable("it is not UTF-8 text")
                .hint("save it as UTF-8; Windows PowerShell's `>` writes UTF-16")
        })?;
        Contract::from_json(text).map_err(|cause| self.unusable(cause))
    }

    fn unusable(&self, cause: impl fmt::Display) -> Error {
        Error::usage(format_args!("cannot read a contract from {self}: {cause}"))
    }
}

fn unreadable(path: &Path, cause: &io::Error) -> Error {
    let word = path.display();
    if cause.kind() != io::ErrorKind::NotFound {
        return Error::usage(format_args!("cannot read the contract file {word}: {cause}"));
    }
    let missing = Error::usage(format_args!("there is no contract file {word}"));
    if path.extension().is_none() && path.components().count() == 1 {
        missing.hint(format_args!("to ask the running peer of that name, write peer:{word}"))
    } else {
        missing.hint("save one with `msgrpc describe --json PEER`, or write peer:NAME to ask a running peer")
    }
}

async fn fetch(name: &str, network: &Network) -> Result<Contract> {
    let session = network.connect_to(name).await?;
    let contract = describe(session.peer(), name, describe::TIMEOUT).await.map(|(contract, _)| contract);
    let contract = session.with_hints(name, contract).await;
    session.close().await;
    contract
}
