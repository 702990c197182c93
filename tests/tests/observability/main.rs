//! What a peer reports: spans, logs, metrics and trace context; and the hooks around its calls.

mod fixture;
mod hooks;
mod measurements;
mod otel;
mod redis;
mod reentrancy;
mod stats;
mod traces;
