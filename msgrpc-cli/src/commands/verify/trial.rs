//! Makes the requests of a verification, judges their answers, and counts the verdicts.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use msgrpc::contract::{Contract, Semantics, Service};
use msgrpc::{Encoding, Value};
use msgrpc_transport::internal::{Frame, Kind, sign_frame};
use tokio::time::Instant;

use super::Args;
use crate::args::shell_quoted;
use crate::error::{Error, Result};
use crate::network::Identity;
use crate::network::probe::{Answer, Probe};
use crate::output;

/// A responder may answer out of order, so silence is believed only this long after a later request was answered.
const SETTLE_TIME: Duration = Duration::from_millis(300);

pub enum Verdict {
    Pass,
    /// With what happened instead.
    Fail(String),
    /// With the reason.
    Skip(String),
}

/// A reading of the responder's clock.
pub struct Clock {
    pub id: String,
    pub time: u64,
    taken_at: Instant,
}

pub struct Trial<'a> {
    pub args: &'a Args,
    pub identity: &'a Identity,
    pub probe: &'a Probe,
    arguments: Vec<Value>,
    pub encoding: Encoding,
    /// `None` for a responder without clock deadlines.
    pub clock: Option<Clock>,
    /// `None` for a responder that does not describe itself.
    pub service: Option<Service>,
    /// `None` for a method that does not count its runs.
    pub step: Option<i64>,
    /// How many have passed, failed and been skipped.
    counts: Cell<[u32; 3]>,
}

impl<'a> Trial<'a> {
    /// Fails unless an ordinary call succeeds, since no refusal would then prove anything.
    pub async fn begin(
        args: &'a Args,
        identity: &'a Identity,
        probe: &'a Probe,
        arguments: Vec<Value>,
    ) -> Result<Self> {
        let mut trial = Self {
            args,
            identity,
            probe,
            arguments,
            encoding: Encoding::MsgPack,
            clock: None,
            service: None,
            step: None,
            counts: Cell::default(),
        };
        let mut reading = trial.built_in("clock").await;
        if reading.as_ref().is_none_or(|answer| answer.code() == Some("InvalidParams")) {
            trial.encoding = Encoding::Json;
            reading = trial.built_in("clock").await;
        }
        let reading = reading.as_ref().and_then(Answer::reading);
        trial.clock = reading.map(|(id, time)| Clock { id: id.to_owned(), time, taken_at: Instant::now() });
        let description = trial.built_in("describe").await.and_then(|answer| answer.value());
        let contract = description.and_then(|value| Contract::from_json(&value.to_string()).ok());
        trial.service = contract.and_then(|contract| contract.service(&args.safe.path).cloned());

        let (peer, method) = (&args.peer, &args.safe);
        match trial.ask(trial.request()).await {
            Some(answer) if answer.frame.deferred == "1" => Err(Error::usage(format_args!("{method} is deferred, or a stream"))
                .hint("name a method that answers at once")),
            Some(answer) if answer.frame.kind() == Kind::Result => Ok(Self { step: trial.find_step().await, ..trial }),
            Some(answer) => Err(Error::failed(format_args!("an ordinary call of {method} got {}", described(Some(&answer))))
                .hint("name a method and arguments that succeed, at a responder that is not one of several replicas")),
            None => Err(Error::failed(format_args!("{peer} does not answer an ordinary call of {method}"))
                .hint(format_args!("`msgrpc doctor {}`, with the same options, looks for the cause", shell_quoted(peer)))),
        }
    }

    async fn built_in(&self, method: &str) -> Option<Answer> {
        let mut request = self.probe.request("msgrpc", method, &[], self.encoding, self.args.timeout);
        request.epoch = "@".into();
        self.ask(request).await
    }

    pub fn is_command(&self) -> bool {
        let mut methods = self.service.iter().flat_map(Service::methods);
        self.args.command
            || methods.any(|it| it.name() == self.args.safe.name && it.semantics() != Semantics::Query)
    }

    /// An ordinary call of the safe method.
    pub fn request(&self) -> Box<Frame> {
        self.request_with(&self.arguments, self.encoding)
    }

