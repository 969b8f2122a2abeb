//! What is refused at the start, and what `--check` says.

use serde_json::json;

use crate::mock::Mock;
use crate::{PUBLIC, mcploop, write_file};

fn outcome(args: &[&str]) -> (Option<i32>, String) {
    let output = mcploop(args).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_flag_that_cannot_work_is_one_line_that_says_why() {
    let mock = Mock::start(&[]);
    let (url, far) = (mock.url(), mock.url_beyond_loopback());
    let issuer = ["--public-url", PUBLIC, "--oauth-issuer", &url];
    let (lines, empty) = (write_file("lines", "id\ns3cret\n"), write_file("empty", "\n"));
    let with = |flags: &[&str]| [&issuer, flags].concat().iter().map(|it| it.to_string()).collect();
    let alone = |flags: &[&str]| flags.iter().map(|it| it.to_string()).collect::<Vec<_>>();
    let secret =
        |file| with(&["--oauth-introspection-id", "a", "--oauth-introspection-secret-file", file]);
    for (flags, cause) in [
        (alone(&issuer[2..]), "--oauth-issuer needs --public-url"),
        (alone(&["--oauth-scope", "a"]), "--oauth-scope needs --oauth-issuer"),
        (with(&["--oauth-issuer", ""]), "it is empty"),
        (with(&["--oauth-issuer", &url["http://".len()..]]), "must begin with https://"),
        (with(&["--oauth-issuer", &far]), "is not https"),
        (with(&["--oauth-issuer", &url.replace("//", "//a:s3cret@")]), "no user"),
        (with(&["--oauth-issuer", &format!("{url}/.well-known/x")]), "give its own"),
        (with(&["--oauth-scope", "\"a\""]), "is no scope"),
        (with(&["--oauth-leeway", "never"]), "10m at most"),
        (with(&["--oauth-introspection-id", "a"]), "need each other"),
        (with(&["--oauth-introspection-secret", "s3cret"]), "unknown option"),
        (with(&["--oauth-introspection-url", &url]), "needs a client id and secret"),
        (secret(&lines), "on one line"),
        (secret(&empty), "it is empty"),
    ] {
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        let check =
            [&["serve", "--check"], &flags[..], &["--", env!("CARGO_BIN_EXE_mcploop")]].concat();
        for args in [[&["demo", "--port", "0"], &flags[..]].concat(), check] {
            let (code, text) = outcome(&args);
            assert!(code != Some(0) && text.lines().count() == 1, "{args:?}: {text}");
            assert!(text.contains(cause) && !text.contains("s3cret"), "{args:?}: {text}");
        }
    }
}

#[test]
fn rights_that_would_not_do_what_they_say_are_named() {
    let mock = Mock::start(&[]);
    let issuer = ["--public-url", PUBLIC, "--oauth-issuer", &mock.url()];
    let check = |principals, flags: &[&str]| {
        let servers = json!({"git": {"command": env!("CARGO_BIN_EXE_mcploop")}});
        let config = json!({"mcpServers": servers, "mcploop": {"principals": principals}});
        let config = write_file("rights.json", config.to_string());
        outcome(&[&["serve", "--check", "--config", &config], flags].concat())
    };
    let all = json!({"allow": ["*"]});
    let good = json!({"group:dev": all, "scope:a": {"deny": ["git__x"]}, "oauth:ann": {"env": {"git": {"A": "b"}}}});
    let (code, text) = check(good.clone(), &issuer);
    assert!(code == Some(0) && !text.contains("WARN"), "{text}");
    assert!(text.contains("git__x\n  may use  only what other entries allow\n"), "{text}");
    let tokens = write_file("rights-tokens", "bob static");
    for (principals, flags, expected, words) in [
        (good, &["--token-file", &tokens][..], 0, "apply to nobody; give --oauth-issuer"),
        (json!({"ann": all}), &issuer, 0, "begin with oauth:"),
        (json!({"*": all, "oauth:ann": {"env": {"git": {}}}}), &issuer, 0, "so it may use nothing"),
        (json!({"group: dev": all}), &issuer, 1, "no space around it"),
        (json!({"group:": all}), &issuer, 1, "expected a name"),
        (json!({"scope:a b": all}), &issuer, 1, "a scope is one word"),
        (json!({"group:dev": {"readOnly": true}}), &issuer, 1, "limits only this entry's"),
        (
            json!({"group:dev": {"allow": ["*"], "env": {"git": {}}}}),
            &issuer,
            1,
            "one principal's own",
        ),
    ] {
        let (code, text) = check(principals, flags);
        assert!(code == Some(expected) && text.contains(words), "{text}");
    }
    assert_eq!(mock.seen("HTTP"), [""; 0], "a check sends nothing");
}
