//! Saved sessions with a good checksum and any content. What is restored can be saved again.

#![no_main]

use mcploop_core::{Config, Endpoint, Time};
use sha2::{Digest, Sha256};

fn restore(saved: &[u8]) -> Option<(Endpoint, usize)> {
    let mut config = Config::default();
    config.mounts.push("/servers/git".into());
    config.limits.sessions = 64;
    let mut endpoint = Endpoint::new(config, [0; 32]);
    let restored = endpoint.restore_sessions(Time::ZERO, saved).ok()?;
    endpoint.check_invariants();
    Some((endpoint, restored.sessions))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let state = String::from_utf8_lossy(bytes);
    let sum: String = Sha256::digest(&*state).iter().map(|byte| format!("{byte:02x}")).collect();
    let saved =
        format!(r#"{{"format":"mcploop-sessions","version":1,"sha256":"{sum}","state":{state}}}"#);
    let Some((mut endpoint, sessions)) = restore(saved.as_bytes()) else { return };
    endpoint.save_sessions_at_stop();
    endpoint.shut_down();
    endpoint.check_invariants();
    let again = restore(&endpoint.take_saved_sessions().unwrap());
    assert_eq!(again.map(|(_, sessions)| sessions), Some(sessions));
});
