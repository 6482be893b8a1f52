//! Adds one Stop hook to a Claude Code settings file, or takes it out, and leaves all else as it is.

use std::{
    fs,
    path::{Path, PathBuf},
};

use harness_proto::{Code, Error, Result, file};
use serde_json::{Map, Value, json};

use crate::input;

const MOST_BYTES: usize = 16 << 20;
/// Well past the hook's own deadline.
const TIMEOUT_SECONDS: u32 = 20;

/// Makes `command` the one hook that `is_ours` picks, or with `None` leaves no such hook. True if the file changed.
pub fn set_stop_hook(path: &Path, command: Option<&str>, is_ours: impl Fn(&str) -> bool) -> Result<bool> {
    // It may be a link into somebody's dotfiles.
    let path: PathBuf =
        if path.is_symlink() { path.canonicalize().map_err(file::at(path))? } else { path.to_owned() };
    let refuse = |fault: String| -> Error {
        let cause = format!("{} {fault}", path.display());
        Code::InvalidArgument.because(cause, "Correct it, and try again. It has not been changed.")
    };
    let text = if path.exists() { input::read(&path, MOST_BYTES)? } else { String::new() };
    let before: Map<String, Value> = match text.trim() {
        "" => Map::new(),
        _ => serde_json::from_str(&text).map_err(|error| refuse(format!("is not a JSON object: {error}")))?,
    };

    let mut settings = before.clone();
    let events = settings.entry("hooks").or_insert(json!({})).as_object_mut();
    let events = events.ok_or_else(|| refuse("has a `hooks` that is not an object".to_owned()))?;
    let groups = events.entry("Stop").or_insert(json!([])).as_array_mut();
    let groups = groups.ok_or_else(|| refuse("has a `hooks.Stop` that is not a list".to_owned()))?;
    let (mut wanted, mut found) = (command, false);
    groups.retain_mut(|group| {
        let Some(hooks) = group.get_mut("hooks").and_then(Value::as_array_mut).filter(|it| !it.is_empty())
        else {
            return true;
        };
        hooks.retain_mut(|hook| {
            if !hook["command"].as_str().is_some_and(&is_ours) {
                return true;
            }
            found = true;
            wanted.take().map(|command| hook["command"] = json!(command)).is_some()
        });
        !hooks.is_empty()
    });
    groups.extend(wanted.map(
        |command| json!({"hooks": [{"type": "command", "command": command, "timeout": TIMEOUT_SECONDS}]}),
    ));
    if groups.is_empty() {
        events.shift_remove("Stop");
    }
    if events.is_empty() {
        settings.shift_remove("hooks");
    }
    if settings == before || !(found || command.is_some()) {
        return Ok(false);
    }

    let permissions = fs::metadata(&path).map(|old| old.permissions());
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(file::at(&path))?;
    file::replace(&path, &format!("{:#}\n", Value::Object(settings)))?;
    permissions.map_or(Ok(()), |old| fs::set_permissions(&path, old)).map_err(file::at(&path))?;
    Ok(true)
}
