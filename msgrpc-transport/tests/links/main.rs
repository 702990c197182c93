//! ONP/1 and NPC in their own right, without a peer. Most tests run on in-memory pipes with the clock paused.

mod npc_client;
mod npc_server;
mod onp_client;
mod onp_server;
mod raw;
mod sockets;
mod timeouts;
mod vectors;
