//! Checks an export line by line, with nothing but the public key.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use statekeep_seal::PublicKey;

use super::{Checkpoint, CheckpointLine, GENESIS, hash, split_event_line};
use crate::Time;

/// A file that is no export at all would otherwise give a flaw per line.
const MAX_FLAWS: usize = 100;

#[derive(Debug, Serialize)]
pub struct Flaw {
    /// `edited`, `dropped`, `reordered`, `repeated`, `checkpoint`, `unreadable`, `cut`,
    /// `rolled-back` or `misfiled`.
    pub kind: &'static str,
    /// The first event concerned.
    pub seq: Option<i64>,
    pub message: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub ok: bool,
    pub events: u64,
    pub checkpoints: u64,
    /// Those kept elsewhere that the log was held against.
    pub kept_checkpoints: u64,
    /// When the closing checkpoint was signed.
    pub exported_at: Option<Time>,
    pub problems: Vec<Flaw>,
    pub problems_omitted: u64,
}

#[derive(Deserialize)]
struct Link {
    seq: i64,
    prev: String,
}

pub struct Verifier {
    key: PublicKey,
    report: Report,
    line: u64,
    last_seq: i64,
    last_hash: String,
    /// The last event that a good checkpoint vouched for.
    vouched: i64,
    closed: bool,
    /// Runs of events, first to last, that were skipped and have not turned up since.
    gaps: BTreeMap<i64, i64>,
    /// Checkpoints that were kept elsewhere, and that the log has yet to reach.
    kept: BTreeMap<i64, Vec<Checkpoint>>,
    is_rolled_back: bool,
}

impl Verifier {
    pub fn new(key: PublicKey) -> Self {
        Self {
            key,
            report: Report::default(),
            line: 0,
            last_seq: 0,
            last_hash: GENESIS.into(),
            vouched: 0,
            closed: false,
            gaps: BTreeMap::new(),
            kept: BTreeMap::new(),
            is_rolled_back: false,
        }
    }

    /// For the part of a log that follows this event.
    pub fn after(self, seq: i64, hash: String) -> Self {
        Self { last_seq: seq, last_hash: hash, vouched: seq, ..self }
    }

    /// Takes a line of what was shipped or exported earlier. The log must agree with a checkpoint
    /// in it; any other line is passed over. Returns whether it was one.
    pub fn expect(&mut self, line: &str) -> bool {
        let Ok(CheckpointLine { checkpoint }) = serde_json::from_str(line) else {
            let is_spoilt = line.trim_start().starts_with("{\"checkpoint\"");
            if is_spoilt {
                self.flaw(
                    "unreadable",
                    None,
                    "a kept checkpoint was edited or cut, so it proves nothing".into(),
                );
            }
            return is_spoilt;
        };
        if self.key.signed(&checkpoint.message(), &checkpoint.signature) {
            self.report.kept_checkpoints += 1;
            self.kept.entry(checkpoint.seq).or_default().push(checkpoint);
        } else {
            let message = format!(
                "the kept checkpoint at event {} is not signed by this key",
                checkpoint.seq
            );
            self.flaw("checkpoint", Some(checkpoint.seq), message);
        }
        true
    }

    /// Said once, since every later checkpoint differs too.
    fn rolled_back(&mut self, kept: &Checkpoint, how: &str) {
        if !std::mem::replace(&mut self.is_rolled_back, true) {
            let message = format!(
                "the log was rolled back: the server signed event {} at {}, and {how}",
                kept.seq, kept.time
            );
            self.flaw("rolled-back", Some(kept.seq), message);
        }
    }

