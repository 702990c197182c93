use std::io;
use std::sync::Arc;

use msgrpc::custom::{Carrier, Streams};
use msgrpc::{Encoding, Endpoint, Tls};
use tokio::sync::{Mutex, mpsc};

use crate::fixture::*;

struct Channel(mpsc::Sender<Vec<u8>>, Mutex<mpsc::Receiver<Vec<u8>>>);

impl Carrier for Channel {
    async fn send(&self, envelope: Vec<u8>) -> io::Result<()> {
        self.0.send(envelope).await.map_err(io::Error::other)
    }

    async fn recv(&self) -> io::Result<Option<Vec<u8>>> {
        Ok(self.1.lock().await.recv().await)
    }
}

fn channel() -> (Channel, Channel) {
    let ((up, from_below), (down, from_above)) = (mpsc::channel(1), mpsc::channel(1));
    (Channel(up, from_above.into()), Channel(down, from_below.into()))
}

#[tokio::test]
async fn a_carrier_carries_signed_calls_both_ways_in_both_encodings() {
    let (near, far) = channel();
    let plant =
        signing(serving("plant"), "plant", "device").listen(Endpoint::carrier(far)).start().await.unwrap();
    let device = signing(serving("device"), "device", "plant").encoding(Encoding::Json);
    let device = device.connect(Endpoint::carrier(near)).start().await.unwrap();
    assert_eq!([known_as(&device, "plant").await, known_as(&plant, "device").await], ["device", "plant"]);

    plant.shutdown().await;
    eventually(|| device.connections().is_empty()).await;
    assert!(!device.client::<ValveClient>("plant").caller().await.unwrap_err().may_have_run());
}

#[tokio::test]
async fn carriers_are_opened_again_after_a_loss() {
    let (dial, mut dialled) = mpsc::unbounded_channel();
    let open = move || {
        let (near, far) = channel();
        std::future::ready(dial.send(far).map(|()| near).map_err(|_| io::ErrorKind::NotConnected.into()))
    };
    let hmi = calling("hmi").connect(Endpoint::carriers(open)).start().await.unwrap();
    drop(dialled.recv().await);
    let second = Endpoint::carrier(soon(dialled.recv()).await.unwrap());
    let _plant = serving("plant").listen(second).start().await.unwrap();
    assert_eq!(known_as(&hmi, "plant").await, "hmi");
}

#[tokio::test]
async fn a_listener_serves_many_streams_of_either_protocol() {
    for over in [Endpoint::onp_over, Endpoint::npc_over] {
        let (dial, dialled) = mpsc::unbounded_channel();
        let dialled = Arc::new(Mutex::new(dialled));
        let accept = Streams::from_fn(move || {
            let dialled = Arc::clone(&dialled);
            async move { dialled.lock().await.recv().await.ok_or(io::ErrorKind::NotConnected.into()) }
        });
        let _plant = serving("plant").listen(over(accept)).start().await.unwrap();
        let mut callers = Vec::new();
        for name in ["first", "second"] {
            let (near, far) = tokio::io::duplex(64);
            dial.send(far).unwrap();
            callers.push(calling(name).connect(over(Streams::one(near))).start().await.unwrap());
        }
        for caller in &callers {
            assert_eq!(known_as(caller, "plant").await, caller.name());
        }
    }
}

#[tokio::test]
async fn tls_settings_are_refused_where_they_would_do_nothing() {
    let error =
        calling("hmi").connect(Endpoint::carrier(channel().0).tls(Tls::new())).start().await.unwrap_err();
    assert!(error.to_string().contains("secure them as you open them"));
}
