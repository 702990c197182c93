use futures_util::future::BoxFuture;

use super::{Claim, Claimed, CommandId, Entry, Record, Store, StoreError};

type Pending<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// [`Store`] with boxed futures, so that a peer's type does not name its store.
pub(crate) trait DynStore: Send + Sync + 'static {
    fn look_up<'a>(&'a self, command: &'a CommandId) -> Pending<'a, Option<Entry>>;
    fn claim<'a>(&'a self, claim: &'a Claim) -> Pending<'a, Claimed>;
    fn renew<'a>(&'a self, claims: &'a [Claim]) -> Pending<'a, ()>;
    fn release<'a>(&'a self, claim: &'a Claim) -> Pending<'a, ()>;
    fn record<'a>(&'a self, claim: &'a Claim, record: Record) -> Pending<'a, ()>;
    fn owner<'a>(&'a self, instance: &'a str) -> Pending<'a, Option<String>>;
    fn set_owner<'a>(&'a self, instance: &'a str, generation: Option<&'a str>) -> Pending<'a, ()>;
    fn replace_owner<'a>(
        &'a self,
        instance: &'a str,
        expected: Option<&'a str>,
        generation: Option<&'a str>,
    ) -> Pending<'a, bool>;
    fn is_durable(&self) -> bool;
}

impl<S: Store> DynStore for S {
    fn look_up<'a>(&'a self, command: &'a CommandId) -> Pending<'a, Option<Entry>> {
        Box::pin(Store::look_up(self, command))
    }

    fn claim<'a>(&'a self, claim: &'a Claim) -> Pending<'a, Claimed> {
        Box::pin(Store::claim(self, claim))
    }

    fn renew<'a>(&'a self, claims: &'a [Claim]) -> Pending<'a, ()> {
        Box::pin(Store::renew(self, claims))
    }

    fn release<'a>(&'a self, claim: &'a Claim) -> Pending<'a, ()> {
        Box::pin(Store::release(self, claim))
    }

    fn record<'a>(&'a self, claim: &'a Claim, record: Record) -> Pending<'a, ()> {
        Box::pin(Store::record(self, claim, record))
    }

    fn owner<'a>(&'a self, instance: &'a str) -> Pending<'a, Option<String>> {
        Box::pin(Store::owner(self, instance))
    }

    fn set_owner<'a>(&'a self, instance: &'a str, generation: Option<&'a str>) -> Pending<'a, ()> {
        Box::pin(Store::set_owner(self, instance, generation))
    }

    fn replace_owner<'a>(
        &'a self,
        instance: &'a str,
        expected: Option<&'a str>,
        generation: Option<&'a str>,
    ) -> Pending<'a, bool> {
        Box::pin(Store::replace_owner(self, instance, expected, generation))
    }

    fn is_durable(&self) -> bool {
        Store::is_durable(self)
    }
}
