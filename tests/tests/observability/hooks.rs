//! Middleware.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use msgrpc::{Access, Code, Context, Error, Middleware, Next, OutgoingCall, Peer, Result};

use crate::fixture::{Log, serving, start};

#[derive(Clone)]
struct Witness {
    name: &'static str,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Witness {
    async fn watch(&self, method: &str, next: Next<'_>) -> Result<()> {
        self.seen.lock().unwrap().push(format!("{} before {method}", self.name));
        let outcome = next.run().await;
        let ended = outcome.as_ref().map_or_else(Error::code_name, |()| "ok");
        self.seen.lock().unwrap().push(format!("{} after {ended}", self.name));
        outcome
    }
}

impl Middleware for Witness {
    async fn serve(&self, request: &Context, next: Next<'_>) -> Result<()> {
        self.watch(request.method(), next).await
    }

    async fn call(&self, call: &OutgoingCall, next: Next<'_>) -> Result<()> {
        self.watch(call.method(), next).await
    }
}

#[tokio::test]
async fn hooks_nest_in_order_and_see_the_authorizers_refusals() {
    let (_log, seen) = (Log::capture(), Arc::default());
    let witness = |name| Witness { name, seen: Arc::clone(&seen) };
    let plant = serving("plant").middleware(witness("outer")).middleware(witness("inner"));
    let plant = plant.authorize(|_| async { Access::Forbidden });
    let (_plant, _hmi, valve) = start(plant, Peer::builder("hmi").middleware(witness("caller"))).await;
    valve.open().await.unwrap_err();

    let before = ["caller", "outer", "inner"].map(|name| format!("{name} before open"));
    let after = ["inner", "outer", "caller"].map(|name| format!("{name} after Forbidden"));
    assert_eq!(*seen.lock().unwrap(), [before, after].concat());
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Refuses,
    Panics,
    Forgets,
    FailsAfterwards,
    StopsWaiting,
}

/// Misbehaves on its first call, and passes the others on.
struct Faulty(Fault, AtomicBool);

impl Faulty {
    async fn hook(&self, next: Next<'_>) -> Result<()> {
        match self.0 {
            _ if self.1.swap(true, Ordering::Relaxed) => next.run().await,
            Fault::Refuses => Err(Error::new("not now")),
            Fault::Panics => panic!("a hook panicked on purpose"),
            Fault::Forgets => Ok(()),
            Fault::FailsAfterwards => next.run().await.and(Err(Error::not_run(Code::Busy, "a lie"))),
            Fault::StopsWaiting => next.run().now_or_never().unwrap_or(Err(Error::new("too slow"))),
        }
    }
}

impl Middleware for Faulty {
    async fn serve(&self, _: &Context, next: Next<'_>) -> Result<()> {
        self.hook(next).await
    }

    async fn call(&self, _: &OutgoingCall, next: Next<'_>) -> Result<()> {
        self.hook(next).await
    }
}

/// The first call's result, and how often the method has run after a second.
async fn two_calls(fault: Fault, at_the_server: bool) -> (Result<u32>, u32) {
    let (plant, hmi, hook) = (serving("plant"), Peer::builder("hmi"), Faulty(fault, AtomicBool::new(false)));
    let (plant, hmi) =
        if at_the_server { (plant.middleware(hook), hmi) } else { (plant, hmi.middleware(hook)) };
    let (_plant, _hmi, valve) = start(plant, hmi).await;
    (valve.open().await, valve.open().await.unwrap())
}

#[tokio::test]
async fn a_call_that_a_hook_does_not_pass_on_is_refused() {
    let _log = Log::capture();
    for fault in [Fault::Refuses, Fault::Panics, Fault::Forgets] {
        for at_the_server in [true, false] {
            let (first, runs) = two_calls(fault, at_the_server).await;
            let error = first.unwrap_err();
            assert_eq!((error.code(), error.may_have_run(), runs), (Code::Forbidden, false, 1), "{fault:?}");
        }
    }
}

#[tokio::test]
async fn a_hook_cannot_change_a_call_that_it_has_passed_on() {
    let _log = Log::capture();
    for fault in [Fault::FailsAfterwards, Fault::StopsWaiting] {
        for at_the_server in [true, false] {
            let (first, runs) = two_calls(fault, at_the_server).await;
            assert_eq!((first.unwrap(), runs), (1, 2), "{fault:?}");
        }
    }
}

#[tokio::test]
async fn a_hook_can_set_the_trace_context() {
    const TRACE: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-00";
    struct Tracer;
    impl Middleware for Tracer {
        async fn call(&self, call: &OutgoingCall, next: Next<'_>) -> Result<()> {
            call.set_traceparent(TRACE);
            next.run().await
        }
    }

    let log = Log::capture();
    let (_plant, _hmi, valve) = start(serving("plant"), Peer::builder("hmi").middleware(Tracer)).await;
    assert_eq!(valve.trace(0).await.unwrap().as_deref(), Some(TRACE));
    assert!(log.lines_with("msgrpc.call")[0].contains(TRACE));
}
