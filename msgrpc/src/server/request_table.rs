//! Requests being served, by a name under which they can be asked about or stopped.

use std::hash::Hash;
use std::sync::Mutex;

use foldhash::HashMap;
use msgrpc_transport::internal::lock;

use super::Context;
use super::context::StopReason;

/// Several attempts or copies can share a name.
pub(super) struct RequestTable<K>(Mutex<HashMap<K, Vec<Context>>>);

/// Takes its request out of the table on drop.
pub(super) struct Registration<'a, K: Eq + Hash> {
    table: &'a RequestTable<K>,
    key: K,
    cx: &'a Context,
}

impl<K> Default for RequestTable<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash> RequestTable<K> {
    /// Boxed, so that a request that needs none carries no room for one.
    pub(super) fn register<'a>(&'a self, key: K, cx: &'a Context) -> Box<Registration<'a, K>> {
        lock(&self.0).entry(key.clone()).or_default().push(cx.clone());
        Box::new(Registration { table: self, key, cx })
    }

    pub(super) fn get(&self, key: &K) -> Vec<Context> {
        lock(&self.0).get(key).cloned().unwrap_or_default()
    }

    pub(super) fn len(&self) -> usize {
        lock(&self.0).values().map(Vec::len).sum()
    }

    pub(super) fn keys(&self) -> Vec<K> {
        lock(&self.0).keys().cloned().collect()
    }

    /// Returns whether there was any.
    pub(super) fn cancel(&self, key: &K, reason: StopReason) -> bool {
        let requests = self.get(key);
        for request in &requests {
            request.cancel(reason);
        }
        !requests.is_empty()
    }

    /// Under the lock, so that it cannot reach a request that has left the table and started.
    pub(super) fn cancel_unstarted(&self, key: &K) {
        for request in lock(&self.0).get(key).into_iter().flatten() {
            request.cancel(StopReason::Cancelled);
        }
    }
}

impl<K: Eq + Hash> Drop for Registration<'_, K> {
    fn drop(&mut self) {
        let mut table = lock(&self.table.0);
        let Some(requests) = table.get_mut(&self.key) else { return };
        requests.retain(|request| !request.is(self.cx));
        if requests.is_empty() {
            table.remove(&self.key);
        }
    }
}
