//! Writes the `impl Rpc` of each call that has one reply.

use prost_types::FileDescriptorProto;

pub fn code(files: &[FileDescriptorProto]) -> String {
    let mut code = String::new();
    for service in files.iter().flat_map(|file| &file.service) {
        for method in service.method.iter().filter(|method| !method.server_streaming()) {
            let mut messages = files.iter().flat_map(|file| &file.message_type);
            let request = messages.find(|message| message.name() == format!("{}Request", method.name()));
            let fields: Vec<&str> =
                request.iter().flat_map(|it| &it.field).map(|field| field.name()).collect();
            code += &rpc(service.name(), method.name(), &fields);
        }
    }
    code
}

/// The `impl Rpc` for a method whose request has these fields.
fn rpc(service: &str, name: &str, fields: &[&str]) -> String {
    let given = |field: &str, code: &'static str| if fields.contains(&field) { code } else { "" };
    let is_on_a_work = fields.contains(&"command");
    let (scope, key) = (
        given("scope", "scope: self.scope.take(),"),
        given("idempotency_key", "idempotency_key: self.idempotency_key.clone(),"),
    );
    let command = match is_on_a_work {
        true => "self.command.take().unwrap_or_default()".to_owned(),
        false => format!("v1::WorkCommand {{ {scope} {key} ..Default::default() }}"),
    };
    let payload = match given("wait_ms", "wait_ms: 0,").to_owned() + given("worktree", "worktree: None,") {
        left_out if left_out.is_empty() => "self".to_owned(),
        left_out => format!("Self {{ {left_out} ..Clone::clone(self) }}"),
    };
    format!(
        r#"impl Rpc for v1::{name}Request {{
            type Response = v1::{name}Response;
            const PATH: &'static str = "/harness.v1.{service}/{name}";
            const IS_ON_A_WORK: bool = {is_on_a_work};
            fn take_command(&mut self) -> v1::WorkCommand {{ {command} }}
            fn payload(&self) -> Vec<u8> {{ {payload}.encode_to_vec() }}
        }}"#
    )
}
