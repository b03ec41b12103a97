#![expect(clippy::disallowed_methods, reason = "these states have no server")]

use md5::{Digest, Md5};
use serde_json::{Value, json};
use sha1::Sha1;
use sha2::Sha256;
use statekeep_formats::state;

use super::*;

/// A type, its attributes, and the one that is marked.
fn state_of(resources: &[(&str, Value, &str)]) -> String {
    let resource = |(kind, attributes, marked): &(&str, Value, &str)| {
        let marks = Vec::from_iter(
            (!marked.is_empty()).then(|| json!([{"type": "get_attr", "value": marked}])),
        );
        let instance = json!({"attributes": attributes, "sensitive_attributes": marks, "index_key": attributes["index"]});
        json!({"mode": "managed", "type": kind, "name": "n", "instances": [instance]})
    };
    json!({"version": 4, "resources": Vec::from_iter(resources.iter().map(resource))}).to_string()
}

fn shown(resources: &[(&str, Value, &str)]) -> String {
    let text = state_of(resources);
    let catalog = Catalog::built_in();
    let entries = state::entries(&text).unwrap();
    serde_json::to_string(&Masker::offline(&catalog, &[&entries]).diff(&[], &entries).unwrap())
        .unwrap()
}

#[test]
fn a_marked_value_is_hidden_inside_others_and_as_a_key() {
    for value in ["4821", "ab-12", "correct horse", "staple"] {
        let copies = json!({"line": format!("pin={value};"), "map": {value: "x"}, "index": value, "other": "kept"});
        let text = shown(&[("a", json!({"input": value}), "input"), ("b", copies, "")]);
        assert!(!text.contains(value) && text.contains("kept"), "{text}");
    }
}

#[test]
fn a_marked_word_leaves_the_names_of_the_code_alone() {
    let text = shown(&[
        ("a", json!({"input": "production"}), "input"),
        ("production", json!({"production": 1}), ""),
    ]);
    assert!(
        text.contains(r#""address":"production.n""#) && text.contains(r#""path":"production""#),
        "{text}"
    );
}

#[test]
fn a_token_is_hidden_where_it_is_a_key() {
    for token in [format!("ghp_{}", "aB3dE5".repeat(6)), "9fK2mQ7xL4pW8zR1vN6tY3bC".into()] {
        let text =
            shown(&[("a", json!({"teams": {&token: "ops", "kubernetes.io/role": "kept"}}), "")]);
        assert!(!text.contains(&token) && text.contains("kubernetes.io/role"), "{text}");
    }
}

#[test]
fn a_hash_of_a_hidden_value_is_hidden_beside_it_and_elsewhere() {
    let content = "pin: 4821\n";
    let md5 = hex::encode(Md5::digest(content));
    let sha1 = hex::encode(Sha1::digest(content));
    let of_pin = hex::encode(Sha256::digest("4821"));
    let commit = "c0ffee".repeat(7)[..40].to_owned();
    let other = hex::encode(Md5::digest("public"));
    for marked in ["content", ""] {
        let text = shown(&[
            ("pin", json!({"input": "4821"}), "input"),
            (
                "file",
                json!({"id": sha1, "content": content, "content_md5": md5, "git_sha": commit}),
                marked,
            ),
            ("copies", json!({"note": format!("file {md5}"), "trigger": of_pin}), ""),
            ("public", json!({"content": "public", "content_md5": other}), ""),
        ]);
        assert!([&md5, &sha1, &of_pin].iter().all(|hash| !text.contains(*hash)), "{text}");
        assert!(text.contains(&commit) && text.contains(&other), "{text}");
    }
}

#[test]
fn a_scan_that_finds_too_much_stops_and_then_nothing_is_shown() {
    let many = Vec::from_iter(
        (0..25_000).map(|n| json!({"password": format!("Xk3jfu28dhHs72kd{n}Lq0z")})),
    );
    let resources =
        [("a", json!({"k".repeat(1000): many}), ""), ("b", json!({"note": "harmless"}), "")];
    let text = state_of(&resources);
    let catalog = Catalog::built_in();
    let entries = state::entries(&text).unwrap();
    let scan = Scanner::new(&catalog).scan(&entries);
    assert!(scan.is_cut_short && !scan.unread.is_empty());
    assert!(Masker::after_scans(&catalog, &NoMemory, &[(&entries, &scan)]).is_secret("harmless"));
}