    pub fn request_in(&self, encoding: Encoding) -> Box<Frame> {
        self.request_with(&self.arguments, encoding)
    }

    pub fn request_with(&self, arguments: &[Value], encoding: Encoding) -> Box<Frame> {
        let Args { safe, timeout, .. } = self.args;
        let mut request = self.probe.request(&safe.path, &safe.name, arguments, encoding, *timeout);
        if let Some(Clock { id, time, taken_at }) = &self.clock {
            let deadline = u128::from(*time) + taken_at.elapsed().saturating_add(*timeout).as_millis();
            request.epoch = format!("@{id}:{deadline}").into();
        }
        request
    }

    /// That call, with one thing changed before it is signed.
    pub fn changed(&self, change: impl FnOnce(&mut Frame)) -> Box<Frame> {
        let mut request = self.request();
        change(&mut request);
        request
    }

    pub fn signed(&self, mut request: Box<Frame>) -> Box<Frame> {
        if let Some(key) = &self.identity.key {
            sign_frame(&mut request, key, SystemTime::now());
        }
        request
    }

    pub async fn ask(&self, request: Box<Frame>) -> Option<Answer> {
        self.send_as_it_is(&self.signed(request)).await
    }

    pub async fn send_as_it_is(&self, request: &Frame) -> Option<Answer> {
        self.probe.exchange(request, self.args.timeout).await.answers.into_iter().next()
    }

    pub async fn expect_refusal(&self, request: Box<Frame>, codes: &[&str]) -> Verdict {
        let check = async {
            let answer = self.ask(request).await;
            match answer.as_ref().and_then(Answer::code) {
                Some(code) if codes.contains(&code) => Verdict::Pass,
                _ => Verdict::Fail(format!("it got {}, and not {}", described(answer.as_ref()), codes[0])),
            }
        };
        self.limit_runs(0, check).await
    }

    /// Sends the request as it is. An ordinary one follows, so that silence is not that of a responder which has died.
    pub async fn expect_silence(&self, request: &Frame) -> Verdict {
        self.limit_runs(1, self.is_unanswered(request)).await
    }

    async fn is_unanswered(&self, request: &Frame) -> Verdict {
        self.probe.send(request, self.args.timeout);
        let is_alive = self.ask(self.request()).await.is_some();
        self.probe.until(SETTLE_TIME, |heard| heard.of(request).is_settled()).await;
        let exchange = self.probe.heard().of(request);
        match (exchange.answers.first(), exchange.refused) {
            (Some(answer), _) => Verdict::Fail(format!("it got {}", described(Some(answer)))),
            (None, Some(reason)) => Verdict::Skip(format!("it could not be sent: {reason}")),
            (None, None) if is_alive => Verdict::Pass,
            (None, None) => Verdict::Fail("the responder no longer answers after it".to_owned()),
        }
    }

    pub fn report(&self, guard: &str, rule: &str, verdict: Verdict) -> Result {
        let (index, label, detail) = match verdict {
            Verdict::Pass => (0, "pass", String::new()),
            Verdict::Fail(detail) => (1, "FAIL", format!("; {detail}")),
            Verdict::Skip(detail) => (2, "skip", format!("; {detail}")),
        };
        let mut counts = self.counts.get();
        counts[index] += 1;
        self.counts.set(counts);
        output::line(format_args!("{label}  {guard}: {rule}{detail}"))
    }

    pub fn conclude(&self) -> Result {
        let [passed, failed, skipped] = self.counts.get();
        output::line(format_args!("{passed} passed, {failed} failed, {skipped} skipped"))?;
        if failed > 0 { Err(Error::reported()) } else { Ok(()) }
    }
}

pub fn described(answer: Option<&Answer>) -> String {
    let Some(answer) = answer else { return "no answer".to_owned() };
    let Some(code) = answer.code() else { return "a result".to_owned() };
    let message = answer
        .value()
        .and_then(|body| Some(body.get("message")?.as_str()?.chars().take(200).collect::<String>()));
    format!("{code} ({:?})", message.unwrap_or_default())
}

pub fn skip(reason: &str) -> Verdict {
    Verdict::Skip(reason.to_owned())
}
