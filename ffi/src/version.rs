//! Which mcploop this is.

/// The version of this header, in three parts.
pub const MCPLOOP_VERSION_MAJOR: u32 = 0;
/// See `MCPLOOP_VERSION_MAJOR`.
pub const MCPLOOP_VERSION_MINOR: u32 = 1;
/// See `MCPLOOP_VERSION_MAJOR`.
pub const MCPLOOP_VERSION_PATCH: u32 = 0;
/// The version as one number, which `#if` can compare: 1.2.3 is 1002003.
pub const MCPLOOP_VERSION: u32 =
    MCPLOOP_VERSION_MAJOR * 1_000_000 + MCPLOOP_VERSION_MINOR * 1000 + MCPLOOP_VERSION_PATCH;

/// The `MCPLOOP_VERSION` of the library that is running.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_version() -> u32 {
    MCPLOOP_VERSION
}

#[cfg(test)]
mod tests {
    use super::*;

    // cbindgen can copy only a literal.
    #[test]
    fn the_macros_are_the_crates_version() {
        let macros =
            format!("{MCPLOOP_VERSION_MAJOR}.{MCPLOOP_VERSION_MINOR}.{MCPLOOP_VERSION_PATCH}");
        assert_eq!(macros, env!("CARGO_PKG_VERSION"));
    }
}
