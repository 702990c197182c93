//! Events. A server has an `emitter` for each service, and keeps track of its `subscribers` and `applicants`.
//! A subscriber has one `feed` for each event, which keeps asking, and for each `stream` an `inbox` whose
//! `cursors` find the gaps.

mod applicants;
mod cursors;
mod emitter;
mod feed;
mod inbox;
mod stream;
mod subscribers;

pub(crate) use applicants::Applicant;
pub use emitter::Emitter;
pub(crate) use feed::Feeds;
pub use stream::{Events, Subscribe, Update};
pub(crate) use subscribers::Subscribers;
