//! Makes a release build smaller, where the linker and the C library can.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

const LINKER_FLAGS: [&str; 2] = [
    // Functions with the same code are kept once. LLD can, and GNU ld cannot.
    "-Wl,--icf=all",
    // Relocations, which every start reads, take a bit each and not 24 bytes. It needs glibc 2.36.
    "-Wl,-z,pack-relative-relocs",
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    let target = variable("TARGET");
    // Windows gives the main thread 1 MiB, where Unix gives 8, and the parsers recurse.
    if target.contains("windows") {
        let flag = if target.ends_with("msvc") { "/STACK:" } else { "-Wl,--stack," };
        println!("cargo::rustc-link-arg-bins={flag}{}", 8 << 20);
    }
    // Only a program for this machine can be tried, and a linker of the user's may aim at another.
    let is_native = target == variable("HOST") && variable("RUSTC_LINKER").is_empty();
    if variable("PROFILE") != "release" || !is_native || !target.contains("linux") {
        return;
    }
    for flag in LINKER_FLAGS {
        if links_and_runs(flag) == Some(true) {
            println!("cargo::rustc-link-arg-bins={flag}");
        }
    }
}

/// Tries `flag` on an empty program, which is linked as the command will be.
fn links_and_runs(flag: &str) -> Option<bool> {
    let folder = PathBuf::from(env::var_os("OUT_DIR")?);
    let (source, program) = (folder.join("probe.rs"), folder.join("probe"));
    std::fs::write(&source, "fn main() {}").ok()?;
    let mut rustc = Command::new(env::var_os("RUSTC")?);
    rustc.arg(&source).arg("-o").arg(&program).arg(format!("-Clink-arg={flag}"));
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    rustc.args(flags.split('\x1f').filter(|flag| !flag.is_empty()));
    let succeeds =
        |command: &mut Command| Some(command.stdout(Stdio::null()).status().ok()?.success());
    Some(succeeds(&mut rustc)? && succeeds(&mut Command::new(program))?)
}
