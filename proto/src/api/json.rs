//! The JSON form of API messages: snake_case keys, enums as lower-case words, integers as numbers,
//! and every field present, as `null` if it is unset.

use std::sync::LazyLock;

use prost::{Message, Name};
use prost_reflect::{DescriptorError, DescriptorPool, DynamicMessage, Kind, ReflectMessage, Value};
use serde_json::{Value as Json, json};

use crate::{Code, Error, Result};

/// The descriptors without their comments, which every short command would pay to decode.
const SHAPES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shapes.bin"));

pub fn descriptors() -> Result<&'static DescriptorPool> {
    static POOL: LazyLock<Result<DescriptorPool, DescriptorError>> =
        LazyLock::new(|| DescriptorPool::decode(SHAPES));
    POOL.as_ref().map_err(Error::internal)
}

pub fn to_json<M: Message + Name>(message: &M) -> Result<Json> {
    let descriptor = descriptors()?.get_message_by_name(&M::full_name());
    let mut dynamic = DynamicMessage::new(descriptor.ok_or_else(|| Error::internal("no such message type"))?);
    dynamic.transcode_from(message).map_err(Error::internal)?;
    Ok(object(&dynamic))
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
    let all = descriptors().ok().and_then(|pool| pool.get_enum_by_name(&format!("harness.v1.{enum_name}")));
    let values = all.iter().flat_map(|all| all.values()).skip(1);
    let (words, numbers): (Vec<String>, Vec<i32>) =
        values.map(|value| (word(enum_name, value.name()), value.number())).unzip();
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

fn object(message: &DynamicMessage) -> Json {
    let descriptor = message.descriptor();
    if descriptor.full_name() == "google.protobuf.Timestamp" {
        return serde_json::to_value(message).unwrap_or_default();
    }
    let fields = descriptor.fields().map(|field| {
        let unset = field.supports_presence() && !message.has_field(&field);
        let json = if unset { Json::Null } else { value(&field.kind(), &message.get_field(&field)) };
        (field.name().to_owned(), json)
    });
    Json::Object(fields.collect())
}

fn value(kind: &Kind, field: &Value) -> Json {
    match field {
        Value::Bool(flag) => json!(flag),
        Value::I32(number) => json!(number),
        Value::I64(number) => json!(number),
        Value::U32(number) => json!(number),
        Value::U64(number) => json!(number),
        Value::F32(number) => json!(number),
        Value::F64(number) => json!(number),
        Value::String(text) => json!(text),
        Value::Message(message) => object(message),
        Value::List(items) => items.iter().map(|item| value(kind, item)).collect(),
        Value::EnumNumber(number) => {
            json!(kind.as_enum().and_then(|all| Some(word(all.name(), all.get_value(*number)?.name()))))
        }
        // No message that is shown to anyone has either.
        Value::Bytes(_) | Value::Map(_) => Json::Null,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::{Work, WorkStatus};

    #[test]
    fn scripts_get_words_numbers_and_every_key() {
        let work =
            to_json(&Work { status: WorkStatus::InProgress.into(), version: 3, ..Work::default() }).unwrap();
        assert_eq!(work["status"], "in_progress");
        assert_eq!(work["version"], 3);
        assert_eq!(work.get("owner"), Some(&Json::Null));
        assert_eq!(work["artifact_refs"], json!([]));
    }
}
