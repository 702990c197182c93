//! Waiting for a condition, never for a guess at how long it takes.

use std::time::Duration;

use tokio::time::{sleep, timeout};

/// Far longer than anything takes, even on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Awaits what must happen within [`PATIENCE`].
pub async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    timeout(PATIENCE, future).await.expect("it did not happen in time")
}

/// Waits until `condition` holds.
pub async fn eventually(mut condition: impl FnMut() -> bool) {
    soon(async {
        while !condition() {
            sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

/// With paused time, lets every task run until it has to wait. The clock moves by a millisecond.
pub async fn settle() {
    sleep(Duration::from_millis(1)).await;
}
