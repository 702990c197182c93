//! msgrpc-macros
