//! The guards of commands: at most once, and never late.

use msgrpc::Value;
use msgrpc_transport::internal::{Frame, LinkKind};

use super::trial::{Trial, Verdict, described, skip};
use crate::error::Result;
use crate::network::probe::{Answer, unique_text};

pub async fn check(trial: &Trial<'_>, other_arguments: Option<&[Value]>) -> Result {
    if !trial.is_command() {
        let reason = skip(
            "the method is not known to be a command: name one, with --command if the responder has no `describe`",
        );
        return trial.report("commands", "a command runs at most once, and never late", reason);
    }
    trial.report(
        "key",
        "a key that is used again gets the first outcome",
        trial.limit_runs(2, repeat(trial, Repeat::Key)).await,
    )?;
    trial.report(
        "key-at-once",
        "two requests that come at once with one key run once",
        trial.limit_runs(1, at_once(trial)).await,
    )?;
    trial.report(
        "repeat",
        "a request that arrives again gets the first outcome",
        trial.limit_runs(2, repeat(trial, Repeat::Correlation)).await,
    )?;
    trial.report(
        "key-arguments",
        "a key is refused with other arguments",
        key_reused(trial, other_arguments).await,
    )?;
    trial.report("expiry", "a command whose expiry has fallen to 1 is refused", last_second(trial).await)?;
    let (passed, other) = match &trial.clock {
        Some(clock) => {
            let naming = |epoch: String| {
                trial.expect_refusal(trial.changed(|it| it.epoch = epoch.into()), &["StaleClock"])
            };
            (
                naming(format!("@{}:{}", clock.id, clock.time)).await,
                naming(format!("@{}:{}", unique_text(), 1_u64 << 52)).await,
            )
        }
        None => {
            let reason =
                "the responder has no clock deadlines, so a command that the network holds up can start late";
            (skip(reason), skip(reason))
        }
    };
    trial.report("clock-deadline", "a command whose clock deadline has passed is refused", passed)?;
    trial.report("other-clock", "a command that names only another clock is refused", other)
}

enum Repeat {
    Key,
    Correlation,
}

/// A second run shows only in a second result.
async fn repeat(trial: &Trial<'_>, repeat: Repeat) -> Verdict {
    let outcome =
        |answer: &Option<Answer>| answer.as_ref().filter(|it| it.code().is_none()).map(Answer::value);
    let mut first = trial.request();
    let mut second = trial.request();
    match repeat {
        Repeat::Key => {
            first.idempotency_key = unique_text().into();
            second.idempotency_key = first.idempotency_key.clone();
        }
        Repeat::Correlation => second.correlation = first.correlation.clone(),
    }
    let answers = [trial.ask(first).await, trial.ask(second).await, trial.ask(trial.request()).await];
    if let Some(answer) = answers.iter().find(|answer| outcome(answer).is_none()) {
        return Verdict::Fail(format!("it got {}", described(answer.as_ref())));
    }
    let [first, second, unrelated] = answers.each_ref().map(outcome);
    if first != second {
        Verdict::Fail("it got another result, so the method ran twice".to_owned())
    } else if first == unrelated {
        skip("every run has the same result, so a second one would not show: name a method that counts")
    } else {
        Verdict::Pass
    }
}

/// The second may get the outcome or a refusal, so only the count tells.
async fn at_once(trial: &Trial<'_>) -> Verdict {
    if trial.step.is_none() {
        return skip("it needs a method whose result counts its runs");
    }
    let key = unique_text();
    let ask = || trial.ask(trial.changed(|request| request.idempotency_key = key.as_str().into()));
    match tokio::join!(ask(), ask()) {
        (None, None) => Verdict::Fail("neither got an answer".to_owned()),
        _ => Verdict::Pass,
    }
}

async fn key_reused(trial: &Trial<'_>, other_arguments: Option<&[Value]>) -> Verdict {
    let Some(other_arguments) = other_arguments else { return skip("it needs --other-arguments") };
    // Otherwise the refusal could be for the arguments themselves.
    let alone = trial.ask(trial.request_with(other_arguments, trial.encoding)).await;
    if alone.as_ref().is_none_or(|answer| answer.code().is_some()) {
        return Verdict::Skip(format!("without a key, --other-arguments get {}", described(alone.as_ref())));
    }
    let key = unique_text();
    trial.ask(trial.changed(|request| request.idempotency_key = key.as_str().into())).await;
    let mut reused = trial.request_with(other_arguments, trial.encoding);
    reused.idempotency_key = key.into();
    trial.expect_refusal(reused, &["InvalidParams"]).await
}

/// Some brokers never count an expiry below 1, so it hides any delay.
async fn last_second(trial: &Trial<'_>) -> Verdict {
    if trial.probe.link.kind() != LinkKind::Broker {
        return skip("a direct link has no expiry");
    }
    let held_up = |request: &mut Frame| {
        request.epoch = "".into();
        request.ttl = "5000".into();
        request.expiry = Some(1);
    };
    // The second code is that of a responder which takes only clock deadlines.
    let attempt = || trial.expect_refusal(trial.changed(held_up), &["Timeout", "InvalidParams"]);
    match attempt().await {
        // A broker's second may just have ended, and then it drops the request or its expiry.
        Verdict::Fail(_) => attempt().await,
        verdict => verdict,
    }
}
