//! One target under libFuzzer. `scripts/fuzz` builds and runs it.

#![no_main]

use std::sync::LazyLock;

use statekeep_fuzz::{TARGETS, Target};

static CHOSEN: LazyLock<Option<Target>> = LazyLock::new(|| {
    let wanted = std::env::var("STATEKEEP_FUZZ_TARGET").ok()?;
    TARGETS.into_iter().find_map(|(name, target)| (name == wanted).then_some(target))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    assert!(
        CHOSEN.inspect(|target| _ = target(input)).is_some(),
        "STATEKEEP_FUZZ_TARGET names no target"
    );
});
