//! Tasks that end with their owner, and that go on while a method blocks its thread.

use std::future::poll_fn;
use std::num::NonZeroUsize;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Poll, Waker};

use futures_util::FutureExt;
use futures_util::future::{AbortHandle, abortable};
use tokio::runtime::{Handle, RuntimeFlavor};

use super::inline::with_inline_requests;
use super::shutdown::{Phase, Shutdown};

pub(crate) static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));

/// A task that ends when this is dropped.
#[derive(Debug)]
pub struct OwnedTask<T = ()>(pub tokio::task::JoinHandle<T>);

impl<T: Send + 'static> OwnedTask<T> {
    /// Spawns `future` on the current runtime.
    pub fn spawn(future: impl Future<Output = T> + Send + 'static) -> Self {
        Self(tokio::spawn(future))
    }
}

impl<T> Drop for OwnedTask<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The task that dials or listens at one endpoint. Dropping it ends every connection at once.
pub(crate) struct EndpointTask {
    pub(crate) shutdown: Arc<Shutdown>,
    /// Aborting the task is not enough, since until that is polled its driver could still acknowledge requests.
    /// The wrapper keeps the public types that hold this unwind-safe.
    abort: AssertUnwindSafe<AbortHandle>,
    _task: OwnedTask,
}

impl Drop for EndpointTask {
    fn drop(&mut self) {
        self.abort.abort();
    }
}

impl EndpointTask {
    pub(crate) fn spawn<F>(run: impl FnOnce(Arc<Shutdown>) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let shutdown = Arc::<Shutdown>::default();
        let (running, abort) = abortable(run(Arc::clone(&shutdown)));
        let report = ReportClosed(Arc::clone(&shutdown));
        let task = OwnedTask::spawn(with_inline_requests(running.map(|_| drop(report))));
        Self { shutdown, abort: AssertUnwindSafe(abort), _task: task }
    }

    /// Asks for a graceful close, and waits for the task's end.
    pub(crate) async fn close(&self) {
        self.shutdown.enter(Phase::Closing);
        self.shutdown.reached(Phase::Closed).await;
    }
}

/// Reports the end of a task, also of one that panics or is aborted.
struct ReportClosed(Arc<Shutdown>);

impl Drop for ReportClosed {
    fn drop(&mut self) {
        self.0.enter(Phase::Closed);
    }
}

/// Lets other tasks run, and stays runnable. After tokio's own `yield_now`, a task is not runnable until its
/// worker thread is free, and a method may block that thread.
pub(crate) async fn yield_now() {
    yield_before_polls(std::future::ready(()), false).await;
}

/// For a future that may block its thread. Yielding wakes an idle worker, which polls the sockets and timers
/// meanwhile. Without it, tokio can leave them unattended until the future returns. With `has_yielded`, a worker
/// has just been woken, and the first poll needs no yield.
pub fn yield_before_polls<F: Future + Unpin>(
    mut future: F,
    mut has_yielded: bool,
) -> impl Future<Output = F::Output> {
    poll_fn(move |cx| {
        if std::mem::take(&mut has_yielded) {
            return Pin::new(&mut future).poll(cx);
        }
        has_yielded = true;
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

/// Wakes a task from one that may go on to block.
pub(crate) fn wake_stealable(task: Waker) {
    task.wake();
    if let Ok(runtime) = Handle::try_current()
        && runtime.runtime_flavor() != RuntimeFlavor::CurrentThread
    {
        vacate_lifo_slot(&runtime);
    }
}

/// No other worker can steal from tokio's LIFO slot, which holds the task woken last, so an empty task takes that place.
pub(super) fn vacate_lifo_slot(runtime: &Handle) {
    runtime.spawn(async {});
}
