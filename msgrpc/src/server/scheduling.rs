//! Chooses where a request runs. A task of its own keeps a method that blocks away from the connection, and lets slow
//! methods use every core, but costs more than a quick method does.

use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use msgrpc_transport::internal::{serve_inline, yield_before_polls};

/// A request that has taken this long, or has had to wait, was not quick.
const SLOW: Duration = Duration::from_millis(1);
/// A method counts as quick after so many quick requests in a row.
const QUICK_STREAK: u8 = 16;

/// Whether a method's requests have lately ended without waiting or blocking.
#[derive(Default)]
pub(super) struct Quickness(AtomicU8);

impl Quickness {
    pub(super) fn is_quick(&self) -> bool {
        self.0.load(Ordering::Relaxed) >= QUICK_STREAK
    }

    /// Times the first poll of a request.
    pub(super) async fn observe<F: Future + Unpin>(&self, mut request: F) -> F::Output {
        let began = Instant::now();
        let first = futures_util::future::poll_immediate(&mut request).await;
        let was_quick = first.is_some() && began.elapsed() < SLOW;
        let streak = self.0.load(Ordering::Relaxed);
        let next = if was_quick { QUICK_STREAK.min(streak + 1) } else { 0 };
        // Threads that race here can only lose a count.
        if next != streak {
            self.0.store(next, Ordering::Relaxed);
        }
        match first {
            Some(output) => output,
            None => request.await,
        }
    }
}

pub(super) enum Placement {
    /// Nothing can keep a method away from the connection, so it gets a task only once it has to wait.
    OnlyThread,
    /// A quick method's request that has come with others.
    Inline,
    /// With whether it has come with others, and so a worker is being woken anyway.
    OwnTask(bool),
}

pub(super) fn start(mut request: BoxFuture<'static, ()>, placement: Placement) {
    match placement {
        Placement::OnlyThread if request.as_mut().now_or_never().is_some() => {}
        Placement::OnlyThread => drop(tokio::spawn(request)),
        Placement::Inline => {
            if let Err(request) = serve_inline(request) {
                tokio::spawn(yield_before_polls(request, true));
            }
        }
        Placement::OwnTask(is_batched) => drop(tokio::spawn(yield_before_polls(request, is_batched))),
    }
}
