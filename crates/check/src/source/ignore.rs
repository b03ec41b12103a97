//! The comment that excuses a finding.

pub(crate) const IGNORE: &str = "statekeep:ignore";

/// The rule and the reason of an ignore comment on this line.
pub(crate) fn ignore_comment(line: &str) -> Option<(&str, &str)> {
    let (before, after) = line.split_once(IGNORE)?;
    let (rule, reason) = after.trim_start().split_once([' ', ':']).unwrap_or((after.trim(), ""));
    before
        .trim_end()
        .ends_with(['#', '/'])
        .then(|| (rule, reason.trim_matches([' ', ':', '-', '\r', '\t'])))
}
