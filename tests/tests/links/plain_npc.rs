//! Devices that know NPC, and little or nothing of msgrpc.

use msgrpc::npc::{Message, Options, Status, Topic};
use msgrpc::{Access, Endpoint};

use crate::fixture::*;

fn mapping() -> Options {
    Options::new().event(1, "valve", "alarm")
}

#[tokio::test]
async fn an_event_is_pushed_as_its_id_and_json() {
    for (options, topic, id) in [
        (mapping(), Topic::Id(1), 1),
        (mapping(), "valve/alarm".into(), 1),
        (Options::new(), "valve/alarm".into(), 0),
    ] {
        let (_plant, url) = plant_at(Endpoint::new(LISTENERS[1]).npc(options)).await;
        let ((sensor, connection), hmi) =
            (plain::npc(&url).await, calling("hmi").connect(&url).start().await.unwrap());
        let valve: ValveClient = hmi.client("plant");
        assert_eq!(connection.subscribe(topic.clone()).await, Ok(Status::OK));
        valve.raise("hot".into(), 0).await.unwrap();
        assert_eq!(soon(sensor.recv()).await.unwrap().payload(), Message::new(id, r#"["hot"]"#).payload());

        assert_eq!(connection.unsubscribe(topic.clone()).await, Ok(Status::OK));
        valve.raise("unheard".into(), 0).await.unwrap();
        assert_eq!(connection.subscribe(topic).await, Ok(Status::OK));
        valve.raise("heard".into(), 0).await.unwrap();
        assert_eq!(soon(sensor.recv()).await.unwrap().data(), br#"["heard"]"#);
    }
}

#[tokio::test]
async fn a_topic_is_the_applications_or_an_events_or_not_found() {
    let own = mapping()
        .on_subscribe(|_, topic| if *topic == Topic::Id(2) { Status::OK } else { Status::NOT_FOUND });
    let (_plant, url) = plant_at(Endpoint::new(LISTENERS[1]).npc(own)).await;
    let (_sensor, connection) = plain::npc(&url).await;
    for topic in [Topic::Id(1), Topic::Id(2), "valve/alarm".into()] {
        assert_eq!(connection.subscribe(topic).await, Ok(Status::OK));
    }
    for topic in [Topic::Id(3), "valve/nope".into(), "nope/alarm".into(), "alarm".into()] {
        assert_eq!(connection.subscribe(topic).await, Ok(Status::NOT_FOUND));
    }
}

#[tokio::test]
async fn a_peer_that_requires_signatures_takes_plain_subscriptions_only_if_told_to() {
    for (allowed, forbidden_name, status) in
        [(false, "", Status::UNAUTHORIZED), (true, "", Status::OK), (true, "npc-device", Status::FORBIDDEN)]
    {
        let endpoint = Endpoint::new(LISTENERS[1]).npc(mapping().allow_unsigned_subscriptions(allowed));
        let plant =
            signing(serving("plant"), "plant", "hmi").listen(endpoint).authorize(move |cx| async move {
                if cx.caller() == forbidden_name { Access::Forbidden } else { Access::Allowed }
            });
        let plant = plant.start().await.unwrap();
        let (_sensor, connection) = plain::npc(&plant.listening_on()[0]).await;
        assert_eq!(connection.subscribe(1).await, Ok(status));
        let unsigned_call = plain::request(&connection, &call_envelope("hmi", "plant", "1")).await;
        assert_eq!(unsigned_call.status, Status::UNAUTHORIZED);
    }
}

#[tokio::test]
async fn the_status_says_how_an_envelope_fared() {
    let (_plant, url) = plant_at(LISTENERS[1]).await;
    let (_device, connection) = plain::npc(&url).await;
    for (key, value, status, is_answered) in [
        ("to", "", Status::OK, true),
        ("method", "nope", Status::NOT_FOUND, true),
        ("ttl", "soon", Status::BAD_REQUEST, true),
        ("ttl", "0", Status::TIMEOUT, true),
        ("fence", "old", Status::ERROR, true),
        ("to", "msgrpc/v2/req/other", Status::BAD_REQUEST, false),
        ("kind", "result", Status::BAD_REQUEST, false),
        ("corr", "", Status::BAD_REQUEST, false),
    ] {
        let mut envelope = call_envelope("device", "plant", "1");
        envelope[key] = value.into();
        let response = plain::request(&connection, &envelope).await;
        assert_eq!(
            (response.status, !response.message.payload().is_empty()),
            (status, is_answered),
            "{key}={value}"
        );
    }
}
