//! What a path with no state may be a slip for.

use statekeep_api::{Client, StateFilter, StatePage, StatePath};

const MAX_NEAR_MATCHES: usize = 3;

pub async fn did_you_mean(client: &Client, path: &StatePath) -> Option<String> {
    // Only a hint, so a failure to list is no reason to stop.
    let states = client.list::<StatePage>("states", &StateFilter::default(), None).await.ok()?;
    let near = near_matches(path, states.iter().map(|state| &state.path));
    (!near.is_empty()).then(|| format!("Did you mean {}?", near.join(" or ")))
}

/// Paths a typo away, and those that differ only by a missing or extra start or end.
fn near_matches<'a>(path: &StatePath, known: impl Iterator<Item = &'a StatePath>) -> Vec<&'a str> {
    let wanted = path.as_str().to_lowercase();
    let extends =
        |long: &str, short: &str| long.starts_with(short) || long.ends_with(&format!("/{short}"));
    let mut near: Vec<(usize, &str)> = known
        .filter_map(|known| {
            let other = known.as_str().to_lowercase();
            let distance = strsim::osa_distance(&wanted, &other);
            let is_near = distance <= (wanted.len() / 4).clamp(1, 3)
                || extends(&wanted, &other)
                || extends(&other, &wanted);
            is_near.then_some((distance, known.as_str()))
        })
        .collect();
    near.sort_unstable();
    near.into_iter().take(MAX_NEAR_MATCHES).map(|(_, path)| path).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_matches_are_typos_and_missing_parts() {
        let known: [StatePath; 3] =
            ["prod/network", "prod/dns", "dev/app"].map(|path| path.parse().unwrap());
        for (typed, expected) in [
            ("prod/netwrok", &["prod/network"][..]),
            ("Prod/DNS", &["prod/dns"]),
            ("network", &["prod/network"]),
            ("prod/net", &["prod/network"]),
            ("prod/billing", &[]),
        ] {
            assert_eq!(near_matches(&typed.parse().unwrap(), known.iter()), expected, "{typed}");
        }
    }
}
