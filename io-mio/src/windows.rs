//! How news from other threads reaches the loop on Windows, where mio polls only sockets and pipes.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::os::windows::io::{AsRawHandle, AsRawSocket, HandleOrNull, OwnedHandle};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Wake, Waker};
use std::{io, ptr};

use windows_sys::Win32::Foundation::{
    HANDLE, HANDLE_FLAG_INHERIT, INVALID_HANDLE_VALUE, SetHandleInformation,
};
use windows_sys::Win32::System::Threading::{
    INFINITE, RegisterWaitForSingleObject, UnregisterWaitEx, WT_EXECUTEINWAITTHREAD,
};

/// Counts how often something has happened, and wakes the loop for it.
#[derive(Debug)]
pub(crate) struct Notice {
    count: AtomicUsize,
    waker: Waker,
}

impl Notice {
    pub(crate) fn new(waker: &Waker) -> Arc<Self> {
        Arc::new(Self { count: AtomicUsize::new(0), waker: waker.clone() })
    }

    pub(crate) fn post(&self) {
        self.count.fetch_add(1, SeqCst);
        self.waker.wake_by_ref();
    }

    #[cfg(feature = "bridge")]
    pub(crate) fn is_posted(&self) -> bool {
        self.count.load(SeqCst) > 0
    }

    pub(crate) fn take(&self) -> usize {
        self.count.swap(0, SeqCst)
    }
}

impl Wake for Notice {
    fn wake(self: Arc<Self>) {
        self.post();
    }
}

/// Has the system's thread pool call a waker when a process ends or an event is set.
#[derive(Debug)]
pub(crate) struct Watch {
    registration: HANDLE,
    _object: OwnedHandle,
    /// The system has its address.
    _waker: Arc<Waker>,
}

// SAFETY: any thread may end a registration, and that is all that is done with it.
unsafe impl Send for Watch {}
// SAFETY: a shared reference gives access to nothing.
unsafe impl Sync for Watch {}

impl Watch {
    /// For an object that stays signalled.
    #[cfg(feature = "bridge")]
    pub(crate) fn once(object: OwnedHandle, waker: Waker) -> io::Result<Self> {
        Self::new(object, waker, windows_sys::Win32::System::Threading::WT_EXECUTEONLYONCE)
    }

    /// For an event that resets itself.
    pub(crate) fn always(object: OwnedHandle, waker: Waker) -> io::Result<Self> {
        Self::new(object, waker, 0)
    }

    fn new(object: OwnedHandle, waker: Waker, flags: u32) -> io::Result<Self> {
        unsafe extern "system" fn call(waker: *mut c_void, _: bool) {
            // SAFETY: the waker lives until `drop` has waited for the last of these calls.
            unsafe { &*waker.cast::<Waker>() }.wake_by_ref();
        }
        let (waker, mut registration) = (Arc::new(waker), ptr::null_mut());
        let (handle, context) = (object.as_raw_handle(), Arc::as_ptr(&waker).cast());
        let flags = flags | WT_EXECUTEINWAITTHREAD;
        // SAFETY: the handle and the context outlive the registration.
        check(unsafe {
            RegisterWaitForSingleObject(
                &mut registration,
                handle,
                Some(call),
                context,
                INFINITE,
                flags,
            )
        })?;
        Ok(Self { registration, _object: object, _waker: waker })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // SAFETY: it is registered. This value has the call wait for a waker that is being called.
        unsafe { UnregisterWaitEx(self.registration, INVALID_HANDLE_VALUE) };
    }
}

/// An accepted socket may be inheritable though its listener is not, as it is under Wine. A child
/// would then hold a client's connection open.
pub(crate) fn keep_from_children(socket: &impl AsRawSocket) {
    // SAFETY: the socket is open, and the call takes no pointer.
    unsafe { SetHandleInformation(socket.as_raw_socket() as HANDLE, HANDLE_FLAG_INHERIT, 0) };
}

/// The outcome of a call that returns zero on failure.
pub(crate) fn check(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The outcome of a call that returns a handle, or null on failure.
///
/// # Safety
///
/// Nothing else may close the handle.
pub(crate) unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: the caller hands it over.
    unsafe { HandleOrNull::from_raw_handle(handle) }
        .try_into()
        .map_err(|_| io::Error::last_os_error())
}
