//! Takes the data's values out of what is saved and shared.

use serde_json::Value;
use unskew_core::profile::Profile;

/// The same key always gets the same name, so that a history can follow it. NULL is nobody's secret.
pub fn pseudonym(key: &Value) -> Value {
    match key {
        Value::Null => Value::Null,
        key => format!("key-{:08x}", twox_hash::XxHash32::oneshot(0, key.to_string().as_bytes())).into(),
    }
}

/// Renames the keys, and drops the operators' arguments, where literals and partition folders appear.
pub fn redact(profile: &mut Profile) {
    let keys = profile.stages.iter_mut().flat_map(|stage| &mut stage.hot_keys);
    keys.for_each(|hot| hot.key = pseudonym(&hot.key));
    let bare = |line: &str| match line.split_once(':').filter(|_| !line.contains("AQEShuffleRead")) {
        Some((operator, _)) => format!("{operator}\n"),
        None => format!("{line}\n"),
    };
    profile.plan = profile.plan.lines().map(bare).collect();
}
