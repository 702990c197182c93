//! The two methods as plain bytes, for the subjects that only move messages.

use anyhow::Result;
use bench_harness::load::Caller;
use bytes::{Buf, Bytes};

const TERMS_BYTES: usize = 16;

/// Sends a request and waits for its answer.
pub trait Exchange: Clone + Send + 'static {
    fn exchange(&mut self, request: Bytes) -> impl Future<Output = Result<Bytes>> + Send;
}

#[derive(Clone)]
pub struct Raw<E>(pub E);

impl<E: Exchange> Caller for Raw<E> {
    async fn add(&mut self, a: i64, b: i64) -> Result<i64> {
        let terms = Bytes::copy_from_slice([a.to_be_bytes(), b.to_be_bytes()].as_flattened());
        Ok(self.0.exchange(terms).await?.try_get_i64()?)
    }

    async fn echo(&mut self, data: Bytes) -> Result<Bytes> {
        self.0.exchange(data).await
    }
}

/// The length names the method: two integers are added, and anything else is echoed.
pub fn answer(mut request: Bytes) -> Bytes {
    if request.len() != TERMS_BYTES {
        return request;
    }
    Bytes::copy_from_slice(&request.get_i64().wrapping_add(request.get_i64()).to_be_bytes())
}