    pub fn line(&mut self, line: &str) {
        self.line += 1;
        let line = line.trim();
        if line.is_empty() {
            return;
        }
        self.closed = false;
        if let Ok(CheckpointLine { checkpoint }) = serde_json::from_str(line) {
            return self.checkpoint(&checkpoint);
        }
        let event = split_event_line(line).and_then(|(json, stated)| {
            let link = serde_json::from_str::<Link>(&json).ok().filter(|link| link.seq > 0)?;
            Some((link, hash(&json), stated))
        });
        match event {
            Some((link, actual, stated)) => self.event(&link, &actual, stated),
            None => {
                let message = format!(
                    "line {}, after event {}, is not an event or checkpoint as exported; \
                     it was edited or reformatted",
                    self.line, self.last_seq
                );
                self.flaw("unreadable", self.last_seq.checked_add(1), message);
            }
        }
    }

    fn event(&mut self, Link { seq, prev }: &Link, actual: &str, stated: &str) {
        let seq = *seq;
        let last = self.last_seq;
        self.report.events += 1;
        if actual != stated {
            self.flaw(
                "edited",
                Some(seq),
                format!("event {seq} was edited: it does not match its hash"),
            );
        }
        if let Some(other) =
            self.kept.remove(&seq).into_iter().flatten().find(|kept| kept.hash != stated)
        {
            self.rolled_back(&other, "another event has that number now");
        }
        if seq <= last {
            return self.out_of_order(seq);
        }
        if seq - 1 > last {
            self.gaps.insert(last + 1, seq - 1);
        } else if *prev != self.last_hash && actual == stated {
            let message =
                format!("event {last} or {seq} was edited and hashed again: they do not link");
            self.flaw("edited", Some(last.max(1)), message);
        }
        (self.last_seq, self.last_hash) = (seq, stated.into());
    }

    fn out_of_order(&mut self, seq: i64) {
        let gap = self.gaps.range(..=seq).next_back().map(|(first, last)| (*first, *last));
        let Some((first, last)) = gap.filter(|(_, last)| seq <= *last) else {
            return self.flaw("repeated", Some(seq), format!("event {seq} appears twice"));
        };
        self.gaps.remove(&first);
        if first < seq {
            self.gaps.insert(first, seq - 1);
        }
        if seq < last {
            self.gaps.insert(seq + 1, last);
        }
        let message =
            format!("event {seq} is out of order: it comes after event {}", self.last_seq);
        self.flaw("reordered", Some(seq), message);
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) {
        let seq = checkpoint.seq;
        self.report.checkpoints += 1;
        self.closed = checkpoint.closing;
        if !self.key.signed(&checkpoint.message(), &checkpoint.signature) {
            let message = format!(
                "the checkpoint at event {seq} is not signed by this key: it was edited, \
                 or the key is another server's"
            );
            return self.flaw("checkpoint", Some(seq), message);
        }
        if checkpoint.closing {
            self.report.exported_at = Some(checkpoint.time);
        }
        if seq > self.last_seq {
            self.gaps.insert(self.last_seq + 1, seq);
            (self.last_seq, self.last_hash) = (seq, checkpoint.hash.clone());
        } else if seq < self.last_seq {
            let message =
                format!("the checkpoint at event {seq} comes after event {}", self.last_seq);
            return self.flaw("reordered", Some(seq), message);
        } else if checkpoint.hash != self.last_hash {
            let first = seq.min(self.vouched + 1);
            let message = format!(
                "{} rewritten: the signed checkpoint at event {seq} has another hash",
                events(first, seq)
            );
            self.flaw("edited", Some(first), message);
        }
        self.vouched = seq;
    }

    /// Adds what the server has found of the live log's columns, which no export has.
    pub fn misfiled(&mut self, found: crate::ColumnCheck) {
        self.flaw("misfiled", Some(found.seq), found.message);
    }

    fn flaw(&mut self, kind: &'static str, seq: Option<i64>, message: String) {
        if self.report.problems.len() < MAX_FLAWS {
            self.report.problems.push(Flaw { kind, seq, message });
        } else {
            self.report.problems_omitted += 1;
        }
    }

