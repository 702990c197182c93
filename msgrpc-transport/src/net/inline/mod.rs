//! Serves a batch of quick requests on their connection's own thread, on the multi-thread runtime.
//!
//! A task for each request would wake other workers, which costs more than a quick request does. But a method that has always
//! been quick may still block. So the connection's future does not live in a task. It lies in a [`Connection`], where a
//! *driver* task polls it and then runs the requests that it has queued. If a batch lasts for a whole tick of the `watchdog`,
//! that starts a new driver, and gives each request which is left a task of its own.

#[cfg(test)]
mod tests;
mod watchdog;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either};
use futures_util::task::AtomicWaker;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::oneshot;
use tokio::task::coop;

use super::task::{vacate_lifo_slot, yield_before_polls};
use crate::sync::lock;

/// Requests that take longer than this on average are worth spreading over the workers.
const QUICK: Duration = Duration::from_micros(25);
/// After a slow batch, requests get tasks for a pause that doubles between these. A lone one may be the scheduler's doing.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

type Request = BoxFuture<'static, ()>;

thread_local! {
    /// `Some` while a driver polls a connection that may queue requests.
    static QUEUED: RefCell<Option<VecDeque<Request>>> = const { RefCell::new(None) };
}

/// Queues a request behind the connection that is being polled. Gives it back if it needs a task.
pub fn serve_inline(request: Request) -> Result<(), Request> {
    QUEUED.with_borrow_mut(|queued| {
        let Some(queued) = queued.as_mut().filter(|_| watchdog::start()) else { return Err(request) };
        queued.push_back(request);
        Ok(())
    })
}

/// Runs `future`, in which [`serve_inline`] then works. Dropping this drops it, also while a request blocks.
pub(crate) fn with_inline_requests(
    future: impl Future<Output = ()> + Send + 'static,
) -> impl Future<Output = ()> + Send {
    let runtime = Handle::current();
    if runtime.runtime_flavor() == RuntimeFlavor::CurrentThread {
        return Either::Left(future.boxed());
    }
    let (running, ended) = oneshot::channel::<()>();
    let connection = Arc::new(Connection {
        future: Mutex::new(Some(future.map(|()| drop(running)).boxed())),
        signal: Arc::default(),
        batch: Mutex::default(),
        runtime,
    });
    connection.start_driver(0);
    let owner = Owner(connection);
    Either::Right(ended.map(move |_| drop(owner)))
}

struct Connection {
    /// It is never locked while a request runs. `None` once it has ended.
    future: Mutex<Option<BoxFuture<'static, ()>>>,
    signal: Arc<Signal>,
    batch: Mutex<Batch>,
    runtime: Handle,
}

#[derive(Default)]
struct Batch {
    /// The number of the driver in charge.
    driver: u64,
    /// It counts the batches, for the watchdog.
    number: u64,
    /// It lasts until the driver is polled again.
    is_running: bool,
    is_watched: bool,
    /// Those that have not had their first poll, or have and must wait.
    unstarted: VecDeque<Request>,
    waiting: Vec<Request>,
    pause: Duration,
    paused_until: Option<Instant>,
}

struct Owner(Arc<Connection>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.end();
    }
}

impl Connection {
    fn start_driver(self: &Arc<Self>, number: u64) {
        let connection = Arc::clone(self);
        let waker = Waker::from(Arc::clone(&self.signal));
        self.runtime.spawn(poll_fn(move |cx| connection.drive(number, &waker, cx)));
    }

