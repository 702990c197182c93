//! The `msgrpc` command, run as a process.

mod bridge;
mod call;
mod command;
mod generate;
mod inspect;
mod keys;
mod plant;
mod running;
mod secrets;
mod tap;
#[cfg(unix)]
mod terminal;
mod tls;
mod usage;
mod watch;
