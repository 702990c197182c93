//! Calls through an MQTT broker: `mqtt://`, `mqtts://`, `ws://` and `wss://`.
//!
//! A URL is all that most peers need. [`Options`] has the rest.

// From the socket up: `broker` picks a host, `socket` opens a byte stream, and `handshake` logs in. `packet` and
// `decoder` are MQTT's bytes, and `packet_stream` moves packets. `connection` is what a peer does on one of those,
// and `session` makes one after another.
// `layout` turns frames into publishes: by `mapping` on MQTT 5, or by `v311`.

pub(crate) mod backlog;
pub(crate) mod broker;
mod config;
mod connection;
mod decoder;
mod denials;
mod dots;
#[cfg(feature = "embedded-broker")]
mod embedded;
pub(crate) mod error;
mod failover;
#[doc(hidden)]
pub mod fuzzing;
mod handshake;
mod in_flight;
mod keep_alive;
pub(crate) mod layout;
mod login;
pub(crate) mod mapping;
mod options;
pub(crate) mod packet;
pub(crate) mod packet_stream;
mod poison;
mod properties;
mod proxy;
mod reason;
pub(crate) mod received;
mod session;
mod socket;
#[doc(hidden)]
pub(crate) mod terms;
pub(crate) mod v311;
#[cfg(test)]
mod vectors;
#[cfg(feature = "websocket")]
mod websocket;

#[cfg(feature = "embedded-broker")]
pub use embedded::EmbeddedBroker;
pub use login::Login;
pub use options::Options;

pub use crate::link::PresenceScope;
