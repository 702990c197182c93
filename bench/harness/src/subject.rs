//! The things that are measured, and the ways in which each can be set up.

use std::fmt;

use clap::{Args, ValueEnum};

/// The name that the command line uses for a value.
pub fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Subject {
    Onp,
    Npc,
    Mqtt,
    MqttHmac,
    MqttEd25519,
    OnpEd25519,
    OnpCommand,
    OnpTraced,
    OnpBusyPoll,
    MqttDefaultBroker,
    MqttForwarder,
    MqttHmacForwarder,
    Tarpc,
    Tonic,
    Nats,
    Zenoh,
    BareRumqttc,
    BareRumqttcForwarder,
    BareTcp,
}

impl Subject {
    /// The program that holds its server and its client.
    pub fn program(self) -> &'static str {
        match self {
            Self::Tarpc
            | Self::Tonic
            | Self::Nats
            | Self::BareRumqttc
            | Self::BareRumqttcForwarder
            | Self::BareTcp => "bench-rivals",
            Self::Zenoh => "bench-zenoh",
            _ => "bench-ours",
        }
    }

    /// Zenoh refuses the current-thread runtime.
    pub fn runs_on(self, runtime: Runtime) -> bool {
        self != Self::Zenoh || runtime == Runtime::MultiThread
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Runtime {
    CurrentThread,
    MultiThread,
}

/// How a tarpc server runs its requests.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Dispatch {
    /// A task for each request.
    Spawn,
    /// Concurrently, within the connection's task.
    Concurrent,
    /// One after another, within the connection's task.
    Inline,
}

/// The settings that may make a subject faster or slower.
#[derive(Args, Clone, Copy, PartialEq, Eq)]
pub struct Variant {
    /// The tokio runtime.
    #[arg(long, default_value = "multi-thread")]
    pub runtime: Runtime,
    /// How tarpc runs its requests [default: spawn].
    #[arg(long)]
    pub dispatch: Option<Dispatch>,
    /// Lets tarpc gather several large frames into one read or write.
    #[arg(long)]
    pub large_buffers: bool,
}

impl Variant {
    pub fn on(runtime: Runtime) -> Self {
        Self { runtime, dispatch: None, large_buffers: false }
    }

    /// The flags that select this variant.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = vec![format!("--runtime={}", name(&self.runtime))];
        flags.extend(self.dispatch.map(|dispatch| format!("--dispatch={}", name(&dispatch))));
        flags.extend(self.large_buffers.then(|| "--large-buffers".to_owned()));
        flags
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&name(&self.runtime))?;
        if let Some(dispatch) = self.dispatch {
            write!(f, "+{}", name(&dispatch))?;
        }
        f.write_str(if self.large_buffers { "+large-buffers" } else { "" })
    }
}
