//! What the answers of a peer say about its key, its clock, its name and its state.

use std::collections::BTreeSet;
use std::time::Duration;

use msgrpc::{Encoding, KeyLookup, Value};
use msgrpc_transport::internal::is_signed_by;
use tokio::time::{Instant, sleep};

use super::finding::{Finding, Topic};
use super::{Examination, FirstContact};
use crate::error::Result;
use crate::network::Remote;
use crate::network::probe::Answer;
use crate::skew::Skew;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// With this much, little of the freshness window is left for the network.
const NOTABLE_SKEW_SECONDS: u64 = 20;
/// The reasons for dropping a frame that point at a caller's settings, with what to look at.
const SUSPECT_DROPS: [(&str, Topic, &str); 5] = [
    ("unsigned", Topic::Key, "give that caller a key"),
    ("unknown_signer", Topic::Key, "add that caller's key to the server's trusted keys"),
    ("bad_signature", Topic::Key, "compare that caller's key with the one that the server has"),
    ("stale", Topic::Clock, "set that caller's clock"),
    (
        "malformed",
        Topic::Broker,
        "let any bridge between brokers speak MQTT 5 (Mosquitto: bridge_protocol_version)",
    ),
];

impl Examination<'_> {
    pub(super) async fn examine_answers(&self, contact: &FirstContact) -> Result {
        let peer = &self.args.peer;
        let Some(answer) = contact.all().into_iter().find_map(|exchange| exchange.answers.first()) else {
            return Ok(());
        };
        if answer.frame.source() != peer {
            return self.report.add(Finding::problem(
                Topic::Name,
                format!("the answer comes from {}, and callers drop it", answer.frame.source()),
                format!("let {peer} answer under the name that it is called by"),
            ));
        }
        self.report.add(Finding::ok(Topic::Server, format!("{peer} answers")))?;
        if let Some(finding) = self.judge_signature(answer) {
            self.report.add(finding)?;
        }
        let takes_fresh_requests =
            !contact.clock.answers.is_empty() || !contact.clock_in_json.answers.is_empty();
        if let Some(finding) = self.judge_clock(answer, takes_fresh_requests) {
            self.report.add(finding)?;
        }
        if !takes_fresh_requests {
            return Ok(());
        }
        let reads_msgpack =
            contact.clock.answers.first().is_some_and(|it| it.code() != Some("InvalidParams"));
        if !reads_msgpack {
            let cause = format!("{peer} reads only JSON");
            self.report.add(Finding::warning(
                Topic::Server,
                cause,
                "call it with --json, or with `Encoding::Json`",
            ))?;
        }
        let encoding = if reads_msgpack { Encoding::MsgPack } else { Encoding::Json };
        let stats = self.check_access_and_state(encoding).await?;
        if self.remote != Remote::Peer {
            self.report.add(self.look_for_namesakes(encoding, &stats).await)?;
        }
        Ok(())
    }

    fn judge_signature(&self, answer: &Answer) -> Option<Finding> {
        let peer = &self.args.peer;
        // There a signature covers a packet, which the probe does not see.
        if self.remote == Remote::Mqtt311Broker {
            return None;
        }
        let is_signed = !answer.frame.signature.is_empty();
        let Some(folder) = &self.identity.trusted else {
            let cause = format!("{peer} signs its answers, and nothing here checks them");
            return is_signed.then(|| Finding::warning(Topic::Key, cause, "add --trust"));
        };
        Some(if !is_signed {
            let cause = format!(
                "{peer} does not sign its answers, so a caller with --trust drops them, after the method has run"
            );
            Finding::problem(Topic::Key, cause, format!("give {peer} its key, or leave out --trust"))
        } else if is_signed_by(&answer.frame, &folder.key_of(peer)?) {
            Finding::ok(Topic::Key, format!("its signature holds under the --trust folder's key for {peer}"))
        } else {
            let cause = format!(
                "{peer} signs with another key than the --trust folder has for it, or somebody else answers under its name"
            );
            Finding::problem(
                Topic::Key,
                cause,
                format!("compare {peer}.pub here with the one that belongs to its key"),
            )
        })
    }

    fn judge_clock(&self, answer: &Answer, takes_fresh_requests: bool) -> Option<Finding> {
        let peer = &self.args.peer;
        let remedy = "set both clocks by NTP; a server whose own clock was set back may need a restart";
        let skew = answer.signed_at().map(|time| Skew::between(time, answer.heard_at));
        let described = skew.map(|skew| format!("the clock of {peer} is {skew} this machine's"));
        match skew.zip(described) {
            Some((skew, described)) if skew.is_stale() => Some(Finding::problem(
                Topic::Clock,
                format!("{described}, so signed frames are dropped as stale"),
                remedy,
            )),
            skew if !takes_fresh_requests => {
                let detail = skew.map(|(_, described)| format!(": {described}")).unwrap_or_default();
                let cause = format!(
                    "{peer} accepts this key, and drops its requests as outside its freshness window{detail}"
                );
                Some(Finding::problem(Topic::Clock, cause, remedy))
            }
            Some((skew, described)) if skew.seconds().unsigned_abs() >= NOTABLE_SKEW_SECONDS => {
                Some(Finding::warning(
                    Topic::Clock,
                    format!("{described}, and at 60 s signed frames are dropped"),
                    remedy,
                ))
            }
            Some((_, described)) => Some(Finding::ok(Topic::Clock, described)),
            None => None,
        }
    }

    /// Gives the server's statistics, or null.
    async fn check_access_and_state(&self, encoding: Encoding) -> Result<Value> {
        let (peer, name) = (&self.args.peer, &self.identity.name);
        let ask = async |method| {
            self.probe.exchange(&self.query(method, encoding), self.args.timeout).await.answers.pop()
        };
        let description = ask("describe").await;
        if let Some(code @ ("Unauthorized" | "Forbidden")) = description.as_ref().and_then(Answer::code) {
            self.report.add(Finding::problem(
                Topic::Rights,
                format!("the authorizer of {peer} refuses {name} even `msgrpc.describe` ({code}); what else it refuses shows only in a call"),
                format!("let the authorizer allow {name}, or choose another name with --key or --name"),
            ))?;
        }
        let stats =
            ask("stats").await.filter(|it| it.code().is_none()).and_then(|it| it.value()).unwrap_or_default();
        judge_stats(peer, &stats).into_iter().try_for_each(|finding| self.report.add(finding))?;
        Ok(stats)
    }

    /// Peers with one client id evict each other in turn. With different ids, each gets every request.
    async fn look_for_namesakes(&self, encoding: Encoding, stats: &Value) -> Finding {
        let peer = &self.args.peer;
        let remedy = "give each its own name, or make them replicas of one group with one durable store";
        let announced_before = self.probe.heard().announcements;
        let mut clocks: Vec<String> = Vec::new();
        let mut watch = self.args.watch;
        let began = Instant::now();
        let mut announcements = 0;
        while began.elapsed() < watch && announcements < 2 {
            let request = self.query("clock", encoding);
            self.probe.send(&request, self.args.timeout);
            sleep(SAMPLE_INTERVAL).await;
            let heard = self.probe.heard();
            let answers = heard.of(&request).answers;
            let ids: Vec<_> = answers.iter().map(|it| it.reading().map(|(id, _)| id)).collect();
            // The broker may deliver one answer twice, but then with one clock.
            if ids.len() > 1 && (ids[0] != ids[1] || ids[0].is_none()) {
                let cause =
                    format!("{} peers answer as {peer}, so each of them runs every command", ids.len());
                return Finding::problem(Topic::Name, cause, remedy);
            }
            clocks.extend(ids.into_iter().flatten().map(str::to_owned));
            announcements = heard.announcements - announced_before;
            // One change may be a restart. Only the next tells.
            watch = self.args.watch.saturating_mul(announcements + 1);
        }
        clocks.dedup();
        let processes = clocks.iter().collect::<BTreeSet<_>>().len();
        let is_durable = stats.get("store").and_then(|store| store.get("durable")).and_then(Value::as_bool);
        match announcements {
            0 if processes > 1 && is_durable == Some(false) => Finding::warning(
                Topic::Name,
                format!(
                    "{processes} replicas answer as {peer}, without a durable store, so a retry can run a command twice"
                ),
                "give them one store: SQLite, PostgreSQL or Redis",
            ),
            0 if processes > 1 => Finding::ok(Topic::Name, format!("{processes} replicas answer as {peer}")),
            0 => Finding::ok(Topic::Name, format!("nobody else was seen as {peer}")),
            1 => Finding::warning(
                Topic::Name,
                format!("{peer} connected again while it was watched"),
                "its log says why",
            ),
            _ if processes < clocks.len() => Finding::problem(
                Topic::Name,
                format!("two peers have the name {peer}, and keep evicting each other from the broker"),
                remedy,
            ),
            _ => Finding::problem(
                Topic::Name,
                format!(
                    "{peer} keeps connecting: either two peers have that name and evict each other, or one keeps losing its connection"
                ),
                format!("its log says which; if there are two, {remedy}"),
            ),
        }
    }
}

