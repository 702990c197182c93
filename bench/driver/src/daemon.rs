//! The brokers and the database that some subjects need.

use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use bench_harness::subject::Subject;

use crate::process::Process;

#[derive(Clone, Copy)]
pub enum Daemon {
    Mosquitto {
        nodelay: bool,
    },
    /// It publishes its counters each second.
    CountingMosquitto,
    Forwarder,
    Nats,
    Redis,
}

impl Daemon {
    pub fn broker_for(subject: Subject) -> Option<Self> {
        match subject {
            Subject::Mqtt | Subject::MqttHmac | Subject::MqttEd25519 | Subject::BareRumqttc => {
                Some(Self::Mosquitto { nodelay: true })
            }
            Subject::MqttDefaultBroker => Some(Self::Mosquitto { nodelay: false }),
            Subject::MqttForwarder | Subject::MqttHmacForwarder | Subject::BareRumqttcForwarder => {
                Some(Self::Forwarder)
            }
            Subject::Nats => Some(Self::Nats),
            _ => None,
        }
    }

    pub fn locate(self) -> Result<PathBuf> {
        let program = match self {
            Self::Mosquitto { .. } | Self::CountingMosquitto => "mosquitto",
            Self::Forwarder => return Ok(std::env::current_exe()?.with_file_name("bench-forwarder")),
            Self::Nats => "nats-server",
            Self::Redis => "redis-server",
        };
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .chain([PathBuf::from("/usr/sbin")])
            .map(|folder| folder.join(program))
            .find(|path| path.is_file())
            .with_context(|| {
                format!(
                    "{program} is not on PATH or in /usr/sbin: install it (on Debian, `apt install {program}`), \
                     or leave out what needs it with --subjects and --sections"
                )
            })
    }

    /// Returns once the daemon accepts connections.
    pub fn start(self, address: SocketAddr, folder: &Path) -> Result<Process> {
        let (host, port) = (address.ip().to_string(), address.port().to_string());
        let mut command = Command::new(self.locate()?);
        let role = match self {
            Self::Mosquitto { .. } | Self::CountingMosquitto => {
                let tuning = match self {
                    Self::Mosquitto { nodelay: false } => "",
                    Self::CountingMosquitto => "set_tcp_nodelay true\nsys_interval 1\n",
                    _ => "set_tcp_nodelay true\n",
                };
                let config = folder.join("mosquitto.conf");
                std::fs::write(&config, format!("listener {port} {host}\nallow_anonymous true\n{tuning}"))?;
                command.arg("-c").arg(config);
                "broker"
            }
            Self::Forwarder => {
                command.arg(address.to_string());
                "broker"
            }
            Self::Nats => {
                command.args(["--addr", &host, "--port", &port]);
                "broker"
            }
            Self::Redis => {
                command.args(["--bind", &host, "--port", &port, "--save", "", "--dir"]).arg(folder);
                // What the store needs in order to keep its promise across a crash.
                command.args(["--appendonly", "yes", "--appendfsync", "always"]);
                "database"
            }
        };
        let mut process = Process::start(role, &mut command, folder)?;
        process.wait_until(|_| TcpStream::connect(address).is_ok())?;
        Ok(process)
    }
}
