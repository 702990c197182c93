//! The serving half of a peer.
//!
//! A request whose shape and signature hold goes through these files in order:
//!
//! 1. `intake` gives it room (`admission`) and its place in a `serial_queue`, and sees that it is answered once.
//!    `scheduling` chooses its task.
//! 2. `pipeline` has the steps, top to bottom: lookup, `authorizer`, arguments, `deduplication`, run, record.
//! 3. `execution` makes the last checks (`fence`, `deadline`) and runs the method.
//! 4. `responder` sends the answer.
//!
//! The `builtin` service takes the same way. `jobs`, `leases` and `stats` are parts of it.

mod admission;
mod authorizer;
mod blocking;
mod builtin;
mod claims;
mod context;
mod control;
mod deadline;
mod deduplication;
mod dynamic;
mod events;
mod execution;
mod fence;
mod instance;
mod intake;
mod jobs;
mod late_start;
mod leases;
mod owner;
mod pipeline;
mod progress;
mod recovery;
mod refusals;
mod request_table;
mod responder;
mod scheduling;
mod serial_queue;
mod services;
mod state;
mod stats;
mod streams;
mod throttle;

pub use authorizer::Access;
pub use context::Context;
pub use deadline::DeadlineKind;
pub use dynamic::{DynamicEvents, DynamicReply, DynamicServer, IncomingCall};
pub use events::{Emitter, Retention};
pub use instance::{Instance, Server};
pub(crate) use intake::accept;
pub use owner::Owner;
pub use progress::Progress;
pub(crate) use progress::Recorded;
pub(crate) use state::{ServerSettings, ServerState};
pub(crate) use streams::open_output;
