//! Compiles the protobuf files with protox, so that building needs no `protoc`.

mod build {
    pub mod json;
    pub mod rpc;
}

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

    let mut ours = compiler.file_descriptor_set().file;
    ours.retain(|file| file.package() == "harness.v1");
    fs::write(out.join("rpcs.rs"), build::rpc::code(&ours))?;
    fs::write(out.join("json.rs"), build::json::code(&ours))?;

    let mut config = prost_build::Config::new();
    config.enable_type_names();
    tonic_prost_build::configure()
        .build_transport(false)
        .boxed(".harness.v1.LinkResponse.frame.session")
        .boxed(".harness.v1.LinkResponse.frame.repository")
        .compile_fds_with_config(compiler.file_descriptor_set(), config)?;
    Ok(())
}
