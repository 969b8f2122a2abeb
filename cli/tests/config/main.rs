//! `mcploop serve --config`, seen from the servers that it starts. On Unix this needs Linux's `/proc`.

#![cfg(any(target_os = "linux", windows))]

mod any_name;
mod clients;
mod environment;
mod other_formats;
mod principals;
mod refusals;
mod remote;
mod repeated_flags;
#[cfg(windows)]
mod report;
mod restrictions;
mod settings;
mod support;
mod tools;
mod variables;
