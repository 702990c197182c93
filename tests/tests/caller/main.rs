//! The calling side, against a responder that each test scripts. Time is paused.

mod answers;
mod events;
mod responder;
mod retries;
mod sending;
mod signatures;
mod tickets;
