//! `mcploop serve` with real processes. On Unix they are counted through `/proc`, which needs Linux.

#![cfg(any(target_os = "linux", windows))]

mod child;
mod endings;
mod folder;
mod gateway;
#[cfg(unix)]
mod processes;
mod reload;
mod seeing;
mod start_up;
mod support;
#[cfg(unix)]
mod system;
mod traffic;
#[cfg(windows)]
mod windows;
