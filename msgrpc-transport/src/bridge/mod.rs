//! A bridge between direct links and a broker.
