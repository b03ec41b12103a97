//! Keeping large states from stalling other requests, or from filling the memory.

use std::sync::Arc;
use std::time::Duration;

use statekeep_error::Result;
use tokio::sync::{Semaphore, oneshot};

/// Up to this size the work takes less time than handing it to another thread and back.
pub const SMALL: usize = 256 << 10;
/// Smaller transfers never wait.
const UNIT: u64 = 1_000_000;
/// After this a slow client no longer keeps others waiting, and its memory goes uncounted.
const LONGEST_SHARE: Duration = Duration::from_secs(120);

/// Does work on `size` bytes, off the async threads unless those are few.
pub async fn compute<T: Send + 'static>(
    size: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    Ok(if size <= SMALL { work() } else { tokio::task::spawn_blocking(work).await? })
}

/// The memory for transfers in one direction. Each has its own, since a write may have to read.
#[derive(Clone)]
pub struct Budget {
    free: Arc<Semaphore>,
    units: u32,
}

/// Given back when it is dropped.
#[derive(Default)]
pub struct Share {
    _held: Option<oneshot::Sender<()>>,
}

impl Budget {
    pub fn new(bytes: u64) -> Self {
        let units = u32::try_from(bytes / UNIT).unwrap_or(u32::MAX).max(1);
        Self { free: Arc::new(Semaphore::new(units as usize)), units }
    }

    /// Waits its turn. What is larger than the budget waits until it is alone.
    pub async fn take(&self, bytes: u64) -> Share {
        let units = (bytes / UNIT).min(self.units.into()) as u32;
        if units == 0 {
            return Share::default();
        }
        let permit = self.free.clone().acquire_many_owned(units).await;
        let (held, dropped) = oneshot::channel();
        tokio::spawn(async move {
            let _ = tokio::time::timeout(LONGEST_SHARE, dropped).await;
            drop(permit);
        });
        Share { _held: Some(held) }
    }
}

/// Bytes that keep their share until the last user has dropped them.
pub struct Counted(pub Vec<u8>, #[expect(dead_code, reason = "it is only held")] pub Arc<Share>);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_large_transfer_waits_its_turn_and_a_small_one_never_does() {
        let budget = Budget::new(10 * UNIT);
        let first = budget.take(6 * UNIT).await;
        let mut oversized = std::pin::pin!(budget.take(50 * UNIT));
        assert!((&mut oversized).now_or_never().is_none());
        assert!(budget.take(UNIT - 1).now_or_never().is_some());
        drop(first);
        let _alone = oversized.await;
        assert!(budget.take(UNIT).now_or_never().is_none());
    }
}
