//! Compiles the Rust blocks of the manual's page on tokio.

#[cfg(doctest)]
#[doc = include_str!("../../docs/tokio.md")]
struct Page;
