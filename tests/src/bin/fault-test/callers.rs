//! The peers that send the commands, through msgrpc's own client and retry policy.

use std::time::Duration;

use msgrpc::{Peer, Retry};

use crate::Result;
use crate::judge::{Ending, Report};
use crate::plan::{Command, Kind};

const SERVER: &str = "plantServer";
const OWNER: &str = "e-2";
const FORMER_OWNER: &str = "e-1";

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(2);
/// Long enough to outlast the lease of a killed replica's claim.
const RETRIED_TIMEOUT: Duration = Duration::from_secs(20);
const RETRY: Retry = Retry::attempts(8)
    .attempt_timeout(ATTEMPT_TIMEOUT)
    .backoff(Duration::from_millis(50), Duration::from_millis(400));
/// A call that lasts this long is taken never to end.
const HUNG: Duration = Duration::from_secs(60);

/// The part of `interop-plant` that the test calls.
#[msgrpc::service(name = "plant", version = "1.2")]
trait Plant {
    #[rpc(idempotent)]
    async fn set_owner(&self, generation: String) -> msgrpc::Result<msgrpc::Value>;

    /// Writes the label to the journal. The server takes only a `u64` for `ms`.
    async fn dispense(&self, label: String, ms: i64) -> msgrpc::Result<u64>;
}

pub struct Callers(Vec<Peer>);

impl Callers {
    pub async fn start(urls: Vec<String>) -> Result<Self> {
        let mut peers = Vec::new();
        for (number, url) in urls.into_iter().enumerate() {
            peers.push(
                Peer::builder(format!("caller{number}"))
                    .connect(url)
                    .timeout(ATTEMPT_TIMEOUT)
                    .start()
                    .await?,
            );
        }
        let plant: PlantClient = peers[0].client(SERVER);
        for generation in [FORMER_OWNER, OWNER] {
            let hand_over = plant.set_owner(generation.into()).idempotency_key(generation);
            hand_over.retry(RETRY).timeout(RETRIED_TIMEOUT).await?;
        }
        Ok(Self(peers))
    }

    pub fn call(
        &self,
        caller: usize,
        number: usize,
        command: Command,
    ) -> impl Future<Output = Report> + use<> {
        let plant: PlantClient = self.0[caller].client(SERVER);
        let ms = if command.kind == Kind::Malformed { -1 } else { command.work.into() };
        let mut call = plant.dispense(number.to_string(), ms);
        if command.kind.is_retried() {
            call = call.idempotency_key(number.to_string()).retry(RETRY).timeout(RETRIED_TIMEOUT);
        }
        let call = match command.kind {
            Kind::Fenced => call.fence(OWNER),
            Kind::StaleFence => call.fence(FORMER_OWNER),
            Kind::Hurried => call.timeout(Duration::from_millis(number as u64 % 20)),
            Kind::Keyed | Kind::Unkeyed | Kind::Malformed => call,
        };
        async move {
            let ending = match tokio::time::timeout(HUNG, call).await {
                Ok(Ok(result)) => Ending::Succeeded(result),
                Ok(Err(error)) if error.may_have_run() => Ending::MayHaveRun(error.code_name().into()),
                Ok(Err(error)) => Ending::NotRun(error.code_name().into()),
                Err(_) => Ending::Hung,
            };
            Report { command: number, ending }
        }
    }
}
