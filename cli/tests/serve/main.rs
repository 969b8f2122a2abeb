//! `mcploop serve` with real processes. They are counted through `/proc`, so this needs Linux.

#![cfg(target_os = "linux")]

mod child;
mod folder;
mod gateway;
mod processes;
mod reload;
mod seeing;
mod start_up;
mod support;
mod system;
mod traffic;
