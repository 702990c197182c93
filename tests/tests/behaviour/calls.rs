use futures_util::future::try_join_all;
use msgrpc::{Code, Failure, Target, Value};
use msgrpc_tests::Verdict::{MayHaveRun, NotRun};
use msgrpc_tests::{Mishap, PATIENCE, PlantClient, PlantError, soon, verdict};

use crate::scene::{FRAME_BYTES, Scene, Stage, VAULT};

pub async fn values_arrive_unchanged(Scene { plant, .. }: Scene<'_>) {
    let long = format!("{:?}", "x".repeat(70_000));
    for text in [
        "null",
        "[-9223372036854775808, 18446744073709551615, 0.1, 1e300, true]",
        r#"{"a": {"b": [null, ""]}, "$}": "é\"\\\u2028😀\u0000"}"#,
        &long,
    ] {
        let value: Value = text.parse().unwrap();
        assert_eq!(plant.echo(value.clone()).await.unwrap(), value);
    }
    assert_eq!(plant.noise(30_000).await.unwrap().len(), 30_000);
}

pub async fn concurrent_calls_get_their_own_answers(Scene { plant, .. }: Scene<'_>) {
    let numbers: Vec<_> = (0..100_u32).map(Value::from).collect();
    assert_eq!(try_join_all(numbers.iter().map(|number| plant.echo(number.clone()))).await.unwrap(), numbers);
}

pub async fn a_slow_call_holds_up_no_other(Scene { plant, boiler, .. }: Scene<'_>) {
    boiler.close_gate();
    let slow = tokio::spawn(plant.dispense(None));
    boiler.started(1).await;
    assert_eq!(plant.write_setpoint(1).await.unwrap(), 0);
    assert!(!slow.is_finished());
    boiler.open_gate();
    assert_eq!(slow.await.unwrap().unwrap(), 1);
}

pub async fn a_method_fails_with_its_own_type_a_panic_or_a_refusal(Scene { plant, boiler, .. }: Scene<'_>) {
    boiler.arrange(Mishap::Jam);
    assert!(matches!(plant.dispense(None).await, Err(Failure::App(PlantError::Jammed { valve: 3 }))));
    boiler.arrange(Mishap::Panic);
    assert_eq!(verdict(plant.dispense(None).await), MayHaveRun(Code::Exception));
    boiler.arrange(Mishap::Refusal);
    assert_eq!(verdict(plant.dispense(None).await), NotRun(Code::NotInControl));
    assert_eq!(plant.dispense(None).await.unwrap(), 4);
}

#[msgrpc::service(name = "plant", version = "2.0")]
trait NextPlant {
    async fn write_setpoint(&self, value: i64) -> msgrpc::Result<i64>;
}

pub async fn a_request_that_does_not_fit_is_refused(Scene { caller, server, path, boiler, .. }: Scene<'_>) {
    let tool = caller.dynamic(server.name());
    for (path, method, argument, code) in [
        ("nowhere", "writeSetpoint", Value::from(1), Code::ClassNotFound),
        (path, "writeNothing", 1.into(), Code::MethodNotFound),
        (VAULT, "writeSetpoint", 1.into(), Code::Forbidden),
        (path, "writeSetpoint", 1.5.into(), Code::InvalidParams),
    ] {
        assert_eq!(verdict(tool.call(path, method, [argument]).await), NotRun(code));
    }
    assert_eq!(verdict(tool.subscribe(path, "alram").await), NotRun(Code::MethodNotFound));
    assert_eq!(verdict(tool.subscribe(VAULT, "alarm").await), NotRun(Code::Forbidden));
    let newer: NextPlantClient = caller.client(Target::new(server.name()).path(path));
    assert_eq!(verdict(newer.write_setpoint(1).await), NotRun(Code::IncompatibleVersion));
    assert_eq!(tool.call(path, "writeSetpoint", [1.into()]).await.unwrap(), 0.into());
    assert_eq!(boiler.journal(), ["writeSetpoint"]);
}

pub async fn what_is_too_large_fails_that_call_alone(Scene { plant, .. }: Scene<'_>) {
    let unsent = plant.echo("x".repeat(FRAME_BYTES).into()).await;
    let unanswered = plant.noise(FRAME_BYTES).await;
    for error in [unsent.as_ref().err(), unanswered.as_ref().err()] {
        assert!(error.unwrap().message().contains(&FRAME_BYTES.to_string()), "{error:?}");
    }
    assert_eq!(
        [verdict(unsent), verdict(unanswered)],
        [NotRun(Code::TransportError), MayHaveRun(Code::Exception)]
    );
    assert_eq!(plant.noise(1).await.unwrap().len(), 1);
}

pub async fn either_peer_calls_the_other(Scene { caller, server, plant, is_signed, .. }: Scene<'_>) {
    for (from, to) in [(caller, server), (server, caller)] {
        let known_as = from.client::<PlantClient>(to.name()).caller().await.unwrap();
        assert_eq!(known_as, (from.name().to_owned(), is_signed));
    }
    let called_back = plant.relay(caller.name().into()).timeout(PATIENCE / 2).await.unwrap();
    assert!(called_back.unwrap() <= PATIENCE / 2, "{called_back:?}");
}

pub async fn a_peer_describes_itself(Scene { caller, server, .. }: Scene<'_>) {
    let contract = server.dynamic(caller.name()).describe().await.unwrap();
    assert_eq!((contract.name(), contract.service("plant").unwrap().version()), ("hmi", Some("1.2")));
}

pub async fn a_shutdown_finishes_what_was_accepted(stage: Stage) {
    let Scene { plant, boiler, .. } = stage.scene("plant");
    let ticket = plant.patrol().await.unwrap();
    boiler.started(1).await;
    boiler.close_gate();
    let running = tokio::spawn(plant.dispense(None));
    boiler.started(2).await;
    let stopping = tokio::spawn(stage.network.server.shutdown());
    assert!(ticket.outcome().await.unwrap());
    assert_eq!(verdict(plant.dispense(None).await), NotRun(Code::Busy));
    boiler.open_gate();
    assert_eq!(running.await.unwrap().unwrap(), 2);
    soon(stopping).await.unwrap();
}
