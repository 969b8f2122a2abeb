use super::*;

fn read(text: &str) -> Result<Config, String> {
    let environment = |name: &str| match name {
        "KEY" => Some("s3cret ${HOME}".into()),
        crate::platform::HOME => Some("/home/u".into()),
        _ => None,
    };
    let host = Host { here: Path::new("/elsewhere"), environment: &environment };
    let source = Source::new(Path::new("/project/a.json"), text, &host, &mut Vec::new())?;
    merge(&[source], &host, Vec::new())
}

fn program(server: &Server) -> &Program {
    let Launch::Program(program) = &server.launch else { panic!("{server:?}") };
    program
}

#[test]
fn a_file_is_read_as_people_write_it() {
    let file = read(
        r#"// mine
        { "theme": "dark", "mcpServers": { "café files": {
            "command": "~/bin/files", /* trailing commas */
            "args": ["--port", 80, "--key=${env:KEY}", "${NONE:-x}", "$${kept}", "${workspaceFolder}/a",],
            "env": { "ID": 18446744073709551617, "RATE": 1.50, "ON": true, "GONE": null, "K": "${KEY}" },
            "cwd": "data", "disabled": false, "autoApprove": [],
        }, }, }"#,
    )
    .unwrap();
    let [server] = &file.servers[..] else { panic!("{file:?}") };
    let (name, server) = (&*server.name, program(server));
    assert_eq!((name, &*server.command), ("café files", "/home/u/bin/files"));
    // On Windows it has a drive.
    let project = std::path::absolute("/project").unwrap();
    let file_a = format!("{}/a", project.display());
    assert_eq!(server.args, ["--port", "80", "--key=s3cret ${HOME}", "x", "${kept}", &file_a]);
    let env = server.env.variables.iter().map(|(key, value)| (key.as_str(), value.as_deref()));
    assert_eq!(
        env.collect::<Vec<_>>(),
        [
            ("GONE", None),
            ("ID", Some("18446744073709551617")),
            ("K", Some("s3cret ${HOME}")),
            ("ON", Some("true")),
            ("RATE", Some("1.50")),
        ]
    );
    assert_eq!(server.cwd, Some(project.join("data")));
    assert_eq!(server.as_written[3], "--key=${env:KEY}");
    assert_eq!(file.warnings, [""; 0]);
}

#[test]
fn both_of_vs_codes_layouts_are_found() {
    let list = r#"{ "servers": { "a": { "type": "stdio", "command": "a" } }, "inputs": [] }"#;
    for text in [list.to_owned(), format!(r#"{{ "mcp": {list} }}"#)] {
        assert_eq!(program(&read(&text).unwrap().servers[0]).command, "a");
    }
}

#[test]
fn a_bad_entry_is_named_and_the_others_run() {
    for (entry, why) in [
        (r#"{ "type": "ws", "url": "wss://mcp.example/mcp" }"#, "\"ws\""),
        (r#"{ "type": "http" }"#, "no \"url\""),
        (r#"{ "args": [] }"#, "no \"command\""),
        (r#"{ "command": "a", "args": "-y" }"#, "not an array"),
        (r#"{ "command": "a", "env": { "A": [] } }"#, "env.A"),
        (r#"{ "command": "a", "disabled": "maybe" }"#, "neither true nor false"),
        (r#"{ "command": "${UNSET}", "env": { "A": "${input:key}" } }"#, "${input:key}"),
        ("7", "not an object"),
    ] {
        let file = read(&format!(
            r#"{{ "mcpServers": {{ "bad": {entry}, "good": {{ "command": "g" }} }} }}"#
        ))
        .unwrap();
        assert_eq!(file.servers.iter().map(|server| &server.name).collect::<Vec<_>>(), ["good"]);
        assert!(
            matches!(&file.warnings[..], [line] if line.contains("\"bad\"") && line.contains(why)),
            "{file:?}"
        );
    }
}

#[test]
fn of_two_entries_with_one_name_the_last_runs() {
    let file = read(r#"{ "mcpServers": { "a": { "command": "old" } }, "servers": { "a": { "command": "new" } } }"#).unwrap();
    assert_eq!(
        (file.servers.len(), &*program(&file.servers[0]).command, file.warnings.len()),
        (1, "new", 1)
    );
}

#[test]
fn an_unset_variable_is_an_error_unless_its_entry_is_disabled() {
    let text = r#"{ "mcpServers": { "a": { "command": "a", "env": { "T": "${env:TOKEN}" }, "disabled": false } } }"#;
    let expected = "/project/a.json: server \"a\": the environment variable TOKEN is not set";
    assert_eq!(read(text).unwrap_err(), expected);
    assert_eq!(read(&text.replace("false", "true")).unwrap().servers, []);
}

#[test]
fn a_syntax_error_has_its_line_and_column() {
    let error = read("{\n  \"mcpServers\": {\n    \"a\": ]\n  }\n}").unwrap_err();
    assert!(error.starts_with("line 3, column 10: "), "{error}");
    assert!(read("").unwrap_err().contains("mcpServers"));
}
