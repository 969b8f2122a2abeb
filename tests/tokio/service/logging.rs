//! The operator's log.

use std::cell::RefCell;

use log::{LevelFilter, Log, Metadata, Record};
use mcploop_tokio::Config;

use crate::support::{Host, app, stateless};

thread_local! {
    /// Other tests run beside this one, each on its own thread.
    static LINES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        let line = format!("{} {} {}", record.level(), record.target(), record.args());
        LINES.with_borrow_mut(|lines| lines.push(line));
    }

    fn flush(&self) {}
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_log_has_ignored_settings_sessions_and_refusals_with_a_peers_text_escaped() {
    log::set_logger(&Logger).unwrap();
    log::set_max_level(LevelFilter::Info);
    let mut config = Config::default();
    (config.limits.connections, config.limits.head_bytes) = (5, 5000);
    let host = Host::with(config, app());
    host.session().await;
    host.exchange(&stateless("hello").header("Origin", r#"a" b="c"#)).await;

    let lines = LINES.take();
    let [ignored, opened, refused] = lines.as_slice() else { panic!("{lines:#?}") };
    assert!(ignored.starts_with("WARN mcploop the limit `connections` has no effect"), "{ignored}");
    assert!(opened.starts_with("INFO mcploop session opened session="), "{opened}");
    let start = r#"INFO mcploop request refused status="403" reason="origin" detail="The origin 'a\" b=\"c'"#;
    assert!(refused.starts_with(start), "{refused}");
}
