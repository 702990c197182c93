//! Events. A server has an `emitter` for each service and limits its `subscribers`. A subscriber has one `feed`
//! for each event, which keeps asking, and for each `stream` an `inbox` whose `cursors` find the gaps.

mod cursors;
mod emitter;
mod feed;
mod inbox;
mod stream;
mod subscribers;

pub use emitter::Emitter;
pub(crate) use feed::Feeds;
pub use stream::{Events, Subscribe, Update};
pub(crate) use subscribers::Subscribers;
