//! One span and one measurement for each call, on either side.

#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "otel")]
mod otel;

use std::future::poll_fn;
use std::time::Duration;

use futures_util::FutureExt;
use tracing::field::Empty;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Span};

use crate::Error;
#[cfg(feature = "otel")]
pub(crate) use otel::traceparent_of;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SpanKind {
    Server,
    Client,
}

/// Opens a call's span, unless no subscriber wants its level. `is_known` says whether this program has named the path and
/// the method, or only a stranger.
#[inline]
pub(crate) fn span<'a>(
    kind: SpanKind,
    level: Level,
    is_known: bool,
    describe: impl FnOnce() -> (&'a str, (&'a str, &'a str), Option<&'a str>),
) -> Option<Span> {
    if level > LevelFilter::current() {
        return None;
    }
    let (peer, member, traceparent) = describe();
    Some(new_span(kind, level, peer, member, is_known, traceparent))
}

fn new_span(
    kind: SpanKind,
    level: Level,
    peer: &str,
    (path, method): (&str, &str),
    is_known: bool,
    traceparent: Option<&str>,
) -> Span {
    let for_otel = |text| cfg!(feature = "otel").then_some(text);
    // A stranger must not multiply the names of spans.
    let name = || {
        for_otel("msgrpc").map(|system| if is_known { format!("{path}/{method}") } else { system.to_owned() })
    };
    // A span's name and level are constants of its call site.
    macro_rules! span_at {
        ($level:expr) => {
            match kind {
                SpanKind::Server => span_at!($level, "msgrpc.serve", "server"),
                SpanKind::Client => span_at!($level, "msgrpc.call", "client"),
            }
        };
        ($level:expr, $name:literal, $kind:literal) => {
            tracing::span!(
                $level,
                $name,
                otel.kind = for_otel($kind),
                otel.name = name(),
                peer,
                path,
                method,
                traceparent,
                outcome = Empty
            )
        };
    }
    let span = match level {
        Level::TRACE => span_at!(Level::TRACE),
        Level::DEBUG => span_at!(Level::DEBUG),
        _ => span_at!(Level::INFO),
    };
    #[cfg(feature = "otel")]
    if !span.is_disabled() {
        otel::opened(&span, kind, peer, format!("{path}/{method}"), is_known, traceparent);
    }
    span
}

/// Enters the span for each poll. Unlike `Instrument`, it needs no clone of the span, and does not enter it again to drop.
pub(crate) fn within<F: Future + Unpin>(span: Option<&Span>, mut work: F) -> impl Future<Output = F::Output> {
    poll_fn(move |cx| {
        let _entered = span.map(Span::enter);
        work.poll_unpin(cx)
    })
}

/// A gauge of this peer's health.
#[cfg_attr(not(feature = "metrics"), allow(unused_variables))]
pub(crate) fn gauge(name: &'static str, peer: &str, value: usize) {
    #[cfg(feature = "metrics")]
    ::metrics::gauge!(name, "peer" => peer.to_owned()).set(value as f64);
}

/// `labels` are a path and a method that this program named, never ones that only a stranger did.
#[cfg_attr(not(feature = "metrics"), allow(unused_variables))]
#[inline]
pub(crate) fn ended(
    kind: SpanKind,
    span: Option<&Span>,
    labels: (&str, &str),
    elapsed: impl FnOnce() -> Duration,
    error: Option<&Error>,
) {
    let outcome = error.map_or("ok", |error| error.code().as_str());
    if let Some(span) = span.filter(|span| !span.is_disabled()) {
        span.record("outcome", outcome);
        #[cfg(feature = "otel")]
        otel::ended(span, error);
    }
    #[cfg(feature = "metrics")]
    metrics::count_call(kind, labels, outcome, elapsed());
}

/// A W3C `traceparent` is unsigned and gets passed on, so only a well-formed one is kept.
pub(crate) fn well_formed(traceparent: &str) -> Option<&str> {
    let is_hex = |part: &str| part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let [version, trace, parent, flags] = traceparent.splitn(5, '-').collect::<Vec<_>>()[..] else {
        return None;
    };
    let sized = [(version, 2), (trace, 32), (parent, 16), (flags, 2)];
    let valid = sized.iter().all(|&(part, length)| part.len() == length && is_hex(part))
        && version != "ff"
        && [trace, parent].iter().all(|id| id.bytes().any(|byte| byte != b'0'));
    valid.then_some(traceparent)
}

#[cfg(test)]
mod tests {
    use super::well_formed;

    #[test]
    fn only_a_well_formed_trace_context_is_kept() {
        let good = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";
        assert_eq!(well_formed(good), Some(good));
        let zero_parent = good.replace("-0123456789abcdef-", "-0000000000000000-");
        for bad in
            ["", &good.to_uppercase(), &format!("{good}\n"), &format!("ff{}", &good[2..]), &zero_parent]
        {
            assert_eq!(well_formed(bad), None, "{bad}");
        }
    }
}
