//! Transports of your own.
