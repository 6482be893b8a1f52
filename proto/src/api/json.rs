//! The JSON form of API messages: snake_case keys, enums as lower-case words, integers as numbers,
//! and every field present, as `null` if it is unset.

use prost_types::Timestamp;
use serde_json::{Value as Json, json};

use crate::{Code, Error, Result, v1};

/// Every API message has it, from the build script.
pub trait ToJson {
    fn to_json(&self) -> Json;
}

include!(concat!(env!("OUT_DIR"), "/json.rs"));

macro_rules! as_they_are {
    ($($scalar:ty),*) => {$(
        impl ToJson for $scalar {
            fn to_json(&self) -> Json {
                json!(self)
            }
        }
    )*};
}
as_they_are!(bool, i32, i64, u32, u64, f32, f64, String);

impl ToJson for Timestamp {
    fn to_json(&self) -> Json {
        self.to_string().into()
    }
}

impl<T: ToJson> ToJson for Option<T> {
    fn to_json(&self) -> Json {
        self.as_ref().map_or(Json::Null, T::to_json)
    }
}

impl<T: ToJson> ToJson for Vec<T> {
    fn to_json(&self) -> Json {
        self.iter().map(T::to_json).collect()
    }
}

pub fn error_to_json(error: &Error) -> Json {
    let mut fields = json!({
        "code": error.code.to_string(),
        "message": error.message,
        "next_step": error.next_step,
        "retryable": error.retryable(),
    });
    for (name, number) in &error.numbers {
        fields[name] = json!(number);
    }
    json!({ "error": fields })
}

/// The word for an enum value: `in_progress` for `WorkStatus` and `WORK_STATUS_IN_PROGRESS`.
pub fn word(enum_name: &str, value_name: &str) -> String {
    let prefix_words = enum_name.matches(char::is_uppercase).count();
    value_name.splitn(prefix_words + 1, '_').last().unwrap_or_default().to_lowercase()
}

/// A clap parser for [`number`].
pub fn words_of(enum_name: &'static str) -> impl Fn(&str) -> Result<i32, String> + Clone {
    move |text| number(enum_name, text)
}

/// The number of the API enum's value that `text` stands for, in any letter case and with `-` for `_`.
pub fn number(enum_name: &str, text: &str) -> Result<i32, String> {
    let (words, numbers): (Vec<String>, Vec<i32>) =
        values(enum_name).skip(1).map(|(name, number)| (word(enum_name, name), *number)).unzip();
    let wanted = text.trim().to_lowercase().replace('-', "_");
    let place = words.iter().position(|word| *word == wanted);
    place.map(|place| numbers[place]).ok_or_else(|| format!("{text:?} is not one of {}", words.join(", ")))
}

/// The same for a tool's `argument`, which is zero if it is empty.
pub fn argument(argument: &str, enum_name: &str, text: &str) -> Result<i32> {
    if text.is_empty() {
        return Ok(0);
    }
    number(enum_name, text)
        .map_err(|cause| Code::InvalidArgument.because(format!("{argument}: {cause}"), "Use one of those."))
}

/// The word for a value of one of the API's enums, as in `word!(WorkStatus, work.status())`.
#[macro_export]
macro_rules! word {
    ($enum:ident, $value:expr) => {
        $crate::json::word(stringify!($enum), $crate::v1::$enum::as_str_name(&$value))
    };
}

fn object(fields: Vec<(&str, Json)>) -> Json {
    fields.into_iter().collect()
}

/// `null` for a number that only a later release knows.
fn word_for(enum_name: &str, number: i32) -> Json {
    json!(values(enum_name).find(|value| value.1 == number).map(|(name, _)| word(enum_name, name)))
}

fn values(enum_name: &str) -> impl Iterator<Item = &'static (&'static str, i32)> {
    ENUMS.iter().find(|(name, _)| *name == enum_name).into_iter().flat_map(|(_, values)| *values)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::{Work, WorkStatus};

    #[test]
    fn scripts_get_words_numbers_and_every_key() {
        let work = Work { status: WorkStatus::InProgress.into(), version: 3, ..Work::default() }.to_json();
        assert_eq!(work["status"], "in_progress");
        assert_eq!(work["version"], 3);
        assert_eq!(work.get("owner"), Some(&Json::Null));
        assert_eq!(work["artifact_refs"], json!([]));
    }

    #[test]
    fn a_time_is_rfc_3339_and_an_enum_value_from_a_later_release_is_null() {
        assert_eq!(Timestamp { seconds: 86_400, nanos: 5_000_000 }.to_json(), "1970-01-02T00:00:00.005Z");
        assert_eq!(Work { status: 999, ..Work::default() }.to_json().get("status"), Some(&Json::Null));
    }

    #[test]
    fn an_optional_enum_is_a_word_or_null() {
        let stage = |stage| Work { stage, ..Work::default() }.to_json()["stage"].clone();
        assert_eq!([Some(v1::Stage::Judging.into()), None].map(stage), [json!("judging"), Json::Null]);
    }

    #[test]
    fn each_case_of_a_oneof_has_a_key_and_a_list_of_enums_has_words() {
        let heartbeat = v1::link_request::Frame::Heartbeat(Default::default());
        let frame = v1::LinkRequest { frame: Some(heartbeat) }.to_json();
        assert!(frame["heartbeat"].is_object() && frame.get("hello") == Some(&Json::Null), "{frame}");
        let list = v1::ListWorksRequest { statuses: vec![WorkStatus::Done.into()], ..Default::default() };
        assert_eq!(list.to_json()["statuses"], json!(["done"]));
    }
}
