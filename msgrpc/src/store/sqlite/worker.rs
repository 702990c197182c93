//! The thread that owns the connection. Whatever queued up during one sync shares the next.

use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::{mpsc, oneshot};

use super::tables::Tables;
use super::{Fault, file};
use crate::store::{StoreError, stored};

/// How many operations wait for the thread, and how many share a commit.
const QUEUE: usize = 1024;

/// How long a process may keep retaking the write lock before it leaves a gap for the others.
const TURN: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// Needs no lock.
    Read,
    /// Is skipped once its caller has given up, because nobody would know that it happened.
    Write,
    /// A write about a claim already held, which is worth making even if nobody waits for it.
    Settle,
}

#[derive(Clone)]
pub(super) struct Worker {
    path: Arc<Path>,
    queue: mpsc::Sender<Box<dyn Job>>,
}

impl Worker {
    /// The thread ends with the last clone of the worker.
    pub async fn start(path: Arc<Path>) -> Result<Self, StoreError> {
        let (queue, jobs) = mpsc::channel(QUEUE);
        let (report, opened) = oneshot::channel();
        let worker = Self { path: path.clone(), queue };
        let work = move || match file::open(&path) {
            Ok(db) => {
                let _ = report.send(Ok(()));
                serve(&db, jobs);
            }
            Err(fault) => drop(report.send(Err(fault))),
        };
        let spawned = thread::Builder::new().name("msgrpc-sqlite".into()).spawn(work);
        spawned.map_err(|error| Fault::from(StoreError::new(error)).at(&worker.path))?;
        worker.answer(opened).await?;
        Ok(worker)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Runs an operation on the thread, and returns once whatever it saw or wrote is on disk.
    pub async fn run<T: Send + 'static>(
        &self,
        mode: Mode,
        operation: impl FnMut(&Tables) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        // If the thread is gone, so is `reply`, and the answer says so.
        let _ = self.queue.send(Box::new(Operation { mode, operation, result: None, reply })).await;
        self.answer(answer).await
    }

    async fn answer<T>(&self, answer: oneshot::Receiver<Result<T, Fault>>) -> Result<T, StoreError> {
        let stopped = |_| Err(StoreError::new("its thread has stopped; restart the program").into());
        answer.await.unwrap_or_else(stopped).map_err(|fault| fault.at(&self.path))
    }
}

/// An [`Operation`] of any result type.
trait Job: Send {
    fn mode(&self) -> Mode;
    /// Holds the result back until [`finish`](Job::finish).
    fn execute(&mut self, tables: &Tables) -> Result<(), Fault>;
    fn finish(self: Box<Self>, committed: Result<(), Fault>);
}

struct Operation<F, T> {
    mode: Mode,
    operation: F,
    result: Option<Result<T, Fault>>,
    reply: oneshot::Sender<Result<T, Fault>>,
}

impl<F: FnMut(&Tables) -> Result<T, Fault> + Send, T: Send> Job for Operation<F, T> {
    fn mode(&self) -> Mode {
        self.mode
    }

    fn execute(&mut self, tables: &Tables) -> Result<(), Fault> {
        if self.reply.is_closed() && self.mode != Mode::Settle {
            return Ok(());
        }
        self.result.insert((self.operation)(tables)).as_ref().map(drop).map_err(Fault::clone)
    }

    fn finish(self: Box<Self>, committed: Result<(), Fault>) {
        if let Some(result) = committed.err().map(Err).or(self.result) {
            let _ = self.reply.send(result);
        }
    }
}

fn serve(db: &Connection, mut queue: mpsc::Receiver<Box<dyn Job>>) {
    let mut jobs = Vec::new();
    let mut locked_for = Duration::ZERO;
    while queue.blocking_recv_many(&mut jobs, QUEUE) > 0 {
        for mut job in jobs.extract_if(.., |job| job.mode() == Mode::Read) {
            let read = job.execute(&tables(db));
            job.finish(read);
        }
        if jobs.is_empty() {
            continue;
        }
        let begun = Transaction::new_unchecked(db, TransactionBehavior::Immediate);
        let locked = Instant::now();
        // The wait for the lock may have been long, so whatever came meanwhile joins in.
        jobs.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(QUEUE - jobs.len()));
        let committed = begun.map_err(Fault::from).and_then(|transaction| commit(transaction, &mut jobs));
        jobs.drain(..).for_each(|job| job.finish(committed.clone()));

        locked_for += locked.elapsed();
        if locked_for >= TURN {
            locked_for = Duration::ZERO;
            thread::sleep(2 * file::LOCK_POLL);
        }
    }
}

fn commit(transaction: Transaction, jobs: &mut [Box<dyn Job>]) -> Result<(), Fault> {
    // A newer program may have converted the file since it was opened.
    file::check_format(&transaction)?;
    let tables = tables(&transaction);
    let changes = transaction.total_changes();
    // More than a group can add, and little enough not to hold it up.
    let mut sweep = 16;
    for job in jobs {
        sweep += 2;
        // Most errors fail one statement. A full or failing disk rolls the whole group back.
        if let Err(fault) = job.execute(&tables)
            && transaction.is_autocommit()
        {
            return Err(fault);
        }
    }
    // Sweeping rides on a sync that is due anyway.
    if transaction.total_changes() != changes {
        tables.sweep(sweep)?;
    }
    Ok(transaction.commit()?)
}

fn tables(db: &Connection) -> Tables<'_> {
    Tables { db, now: stored::millis(UNIX_EPOCH.elapsed().unwrap_or_default()) }
}
