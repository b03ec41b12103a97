//! Slows the answers to repeated failures. A success is never delayed, so that nobody is locked
//! out by a neighbour behind the same address.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const FREE_FAILURES: u32 = 20;
const STEP: Duration = Duration::from_millis(25);
const LONGEST_DELAY: Duration = Duration::from_millis(500);
/// An address that has been quiet this long starts afresh.
const MEMORY: Duration = Duration::from_secs(60);
const MOST_ADDRESSES: usize = 10_000;
/// Refusals of callers with no grant that go in the audit log, from all addresses together.
const STRANGERS_IN_A_MINUTE: u32 = 60;

#[derive(Default)]
pub struct Throttle {
    failures: Mutex<HashMap<Option<IpAddr>, (u32, Instant)>>,
    /// How many have been recorded, since when.
    strangers: Mutex<Option<(u32, Instant)>>,
}

/// One IPv6 host has a whole /64.
fn host(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        IpAddr::V4(_) => address,
    }
}

impl Throttle {
    /// Counts a failure, and returns whether it had to wait.
    pub async fn slow_down(&self, source: Option<IpAddr>) -> bool {
        let delay = self.count(source, Instant::now());
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        !delay.is_zero()
    }

    /// Counts the refusal of a caller with no grant, and returns whether it is to be recorded.
    pub async fn admit_stranger(&self, source: Option<IpAddr>) -> bool {
        if self.slow_down(source).await {
            return false;
        }
        let mut strangers = self.strangers.lock().unwrap_or_else(PoisonError::into_inner);
        strangers.take_if(|(_, since)| since.elapsed() > MEMORY);
        let (count, _) = strangers.get_or_insert((0, Instant::now()));
        *count = count.saturating_add(1);
        *count <= STRANGERS_IN_A_MINUTE
    }

    fn count(&self, source: Option<IpAddr>, now: Instant) -> Duration {
        let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        if failures.len() >= MOST_ADDRESSES {
            failures.clear();
        }
        let (count, last) = failures.entry(source.map(host)).or_insert((0, now));
        *count = if now - *last > MEMORY { 1 } else { count.saturating_add(1) };
        *last = now;
        STEP.saturating_mul(count.saturating_sub(FREE_FAILURES)).min(LONGEST_DELAY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_to_a_cap_for_one_host_and_are_forgotten() {
        let throttle = Throttle::default();
        let now = Instant::now();
        let fail = |address: &str, time| throttle.count(address.parse().ok(), time);
        let delays: Vec<Duration> =
            (0..100).map(|n| fail(&format!("2001:db8::{n}"), now)).collect();
        assert_eq!([delays[19], delays[20], delays[99]], [Duration::ZERO, STEP, LONGEST_DELAY]);
        assert_eq!(fail("2001:db8:0:1::1", now), Duration::ZERO);
        assert_eq!(fail("2001:db8::1", now + 2 * MEMORY), Duration::ZERO);
    }
}
