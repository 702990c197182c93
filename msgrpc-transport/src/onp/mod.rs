//! The onp transport.

use crate::SetupError;
use crate::address::Address;
use crate::endpoint::{Settings, Side};
use crate::transport::Transport;

/// Settings.
#[derive(Clone, Debug, Default)]
pub struct Options {}

pub(crate) fn transport(
    address: Address,
    _side: Side,
    _settings: Settings,
) -> Result<Box<dyn Transport>, SetupError> {
    Err(SetupError::new(format!("no transport serves {address}")))
}
