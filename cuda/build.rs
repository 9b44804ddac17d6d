//! Builds the stand-in for NVIDIA's and AMD's libraries, which `warpsift run` carries inside itself.
//!
//! Cargo can neither build a library for embedding nor version its symbols, so this calls the
//! compiler and the linker itself.
#![allow(clippy::disallowed_methods)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=stand-in");
    println!("cargo::rerun-if-changed=src/wire.rs");
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return;
    }
    let out = PathBuf::from(variable("OUT_DIR"));
    write_exports(&out);
    let archive = out.join("libstand_in.a");
    run(Command::new(variable("RUSTC"))
        .args(["stand-in/lib.rs", "--edition=2024", "--crate-type=staticlib", "-Copt-level=s"])
        .args(["-Cpanic=abort", "-Ccodegen-units=1", "--target", &variable("TARGET"), "-o"])
        .arg(&archive));
    let versioned = [
        ("libcudart", "cuda*; __cuda*"),
        ("libcublas", "cublas[A-KM-Z]*; cublasLo*"),
        ("libcublasLt", "cublasLt*"),
    ];
    for ((library, symbols), version) in versioned.iter().flat_map(|it| [(it, 12), (it, 13)]) {
        let name = format!("{library}.so.{version}");
        link(&archive, &name, &format!("{name} {{ global: {symbols}; local: *; }};"));
    }
    link(&archive, "libamdhip64.so.6", "{ global: hip*; __hip*; local: *; };");
    link(&archive, "libnvidia-ml.so.1", "{ global: nvml*; local: *; };");
    let of_c = "read; __read_chk; pread; pread64; recv; fread; __fread_chk; write; pwrite; pwrite64; \
        send; fwrite; writev; pthread_sigmask; sigprocmask";
    let symbols = format!("{{ global: cu[A-Z]*; warpsift_forward; {of_c}; local: *; }};");
    link(&archive, "libcuda.so.1", &symbols);
}

fn variable(name: &str) -> String {
    env::var(name).expect("cargo sets it")
}

fn write_exports(out: &Path) {
    let names = fs::read_to_string("stand-in/functions.txt").expect("the list is in the package");
    let export = |(index, name)| format!("export!({index}, {name});\n");
    let mut exports: String = names.split_whitespace().enumerate().map(export).collect();
    let registers = |(_, name): &(usize, &str)| {
        ["__cudaRegister", "__hipRegister"].iter().any(|it| name.starts_with(it))
    };
    let registrations = names.split_whitespace().enumerate().filter(registers).map(|it| it.0);
    let constant = |(index, name)| format!("pub const {name}: u64 = {index};\n");
    let constants: String = names.split_whitespace().enumerate().map(constant).collect();
    exports +=
        &format!("#[allow(dead_code, non_upper_case_globals)] mod index {{ {constants} }}\n");
    exports += &format!("const REGISTRATIONS: &[u64] = &{:?};\n", Vec::from_iter(registrations));
    fs::write(out.join("exports.rs"), exports).expect("cargo's folder is writable");
}

fn link(archive: &Path, name: &str, symbols: &str) {
    let script = archive.with_file_name("symbols.map");
    fs::write(&script, symbols).expect("cargo's folder is writable");
    // Cargo's own linker, so that a wheel's libraries need no newer a glibc than its extension.
    run(Command::new(env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into()))
        .args(["-shared", "-s", "-Wl,--gc-sections", "-Wl,-u,cudaMalloc"])
        .arg(format!("-Wl,-soname,{name}"))
        .arg(format!("-Wl,--version-script={}", script.display()))
        .arg(archive)
        // Zig adds the unwinder only if asked. A missing symbol must fail here, not in a program.
        .args(["-lpthread", "-ldl", "-lgcc_s", "-Wl,-z,defs", "-o"])
        .arg(archive.with_file_name(name)));
}

fn run(command: &mut Command) {
    assert!(command.status().is_ok_and(|status| status.success()), "{command:?} failed");
}
