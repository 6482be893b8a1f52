//! What an ACP turn has used, and how it really ended. The protocol leaves most of that to each agent.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use harness_proto::file;
use serde_json::Value;

use crate::{config::profile::Profile, provider::Usage};

pub struct Meter {
    profile: Profile,
    used: Usage,
    /// The session's cost, in millionths of a dollar: when this turn began, if that is known, and now.
    cost: (Option<i64>, Option<i64>),
    kimi_logs: Option<KimiLogs>,
}

/// Kimi reports neither its usage nor a failure over ACP, only in a file for each of a session's agents.
struct KimiLogs {
    sessions: PathBuf,
    session_id: String,
    /// How much of each file has been read.
    offsets: HashMap<PathBuf, u64>,
    /// The main agent's `turn.ended` record.
    ended: Option<Value>,
}

impl Meter {
    /// `cost_so_far` is the session's, if that is known.
    pub fn new(profile: Profile, state: &Path, session_id: &str, cost_so_far: Option<i64>) -> Self {
        let kimi_logs =
            (profile == Profile::Kimi).then(|| KimiLogs::new(state.join("sessions"), session_id.to_owned()));
        Self { profile, used: Usage::default(), cost: (cost_so_far, cost_so_far), kimi_logs }
    }

    pub fn begin_turn(&mut self) {
        (self.used, self.cost.0) = (Usage::default(), self.cost.1);
        self.kimi_logs.iter_mut().for_each(|kimi_logs| kimi_logs.ended = None);
    }

    /// Takes in a `usage_update`.
    pub fn on_update(&mut self, update: &Value) {
        let cost = &update["cost"];
        if let Some(dollars) = cost["amount"].as_f64().filter(|_| cost["currency"] == "USD") {
            self.cost.1 = Some((dollars * 1e6).round() as i64);
        }
        // Gemini sends one for each model call, with its size. Until the turn's end says which sort of tokens they
        // were, they count as the cheapest.
        if self.profile == Profile::Gemini {
            self.used.add(0, update["used"].as_i64().unwrap_or(0), 0);
        }
    }

    /// Takes in the `usage` of the prompt's reply.
    pub fn on_reply(&mut self, usage: &Value) {
        let [total, cached, output] =
            ["totalTokens", "cachedReadTokens", "outputTokens"].map(|kind| usage[kind].as_i64().unwrap_or(0));
        if total > 0 && self.kimi_logs.is_none() {
            self.used = Usage::default();
            self.used.add(total.saturating_sub(cached).saturating_sub(output), cached, output);
        }
    }

    pub fn used(&mut self) -> Usage {
        if let Some(kimi_logs) = &mut self.kimi_logs {
            kimi_logs.read(&mut self.used);
        }
        // An agent that has no price for its model says zero.
        let microdollars =
            self.cost.0.zip(self.cost.1).filter(|(_, now)| *now > 0).map(|(then, now)| (now - then).max(0));
        Usage { microdollars, ..self.used }
    }

    /// The session's cost so far, for the next process to start from.
    pub fn cost_so_far(&self) -> Option<i64> {
        self.cost.1
    }

    /// Whether Kimi keeps a file here, and has yet to write the turn's end into it.
    pub fn awaits_verdict(&self) -> bool {
        self.kimi_logs
            .as_ref()
            .is_some_and(|kimi_logs| kimi_logs.ended.is_none() && !kimi_logs.offsets.is_empty())
    }

    /// The HTTP status and the words of a failure that Kimi passed off as a normal end.
    pub fn hidden_failure(&self) -> Option<(Option<i64>, &str)> {
        let error =
            &self.kimi_logs.as_ref()?.ended.as_ref().filter(|ended| ended["reason"] == "failed")?["error"];
        let words = error["message"].as_str().unwrap_or("Kimi gave no reason");
        Some((error["details"]["statusCode"].as_i64(), words))
    }
}

impl KimiLogs {
    /// What the files hold already is passed over.
    fn new(sessions: PathBuf, session_id: String) -> Self {
        let logs = Self { sessions, session_id, offsets: HashMap::new(), ended: None };
        let ends = logs.files().filter_map(|path| Some((path.clone(), fs::metadata(path).ok()?.len())));
        Self { offsets: ends.collect(), ..logs }
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let sessions = file::entries(&self.sessions).map(|workdir| workdir.path().join(&self.session_id));
        let agents = sessions.flat_map(|session| file::entries(&session.join("agents")));
        agents.map(|agent| agent.path().join("wire.jsonl"))
    }

    fn read(&mut self, used: &mut Usage) {
        for path in self.files().collect::<Vec<PathBuf>>() {
            let (offset, mut bytes) = (self.offsets.entry(path.clone()).or_default(), Vec::new());
            let Ok(mut file) = File::open(&path) else { continue };
            file.seek(SeekFrom::Start(*offset)).and_then(|_| file.read_to_end(&mut bytes)).ok();
            for line in bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
                *offset += line.len() as u64;
                let record: Value = serde_json::from_slice(line).unwrap_or_default();
                let count = |kind: &str| record["usage"][kind].as_i64().unwrap_or(0);
                if record["type"] == "usage.record" {
                    let input = count("inputOther").saturating_add(count("inputCacheCreation"));
                    used.add(input, count("inputCacheRead"), count("output"));
                } else if record["type"] == "turn.ended" && record["agentId"] == "main" {
                    self.ended = Some(record);
                }
            }
        }
    }
}
