//! The system under test. Every connection to the broker or to Redis passes through a proxy of its own.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::try_join_all;
use msgrpc_tests::process::{Launch, Process, Ready, free_port, mosquitto, words};
use tempfile::TempDir;

use crate::plan::{CALLERS, Link, REPLICAS, Victim};
use crate::proxy::Proxy;
use crate::{Result, StoreKind};

/// Time for a request that a stall held back to run, wrongly, before the journal is read.
const SETTLE: Duration = Duration::from_millis(500);

pub struct Rig {
    /// The replicas, the broker, and Redis if it is the store.
    processes: Vec<Process>,
    caller_links: Vec<Proxy>,
    replica_links: Vec<Proxy>,
    redis_links: Vec<Proxy>,
    folder: TempDir,
}

impl Rig {
    pub async fn start(store: StoreKind) -> Result<Self> {
        let folder = TempDir::with_prefix("msgrpc-fault-test-")?;
        let broker_port = free_port()?;
        let mut servers = vec![Process::start(mosquitto(folder.path(), broker_port)?).await?];
        let caller_links = proxies(CALLERS, broker_port).await?;
        let replica_links = proxies(REPLICAS, broker_port).await?;
        let mut redis_links = Vec::new();
        if store == StoreKind::Redis {
            let port = free_port()?;
            servers.push(Process::start(redis(folder.path(), port)).await?);
            redis_links = proxies(REPLICAS, port).await?;
        }

        let program = std::env::current_exe()?.with_file_name("interop-plant");
        let replicas = replica_links.iter().enumerate().map(|(number, broker)| {
            let store = match store {
                StoreKind::Sqlite => "--store sqlite://outcomes.db".to_owned(),
                StoreKind::Redis => format!("--store redis://127.0.0.1:{}", redis_links[number].port),
                StoreKind::Memory => String::new(),
            };
            Process::start(Launch {
                program: program.clone(),
                arguments: words(&format!("--url {} --group plant --journal journal {store}", url(broker))),
                ready: Ready::SaysSo,
                log: folder.path().join(format!("replica-{number}.log")),
            })
        });
        let mut processes = try_join_all(replicas).await?;
        processes.extend(servers);
        Ok(Self { processes, caller_links, replica_links, redis_links, folder })
    }

    pub fn caller_urls(&self) -> Vec<String> {
        self.caller_links.iter().map(url).collect()
    }

    pub fn process(&mut self, victim: Victim) -> &mut Process {
        &mut self.processes[match victim {
            Victim::Replica(number) => number,
            Victim::Broker => REPLICAS,
            Victim::Redis => REPLICAS + 1,
        }]
    }

    pub fn link(&self, link: Link) -> &Proxy {
        match link {
            Link::CallerToBroker(number) => &self.caller_links[number],
            Link::ReplicaToBroker(number) => &self.replica_links[number],
            Link::ReplicaToRedis(number) => &self.redis_links[number],
        }
    }

    /// Lets what is still under way arrive, stops everything, and returns the journal.
    pub async fn finish(&mut self) -> Result<String> {
        for link in self.caller_links.iter().chain(&self.replica_links).chain(&self.redis_links) {
            link.flowing().await;
        }
        tokio::time::sleep(SETTLE).await;
        for process in &mut self.processes {
            process.stop().await?;
        }
        let journal = std::fs::read_to_string(self.folder.path().join("journal"));
        Ok(journal.map_err(|error| format!("cannot read the replicas' journal: {error}"))?)
    }

    pub fn keep_folder(self) -> PathBuf {
        self.folder.keep()
    }
}

fn redis(folder: &Path, port: u16) -> Launch {
    Launch {
        program: "redis-server".into(),
        arguments: words(&format!("--bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always")),
        ready: Ready::Listens(port),
        log: folder.join("redis.log"),
    }
}

async fn proxies(count: usize, target: u16) -> Result<Vec<Proxy>> {
    Ok(try_join_all((0..count).map(|_| Proxy::to(target))).await?)
}

fn url(broker: &Proxy) -> String {
    format!("mqtt://127.0.0.1:{}", broker.port)
}
