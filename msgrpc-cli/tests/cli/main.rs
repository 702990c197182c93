//! The `msgrpc` command, run as a process.

mod access_rules;
mod bench;
mod bridge;
mod call;
mod command;
mod console;
mod doctor;
mod fleet;
mod generate;
mod inspect;
mod jobs;
mod keys;
mod logins;
mod mock;
#[path = "../../../msgrpc-transport/tests/mqtt/mosquitto.rs"]
#[allow(dead_code, reason = "shared with the tests of the transport")]
mod mosquitto;
mod plant;
mod responder;
mod running;
mod scripts;
mod secrets;
mod streams;
mod tap;
#[cfg(unix)]
mod terminal;
mod tls;
mod usage;
mod verify;
mod watch;
