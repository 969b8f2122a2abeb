//! What stands in for signals, and the table of processes.

#![allow(unsafe_code)]

use std::env;
use std::os::windows::io::{AsRawHandle, HandleOrInvalid, HandleOrNull, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;

use windows_sys::Win32::Foundation::{FILETIME, WAIT_TIMEOUT};
use windows_sys::Win32::System::Console::{
    AttachConsole, CTRL_C_EVENT, GenerateConsoleCtrlEvent, SetConsoleCtrlHandler,
};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW, TH32CS_SNAPPROCESS,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, DETACHED_PROCESS, GetCurrentThread, GetThreadTimes, OpenProcess,
    PROCESS_SYNCHRONIZE, PROCESS_TERMINATE, TerminateProcess, WaitForSingleObject,
};

/// Starts a process that [`signal`] can reach. Ctrl-C goes to a whole console, so it gets its own.
pub fn spawn(command: &mut Command) -> Child {
    command.creation_flags(CREATE_NO_WINDOW).spawn().expect("start the process")
}

/// Does what a user would in place of that signal: `INT` and `TERM` are Ctrl-C.
pub fn signal(pid: u32, name: &str) {
    match name {
        "HUP" => mcploop_mio::request_reload(pid).expect("ask for a reload"),
        "INT" | "TERM" => press_ctrl_c(pid),
        "KILL" => {
            let process = open(pid).expect("the process");
            // SAFETY: the handle is open.
            assert_ne!(unsafe { TerminateProcess(process.as_raw_handle(), 1) }, 0);
        }
        _ => panic!("Windows has nothing like SIG{name}"),
    }
}

/// Only a process on the same console can, and a test's own console is in use. So this program is
/// started once more, and does it before `main`.
fn press_ctrl_c(pid: u32) {
    let mut presser = Command::new(env::current_exe().expect("this program"));
    presser.env(CTRL_C_FOR, pid.to_string()).creation_flags(DETACHED_PROCESS);
    assert!(presser.output().expect("start this program").status.success());
}

const CTRL_C_FOR: &str = "TEST_PRESSES_CTRL_C_FOR";

#[used]
#[unsafe(link_section = ".CRT$XCU")]
static BEFORE_MAIN: extern "C" fn() = press_ctrl_c_if_asked;

extern "C" fn press_ctrl_c_if_asked() {
    let Some(pid) = env::var(CTRL_C_FOR).ok().and_then(|pid| pid.parse().ok()) else { return };
    // SAFETY: no call takes a pointer. The second has this process ignore the Ctrl-C.
    let is_sent = unsafe {
        AttachConsole(pid) != 0
            && SetConsoleCtrlHandler(None, 1) != 0
            && GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0) != 0
    };
    std::process::exit(i32::from(!is_sent));
}

fn open(pid: u32) -> Option<OwnedHandle> {
    let rights = PROCESS_SYNCHRONIZE | PROCESS_TERMINATE;
    // SAFETY: the handle is a new one, or null.
    unsafe { HandleOrNull::from_raw_handle(OpenProcess(rights, 0, pid)) }.try_into().ok()
}

/// Whether it has yet to end.
pub fn exists(pid: u32) -> bool {
    // SAFETY: the handle is open.
    open(pid)
        .is_some_and(|it| unsafe { WaitForSingleObject(it.as_raw_handle(), 0) } == WAIT_TIMEOUT)
}

/// The copies of this program, and of cmd, that `pid` has started. Its console is a child too, and
/// a process of the system may name as its parent an earlier owner of that id.
pub fn children_of(pid: u32) -> Vec<u32> {
    let program = env::current_exe().expect("this program");
    let is_child = |it: &PROCESSENTRY32W| {
        let name = it.szExeFile.split(|&unit| unit == 0).next().unwrap_or_default();
        let name = String::from_utf16_lossy(name);
        it.th32ParentProcessID == pid && (program.ends_with(&name) || name == "cmd.exe")
    };
    table().into_iter().filter(is_child).map(|it| it.th32ProcessID).collect()
}

/// How many threads it has.
pub fn threads_of(pid: u32) -> u32 {
    table().iter().find(|it| it.th32ProcessID == pid).expect("the process").cntThreads
}

fn table() -> Vec<PROCESSENTRY32W> {
    let mut entry =
        PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
    let mut table = Vec::new();
    // SAFETY: the handle is a new one, and `entry` has its size.
    unsafe {
        let snapshot =
            HandleOrInvalid::from_raw_handle(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0));
        let snapshot = OwnedHandle::try_from(snapshot).expect("a snapshot");
        let mut is_filled = Process32FirstW(snapshot.as_raw_handle(), &mut entry);
        while is_filled != 0 {
            table.push(entry);
            is_filled = Process32NextW(snapshot.as_raw_handle(), &mut entry);
        }
    }
    table
}

/// The CPU time that this thread spends in `work`.
pub fn cpu_time_of(work: impl FnOnce()) -> Duration {
    let so_far = || {
        let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
        // SAFETY: each pointer is to a `FILETIME` of its own.
        unsafe { GetThreadTimes(GetCurrentThread(), &mut start, &mut end, &mut kernel, &mut user) };
        let ticks = |it: FILETIME| u64::from(it.dwHighDateTime) << 32 | u64::from(it.dwLowDateTime);
        Duration::from_nanos(100 * (ticks(kernel) + ticks(user)))
    };
    let before = so_far();
    work();
    so_far() - before
}
