//! Describing a setting that has become less strict.

use std::time::Duration;

use humantime::format_duration;

/// "`name` goes from … to …", if the change is one for the worse.
pub(super) fn setting(
    name: &str,
    is_weaker: bool,
    [old, new]: [impl ToString; 2],
) -> Option<String> {
    is_weaker.then(|| format!("`{name}` goes from {} to {}", old.to_string(), new.to_string()))
}

pub(super) fn longer(name: &str, old: Duration, new: Duration) -> Option<String> {
    setting(name, new > old, [old, new].map(format_duration))
}
