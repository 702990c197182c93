//! All that a page can ask for. `console/src/messages.ts` has the same from the other side.

use std::time::Duration;

use msgrpc::Code;
use msgrpc_transport::internal::lock;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::time::{Instant, sleep};

use super::calls::{self, CallRequest, JobRequest};
use super::live::{self, LeaseRequest, ServiceRequest, WatchRequest};
use super::socket::Replies;
use super::{Addressee, Console, command_line, contract, traffic};

const REFRESH_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "camelCase")]
pub enum Request {
    Status,
    Peers(Selection),
    Traffic(traffic::Selection),
    Describe { peer: String },
    Monitor(Addressee),
    Watch(WatchRequest),
    Holder(ServiceRequest),
    Outcome(JobRequest),
    CommandLine(command_line::Call),
    Call(CallRequest),
    Cancel(JobRequest),
    Lease(LeaseRequest),
}

/// The rows of a list that a page shows. It gets no others, however long the list is.
#[derive(Deserialize)]
pub struct Selection {
    filter: String,
    limit: usize,
}

impl Selection {
    pub fn limit(&self) -> usize {
        self.limit.min(2000)
    }

    /// Whether each word of the filter is in one of the texts, in any letter case.
    pub fn matches(&self, texts: &[&str]) -> bool {
        let has = |text: &str, word: &str| {
            text.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
        };
        self.filter.split_whitespace().all(|word| texts.iter().any(|text| has(text, word)))
    }
}

impl Request {
    pub async fn answer(self, console: &Console, replies: &Replies) -> msgrpc::Result<()> {
        if console.is_read_only && !self.only_reads() {
            return Err(msgrpc::Error::not_run(Code::Forbidden, "the console is read-only"));
        }
        match self {
            Self::Status => refresh(replies, || status(console)).await,
            Self::Peers(selection) => {
                refresh(replies, || lock(&console.directory).show(&selection, Instant::now())).await
            }
            Self::Traffic(selection) => refresh(replies, || lock(&console.traffic).show(&selection)).await,
            Self::Describe { peer } => contract::send(console, &peer, replies).await,
            Self::Monitor(peer) => live::monitor(console, &peer, replies).await,
            Self::Watch(request) => live::watch(console, &request, replies).await,
            Self::Holder(request) => live::holder(console, &request, replies).await,
            Self::Outcome(request) => calls::follow_job(console, &request, false, replies).await,
            Self::CommandLine(call) => {
                replies.send(call.command_line(&console.flags)?.into()).await;
                Ok(())
            }
            Self::Call(request) => calls::call(console, request, replies).await,
            Self::Cancel(request) => calls::follow_job(console, &request, true, replies).await,
            Self::Lease(request) => live::hold_lease(console, &request, replies).await,
        }
    }

    fn only_reads(&self) -> bool {
        match self {
            Self::Status | Self::Peers(_) | Self::Traffic(_) | Self::Describe { .. } | Self::Monitor(_) => {
                true
            }
            Self::Watch(_) | Self::Holder(_) | Self::Outcome(_) | Self::CommandLine(_) => true,
            // One without a key is sent only if its server says that it is a query.
            Self::Call(request) => request.key.is_none(),
            Self::Cancel(_) | Self::Lease(_) => false,
        }
    }
}

async fn refresh(replies: &Replies, view: impl Fn() -> Json) -> msgrpc::Result<()> {
    loop {
        replies.send(view()).await;
        sleep(REFRESH_INTERVAL).await;
    }
}

fn status(console: &Console) -> Json {
    let peer = console.session.peer();
    let connection = peer.connections().pop();
    json!({
        "name": peer.name(),
        "url": console.url,
        "clockMs": console.started_at.elapsed().as_millis() as u64,
        "readOnly": console.is_read_only,
        "isUp": connection.as_ref().is_some_and(|it| it.is_up()),
        "lastLoss": connection.as_ref().and_then(|it| it.last_loss()),
    })
}
