//! A host with no peer above it.

use std::sync::Arc;

use super::{HostConfig, Identity, Inbound, Receiver};
use crate::link::{Link, LinkChange};

pub(crate) struct Nobody;

impl Receiver for Nobody {
    fn frame(&self, _: Inbound) {}
    fn link_changed(&self, _: &Arc<Link>, _: LinkChange<'_>) {}
    fn presence(&self, _: &Arc<Link>, _: &str, _: bool) {}
}

pub(crate) fn config(name: &str) -> HostConfig {
    HostConfig::new(Identity::new(name, None, None).unwrap())
}