fn judge_stats(peer: &str, stats: &Value) -> Vec<Finding> {
    let at = |outer: &str, inner: &str| stats.get(outer)?.get(inner);
    let mut findings = Vec::new();
    if at("store", "reachable").and_then(Value::as_bool) == Some(false) {
        let cause = format!("the store of {peer} does not answer, so it runs no command");
        findings.push(Finding::problem(Topic::Server, cause, "check its database; its log has the error"));
    }
    if stats.get("draining").and_then(Value::as_bool) == Some(true) {
        findings.push(Finding::problem(
            Topic::Server,
            format!("{peer} is shutting down"),
            "wait for its successor",
        ));
    }
    let calls = |outer| at(outer, "calls").and_then(Value::as_u64);
    if let Some((in_flight, _)) =
        calls("inFlight").zip(calls("limit")).filter(|(in_flight, limit)| in_flight >= limit)
    {
        let cause =
            format!("{peer} is at its limit, with {in_flight} calls in flight, so further ones get Busy");
        findings.push(Finding::problem(Topic::Server, cause, "`msgrpc.stats` shows which method is slow"));
    }
    for (reason, topic, remedy) in SUSPECT_DROPS {
        if let Some(count) = at("dropped", reason).and_then(Value::as_u64) {
            let cause = format!(
                "since it started, {peer} has dropped {count} frames as `{reason}`; its log names their sender"
            );
            findings.push(Finding::warning(topic, cause, remedy));
        }
    }
    findings
}
