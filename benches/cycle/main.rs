//! Lock, read, write and unlock, beside MinIO and the pg backend in one run. Start it with `scripts/bench`.

// It drives the product with the tests' helpers, which fail by panicking.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../common/mod.rs"]
mod common;
mod footprint;
mod peer;
mod speed;
mod states;

type Part = fn() -> anyhow::Result<()>;

fn main() -> anyhow::Result<()> {
    let parts: [(&str, Part); 6] = [
        ("sqlite", speed::on_sqlite),
        ("postgres", speed::on_postgres),
        ("jwt", speed::with_a_jwt),
        ("disk", footprint::disk),
        ("memory", footprint::memory),
        ("plan", speed::of_a_real_plan),
    ];
    let wanted = std::env::args().nth(1).filter(|word| !word.starts_with('-'));
    parts
        .iter()
        .filter(|(name, _)| wanted.as_ref().is_none_or(|wanted| wanted == name))
        .try_for_each(|(_, part)| part())
}
