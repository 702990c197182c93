//! The guards of every method: the shape of a request, its lookup, its budget and its fence.

use std::time::Duration;

use msgrpc::tap::Observed;
use msgrpc::{DropReason, Encoding};
use msgrpc_transport::internal::{Channel, Frame, LinkKind};
use tokio::time::timeout;

use super::trial::{Trial, Verdict, described, skip};
use crate::error::Result;
use crate::network::probe::unique_text;

/// How long a tap gets to catch up with the probe.
const TAP_DELAY: Duration = Duration::from_millis(500);

pub async fn check(trial: &Trial<'_>) -> Result {
    let refuses = async |guard, rule, change: fn(&mut Frame), codes: &[&str]| {
        trial.report(guard, rule, trial.expect_refusal(trial.changed(change), codes).await)
    };
    trial.report(
        "answer",
        "an answer has the responder's name and the request's encoding",
        answers(trial).await,
    )?;
    trial.report(
        "response-topic",
        "nothing is answered on a topic for requests",
        response_topic(trial).await,
    )?;
    refuses("path", "an unknown path is refused", |it| it.path = unique_text().into(), &["ClassNotFound"])
        .await?;
    refuses(
        "method",
        "an unknown method is refused",
        |it| it.method = unique_text().into(),
        &["MethodNotFound"],
    )
    .await?;
    trial.report("version", "another major version is refused", version(trial).await)?;
    let invalid = &["InvalidParams"];
    refuses(
        "content-type",
        "an unknown content type is refused",
        |it| it.content_type = "text/plain".into(),
        invalid,
    )
    .await?;
    refuses("payload", "bytes after the arguments are refused", add_trailing_byte, invalid).await?;
    refuses("ttl-form", "a ttl that is no number is refused", |it| it.ttl = "soon".into(), invalid).await?;
    refuses(
        "ttl",
        "a request whose time has run out is refused",
        |it| it.ttl = "0".into(),
        &["Timeout", "StaleClock"],
    )
    .await?;
    let fenced = |request: &mut Frame| request.fence = unique_text().into();
    refuses("fence", "a fence that is not the owner generation is refused", fenced, &["OwnershipChanged"])
        .await
}

fn add_trailing_byte(request: &mut Frame) {
    request.payload = [&request.payload[..], b"0"].concat().into();
}

async fn answers(trial: &Trial<'_>) -> Verdict {
    for encoding in [Encoding::MsgPack, Encoding::Json] {
        let answer = trial.ask(trial.request_in(encoding)).await;
        // A small responder may read only one of the two.
        if encoding != trial.encoding && answer.as_ref().is_none_or(|it| it.code() == Some("InvalidParams")) {
            continue;
        }
        let Some(answer) = answer.as_ref().filter(|it| it.code().is_none()) else {
            return Verdict::Fail(format!("a call in {encoding:?} got {}", described(answer.as_ref())));
        };
        if answer.frame.source() != trial.args.peer {
            return Verdict::Fail(format!("its `src` is {:?}", answer.frame.source()));
        }
        if answer.frame.encoding() != Some(encoding) || answer.value().is_none() {
            return Verdict::Fail(format!(
                "the answer to a call in {encoding:?} is not one value in that encoding"
            ));
        }
    }
    Verdict::Pass
}

async fn version(trial: &Trial<'_>) -> Verdict {
    let Some(version) = trial.service.as_ref().and_then(|service| service.version()) else {
        return skip("the responder describes no version");
    };
    let request = trial.changed(|request| request.contract_version = format!("9{version}").into());
    trial.expect_refusal(request, &["IncompatibleVersion"]).await
}

/// The topic is that of a peer which does not exist. Only a tap can hear it on a broker.
async fn response_topic(trial: &Trial<'_>) -> Verdict {
    let link = &trial.probe.link;
    let topic = trial.probe.identity().topics().topic(Channel::Request, &unique_text());
    let request = trial.signed(trial.changed(|request| request.response_topic = topic.clone()));
    let tap = match link.kind() {
        LinkKind::Broker => Some(trial.args.network.connection.tap(None).await),
        _ => None,
    };
    let misaddressed = link.local().dropped(DropReason::Misaddressed);
    let verdict = trial.expect_silence(&request).await;
    let mut is_answered = link.local().dropped(DropReason::Misaddressed) > misaddressed;
    if let Some(tap) = tap {
        let mut hears_requests = false;
        let _ = timeout(TAP_DELAY, async {
            let Ok(mut tap) = tap else { return };
            while let Some(observed) = tap.recv().await {
                match observed {
                    Observed::Frame(frame) if frame.topic() == topic => is_answered = true,
                    Observed::Undecodable { topic: heard, .. } if heard == topic => is_answered = true,
                    Observed::Frame(frame) => hears_requests |= frame.correlation() == request.correlation(),
                    _ => {}
                }
            }
        })
        .await;
        if !hears_requests && !is_answered {
            return skip("this account may not read all of the broker's traffic");
        }
    }
    if is_answered { Verdict::Fail(format!("it answered on {topic}")) } else { verdict }
}
