//! Writes the output: one renderer each for the trait, the client, the server, the event emitter and the
//! contract, and a stub for a trait with mistakes. `shared` holds the fragments that they have in common.
//!
//! The output names everything by its full path, since the user's crate may shadow any prelude name.

mod client;
mod contract;
mod emitter;
mod server;
mod service_trait;
mod shared;
mod stub;

use proc_macro2::TokenStream;

pub use self::stub::render as stub;
use crate::model::Service;

pub fn service(service: &Service<'_>) -> TokenStream {
    [service_trait::render, client::render, server::render, emitter::render]
        .iter()
        .map(|render| render(service))
        .collect()
}
