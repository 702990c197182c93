//! The subcommands that work on a running network, one a file.

pub mod describe;
