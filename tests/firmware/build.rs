//! Tells the linker where the board's memory is.

fn main() {
    let board = match std::env::var("CARGO_CFG_TARGET_ARCH").as_deref() {
        Ok("riscv32") => "virt",
        _ => "mps2",
    };
    let folder = format!("{}/src/board/{board}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed={folder}/memory.x");
    println!("cargo::rustc-link-search={folder}");
    if board == "virt" {
        // The `link.x` of cortex-m-rt includes it, and that of riscv-rt does not.
        println!("cargo::rustc-link-arg=-Tmemory.x");
    }
    println!("cargo::rustc-link-arg=-Tlink.x");
}
