//! The simulator's scripts for the gateway, with the fuzzer making the choices.

#![no_main]

use mcploop_tests::sim::gateway::generate::gateway_script;
use mcploop_tests::sim::{self, Source};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sim::assert_sound(&gateway_script(&mut Source::Bytes(bytes)), &"a gateway script");
});
