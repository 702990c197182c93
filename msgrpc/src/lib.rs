//! Typed, signed RPC for plants and device fleets.

#[doc(hidden)]
#[path = "generated.rs"]
pub mod __private;
mod call;
mod codec;
pub mod contract;
mod error;
mod events;
mod middleware;
mod owner;
mod peer;
#[doc(hidden)]
mod returns;
mod serve;
pub mod store;
mod telemetry;
mod time;

pub use msgrpc_macros::service;
pub use msgrpc_transport::{
    Certificate, DropReason, Encoding, Endpoint, KeyLookup, KeyRing, Limits, SetupError, SigningKey, Tls,
    TrustedKey,
};
#[doc(inline)]
pub use msgrpc_transport::{bridge, custom, mqtt, npc, onp, tap};
pub use schemars;

pub use call::{Call, Client, DynamicClient, Retry, Target, Ticket};
pub use codec::{Bytes, CodecError, Value, Wire};
pub use error::{Code, Error, Failure, Result};
pub use events::{Events, Subscribe, Update};
pub use middleware::{Middleware, Next, OutgoingCall};
pub use owner::Owner;
pub use peer::{Connection, Peer, PeerBuilder, Presence, Watch};
pub use serve::{Access, Context, Progress, Server};
