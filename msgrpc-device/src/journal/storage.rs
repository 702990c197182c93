//! Where a journal's slots are: in flash, or in RAM.

use core::fmt;
use core::ops::Range;

use embedded_storage_async::nor_flash::NorFlash;
use sequential_storage::cache::{Cache, Uncached};
use sequential_storage::map::{MapConfig, MapStorage};

use super::{FIRST_RECORD, JournalError, RECORD_BYTES};

mod sealed {
    pub trait Sealed {}
    impl<F: super::NorFlash> Sealed for super::Flash<F> {}
    impl<const KEYS: usize> Sealed for super::Ram<KEYS> {}
}

/// Where a [`Journal`](super::Journal) is kept: [`Flash`] or [`Ram`]. No other type can implement it.
#[allow(async_fn_in_trait, reason = "a device has one executor")]
pub trait Storage: sealed::Sealed {
    /// Gives the length, which is 0 for a slot that was never written.
    #[doc(hidden)]
    async fn read(&mut self, slot: u16, bytes: &mut [u8; RECORD_BYTES]) -> Result<usize, JournalError>;

    /// After a power cut, the slot has either these bytes or its last ones.
    #[doc(hidden)]
    async fn write(&mut self, slot: u16, bytes: &[u8]) -> Result<(), JournalError>;
}

/// The storage of [`Journal::open`](super::Journal::open).
pub struct Flash<F: NorFlash> {
    map: MapStorage<u16, F, Cache<Uncached, Uncached, Uncached, u16>>,
    buffer: Aligned,
}

/// A slot's number and its bytes, rounded up to the largest word. Some flash takes only aligned memory.
#[repr(align(4))]
struct Aligned([u8; RECORD_BYTES + 32]);

impl<F: NorFlash> Flash<F> {
    pub(super) fn new(flash: F, range: Range<u32>) -> Result<Self, JournalError> {
        let config = (range.start < range.end).then(|| MapConfig::try_new(range).ok()).flatten();
        let map = MapStorage::new(flash, config.ok_or(JournalError::Range)?, Cache::new_uncached());
        Ok(Self { map, buffer: Aligned([0; RECORD_BYTES + 32]) })
    }
}

impl<F: NorFlash> Storage for Flash<F> {
    async fn read(&mut self, slot: u16, bytes: &mut [u8; RECORD_BYTES]) -> Result<usize, JournalError> {
        let stored = self.map.fetch_item::<&[u8]>(&mut self.buffer.0, &slot).await.map_err(explained)?;
        let stored = stored.unwrap_or_default();
        bytes.get_mut(..stored.len()).ok_or(JournalError::Damaged)?.copy_from_slice(stored);
        Ok(stored.len())
    }

    async fn write(&mut self, slot: u16, bytes: &[u8]) -> Result<(), JournalError> {
        self.map.store_item(&mut self.buffer.0, &slot, &bytes).await.map_err(explained)
    }
}

fn explained<E>(error: sequential_storage::Error<E>) -> JournalError {
    match error {
        sequential_storage::Error::Storage { .. } => JournalError::Flash,
        sequential_storage::Error::FullStorage => JournalError::Full,
        _ => JournalError::Damaged,
    }
}

/// The storage of [`Journal::in_memory`](super::Journal::in_memory), with 129 bytes for each key.
pub struct Ram<const KEYS: usize>([(u8, [u8; RECORD_BYTES]); KEYS]);

impl<const KEYS: usize> Ram<KEYS> {
    pub(super) fn new() -> Self {
        Self([(0, [0; RECORD_BYTES]); KEYS])
    }

    /// The other slots matter only after a reset.
    fn record(&mut self, slot: u16) -> Option<&mut (u8, [u8; RECORD_BYTES])> {
        self.0.get_mut(usize::from(slot.checked_sub(FIRST_RECORD)?))
    }
}

impl<const KEYS: usize> Storage for Ram<KEYS> {
    async fn read(&mut self, slot: u16, bytes: &mut [u8; RECORD_BYTES]) -> Result<usize, JournalError> {
        let Some((length, stored)) = self.record(slot) else { return Ok(0) };
        *bytes = *stored;
        Ok(usize::from(*length))
    }

    async fn write(&mut self, slot: u16, bytes: &[u8]) -> Result<(), JournalError> {
        if let Some((length, stored)) = self.record(slot) {
            stored[..bytes.len()].copy_from_slice(bytes);
            *length = bytes.len() as u8;
        }
        Ok(())
    }
}

impl<F: NorFlash> fmt::Debug for Flash<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flash").finish_non_exhaustive()
    }
}

impl<const KEYS: usize> fmt::Debug for Ram<KEYS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ram").finish_non_exhaustive()
    }
}