    fn drive(self: &Arc<Self>, driver: u64, waker: &Waker, cx: &mut Context<'_>) -> Poll<()> {
        let mut batch = lock(&self.batch);
        if batch.driver != driver {
            return Poll::Ready(());
        }
        batch.is_running = false;
        let is_paused = batch.is_paused();
        drop(batch);

        self.signal.driver.register(cx.waker());
        self.signal.state.store(POLLING, Ordering::SeqCst);
        let (has_ended, requests) = self.poll_future(waker, is_paused);
        let had_requests = !requests.is_empty();
        if had_requests && !self.run(driver, requests) || has_ended {
            return Poll::Ready(());
        }
        if had_requests {
            // Unlike waking itself, this wakes no other worker. If another task blocks this one, the watchdog notices.
            return pin!(tokio::task::yield_now()).poll(cx);
        }
        if self.signal.state.compare_exchange(POLLING, IDLE, Ordering::SeqCst, Ordering::SeqCst).is_err() {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Gives whether it has ended, and the requests that it has queued.
    fn poll_future(&self, waker: &Waker, is_paused: bool) -> (bool, VecDeque<Request>) {
        QUEUED.set((!is_paused).then(VecDeque::new));
        let mut future = lock(&self.future);
        let poll = |future: &mut BoxFuture<'static, ()>| future.poll_unpin(&mut Context::from_waker(waker));
        let goes_on = future.as_mut().is_some_and(|it| {
            catch_unwind(AssertUnwindSafe(|| poll(it))).is_ok_and(|poll| poll.is_pending())
        });
        let ended = future.take_if(|_| !goes_on);
        drop(future);
        let requests = QUEUED.take().unwrap_or_default();
        drop(ended);
        (!goes_on, requests)
    }

    /// Returns whether this driver is still in charge.
    fn run(self: &Arc<Self>, driver: u64, requests: VecDeque<Request>) -> bool {
        // A task that the connection has just woken or spawned must not wait for a request that blocks.
        vacate_lifo_slot(&self.runtime);
        let began = Instant::now();
        let allowed = QUICK.saturating_mul(u32::try_from(requests.len()).unwrap_or(u32::MAX));
        let mut batch = lock(&self.batch);
        batch.unstarted = requests;
        batch.number += 1;
        batch.is_running = true;
        if !std::mem::replace(&mut batch.is_watched, true) {
            watchdog::watch(self);
        }
        // Beyond tokio's cooperative budget, a request would have to wait for no reason of its own.
        while coop::has_budget_remaining()
            && let Some(mut request) = batch.unstarted.pop_front()
        {
            drop(batch);
            let must_wait =
                catch_unwind(AssertUnwindSafe(|| request.as_mut().now_or_never().is_none())).unwrap_or(false);
            let waiting = must_wait.then_some(request);
            batch = lock(&self.batch);
            if batch.driver != driver {
                drop(batch);
                self.spawn_all(waiting);
                return false;
            }
            // Spawned now, it would lie in tokio's LIFO slot, from which no other worker can take it if the next one blocks.
            batch.waiting.extend(waiting);
        }
        let left = batch.finish(began.elapsed() > allowed);
        drop(batch);
        self.spawn_all(left);
        true
    }

    /// For the watchdog. Gives the batch's number, or `None` if there has been none since `last_seen`.
    fn check(self: &Arc<Self>, last_seen: u64) -> Option<u64> {
        let mut batch = lock(&self.batch);
        if batch.number == last_seen && batch.is_running {
            batch.is_running = false;
            batch.driver += 1;
            let driver = batch.driver;
            let left = batch.finish(true);
            drop(batch);
            self.start_driver(driver);
            self.spawn_all(left);
            return Some(last_seen);
        }
        batch.is_watched = batch.number != last_seen;
        batch.is_watched.then_some(batch.number)
    }

    fn spawn_all(&self, requests: impl IntoIterator<Item = Request>) {
        for request in requests {
            self.runtime.spawn(yield_before_polls(request, false));
        }
    }

    fn end(&self) {
        let future = lock(&self.future).take();
        drop(future);
        self.signal.wake_by_ref();
    }
}

impl Batch {
    fn is_paused(&mut self) -> bool {
        self.paused_until.take_if(|until| *until <= Instant::now());
        self.paused_until.is_some()
    }

    /// Gives the requests that need tasks.
    fn finish(&mut self, was_slow: bool) -> Vec<Request> {
        self.pause =
            if was_slow { (2 * self.pause).clamp(SHORTEST_PAUSE, LONGEST_PAUSE) } else { Duration::ZERO };
        self.paused_until = was_slow.then(|| Instant::now() + self.pause);
        let mut left = std::mem::take(&mut self.waiting);
        left.extend(std::mem::take(&mut self.unstarted));
        left
    }
}

const IDLE: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;

/// The connection's waker. While its driver is at work, a wake only tells that to go on, and so stays away from tokio.
#[derive(Default)]
struct Signal {
    state: AtomicU8,
    driver: AtomicWaker,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, Ordering::SeqCst) == IDLE {
            self.driver.wake();
        }
    }
}
