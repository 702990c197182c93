//! Addresses, sockets, TLS and serial ports, and what every connection needs whatever it carries.

pub(crate) mod address;
pub(crate) mod arrival;
pub(crate) mod backoff;
pub(crate) mod drop_oldest;
#[doc(hidden)]
pub(crate) mod inline;
pub(crate) mod line;
pub(crate) mod pacing;
pub(crate) mod read_buffer;
pub(crate) mod redial;
pub(crate) mod remote;
#[cfg(feature = "serial")]
mod serial;
pub(crate) mod shutdown;
pub(crate) mod source;
pub(crate) mod task;
pub(crate) mod tls;
pub(crate) mod waiters;
pub(crate) mod window;
pub(crate) mod write_buffer;

use std::time::Duration;

use address::Credentials;
use tls::Tls;

/// Everything about an endpoint but its address.
#[derive(Clone, Default)]
pub(crate) struct Settings<O> {
    pub(crate) tls: Option<Tls>,
    pub(crate) credentials: Option<Credentials>,
    pub(crate) retry_for: Duration,
    /// The protocol's own.
    pub(crate) options: O,
}

impl<O> Settings<O> {
    pub(crate) fn map<T>(self, select: impl FnOnce(O) -> T) -> Settings<T> {
        let Self { tls, credentials, retry_for, options } = self;
        Settings { tls, credentials, retry_for, options: select(options) }
    }
}

/// Whether a peer reaches out to an endpoint or waits there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Side {
    Connect,
    Listen,
}
