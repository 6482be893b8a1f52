//! What a tool is: a struct of arguments, whose comments are what the model reads, and a call.

use futures::future::LocalBoxFuture;
use harness_proto::{Code, Result, Rpc, json::ToJson, text::clip, v1};
use rmcp::model::{self, ToolAnnotations};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Role, managed};
use crate::context::Context;

pub trait Tool: DeserializeOwned + JsonSchema + 'static {
    const NAME: &'static str;
    const AUDIENCE: Audience = Audience::Members;
    const EFFECT: Effect = Effect::Changes;

    /// Narrows the schema of its arguments to what `role` can use.
    fn narrow_schema(_properties: &mut Value, _role: Role) {}

    async fn call(self, call: Call) -> Result<Value>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// Whoever could use a ticket.
    Newcomers,
    /// Whoever may have. Clients keep the first list that they get, so these are listed from the start.
    Joined,
    Members,
    /// People and managed agents, who see beyond their own Team.
    Insiders,
    Hosts,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Reads,
    Changes,
    /// A repeat would make a second one, so it takes an idempotency key.
    Creates,
}

/// Who calls, and about which Team.
pub struct Call {
    pub context: Context,
    pub scope: Option<v1::Scope>,
    pub named_team: Option<String>,
}

impl Call {
    pub async fn send<R: Rpc>(&self, request: R) -> Result<R::Response> {
        self.context.call(request).await
    }

    pub async fn read<R: Rpc>(&self, request: R) -> Result<R::Response> {
        self.context.read(request).await
    }

    pub fn scope_and_key(&self) -> (Option<v1::Scope>, String) {
        (self.scope.clone(), self.context.key())
    }
}

pub struct Entry {
    pub name: &'static str,
    pub audience: Audience,
    effect: Effect,
    schema: fn(Role) -> Value,
    pub run: fn(Value, Call) -> LocalBoxFuture<'static, Result<Value>>,
}

pub fn entry<T: Tool>() -> Entry {
    Entry {
        name: T::NAME,
        audience: T::AUDIENCE,
        effect: T::EFFECT,
        schema: |role| {
            let mut schema =
                SchemaSettings::draft07().into_generator().into_root_schema_for::<T>().to_value();
            if schema["properties"].is_null() {
                schema["properties"] = json!({});
            }
            T::narrow_schema(&mut schema["properties"], role);
            schema
        },
        run: |arguments, call| {
            Box::pin(async {
                let tool: T = serde_path_to_error::deserialize(arguments).map_err(|error| {
                    let fault = error.to_string();
                    let cause = format!("the arguments of {} are not valid: {}", T::NAME, clip(&fault, 800));
                    Code::InvalidArgument.because(cause, "See its input schema.")
                })?;
                tool.call(call).await
            })
        },
    }
}

impl Entry {
    /// `None` if `role` has no use for it.
    pub fn define(&self, role: Role) -> Option<model::Tool> {
        let listing = managed::listing(self.name, role);
        let is_listed = match self.audience {
            _ if role.managed => listing.is_some(),
            Audience::Newcomers | Audience::Joined | Audience::Members => true,
            Audience::Insiders => role.person,
            Audience::Hosts => role.host,
        };
        let mut schema = is_listed.then(|| (self.schema)(role))?;
        let in_a_team = self.audience != Audience::Newcomers;
        let takes_token = in_a_team && self.audience != Audience::Insiders;
        let takes_team = in_a_team && role.person && self.audience != Audience::Joined;
        let common = [
            (self.effect == Effect::Creates, "idempotency_key", "Makes a repeat return the first result."),
            (takes_token, "member_token", "From join_team, if you joined."),
            (takes_team, "team", "Its name, if you have several."),
        ];
        for (_, name, description) in common.into_iter().filter(|(applies, ..)| *applies) {
            if schema["properties"][name].is_null() {
                schema["properties"][name] = json!({"type": "string", "description": description});
            }
        }

        listing.inspect(|listing| listing.narrow(&mut schema, role));

        // Every word of this is paid for in each request, and not every model's API takes all of JSON Schema.
        let description = prose(&schema["description"]);
        for property in schema["properties"].as_object_mut()?.values_mut().filter_map(Value::as_object_mut) {
            property.retain(|key, _| !["default", "format", "minimum"].contains(&&**key));
            property.entry("type").and_modify(|kind| *kind = kind.get(0).unwrap_or(kind).clone());
            property.entry("description").and_modify(|words| *words = prose(words).into());
        }
        let mut schema = schema.as_object()?.clone();
        schema.retain(|key, _| ["type", "properties", "required"].contains(&&**key));
        let tool = model::Tool::new(self.name, description, schema);
        let is_read_only = self.effect == Effect::Reads;
        Some(if is_read_only { tool.annotate(ToolAnnotations::new().read_only(true)) } else { tool })
    }
}

fn prose(comment: &Value) -> String {
    comment.as_str().unwrap_or_default().replace('\n', " ")
}

/// Removes the other fields of a JSON object.
pub fn retain(object: &mut Value, keep: impl Fn(&str) -> bool) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|key, _| keep(key));
    }
}

/// The object as `--json` prints it.
pub fn to_object<M: ToJson + Default>(object: Option<M>) -> Result<Value> {
    Ok(object.unwrap_or_default().to_json())
}

/// `text` as one of `actions`, in any letter case and with `-` for `_`.
pub fn action(text: &str, actions: &[&'static str]) -> Result<&'static str> {
    let wanted = text.trim().to_lowercase().replace('-', "_");
    actions.iter().copied().find(|action| *action == wanted).ok_or_else(|| {
        let cause = format!("{:?} is not one of {}", clip(text, 80), actions.join(", "));
        Code::InvalidArgument.because(cause, "Use one of those.")
    })
}
