//! The guards against forgery and replay.

use std::time::{Duration, SystemTime};

use msgrpc::{KeyLookup, SigningKey};
use msgrpc_transport::internal::{Frame, is_signed_by, sign_frame};

use super::trial::{Trial, Verdict, described, skip};
use crate::error::Result;
use crate::network::probe::unique_text;
use crate::skew::Skew;

/// Far outside any freshness window that is of use.
const SKEW: Duration = Duration::from_secs(60 * 60);

pub async fn check(trial: &Trial<'_>) -> Result {
    trial.report("signed-answer", "an answer is signed and fresh", signed_answer(trial).await)?;
    let Some(key) = &trial.identity.key else {
        return trial.report(
            "signatures",
            "forged, stale and replayed requests are dropped",
            skip("it needs --key"),
        );
    };
    let signed = |key: &SigningKey, time| trial.changed(|request| sign_frame(request, key, time));
    let now = SystemTime::now;
    trial.report(
        "unsigned",
        "a request without a signature is dropped",
        trial.expect_silence(&trial.request()).await,
    )?;
    let forged = signed(&SigningKey::generate(), now());
    trial.report(
        "wrong-key",
        "a request signed with another key is dropped",
        trial.expect_silence(&forged).await,
    )?;
    let mut altered = signed(key, now());
    altered.idempotency_key = unique_text().into();
    trial.report(
        "altered",
        "a request that was changed after signing is dropped",
        trial.expect_silence(&altered).await,
    )?;
    for (guard, rule, time) in [
        ("stale", "a request that was signed an hour ago is dropped", now() - SKEW),
        ("future", "a request that is signed an hour ahead is dropped", now() + SKEW),
    ] {
        // Without a clock deadline, by which a device may go in place of the timestamp.
        let mut request = trial.changed(|request| request.epoch = "".into());
        sign_frame(&mut request, key, time);
        trial.report(
            guard,
            rule,
            dropped_or_refused(trial.expect_silence(&request).await, trial, &request),
        )?;
    }
    trial.report("replay", "a request that is replayed is dropped", replay(trial).await)?;
    trial.report("nonce", "a forgery does not use up the genuine request's nonce", nonce(trial).await)
}

/// A responder that takes only clock deadlines may say so before it looks at the timestamp.
fn dropped_or_refused(verdict: Verdict, trial: &Trial<'_>, request: &Frame) -> Verdict {
    let answers = trial.probe.heard().of(request).answers;
    if answers.first().is_some_and(|answer| answer.code() == Some("InvalidParams")) {
        Verdict::Pass
    } else {
        verdict
    }
}

async fn signed_answer(trial: &Trial<'_>) -> Verdict {
    let Some(key) = trial.identity.trusted.as_ref().and_then(|folder| folder.key_of(&trial.args.peer)) else {
        return skip("it needs --trust, with the responder's key");
    };
    let Some(answer) = trial.ask(trial.request()).await else {
        return Verdict::Fail("there was none".to_owned());
    };
    match answer.signed_at().map(|time| Skew::between(time, answer.heard_at)) {
        None => Verdict::Fail("it has no signature".to_owned()),
        Some(_) if !is_signed_by(&answer.frame, &key) => {
            Verdict::Fail("its signature does not hold".to_owned())
        }
        Some(skew) if skew.is_stale() => {
            Verdict::Fail(format!("its timestamp is {skew} this machine's clock"))
        }
        Some(_) => Verdict::Pass,
    }
}

async fn replay(trial: &Trial<'_>) -> Verdict {
    let request = trial.signed(trial.request());
    match trial.send_as_it_is(&request).await {
        Some(_) => match trial.expect_silence(&request).await {
            Verdict::Fail(detail) if !trial.is_command() => {
                Verdict::Fail(format!("{detail}; a microcontroller guards only commands, so name one there"))
            }
            verdict => verdict,
        },
        None => Verdict::Fail("its first copy got no answer".to_owned()),
    }
}

async fn nonce(trial: &Trial<'_>) -> Verdict {
    let genuine = trial.signed(trial.request());
    let mut forged = genuine.clone();
    forged.correlation = unique_text().into();
    if !matches!(trial.expect_silence(&forged).await, Verdict::Pass) {
        return skip("the forgery was not dropped");
    }
    match trial.send_as_it_is(&genuine).await {
        Some(answer) if answer.code().is_none() => Verdict::Pass,
        answer => Verdict::Fail(format!("the genuine one got {}", described(answer.as_ref()))),
    }
}
