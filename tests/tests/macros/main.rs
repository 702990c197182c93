//! `#[msgrpc::service]` on the traits that people write, and the contracts that it derives from them.

#![deny(warnings)]

mod conditions;
mod contract_file;
mod names;
mod payloads;
mod traits;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use msgrpc::{Client, DynamicClient, Peer, PeerBuilder, Server};

/// A server and a caller on a network of their own.
struct Pair {
    _server: Peer,
    caller: Peer,
}

impl Pair {
    async fn serving(server: impl Server) -> Self {
        Self::start(Peer::builder("server").expose(server)).await
    }

    async fn start(server: PeerBuilder) -> Self {
        static NETWORKS: AtomicUsize = AtomicUsize::new(0);
        let url = format!("memory://macros-{}", NETWORKS.fetch_add(1, Ordering::Relaxed));
        let caller = Peer::builder("caller").timeout(Duration::from_secs(60));
        Self {
            _server: server.connect(url.as_str()).start().await.unwrap(),
            caller: caller.connect(url.as_str()).start().await.unwrap(),
        }
    }

    fn client<C: Client>(&self) -> C {
        self.caller.client("server")
    }

    fn dynamic(&self) -> DynamicClient {
        self.caller.dynamic("server")
    }
}

fn method_names<C: Client>() -> Vec<String> {
    C::contract().methods().iter().map(|method| method.name().to_owned()).collect()
}
