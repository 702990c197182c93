//! The subcommands that set a network up or work on a running one, one a file or folder.

pub mod bench;
pub mod bridge;
pub mod broker;
pub mod call;
pub mod completions;
pub mod describe;
pub mod doctor;
pub mod fleet;
pub mod job;
pub mod keygen;
pub mod lease;
pub mod mock;
pub mod peers;
mod progress;
mod streams;
pub mod tap;
pub mod verify;
pub mod watch;
