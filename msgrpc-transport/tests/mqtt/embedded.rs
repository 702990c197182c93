//! The embedded broker has what the transport needs.

use msgrpc_transport::mqtt::EmbeddedBroker;

use crate::node::{Node, caller, replica, server, soon};

#[tokio::test]
async fn it_carries_calls_presence_and_wills() {
    let broker = EmbeddedBroker::start().await.unwrap();
    assert!(broker.url().starts_with("mqtt://127.0.0.1:"));
    let mut plant = Node::start(broker.url(), server("plant")).await;
    let mut hmi = Node::start(broker.url(), caller("hmi")).await;
    assert!(hmi.presence_of("plant").await);
    hmi.echo(&mut plant, 1_000_000).await;
    drop(plant);
    assert!(!hmi.presence_of("plant").await);
}

#[tokio::test]
async fn it_keeps_a_session_whose_backlog_has_an_end() {
    let broker = EmbeddedBroker::start().await.unwrap();
    crate::backlog::assert_backlog_ends(broker.url(), 300).await;
}

#[tokio::test]
async fn it_shares_requests_among_the_replicas_that_still_take_them() {
    let broker = EmbeddedBroker::start().await.unwrap();
    let leaving = Node::start(broker.url(), replica("plant", "1")).await;
    let mut staying = Node::start(broker.url(), replica("plant", "2")).await;
    let mut hmi = Node::start(broker.url(), caller("hmi")).await;
    soon(leaving.running.stop_taking()).await;
    for _ in 0..4 {
        hmi.echo(&mut staying, 1).await;
    }
}

#[tokio::test]
async fn it_holds_its_port_until_it_is_dropped() {
    let broker = EmbeddedBroker::start().await.unwrap();
    let port = broker.url().rsplit(':').next().unwrap().parse().unwrap();
    assert!(EmbeddedBroker::start_on(port).await.unwrap_err().to_string().contains("another port"));
    let mut hmi = Node::start(broker.url(), caller("hmi")).await;
    drop(broker);
    hmi.loss().await;
}
