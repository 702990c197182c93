//! The `msgrpc` command, run as a process.

mod command;
mod usage;
