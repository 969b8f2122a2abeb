//! The simulator's scripts for the bridge and its children, with the fuzzer making the choices.

#![no_main]

use mcploop_tests::sim::{self, Source, generate};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sim::assert_sound(&generate::bridge_script(&mut Source::Bytes(bytes)), &"a bridge script");
});
