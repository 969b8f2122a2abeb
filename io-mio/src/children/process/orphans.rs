//! Processes that became this one's children without being started by it.

use std::mem::MaybeUninit;

use rustix::process::{Pid, WaitOptions, waitpid};

/// Reaps each child that has ended, up to the first that `is_awaited` by its owner. False if there
/// was such a one: the system shows no other until that is gone.
pub(crate) fn reap(is_awaited: impl Fn(u32) -> bool) -> bool {
    while let Some(pid) = peek_at_zombie() {
        if is_awaited(pid.as_raw_pid() as u32) {
            return false;
        }
        // This fails only if another thread has just reaped it.
        let _ = waitpid(Some(pid), WaitOptions::NOHANG);
    }
    true
}

/// The status that `rustix` returns does not say whose it is.
#[allow(unsafe_code)]
fn peek_at_zombie() -> Option<Pid> {
    let mut status = MaybeUninit::<libc::siginfo_t>::zeroed();
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: zeros are a valid `siginfo_t`, whose process id stays 0 unless a child has ended.
    Pid::from_raw(unsafe {
        libc::waitid(libc::P_ALL, 0, status.as_mut_ptr(), options);
        status.assume_init().si_pid()
    })
}
