//! A whole server on an ONP/1 or NPC connection. The first byte chooses the protocol and the size of a write.
//!
//! Whatever arrives, the server writes only whole and valid frames, ends the connection, and still serves.

#![no_main]

use std::time::Duration;

use msgrpc::custom::Streams;
use msgrpc::{Endpoint, Limits, Peer, Progress, Result, Value};
use msgrpc_transport::{npc, onp};
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex, split};

const ONP_PING: &[u8; 24] = b"ON\x01\x03\0\x06\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
const NPC_PING: &[u8; 8] = b"\x01\x04\0\0\0\0\0\0";
const PIPE_BYTES: usize = 4096;
/// On a clock that jumps ahead whenever nothing is left to do.
const HUNG: Duration = Duration::from_secs(600);

#[msgrpc::service(name = "plant", version = "1.2")]
trait Plant {
    #[rpc(query)]
    async fn echo(&self, value: Value) -> Result<Value>;

    #[rpc(serial)]
    async fn raise(&self, text: String) -> Result<()>;

    #[rpc(deferred)]
    async fn export(&self, step: u8, #[progress] progress: Progress<u8>) -> Result<u8>;

    #[rpc(event)]
    fn alarm(text: String);
}

struct Boiler(PlantEvents);

impl Plant for Boiler {
    async fn echo(&self, value: Value) -> Result<Value> {
        Ok(value)
    }

    async fn raise(&self, text: String) -> Result<()> {
        self.0.alarm(text);
        Ok(())
    }

    async fn export(&self, step: u8, progress: Progress<u8>) -> Result<u8> {
        progress.report(step);
        Ok(step)
    }
}

/// Returns all that the server wrote.
async fn exchange(listen_on: fn(Streams) -> Endpoint, stream: &[u8], write_bytes: usize) -> Vec<u8> {
    let ((near, far), (honest_near, honest_far)) = (duplex(PIPE_BYTES), duplex(PIPE_BYTES));
    let (events, mut limits) = (PlantEvents::new(), Limits::default());
    limits.frame_bytes = 64 * 1024;
    let server = Peer::builder("plantServer")
        .limits(limits)
        .expose(PlantServer::new(Boiler(events.clone())).events(events))
        .listen(listen_on(Streams::one(far)).npc(npc::Options::new().event(1, "plant", "alarm")))
        .listen(Endpoint::onp_over(Streams::one(honest_far)));
    let _server = server.start().await.unwrap();

    let ((mut from_server, mut to_server), mut written) = (split(near), Vec::new());
    let send = async {
        for part in stream.chunks(write_bytes) {
            to_server.write_all(part).await?;
            tokio::task::yield_now().await;
        }
        to_server.shutdown().await
    };
    // Sending fails if the server has hung up.
    let (_, read) = tokio::join!(send, from_server.read_to_end(&mut written));
    read.unwrap();

    let honest = Peer::builder("hmi").connect(Endpoint::onp_over(Streams::one(honest_near)));
    let honest = honest.start().await.unwrap();
    let plant: PlantClient = honest.client("plantServer");
    assert_eq!(plant.echo(7.into()).await.unwrap(), 7.into());
    written
}

fn run(listen_on: fn(Streams) -> Endpoint, stream: &[u8], write_bytes: usize) -> Vec<u8> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let bounded = async { tokio::time::timeout(HUNG, exchange(listen_on, stream, write_bytes)).await };
    runtime.unwrap().block_on(bounded).expect("the connection never ended")
}

/// A stream is whole and valid if a frame that is put after it is reached.
fn assert_valid(written: &[u8], ping: &[u8], count_frames: fn(&[u8]) -> usize) {
    assert_eq!(count_frames(&[written, ping].concat()), count_frames(written) + 1, "{written:?}");
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((choice, stream)) = bytes.split_first() else { return };
    let write_bytes = 1 + 8 * usize::from(choice / 2);
    if choice % 2 == 0 {
        let written = run(Endpoint::onp_over, &msgrpc_fuzz::with_onp_checksums(stream), write_bytes);
        assert_valid(&written, ONP_PING, onp::fuzzing::decode);
    } else {
        assert_valid(&run(Endpoint::npc_over, stream, write_bytes), NPC_PING, npc::fuzzing::decode);
    }
});
