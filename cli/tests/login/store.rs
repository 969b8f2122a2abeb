//! The files in which logins are kept.

use std::fs;
#[cfg(unix)]
use std::{fs::Permissions, os::unix::fs::PermissionsExt, path::Path};

use sha2::{Digest, Sha256};

use crate::support::{assert_refused, outcome};
use crate::user::{User, assert_error, log_of, token_of};

#[cfg(unix)]
fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn they_are_private_and_do_not_have_the_url() {
    let user = User::new();
    user.log_in(&[&format!("{}?key=s3cret-key", user.issuer.url())]);
    #[cfg(unix)]
    assert_eq!(mode(user.folder.path("logins")), 0o700);
    #[cfg(unix)]
    assert_eq!(user.files().iter().map(mode).collect::<Vec<_>>(), [0o600; 3]);
    assert!(!user.record().to_string().contains("s3cret-key"));
    assert!(!user.page(0).contains("s3cret"));
}

/// Neither the fixture nor the way to its name may ever change.
#[test]
fn version_1_still_opens_where_it_was_kept() {
    let user = User::new();
    let origin = user.issuer.state().origin.clone();
    let digest = Sha256::digest(format!("{origin}/mcp?\n"));
    let name: String = digest[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    let text = include_str!("version-1.json").replace("ORIGIN", &origin);
    user.folder.write(&format!("logins/{name}.json"), &text);
    user.issuer.state().clients.push("client1".into());
    user.issuer.state().refresh_tokens.insert("old-refresh".into(), "read".into());
    assert_eq!(token_of(&mut user.connect(&[])), "access1");

    let (variable, below) =
        if cfg!(windows) { ("LOCALAPPDATA", ".") } else { ("HOME", ".local/state") };
    user.folder.write(&format!("home/{below}/mcploop/logins/{name}.json"), &text);
    let mut logout = user.command(&["logout", &user.issuer.url()]);
    logout.env_remove("MCPLOOP_LOGIN_DIR").env(variable, user.folder.path("home"));
    assert!(outcome(&mut logout).1.starts_with("Logged out"));
}

#[cfg(windows)]
#[test]
fn a_reader_that_has_the_file_open_for_a_moment_loses_no_token() {
    use std::os::windows::fs::OpenOptionsExt;

    const LET_OTHERS_READ: u32 = 1;
    let user = User::logged_in();
    user.age_token(3600);
    let old = user.record()["tokens"]["access_token"].take();
    let scanner = fs::File::options().read(true).share_mode(LET_OTHERS_READ).open(user.file());
    let mut pipe = user.connect(&[]);
    let draft = user.file().with_extension("new");
    mcploop_tests::process::eventually("a save", || draft.exists().then_some(()));
    std::thread::sleep(std::time::Duration::from_millis(100));
    drop(scanner.unwrap());
    let (used, stored) = (token_of(&mut pipe), user.record()["tokens"]["access_token"].take());
    assert!(
        stored == format!("{used}-s3cret") && stored != old,
        "{used} and {stored}, after {old}"
    );
}

#[test]
fn a_newer_version_is_left_alone() {
    let user = User::logged_in();
    let newer = r#"{"version": 2, "tokens": 5}"#;
    fs::write(user.file(), newer).unwrap();
    assert_error(&user.connect(&[]).next_with_id(), "newer mcploop");
    for command in ["login", "logout"] {
        assert_refused(&mut user.command(&[command, &user.issuer.url()]), 1, "newer mcploop");
    }
    assert_eq!(fs::read_to_string(user.file()).unwrap(), newer);
}

#[test]
fn a_damaged_one_is_set_aside() {
    for damaged in ["", r#"{"version": 1, "tok"#, r#"{"version": 1, "tokens": {}}"#] {
        let user = User::logged_in();
        fs::write(user.file(), damaged).unwrap();
        let mut pipe = user.connect(&[]);
        user.approve(1);
        token_of(&mut pipe);
        let kept = user.files().into_iter().find(|it| it.to_str().unwrap().contains(".damaged-"));
        assert_eq!(fs::read_to_string(kept.as_ref().unwrap()).unwrap(), damaged);
        assert!(log_of(pipe).contains(&kept.unwrap().to_str().unwrap().replace('\\', r"\\")));
    }
}

#[cfg(unix)]
#[test]
fn a_folder_that_anyone_may_write_to_is_not_trusted() {
    let user = User::logged_in();
    fs::set_permissions(user.folder.path("logins"), Permissions::from_mode(0o777)).unwrap();
    assert_error(&user.connect(&[]).next_with_id(), "anyone may write");
}
