//! The targets on mutated seeds, and properties whose input has to be built.

use std::io::Write;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;
use statekeep_scan::Scanner;

use super::*;

const WORDS: [&str; 12] =
    ["\"", "\\", "[", "]", "{", "}", ".", "null", "é", "\\u00", "-1e999", "${"];

/// The same cases each time; new ones are the fuzzer's job.
fn config() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[test]
fn each_target_takes_its_seeds_and_holds_on_their_mutations() {
    for (name, target) in TARGETS {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name);
        let seeds: Vec<_> = folder
            .read_dir()
            .unwrap()
            .map(|file| std::fs::read(file.unwrap().path()).unwrap())
            .collect();
        assert!(seeds.iter().any(|seed| target(seed).is_some()), "{name}");
        let inserted = prop_oneof![vec(any::<u8>(), 0..3), select(&WORDS[..]).prop_map(Vec::from)];
        let mutated = (select(seeds), vec((any::<Index>(), 0..4_usize, inserted), 0..4)).prop_map(
            |(mut input, edits)| {
                for (place, removed, inserted) in edits {
                    let start = place.index(input.len() + 1);
                    input.splice(start..input.len().min(start + removed), inserted);
                }
                input
            },
        );
        TestRunner::new(config())
            .run(&mutated, |input| {
                target(&input);
                Ok(())
            })
            .unwrap();
    }
}

fn encoded(text: String, encoding: u8) -> String {
    match encoding {
        0 => BASE64_STANDARD.encode(text),
        1 => hex::encode(text),
        2 => json!({"a": text}).to_string(),
        3 => percent_encoding::utf8_percent_encode(&text, percent_encoding::NON_ALPHANUMERIC)
            .to_string(),
        _ => {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(text.as_bytes()).unwrap();
            BASE64_STANDARD.encode(gzip.finish().unwrap())
        }
    }
}

fn state_with(key: &str, attributes: serde_json::Value) -> String {
    let resource = json!({"mode": "managed", "type": "aws_db_instance", "name": "n", "instances": [{"index_key": key, "attributes": attributes}]});
    json!({"version": 4, "resources": [resource]}).to_string()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_copy_is_found_under_any_three_encodings(secret in "Q[a-z]{4}7[A-Za-z0-9<&%]{10,20}", encodings in vec(0..5_u8, 0..4)) {
        let copy = encodings.into_iter().fold(format!("echo {secret} now"), encoded);
        let state = state_with("k", json!({"password": secret, "note": copy}));
        let scan = Scanner::new(&CATALOG).scan(&state::entries(&state).unwrap());
        prop_assert!(scan.hits.iter().any(|hit| hit.attribute == "note" && hit.secret == secret));
    }

    #[test]
    fn any_instance_key_gives_one_address_to_every_reader(key in any::<String>()) {
        let state = state_with(&key, json!({}));
        let address = state::entries(&state).unwrap().remove(0).address;
        prop_assert_eq!(&Snapshot::read(state.as_bytes()).unwrap().objects.into_keys().next().unwrap().address, &address);
        prop_assert_eq!(&address::canonical(&address), &address);
        prop_assert_eq!(address::Resource::of(&address).name, "n");
    }
}
