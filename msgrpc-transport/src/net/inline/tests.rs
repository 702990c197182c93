use std::sync::mpsc;
use std::thread::{self, ThreadId};

use tokio::sync::mpsc::{Sender, channel};
use tokio::task::JoinHandle;

use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

type Reports = mpsc::Receiver<(bool, ThreadId)>;

/// A connection that serves each batch that it is sent, and tells for each request whether that was queued inline.
fn connection() -> (Sender<Vec<Request>>, Reports, JoinHandle<()>) {
    let (batches, mut arriving) = channel::<Vec<Request>>(4);
    let (report, reports) = mpsc::channel();
    let task = tokio::spawn(with_inline_requests(async move {
        while let Some(batch) = arriving.recv().await {
            for request in batch {
                let is_inline = serve_inline(request).map_err(tokio::spawn).is_ok();
                report.send((is_inline, thread::current().id())).unwrap();
            }
        }
    }));
    (batches, reports, task)
}

/// The request says on which thread it has ended.
fn request(work: impl Future<Output = ()> + Send + 'static) -> (Request, mpsc::Receiver<ThreadId>) {
    let (done, ended) = mpsc::channel();
    (work.map(move |()| done.send(thread::current().id()).unwrap()).boxed(), ended)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn requests_that_end_wait_or_panic_all_leave_the_connection_running() {
    let (batches, reports, task) = connection();
    let (quick, quick_ended) = request(async {});
    let (waiting, waiting_ended) = request(tokio::time::sleep(Duration::from_millis(5)));
    batches.send(vec![quick, waiting, async { panic!("on purpose") }.boxed()]).await.unwrap();
    let (is_inline, thread) = reports.recv_timeout(PATIENCE).unwrap();
    assert!(is_inline);
    assert_eq!(quick_ended.recv_timeout(PATIENCE), Ok(thread));
    waiting_ended.recv_timeout(PATIENCE).unwrap();

    let (later, later_ended) = request(async {});
    batches.send(vec![later]).await.unwrap();
    drop(batches);
    later_ended.recv_timeout(PATIENCE).unwrap();
    task.await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_request_that_blocks_holds_up_neither_its_batch_nor_its_connection_nor_a_drop() {
    let (batches, reports, task) = connection();
    let (let_go, held) = mpsc::channel::<()>();
    let (before, before_ended) = request(tokio::task::yield_now());
    let (blocking, blocking_ended) = request(async move { held.recv_timeout(PATIENCE).unwrap() });
    let (behind, behind_ended) = request(async {});
    batches.send(vec![before, blocking, behind]).await.unwrap();
    assert!(reports.recv_timeout(PATIENCE).unwrap().0);
    before_ended.recv_timeout(PATIENCE).unwrap();
    behind_ended.recv_timeout(PATIENCE).unwrap();

    let (later, later_ended) = request(async {});
    batches.send(vec![later]).await.unwrap();
    later_ended.recv_timeout(PATIENCE).unwrap();
    task.abort();
    batches.closed().await;

    assert!(blocking_ended.try_recv().is_err());
    let_go.send(()).unwrap();
    blocking_ended.recv_timeout(PATIENCE).unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_task_that_the_connection_spawns_does_not_wait_for_a_request_that_blocks() {
    let (let_go, held) = mpsc::channel::<()>();
    let (blocking, blocking_ended) = request(async move { held.recv_timeout(PATIENCE).unwrap() });
    tokio::spawn(with_inline_requests(async move {
        assert!(serve_inline(blocking).is_ok());
        tokio::spawn(async move { let_go.send(()).unwrap() });
    }));
    blocking_ended.recv_timeout(PATIENCE).unwrap();
}

#[test]
fn slow_batches_pause_inline_serving_for_longer_each_time() {
    let mut batch = Batch::default();
    let pauses = [true, true, true, false].map(|was_slow| {
        batch.finish(was_slow);
        batch.paused_until.map(|_| batch.pause.as_millis())
    });
    assert_eq!(pauses, [Some(1), Some(2), Some(4), None]);
}
