//! `--check` refuses what a start would.

use crate::support::Home;

fn home() -> Home {
    let home = Home::with("a.json", r#"{ "mcpServers": { "a": { "command": "true" } } }"#);
    home.write("elsewhere/empty", "");
    home.write("elsewhere/tokens", "ann secret");
    home
}

#[test]
fn check_fails_where_a_start_would() {
    let home = home();
    for (flag, words) in [
        ("--host=0.0.0.0", "is open to other machines"),
        ("--token-file=absent", "cannot read absent"),
        ("--token-file=empty", "it has no token"),
        ("--state-key-file=absent", "cannot read absent"),
        ("--state-dir=tokens", "it is not a directory"),
        ("--audit-log=absent/audit", "cannot open --audit-log"),
        ("--audit-log=.", "cannot open --audit-log"),
    ] {
        home.check(&["a.json", flag]).assert_fails(&[words]);
    }
    for flag in ["--token-file=tokens", "--allow-anonymous"] {
        assert!(home.check(&["a.json", "--host=0.0.0.0", flag]).passed, "{flag}");
    }
}

#[test]
fn check_makes_no_file() {
    let home = home();
    let check = home.check(&["a.json", "--state-dir=state/a", "--audit-log=audit"]);
    assert!(check.passed, "{check:?}");
    home.check(&["a.json", "--token-file=audit"]).assert_fails(&["cannot read audit"]);
    home.check(&["a.json", "--audit-log=state/audit"]).assert_fails(&["cannot open"]);
}
