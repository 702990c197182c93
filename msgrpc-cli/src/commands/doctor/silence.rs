//! Why no answer came. A server drops what it does not trust without a word, and a broker what it does not allow, so
//! this goes by what else can be seen.

use std::time::{Duration, SystemTime};

use msgrpc::tap::{Observed, Tap};
use msgrpc::{Encoding, KeyLookup};
use msgrpc_transport::internal::{Channel, Kind, PresenceWatch};
use tokio::time::{Instant, timeout, timeout_at};

use super::finding::{Finding, Topic};
use super::{Examination, FirstContact};
use crate::error::Result;
use crate::network::Remote;
use crate::skew::Skew;

/// A broker gives a peer up after 1.5 times its keep-alive, which is 30 s by default. Mosquitto checks only now and then.
const FROZEN_WITHIN: Duration = Duration::from_secs(55);
/// A direct link that is tested closes sooner than this.
const PING_TIMEOUT: Duration = Duration::from_secs(10);

/// What a tap has heard from the peer.
#[derive(Default)]
struct Traffic {
    is_alive: bool,
    has_answered_us: bool,
    signs: Option<bool>,
    skew: Option<Skew>,
}

impl Examination<'_> {
    pub(super) async fn examine_silence(&self, contact: &FirstContact) -> Result {
        let peer = &self.args.peer;
        if self.remote == Remote::Peer {
            return self.examine_direct_link(contact).await;
        }
        if let Some(refusal) = &contact.clock.refused {
            return self.report.add(match refusal.starts_with("nobody on") {
                true => absent(format!("{peer} is absent: nobody subscribes to its requests")),
                false if refusal.starts_with("the broker refused") => Finding::problem(
                    Topic::Rights,
                    refusal,
                    format!("let this account write {}", self.topic(Channel::Request, peer)),
                ),
                false => Finding::problem(
                    Topic::Connection,
                    refusal,
                    "try again, with -v for the connection's log",
                ),
            });
        }
        if let Some(cause) = contact.clock.lost.clone().or(self.probe.heard().disconnected.clone()) {
            let causes = vec![
                Finding::problem(
                    Topic::Rights,
                    "the broker hangs up on a publish that it forbids",
                    format!("let this account write {}", self.topic(Channel::Request, peer)),
                ),
                Finding::problem(
                    Topic::Name,
                    format!("another peer is named {}", self.identity.name),
                    "leave out --name",
                ),
            ];
            return self.report.add_one_of(
                format!("the connection was lost ({cause})"),
                "the broker's log says why",
                causes,
            );
        }
        if self.is_offline() {
            return self.examine_offline_peer().await;
        }
        let may_read_answers = self.may_read_answers().await;
        if may_read_answers == Some(false) {
            return self.report.add(self.cannot_read_answers());
        }
        self.examine_listed_peer(may_read_answers.is_none()).await
    }

    /// The presence may be left from a lone server, whose name replicas have since taken over.
    async fn examine_offline_peer(&self) -> Result {
        let peer = &self.args.peer;
        let is_absent =
            absent(format!("{peer} is absent: the broker lists it as offline, and holds its requests"));
        if !self.may_have_replicas().await {
            return self.report.add(is_absent);
        }
        let mut causes = vec![is_absent];
        causes.extend(self.key_and_clock_causes(&Traffic::default()));
        let next_step =
            "replicas have no presence; if some have this name, their logs name each frame that they drop";
        self.report.add_one_of(
            format!("{peer} is listed as offline, but somebody listens for its replicas"),
            next_step,
            causes,
        )
    }

    async fn may_have_replicas(&self) -> bool {
        let mut request = self.query("clock", Encoding::MsgPack);
        request.topic = self.probe.identity().topic_of_replica(&self.args.peer, None);
        self.remote == Remote::Broker
            && self.probe.exchange(&request, self.args.timeout).await.refused.is_none()
    }

    async fn examine_listed_peer(&self, has_access_rules: bool) -> Result {
        let peer = &self.args.peer;
        let was_online = self.probe.heard().is_online;
        let traffic = self.watch_traffic().await;
        if was_online && !self.probe.heard().is_online {
            let cause = format!(
                "{peer} is frozen or cut off: it was listed as online and did not answer, and the broker has now given it up"
            );
            return self.report.add(frozen(cause));
        }
        if traffic.has_answered_us {
            return self.report.add(self.cannot_read_answers());
        }
        if let Some(skew) = traffic.skew.filter(Skew::is_stale) {
            let cause = format!(
                "the clock of {peer} is {skew} this machine's, so signed frames are dropped as stale"
            );
            return self.report.add(Finding::problem(Topic::Clock, cause, "set both clocks by NTP"));
        }

        let mut causes = Vec::new();
        let has_outlasted_keep_alive = was_online && self.args.watch >= FROZEN_WITHIN;
        if !traffic.is_alive && !was_online {
            causes.push(absent(format!(
                "{peer} is absent: it is not listed as online, though replicas never are"
            )));
        }
        if !traffic.is_alive {
            let proviso =
                if has_outlasted_keep_alive { ", and has a longer keep-alive than the default" } else { "" };
            causes.push(frozen(format!("{peer} is frozen or cut off{proviso}")));
        }
        causes.extend(self.key_and_clock_causes(&traffic));
        // Rules can bind the server's account even where they leave this one free.
        if has_access_rules || self.args.network.connection.username().is_some() {
            let requests = self.topic(Channel::Request, peer);
            let answers = self.probe.identity().own_topic(Channel::Response);
            causes.push(Finding::problem(
                Topic::Rights,
                "the broker's access rules drop the request or its answer",
                format!("let {peer} read {requests} and write {answers}, and let this account read that"),
            ));
        }
        let log = format!("the log of {peer} names each frame that it drops");
        let next_step = match was_online && !traffic.is_alive && !has_outlasted_keep_alive {
            true => format!("with --watch 60s, the broker has time to give up a frozen peer; {log}"),
            false => log,
        };
        let symptom = match (traffic.is_alive, has_outlasted_keep_alive) {
            (true, _) => format!("{peer} talks to others but does not answer here"),
            (false, true) => format!("{peer} does not answer, and the broker has not given it up"),
            (false, false) => format!("{peer} does not answer"),
        };
        self.report.add_one_of(symptom, next_step, causes)
    }

    async fn examine_direct_link(&self, contact: &FirstContact) -> Result {
        let (peer, name) = (&self.args.peer, &self.identity.name);
        let far_end = self.probe.heard().far_end.clone();
        if let Some(other) = far_end.filter(|far_end| far_end != peer) {
            let cause = format!("the peer at this URL is {other}, not {peer}");
            return self.report.add(Finding::problem(
                Topic::Name,
                cause,
                format!("call {other}, or give the URL of {peer}"),
            ));
        }
        let disconnected = self.probe.heard().disconnected.clone();
        if let Some(cause) = disconnected {
            let is_tls = cause.contains("certificate");
            let remedy = if is_tls {
                "--tls-cert and --tls-key set this end's certificate"
            } else {
                "check the URL's scheme and port, and the peer's log"
            };
            return self.report.add(Finding::problem(
                if is_tls { Topic::Tls } else { Topic::Connection },
                cause,
                remedy,
            ));
        }
        // NPC answers even what it drops.
        let is_alive = contact.clock.lost.is_some()
            || matches!(timeout(PING_TIMEOUT, self.probe.link.probe()).await, Ok(Ok(())));
        if !is_alive {
            return self.report.add(frozen(format!(
                "{peer} is frozen or cut off: its port takes connections, and it answers no PING"
            )));
        }
        let mut causes = self.key_and_clock_causes(&Traffic::default());
        if self.args.network.connection.has_certificate() {
            causes.push(Finding::problem(
                Topic::Tls,
                format!("{name} is not a name in --tls-cert"),
                "choose that name with --name",
            ));
        }
        let next_step = format!("the log of {peer} names each frame that it drops");
        self.report.add_one_of(format!("{peer} is alive and drops these requests"), next_step, causes)
    }

    fn key_and_clock_causes(&self, traffic: &Traffic) -> Vec<Finding> {
        let (peer, name) = (&self.args.peer, &self.identity.name);
        if self.identity.key.is_none() {
            let has_key = traffic.signs == Some(true)
                || self.identity.trusted.as_ref().is_some_and(|it| it.key_of(peer).is_some());
            let evidence = if has_key { "; it has a key itself" } else { "" };
            let cause = format!("{peer} requires signatures, and these requests have none{evidence}");
            return vec![Finding::problem(Topic::Key, cause, "add --key, with a key that it trusts")];
        }
        let mut causes = vec![Finding::problem(
            Topic::Key,
            format!("{peer} has no key for {name}, or another than --key"),
            format!("put this key's {name}.pub among its trusted keys"),
        )];
        if traffic.skew.is_none() && !self.identity.has_wrong_key() {
            let cause = format!(
                "the clocks are over 60 s apart, and {peer} is an older or third-party peer, which then does not tell the time"
            );
            causes.push(Finding::problem(Topic::Clock, cause, "compare `date -u` on both machines"));
        }
        causes
    }

    /// Sends an answer to itself. `None` if the broker does not let it.
    async fn may_read_answers(&self) -> Option<bool> {
        // MQTT 3.1.1 cannot say that it has refused a publish.
        if self.remote != Remote::Broker {
            return None;
        }
        let mut answer = self.query("clock", Encoding::MsgPack);
        answer.kind = Kind::Result;
        answer.topic = std::mem::take(&mut answer.response_topic);
        let exchange = self.probe.exchange(&answer, self.args.timeout).await;
        (exchange.refused.is_none() && exchange.lost.is_none()).then_some(!exchange.answers.is_empty())
    }

    /// Listens until the watch is over, or the peer has gone or shown itself. An account that may not tap hears nothing.
    async fn watch_traffic(&self) -> Traffic {
        let end = Instant::now() + self.args.watch.min(Duration::from_secs(24 * 60 * 60));
        let was_online = self.probe.heard().is_online;
        let mut traffic = Traffic::default();
        let listening = async {
            match self.args.network.connection.tap(None).await {
                Ok(tap) => self.listen(tap, &mut traffic).await,
                Err(_) => std::future::pending().await,
            }
        };
        let gone = self.probe.until(self.args.watch, |heard| was_online && !heard.is_online);
        tokio::select! {
            _ = timeout_at(end, listening) => {}
            _ = gone => {}
        }
        traffic
    }

    async fn listen(&self, mut tap: Tap, traffic: &mut Traffic) {
        let request = self.query("clock", Encoding::MsgPack);
        self.probe.send(&request, self.args.timeout);
        let asked_at = Instant::now();
        while let Some(observed) = tap.recv().await {
            let Observed::Frame(frame) = observed else { continue };
            if frame.source() != self.args.peer || frame.is_retained() {
                continue;
            }
            traffic.is_alive = true;
            traffic.signs = Some(frame.timestamp().is_some());
            traffic.skew = frame.timestamp().map(|time| Skew::between(time, SystemTime::now()));
            if frame.correlation() == request.correlation() {
                let has_arrived =
                    self.probe.until(self.args.timeout, |heard| heard.of(&request).is_settled()).await;
                traffic.has_answered_us = !has_arrived;
                return;
            }
            if asked_at.elapsed() > self.args.timeout {
                return;
            }
        }
    }

    fn is_offline(&self) -> bool {
        self.presence.as_ref().is_some_and(PresenceWatch::is_offline)
    }

    fn topic(&self, channel: Channel, peer: &str) -> String {
        self.probe.identity().topics().topic(channel, peer).into()
    }

    fn cannot_read_answers(&self) -> Finding {
        let answers = self.topic(Channel::Response, &self.identity.name);
        let cause =
            format!("the broker delivers nothing on {answers}, so methods run and their answers are lost");
        Finding::problem(Topic::Rights, cause, format!("let this account read {answers}/#"))
    }
}

fn absent(cause: String) -> Finding {
    Finding::problem(
        Topic::Presence,
        cause,
        "start it, or check its name and --prefix; `msgrpc peers` shows who is online",
    )
}

fn frozen(cause: String) -> Finding {
    Finding::problem(Topic::Frozen, cause, "look at its process, its machine and its network, and restart it")
}
