//! Frames, signatures and transports for msgrpc. It knows nothing of services.
//!
//! Depend on `msgrpc`, which exports everything here that is meant for applications.

pub mod bridge;
pub mod custom;
#[doc(hidden)]
mod drops;
mod endpoint;
#[doc(hidden)]
pub mod envelope;
mod error;
mod frame;
#[doc(hidden)]
mod identity;
mod limits;
#[doc(hidden)]
mod link;
mod memory;
pub mod mqtt;
mod net;
pub mod npc;
pub mod onp;
mod signing;
mod stream;
mod sync;
pub mod tap;
mod topics;

pub use drops::DropReason;
pub use endpoint::Endpoint;
pub use error::SetupError;
pub use limits::Limits;
pub use msgrpc_wire::Encoding;
pub use net::tls::{Certificate, Tls};
pub use signing::{KeyLookup, KeyRing, Signer, SigningKey, TrustedKey};

/// What the `msgrpc` crate and the command are built on. It may change in any release, so they pin this version.
#[doc(hidden)]
pub mod internal {
    pub use crate::drops::{Dropped, LogLimit};
    pub use crate::error::ConnectionFailure;
    pub use crate::frame::{Answer, Frame, Kind};
    pub use crate::identity::{Emission, Identity, Replica, RequestFields};
    pub use crate::limits::HumanDuration;
    pub use crate::link::{
        ConnectionId, DeliveryObserver, FrameHandler, Inbound, Link, LinkChange, LinkKind, LocalPeer,
        LocalPeerConfig, OpenLink, Outbound, PresenceScope, PresenceWatch, Proof, ResponsePolicy, Role,
        Route, Running, Transport,
    };
    pub use crate::memory::{Fault, Faults};
    pub use crate::mqtt::terms::BrokerTerms;
    pub use crate::net::Side;
    pub use crate::net::backoff::Backoff;
    pub use crate::net::drop_oldest::DropOldest;
    pub use crate::net::inline::serve_inline;
    pub use crate::net::shutdown::{Phase, Shutdown};
    pub use crate::net::task::{OwnedTask, yield_before_polls};
    pub use crate::net::window::BulkWindow;
    pub use crate::signing::{DEFAULT_FRESHNESS, OwnKey, Verifier, is_signed_by, recognises, sign_frame};
    pub use crate::sync::lock;
    pub use crate::topics::{Channel, DEFAULT_PREFIX, Topics, check_name, is_valid_name};
}
