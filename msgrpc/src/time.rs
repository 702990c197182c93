//! Deadlines from durations that anybody may have chosen.

use std::time::Duration;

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
pub(crate) async fn interrupting<T>(
    mut work: impl Future<Output = T> + Unpin,
    signal: impl Future<Output = ()>,
    react: impl FnOnce(),
) -> T {
    tokio::select! {
        biased;
        output = &mut work => return output,
        () = signal => react(),
    }
    work.await
}
