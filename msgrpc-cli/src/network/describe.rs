//! Asks a peer for its contract, in whichever encoding it reads.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use msgrpc::contract::Contract;
use msgrpc::{Code, Encoding, Peer, Target};

/// A device that reads only JSON may drop anything else, so after this much silence it is asked in JSON too.
const JSON_DELAY: Duration = Duration::from_secs(1);

pub const TIMEOUT: Duration = Duration::from_secs(10);

/// Also gives the encoding that was answered.
pub async fn describe(peer: &Peer, server: &str, timeout: Duration) -> msgrpc::Result<(Contract, Encoding)> {
    let ask = async |encoding, timeout| {
        let contract =
            peer.dynamic(Target::new(server).encoding(encoding)).describe().timeout(timeout).await?;
        Ok::<_, msgrpc::Error>((contract, encoding))
    };
    let mut in_msgpack = pin!(ask(Encoding::MsgPack, timeout));
    let delay = JSON_DELAY.min(timeout / 2);
    let in_json = pin!(ask(Encoding::Json, timeout - delay));
    match tokio::time::timeout(delay, &mut in_msgpack).await {
        Ok(Err(refusal)) if refusal.code() == Code::InvalidParams => in_json.await.or(Err(refusal)),
        Ok(answer) => answer,
        Err(_) => match select(in_msgpack, in_json).await {
            Either::Left((Ok(answer), _)) | Either::Right((Ok(answer), _)) => Ok(answer),
            Either::Left((Err(failure), in_json)) => in_json.await.or(Err(failure)),
            Either::Right((Err(_), in_msgpack)) => in_msgpack.await,
        },
    }
}
