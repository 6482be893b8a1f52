//! Compiles the protobuf files with protox, so that building needs no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=harness");
    let mut files: Vec<PathBuf> =
        fs::read_dir("harness/v1")?.map(|entry| entry.map(|entry| entry.path())).collect::<Result<_, _>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "proto"));
    files.sort();

    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_imports(true).include_source_info(true).open_files(files)?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    fs::write(out.join("shapes.bin"), compiler.include_source_info(false).encode_file_descriptor_set())?;
    compiler.include_source_info(true);

    let (descriptors, mut rpcs) = (compiler.file_descriptor_set(), String::new());
    for service in descriptors.file.iter().flat_map(|file| &file.service) {
        for method in service.method.iter().filter(|method| !method.server_streaming()) {
            let mut messages = descriptors.file.iter().flat_map(|file| &file.message_type);
            let request = messages.find(|message| message.name() == format!("{}Request", method.name()));
            let fields: Vec<&str> =
                request.iter().flat_map(|it| &it.field).map(|field| field.name()).collect();
            rpcs += &rpc(service.name(), method.name(), &fields);
        }
    }
    fs::write(out.join("rpcs.rs"), rpcs)?;

    let mut config = prost_build::Config::new();
    config.enable_type_names();
    tonic_prost_build::configure()
        .build_transport(false)
        .boxed(".harness.v1.LinkResponse.frame.session")
        .boxed(".harness.v1.LinkResponse.frame.repository")
        .compile_fds_with_config(compiler.file_descriptor_set(), config)?;
    Ok(())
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
