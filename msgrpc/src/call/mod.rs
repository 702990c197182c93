//! Making calls: clients and their targets, the lazy call, its attempts, and the tickets that follow.

mod client;
mod dynamic;
mod exchange;
mod exchanges;
mod future;
mod pending;
mod plan;
mod retry;
#[cfg(test)]
mod tests;
mod ticket;

pub(crate) use client::Inherited;
pub use client::{Client, Stub, Target};
pub use dynamic::DynamicClient;
pub(crate) use exchange::Payload;
pub(crate) use exchanges::Exchanges;
pub use future::Call;
pub(crate) use plan::Plan;
pub use retry::Retry;
pub use ticket::Ticket;
