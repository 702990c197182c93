//! One service of a mock, which follows the script as that changes.

use std::sync::Arc;

use msgrpc::contract::{Method, Service};
use msgrpc::{
    Bytes, Code, DynamicEvents, DynamicReply, DynamicServer, Error, IncomingCall, SetupError, Streaming,
    Value,
};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::script::Script;
use crate::output;
use crate::schema::{self, Definitions};

type Scripts = watch::Receiver<Arc<Script>>;

/// Its events are emitted for as long as `tasks` lives.
pub fn start(
    service: &Service,
    scripts: &Scripts,
    tasks: &mut JoinSet<()>,
) -> Result<DynamicServer, SetupError> {
    let shared = Arc::new((service.clone(), scripts.clone()));
    let server = DynamicServer::new(service.clone(), move |call| {
        let shared = Arc::clone(&shared);
        async move { serve(&shared.0, &shared.1, call).await }
    })?;
    for event in service.events() {
        let member = format!("{}.{}", service.name(), event.name());
        tasks.spawn(emit(
            server.events(),
            event.name().to_owned(),
            member,
            event.is_state(),
            scripts.clone(),
        ));
    }
    Ok(server)
}

async fn serve(service: &Service, scripts: &Scripts, call: IncomingCall) -> msgrpc::Result<DynamicReply> {
    let method = call.method();
    let member = format!("{}.{}", service.name(), method.name());
    check_arguments(service, &call)?;
    let fields = [
        ("from", call.context().caller().into()),
        ("method", member.as_str().into()),
        ("args", call.arguments().to_vec().into()),
    ];
    // Nobody need be reading.
    let _ = output::line(Value::from_iter::<[(&str, Value); 3]>(fields));
    if method.stream_param().is_some() {
        let mut items = call.stream::<Value>()?;
        while items.recv().await?.is_some() {}
    }

    let script = Arc::clone(&scripts.borrow());
    let planned = &script.methods[&member];
    let pause = planned.delay / u32::try_from(planned.progress.len() + 1).unwrap_or(u32::MAX);
    for report in planned.progress.iter().map(Some).chain([None]).filter(|_| !pause.is_zero()) {
        tokio::select! {
            () = sleep(pause) => {}
            () = call.context().stop_requested() => return Err(Error::new("the mock was told to stop")),
        }
        if let Some(report) = report {
            call.progress().report(report.clone());
        }
    }
    match planned.outcome.clone()? {
        Value::Array(items) if method.returns_stream() => stream(method, items),
        value => Ok(value.into()),
    }
}

fn check_arguments(service: &Service, call: &IncomingCall) -> msgrpc::Result<()> {
    let types = Definitions::of(service);
    let declared = service.methods().iter().find(|it| it.name() == call.method().name());
    for (param, value) in declared.into_iter().flat_map(Method::params).zip(call.arguments()) {
        if !(param.is_optional() && value.is_null()) {
            let misfit = |cause| {
                Error::not_run(Code::InvalidParams, format_args!("argument `{}`: {cause}", param.name()))
            };
            types.fits(value, &schema::of(param.schema())).map_err(misfit)?;
        }
    }
    Ok(())
}

fn stream(method: &Method, items: Vec<Value>) -> msgrpc::Result<DynamicReply> {
    if method.result().is_some_and(|item| item.get("contentEncoding").is_some()) {
        let pieces: Vec<Bytes> = items.iter().map(Value::decode).collect::<Result<_, _>>()?;
        return Ok(Streaming::iter(pieces).into());
    }
    Ok(Streaming::iter(items).into())
}

async fn emit(events: DynamicEvents, name: String, member: String, is_state: bool, mut scripts: Scripts) {
    loop {
        let planned = scripts.borrow().events[&member].clone();
        // The script has as many arguments as the event, so emitting cannot fail.
        let emit_once = || drop(planned.arguments.clone().map(|arguments| events.emit(&name, arguments)));
        let emitting = async {
            if is_state {
                emit_once();
            }
            while let Some(interval) = planned.every {
                sleep(interval).await;
                emit_once();
            }
            std::future::pending().await
        };
        let changed = async { scripts.wait_for(|script| script.events[&member] != planned).await.is_ok() };
        tokio::select! {
            biased;
            () = emitting => {}
            is_running = changed => if !is_running { return },
        }
    }
}
