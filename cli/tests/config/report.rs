//! What `bin/report` is on Unix: this test binary under that name, which then never gets to `main`.

use std::path::Path;
use std::{env, fs, io, process};

/// Gives its folder.
pub fn install() -> String {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("report");
    fs::create_dir_all(&folder).unwrap();
    fs::copy(env::current_exe().unwrap(), folder.join("report.exe")).unwrap();
    // This one is only looked for.
    fs::write(folder.join("true.exe"), "").unwrap();
    dunce::canonicalize(folder).unwrap().to_str().unwrap().replace('\\', "/")
}

#[used]
#[allow(unsafe_code)]
#[unsafe(link_section = ".CRT$XCU")]
static BEFORE_MAIN: extern "C" fn() = report_if_so_named;

extern "C" fn report_if_so_named() {
    if !env::current_exe().unwrap().ends_with("report.exe") {
        return;
    }
    let reports = Path::new(&env::var_os("USERPROFILE").unwrap()).join("reports");
    let draft = reports.join(format!(".{}", process::id()));
    fs::create_dir(&draft).unwrap();
    // The first stands for the shell.
    let args: String = [String::new()].into_iter().chain(env::args()).map(|it| it + "\0").collect();
    let systems = ["=", "System", "USERPROFILE", "WINE"];
    let named = env::vars().filter(|(name, _)| !systems.iter().any(|it| name.starts_with(it)));
    let variables: String = named.map(|(name, value)| format!("{name}={value}\0")).collect();
    let cwd = env::current_dir().unwrap().display().to_string();
    for (name, text) in [("args", args), ("env", variables), ("cwd", cwd)] {
        fs::write(draft.join(name), text).unwrap();
    }
    // Of a server that is started twice, the first report counts.
    let _ = fs::rename(draft, reports.join(env::args().nth(1).unwrap()));
    io::copy(&mut io::stdin(), &mut io::sink()).unwrap();
    process::exit(0);
}
