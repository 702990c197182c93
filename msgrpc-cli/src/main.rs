//! The `msgrpc` command.

fn main() {}
