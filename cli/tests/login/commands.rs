//! `mcploop login` and `mcploop logout`.

use mcploop_tests::process::eventually;
use serde_json::json;

use crate::support::{assert_refused, outcome};
use crate::user::{User, token_of};

#[test]
fn the_address_can_be_pasted() {
    let user = User::new();
    let mut login = user.start_login(&[&user.issuer.url(), "--no-browser"]);
    let page = eventually("a page", || {
        user.files().iter().find(|it| it.extension().unwrap() == "json")?;
        user.record()["pending"]["page"].as_str().map(String::from)
    });
    login.paste(&page.replace("state=", "state=x"));
    login.paste(&format!(" \"{}\"\r", user.issuer.approve(&page)));
    let printed = login.wait(0);
    assert!(printed.contains(&page) && printed.contains("not the address"), "{printed}");
    assert_eq!((token_of(&mut user.connect(&[])), user.pages().len()), ("access2".into(), 0));
}

#[test]
fn pasting_the_page_itself_does_not_end_the_login() {
    let user = User::new();
    let mut login = user.start_login(&[&user.issuer.url()]);
    login.paste(&user.page(0));
    login.paste(&user.issuer.approve(&user.page(0)));
    assert!(login.wait(0).contains("not the address"));
}

#[test]
fn a_pasted_address_reaches_the_copy_that_listens() {
    let user = User::new();
    let mut pipe = user.connect(&[]);
    let address = user.issuer.approve(&user.page(0));
    let mut login = user.start_login(&[&user.issuer.url()]);
    // The person may have closed the first window, and so have asked.
    assert_eq!(user.page(1), user.page(0));
    login.paste(&address);
    login.wait(0);
    assert_eq!((token_of(&mut pipe), user.pages().len()), ("access2".into(), 2));
}

#[test]
fn logout_revokes_and_forgets() {
    let user = User::logged_in();
    let logout = || outcome(&mut user.command(&["logout", &(user.issuer.url() + "/")]));
    assert!(logout().1.starts_with("Logged out"));
    assert_eq!(user.issuer.state().revoked, ["refresh3-s3cret", "access2-s3cret"]);
    assert!(user.files().iter().all(|file| file.metadata().unwrap().len() == 0));
    assert!(logout().1.starts_with("No login"));

    user.log_in(&[&user.issuer.url()]);
    user.issuer.state().is_down = true;
    let (code, _, stderr) = logout();
    assert!(code == 0 && stderr.contains("has not revoked"), "{stderr}");
    assert!(logout().1.starts_with("No login"));
}

#[test]
fn accounts_are_kept_apart() {
    let user = User::logged_in();
    user.log_in(&[&user.issuer.url(), "--account", "work", "--scope", "a b"]);
    assert_eq!(user.asked(1)["scope"], "a b");
    let tokens = [&[][..], &["--account", "work"]].map(|flags| token_of(&mut user.connect(flags)));
    assert_eq!(tokens, ["access2", "access5"]);
}

#[test]
fn what_is_wrong_is_said_at_once() {
    let user = User::new();
    let (secret, empty) = (user.folder.write("a", "s3cret"), user.folder.write("b", "\n"));
    let two_lines = user.folder.write("c", "id\ns3cret");
    for (flags, code, words) in [
        (&["--client-secret", "s3cret"][..], 2, "would be seen in ps"),
        (&["--client-secret-file", &secret], 2, "needs its client id"),
        (&["--client-id", "a", "--client-secret-file", &empty], 1, "it is empty"),
        (&["--client-id", "a", "--client-secret-file", &two_lines], 1, "on one line"),
        (&["--client-id", "a", "--client-key-file", &secret], 1, "has no private key"),
        (&["--client-id", "a", "--client-credentials"], 2, "its secret or key"),
        (&["--client-id", "a", "-H", "Authorization: s3cret"], 2, "not both"),
        (&["--client-metadata-url", "http://a.invalid/b"], 1, "https://"),
        (&["--callback-url", "http://a.invalid/b"], 1, "127.0.0.1"),
        (&["--callback-port", "0"], 2, "from 1 to 65535"),
    ] {
        for command in ["login", "connect"] {
            assert_refused(user.command(&[command, &user.issuer.url()]).args(flags), code, words);
        }
    }
    let login = || user.command(&["login", &user.issuer.url()]);
    let port = user.issuer.state().origin.rsplit(':').next().unwrap().to_owned();
    assert_refused(login().args(["--callback-port", &port]), 1, "cannot listen on port");
    user.issuer.state().metadata["registration_endpoint"].take();
    assert_refused(&mut login(), 1, "needs a client id");
    user.issuer.state().resource = json!({});
    assert_refused(&mut login(), 1, "offers no login");
}