    pub fn finish(mut self) -> Report {
        for (first, last) in std::mem::take(&mut self.gaps) {
            self.flaw("dropped", Some(first), format!("{} dropped", events(first, last)));
        }
        if let Some(latest) = self
            .kept
            .pop_last()
            .and_then(|(_, mut kept)| kept.pop())
            .filter(|kept| kept.seq > self.last_seq)
        {
            self.rolled_back(&latest, &format!("it now ends at event {}", self.last_seq));
        }
        if !self.closed {
            let last = self.last_seq;
            let message =
                format!("the export is cut after event {last}: no closing checkpoint ends it");
            self.flaw("cut", Some(last), message);
        }
        self.report.ok = self.report.problems.is_empty();
        self.report
    }
}

fn events(first: i64, last: i64) -> String {
    if first == last {
        format!("event {first} was")
    } else {
        format!("events {first} to {last} were")
    }
}

#[cfg(test)]
mod tests {
    use statekeep_seal::SigningKey;

    use super::*;
    use crate::chain::event_line;

    /// Six events, with a checkpoint after the third and the closing one at the end.
    fn export(key: &SigningKey, actor: &str) -> Vec<String> {
        let mut lines = Vec::new();
        let mut prev = GENESIS.to_owned();
        for seq in 1..=6 {
            let actor = if seq == 5 { actor } else { "ci" };
            let json = format!(r#"{{"seq":{seq},"actor":"{actor}","prev":"{prev}"}}"#);
            prev = hash(&json);
            lines.push(event_line(&json, &prev));
            if seq % 3 == 0 {
                lines.push(Checkpoint::sign(key, seq, prev.clone(), seq == 6).line().unwrap());
            }
        }
        lines
    }

    fn flaws(key: &SigningKey, lines: &[String]) -> Vec<(&'static str, i64)> {
        let mut verifier = Verifier::new(key.public_key());
        lines.iter().for_each(|line| verifier.line(line));
        let report = verifier.finish();
        assert_eq!(report.ok, report.problems.is_empty());
        report.problems.iter().map(|flaw| (flaw.kind, flaw.seq.unwrap())).collect()
    }

    #[test]
    fn each_kind_of_tampering_is_named() {
        let key = SigningKey::generate().unwrap();
        let good = export(&key, "ci");
        let forged = export(&key, "other");
        let after = |tamper: &dyn Fn(&mut Vec<String>)| {
            let mut lines = good.clone();
            tamper(&mut lines);
            flaws(&key, &lines)
        };
        assert_eq!(after(&|_| ()), []);
        assert_eq!(after(&|l| l[1] = l[1].replace("ci", "cd")), [("edited", 2)]);
        assert_eq!(after(&|l| l[5] = forged[5].clone()), [("edited", 5)]);
        assert_eq!(after(&|l| l[5..7].clone_from_slice(&forged[5..7])), [("edited", 4)]);
        assert_eq!(after(&|l| drop(l.remove(0))), [("dropped", 1)]);
        assert_eq!(after(&|l| drop(l.remove(6))), [("dropped", 6)]);
        assert_eq!(after(&|l| l.swap(4, 5)), [("reordered", 4)]);
        assert_eq!(after(&|l| l.insert(2, l[1].clone())), [("repeated", 2)]);
        assert_eq!(after(&|l| l.truncate(4)), [("cut", 3)]);
        assert_eq!(after(&|l| l.clear()), [("cut", 0)]);
        assert_eq!(after(&|l| l[1] = "{".into()), [("unreadable", 2), ("dropped", 2)]);
        let reopened = |l: &mut Vec<String>| {
            l.truncate(4);
            l[3] = l[3].replace("false", "true");
        };
        assert_eq!(after(&reopened), [("checkpoint", 3)]);
    }

    #[test]
    fn another_servers_key_verifies_nothing() {
        let lines = export(&SigningKey::generate().unwrap(), "ci");
        let found = flaws(&SigningKey::generate().unwrap(), &lines);
        assert_eq!(found, [("checkpoint", 3), ("checkpoint", 6)]);
    }
}
