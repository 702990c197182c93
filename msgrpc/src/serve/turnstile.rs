//! One at a time, in the order of arrival.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use msgrpc_transport::internal::lock;

/// Unlike a mutex, it gives out places without an await, so the order does not depend on the scheduler.
#[derive(Default)]
pub(super) struct Turnstile(Arc<Mutex<Line>>);

#[derive(Default)]
struct Line {
    issued: u64,
    waiting: BTreeMap<u64, Option<Waker>>,
}

impl Line {
    fn first(&self) -> Option<u64> {
        self.waiting.keys().next().copied()
    }
}

impl Turnstile {
    pub(super) fn join(&self) -> Place {
        let mut line = lock(&self.0);
        line.issued += 1;
        let number = line.issued;
        line.waiting.insert(number, None);
        Place { line: Arc::clone(&self.0), number }
    }
}

/// A place in the line. Dropping it leaves the line, or ends the turn.
pub(super) struct Place {
    line: Arc<Mutex<Line>>,
    number: u64,
}

impl Place {
    pub(super) fn is_first(&self) -> bool {
        lock(&self.line).first() == Some(self.number)
    }

    pub(super) async fn turn(&self) {
        std::future::poll_fn(|cx| {
            let mut line = lock(&self.line);
            if line.first() == Some(self.number) {
                return Poll::Ready(());
            }
            line.waiting.insert(self.number, Some(cx.waker().clone()));
            Poll::Pending
        })
        .await;
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut line = lock(&self.line);
        line.waiting.remove(&self.number);
        let next = line.waiting.values_mut().next().and_then(Option::take);
        drop(line);
        next.into_iter().for_each(Waker::wake);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaving_the_middle_of_the_line_lets_nobody_jump_it() {
        let turnstile = Turnstile::default();
        let [first, second, third] = [(); 3].map(|()| turnstile.join());
        drop(second);
        assert!(first.is_first() && !third.is_first());
        drop(first);
        assert!(third.is_first());
    }
}
