//! A user's home folder with a project in it, and `mcploop serve` run there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, process};

use mcploop_tests::process::{ServerProcess, eventually};

/// It has the folder of `report`, which every server of these tests runs.
pub static PATH: LazyLock<String> = LazyLock::new(|| {
    #[cfg(windows)]
    return crate::report::install();
    #[cfg(unix)]
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/config/bin:/usr/bin:/bin").into()
});

pub struct Home {
    root: PathBuf,
    /// Where mcploop is started. At first it is no project.
    pub here: &'static str,
    /// Besides `HOME` and `PATH`.
    pub env: Vec<(&'static str, &'static str)>,
}

/// What `--check` did.
#[derive(Debug)]
pub struct Check {
    pub passed: bool,
    pub stdout: String,
    pub stderr: String,
}

/// How a server was started. Paths in the home folder begin with `HOME`.
#[derive(Debug)]
pub struct Started {
    /// Those after its name.
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: String,
}

impl Home {
    pub fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("home-{}-{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let root = dunce::canonicalize(env!("CARGO_TARGET_TMPDIR")).unwrap().join(name);
        for folder in ["elsewhere", "project/sub"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        Self { root, here: "elsewhere", env: vec![("TOKEN", "hunter2")] }
    }

    pub fn with(path: &str, text: &str) -> Self {
        let home = Self::new();
        home.write(path, text);
        home
    }

    /// `HOME/` in the text becomes the real path.
    pub fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let root = with_slashes(self.root.to_str().unwrap());
        fs::write(path, text.replace("\"HOME/", &format!("\"{root}/"))).unwrap();
    }

    /// Each of `words` is a flag with its `=`, or the path of a config file in the home folder.
    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mcploop"));
        command.args(["serve", "--port", "0"]).current_dir(self.root.join(self.here));
        command.env_clear().env("HOME", &self.root).env("PATH", &*PATH).envs(self.env.clone());
        if let Some(system) = std::env::var_os("SystemRoot") {
            command.env("SystemRoot", system).env("USERPROFILE", &self.root);
        }
        for word in words {
            if word.starts_with('-') {
                command.arg(word);
            } else {
                command.arg("--config").arg(self.root.join(word));
            }
        }
        command
    }

    pub fn check(&self, words: &[&str]) -> Check {
        let output = self.command(words).arg("--check").output().unwrap();
        let text = |bytes| self.shorten(&String::from_utf8(bytes).unwrap());
        let passed = output.status.success();
        Check { passed, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Serves, and waits for the reports of these servers. No others may be served.
    #[track_caller]
    pub fn start<const N: usize>(&self, words: &[&str], names: [&str; N]) -> [Started; N] {
        let check = self.check(words);
        assert_eq!(check.servers(), names, "{check:?}");
        let reports = self.root.join("reports");
        fs::create_dir(&reports).unwrap();
        let server = ServerProcess::start(&mut self.command(words));
        let started = names.map(|name| self.report(&reports.join(name)));
        drop(server);
        fs::remove_dir_all(reports).unwrap();
        started
    }

    fn report(&self, folder: &Path) -> Started {
        eventually("a server's report", || folder.exists().then_some(()));
        // Any other word keeps its backslashes.
        let own = self.root.file_name().unwrap().to_str().unwrap();
        let shorten =
            |word: &str| if word.contains(own) { self.shorten(word) } else { word.into() };
        let read = |name| -> String {
            fs::read_to_string(folder.join(name))
                .unwrap()
                .split_inclusive('\0')
                .map(shorten)
                .collect()
        };
        let (args, env) = (read("args"), read("env"));
        let pairs = env.split_terminator('\0').map(|pair| pair.split_once('=').unwrap());
        Started {
            // The shell, the script and the name come first.
            args: args.split_terminator('\0').skip(3).map(String::from).collect(),
            env: pairs.map(|(name, value)| (name.into(), value.into())).collect(),
            cwd: read("cwd").trim_end().into(),
        }
    }

    fn shorten(&self, text: &str) -> String {
        with_slashes(text).replace(&with_slashes(self.root.to_str().unwrap()), "HOME")
    }
}

/// Paths are compared as Unix spells them. In quotes, a backslash is doubled.
fn with_slashes(text: &str) -> String {
    if cfg!(windows) { text.replace(r"\\", "/").replace('\\', "/") } else { text.into() }
}

impl Drop for Home {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.root);
    }
}

impl Check {
    pub fn servers(&self) -> Vec<&str> {
        self.stdout.lines().filter(|line| !line.starts_with(' ')).collect()
    }

    /// It stopped with one line, which has all of `words`.
    #[track_caller]
    pub fn assert_fails(&self, words: &[&str]) {
        assert!(!self.passed && self.stderr.lines().count() == 1, "{self:?}");
        self.assert_says(words);
    }

    /// One line of standard error has all of `words`.
    #[track_caller]
    pub fn assert_says(&self, words: &[&str]) {
        let mut lines = self.stderr.lines();
        assert!(lines.any(|line| words.iter().all(|it| line.contains(it))), "{words:?}: {self:?}");
    }
}
