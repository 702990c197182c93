//! The frame of `msgrpc-wire`, with fields that it owns.

#[cfg(test)]
pub(crate) mod arbitrary;
mod correlation;
mod recent;

use std::fmt::Display;

use bytes::Bytes;
pub use msgrpc_wire::frame::{Answer, Kind};
use msgrpc_wire::frame::{HeapStorage, Storage};
pub(crate) use msgrpc_wire::frame::{VERSION, plain_integer};
use smol_str::{SmolStr, SmolStrBuilder, ToSmolStr};

pub(crate) use correlation::Correlation;
pub(crate) use recent::RecentTexts;

/// One message of the protocol.
pub type Frame = msgrpc_wire::frame::Frame<Owned>;

/// Keeps short fields inline, and shares long ones between clones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Owned;

impl Storage for Owned {
    type Text = SmolStr;
    type Correlation = Correlation;
    type Payload = Bytes;

    #[inline]
    fn literal(text: &'static str) -> SmolStr {
        SmolStr::new_static(text)
    }

    #[inline]
    fn integer(number: u64) -> SmolStr {
        integer_text(number)
    }

    fn other_number(number: impl Display) -> SmolStr {
        number.to_smolstr()
    }
}

impl HeapStorage for Owned {
    fn concat(parts: [&str; 3]) -> SmolStr {
        // A builder that has outgrown its inline bytes would grow again for each further part.
        if parts.iter().map(|part| part.len()).sum::<usize>() >= size_of::<SmolStr>() {
            return parts.concat().into();
        }
        let mut text = SmolStrBuilder::new();
        for part in parts {
            text.push_str(part);
        }
        text.finish()
    }

    #[inline]
    fn is_on_heap(text: &SmolStr) -> bool {
        text.is_heap_allocated()
    }
}

#[inline]
pub(crate) fn integer_text(number: u64) -> SmolStr {
    match usize::try_from(number) {
        Ok(digit @ ..10) => SmolStr::new_static(&"0123456789"[digit..=digit]),
        _ => SmolStr::new_inline(itoa::Buffer::new().format(number)),
    }
}
