//! Listening to traffic on a broker.
