//! The broker's settings that hurt, as far as it announces them.

use humantime::format_duration;
use msgrpc_transport::internal::BrokerTerms;

use super::finding::{Finding, Report, Topic};
use crate::error::Result;
use crate::network::Connection;

/// Mosquitto's default. Fewer slow down calls on any network.
const FEWEST_IN_FLIGHT: u16 = 20;
/// A contract, which `describe` sends in one frame, may be this large.
const SMALLEST_PACKET_LIMIT: usize = 128 * 1024;

pub async fn check(connection: &Connection, report: &Report) -> Result {
    let mut findings = match connection.endpoint()?.broker_terms().await {
        Ok(terms) => harmful(&terms),
        Err(cause) => vec![Finding::warning(
            Topic::Broker,
            format!("its settings cannot be read, since it refuses a second connection: {cause}"),
            "to have them checked, use an account that may choose its client id",
        )],
    };
    if findings.is_empty() {
        findings.push(Finding::ok(Topic::Broker, "it announces no setting that hurts"));
    }
    findings.into_iter().try_for_each(|finding| report.add(finding))
}

fn harmful(terms: &BrokerTerms) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut warn = |cause: &str, remedy: &str| findings.push(Finding::warning(Topic::Broker, cause, remedy));
    if !terms.has_qos_1 {
        warn(
            "it has no QoS 1, so a frame that is lost is not sent again",
            "allow QoS 1 (Mosquitto: max_qos)",
        );
    }
    if !terms.retains {
        warn(
            "it retains no messages, so a peer sees only those that connect after it",
            "allow retained messages (Mosquitto: retain_available)",
        );
    }
    if !terms.has_wildcards {
        warn(
            "it has no wildcard subscriptions, which `peers`, `tap` and the console need",
            "allow them, or add `presence=named` to each peer's URL",
        );
    }
    if !terms.has_shared_subscriptions {
        warn(
            "it has no shared subscriptions, so replicas cannot serve",
            "allow them, or run each server alone",
        );
    }
    if terms.receive_maximum < FEWEST_IN_FLIGHT {
        warn(
            &format!(
                "it takes only {} unacknowledged messages from a peer, so calls queue up",
                terms.receive_maximum
            ),
            "raise that to the calls that are under way in one round trip (Mosquitto: max_inflight_messages)",
        );
    }
    if terms.largest_packet < SMALLEST_PACKET_LIMIT {
        warn(
            &format!(
                "it limits packets to {} bytes, so larger calls, answers and contracts fail",
                terms.largest_packet
            ),
            "raise the limit (Mosquitto: max_packet_size), or send large values as streams",
        );
    }
    if let Some(limit) = terms.session_limit {
        warn(
            &format!(
                "it keeps a session for {}, so requests to a server that is away for longer are lost",
                format_duration(limit)
            ),
            "raise its limit on session expiry to an hour",
        );
    }
    findings
}
