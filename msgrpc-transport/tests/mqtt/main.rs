//! The MQTT transport, driven as a peer drives it: against a scripted broker, the embedded one and Mosquitto.

#[cfg(feature = "embedded-broker")]
mod embedded;
mod node;
