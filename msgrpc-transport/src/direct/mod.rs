//! What the transports without a broker share.
