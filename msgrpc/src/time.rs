//! Deadlines from durations that anybody may have chosen.

use std::future::poll_fn;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::Instant;

/// Longer waits are cut to this, so that adding one to the clock cannot overflow.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

pub(crate) fn after(start: Instant, wait: Duration) -> Instant {
    start + wait.min(LONGEST_WAIT)
}

pub(crate) fn from_now(wait: Duration) -> Instant {
    after(Instant::now(), wait)
}

/// Awaits `work`. If `signal` comes first, calls `react` and goes on waiting.
pub(crate) fn interrupting<T>(
    mut work: impl Future<Output = T> + Unpin,
    mut signal: impl Future<Output = ()> + Unpin,
    react: impl FnOnce(),
) -> impl Future<Output = T> {
    let mut react = Some(react);
    poll_fn(move |cx| {
        let output = work.poll_unpin(cx);
        if output.is_pending()
            && let Some(react) = react.take_if(|_| signal.poll_unpin(cx).is_ready())
        {
            react();
        }
        output
    })
}
