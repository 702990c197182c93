//! The requests to subscribe that are still being decided, so that their peer's `offline` cannot overtake them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use msgrpc_transport::internal::{ConnectionId, Inbound, Kind, lock};
use smol_str::SmolStr;

#[derive(Default)]
pub(crate) struct Applicants(Mutex<Vec<Weak<Applicant>>>);

/// It lasts as long as its request.
pub(crate) struct Applicant {
    scope: ConnectionId,
    peer: SmolStr,
    has_left: AtomicBool,
}

impl Applicant {
    pub(super) fn has_left(&self) -> bool {
        self.has_left.load(Ordering::SeqCst)
    }
}

impl Applicants {
    /// Call it as the request arrives. `None` for any other request than a subscription.
    pub(crate) fn enlist(&self, request: &Inbound) -> Option<Arc<Applicant>> {
        if request.frame.kind() != Kind::Subscribe {
            return None;
        }
        let (scope, peer) = (request.route.scope(), request.frame.source().into());
        let applicant = Arc::new(Applicant { scope, peer, has_left: AtomicBool::new(false) });
        let mut applicants = lock(&self.0);
        applicants.retain(|it| it.strong_count() > 0);
        applicants.push(Arc::downgrade(&applicant));
        Some(applicant)
    }

    pub(super) fn withdraw(&self, scope: ConnectionId, peer: &str) {
        for applicant in lock(&self.0).iter().filter_map(Weak::upgrade) {
            applicant.has_left.fetch_or(applicant.scope == scope && applicant.peer == peer, Ordering::SeqCst);
        }
    }
}
