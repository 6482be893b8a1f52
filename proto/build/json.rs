//! Writes the `impl ToJson` of each message, and the table of enums. Reading the descriptors at run time instead would
//! be half of a short command's work.

use heck::{ToSnakeCase, ToUpperCamelCase};
use prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
    field_descriptor_proto::{Label, Type},
};

pub fn code(files: &[FileDescriptorProto]) -> String {
    let messages: String = files.iter().flat_map(|file| &file.message_type).map(to_json).collect();
    let enums: String = files.iter().flat_map(|file| &file.enum_type).map(values).collect();
    format!("{messages} const ENUMS: &[(&str, &[(&str, i32)])] = &[{enums}];")
}

fn values(of: &EnumDescriptorProto) -> String {
    let values: Vec<(&str, i32)> = of.value.iter().map(|value| (value.name(), value.number())).collect();
    format!("({:?}, &{values:?}),\n", of.name())
}

fn to_json(message: &DescriptorProto) -> String {
    let entry = |field: &FieldDescriptorProto| format!("({:?}, {}),", field.name(), value(message, field));
    let (name, entries): (&str, String) = (message.name(), message.field.iter().map(entry).collect());
    format!(
        "#[allow(deprecated)] impl ToJson for v1::{name} {{ fn to_json(&self) -> Json {{ object(vec![{entries}]) }} }}\n"
    )
}

/// The expression for one field's JSON.
fn value(message: &DescriptorProto, field: &FieldDescriptorProto) -> String {
    let (name, kind) = (field.name(), field.type_name().rsplit('.').next().unwrap_or_default());
    let is_map = message.nested_type.iter().any(|entry| entry.name() == kind);
    let of_it = match field.r#type() {
        // No message that is shown to anyone has either.
        scalar if scalar == Type::Bytes || is_map => return "Json::Null".to_owned(),
        Type::Enum if field.label() == Label::Repeated => {
            format!("it.iter().map(|it| word_for({kind:?}, *it)).collect()")
        }
        Type::Enum if field.proto3_optional() => {
            format!("it.map_or(Json::Null, |it| word_for({kind:?}, it))")
        }
        Type::Enum => format!("word_for({kind:?}, *it)"),
        _ => "it.to_json()".to_owned(),
    };
    match field.oneof_index.filter(|_| !field.proto3_optional()) {
        None => format!("{{ let it = &self.r#{name}; {of_it} }}"),
        Some(index) => {
            let oneof = message.oneof_decl[index as usize].name();
            let [choice, variant] = [oneof, name].map(str::to_upper_camel_case);
            let case = format!("v1::{}::{choice}::{variant}(it)", message.name().to_snake_case());
            format!("if let Some({case}) = &self.r#{oneof} {{ {of_it} }} else {{ Json::Null }}")
        }
    }
}
