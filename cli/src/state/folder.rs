//! A private folder that one process holds, and changes to its files that outlast a power cut.

use std::fs::{self, DirBuilder, File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    /// The system unlocks it when this process ends, however it does. No child inherits it.
    _lock: File,
}

impl Folder {
    /// Makes the folder if need be, and takes it for this process.
    pub fn open(path: &Path) -> Result<Self, String> {
        let lock = prepare(path).and_then(|()| lock(&path.join("lock")));
        match lock {
            Ok(lock) => Ok(Self { path: path.into(), _lock: lock }),
            Err(error) => Err(format!("--state-dir {}: {error}", path.display())),
        }
    }

    /// Refuses what [`open`](Self::open) would, except a folder that is in use, and makes nothing.
    pub fn check(path: &Path) -> Result<(), String> {
        let checked = check_name(path).and_then(|()| {
            if path.exists() {
                check_access(path)?;
            }
            let nearest = path.ancestors().find(|it| it.exists());
            crate::platform::check_may_create_in(nearest.unwrap_or(Path::new("")))
        });
        checked.map_err(|error| format!("--state-dir {}: {error}", path.display()))
    }

    /// A file's path, for a message.
    pub fn show(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }

    /// `None` if there is no such file.
    pub fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let path = self.path.join(name);
        let file = match fs::metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        // Reading a named pipe would never end.
        if !file.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if access_of_others(&file) != 0 {
            log::warn!(file = &*self.show(name); "other users could open this file");
        }
        fs::read(path).map(Some)
    }

    /// Leaves the old file or the new one, and never a part of it.
    pub fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let draft = self.path.join(format!("{name}.new"));
        // One that a crash left may have other rights by now, so it is not reused.
        let _ = fs::remove_file(&draft);
        let written = private_file().create_new(true).open(&draft).and_then(|mut file| {
            file.write_all(bytes)?;
            file.sync_all()?;
            replace(&draft, &self.path.join(name))
        });
        if written.is_err() {
            let _ = fs::remove_file(&draft);
        }
        written.and_then(|()| self.sync())
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))?;
        self.sync()
    }

    /// Renames a file that is of no use to `NAME.KIND`, or else `NAME.KIND.2` and so on, and warns.
    pub fn set_aside(&self, name: &str, kind: &str, cause: &str) -> io::Result<()> {
        let (mut aside, mut number) = (format!("{name}.{kind}"), 1_u64);
        while self.path.join(&aside).symlink_metadata().is_ok() {
            number += 1;
            aside = format!("{name}.{kind}.{number}");
        }
        fs::rename(self.path.join(name), self.path.join(&aside))?;
        log::warn!(cause, file = &*self.show(&aside); "a file of --state-dir was set aside");
        self.sync()
    }

    fn sync(&self) -> io::Result<()> {
        // Elsewhere a folder cannot be opened as a file.
        if cfg!(unix) { File::open(&self.path)?.sync_all() } else { Ok(()) }
    }
}

fn prepare(path: &Path) -> io::Result<()> {
    check_name(path)?;
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)?;
    check_access(path)
}

fn refuse(why: &str) -> io::Result<()> {
    Err(io::Error::other(why))
}

fn check_name(path: &Path) -> io::Result<()> {
    if path.starts_with("~") {
        return refuse("a ~ does not mean the home folder here; write that out");
    }
    if path.exists() && !path.is_dir() {
        return refuse("it is not a directory");
    }
    Ok(())
}

/// Whoever can write in the folder can make up sessions.
fn check_access(path: &Path) -> io::Result<()> {
    let folder = fs::metadata(path)?;
    #[cfg(unix)]
    if folder.uid() != rustix::process::geteuid().as_raw() {
        return refuse("it belongs to another user; chown it, or name a new folder inside it");
    }
    match access_of_others(&folder) {
        0 => {}
        access if access & 0o022 != 0 => {
            return refuse(
                "other users can write to it; chmod 700 it, or name a new folder inside it",
            );
        }
        _ => {
            let folder = path.to_string_lossy();
            log::warn!(folder = &*folder; "other users can look into --state-dir; chmod 700 it");
        }
    }
    Ok(())
}

/// The file is never removed, or two processes could each lock one of that name.
fn lock(path: &Path) -> io::Result<File> {
    let mut file = private_file().create(true).open(path)?;
    match file.try_lock() {
        Ok(()) => {
            // The number is only for the message below, so a full disk is no failure.
            let _ = file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id()));
            Ok(file)
        }
        Err(TryLockError::WouldBlock) => {
            // Windows lets nobody else read a locked file.
            let holder = fs::read_to_string(path).unwrap_or_default();
            let pid = holder.trim().parse::<u32>().map(|pid| format!(" (pid {pid})"));
            Err(io::Error::other(format!("another process{} is using it", pid.unwrap_or_default())))
        }
        Err(TryLockError::Error(error)) => {
            Err(io::Error::other(format!("cannot lock it: {error}")))
        }
    }
}

/// On Windows a virus scanner may have either open for a moment, and then the rename fails.
fn replace(draft: &Path, file: &Path) -> io::Result<()> {
    let start = Instant::now();
    loop {
        let outcome = fs::rename(draft, file);
        if outcome.is_ok() || cfg!(unix) || start.elapsed() > Duration::from_secs(1) {
            return outcome;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    options.write(true);
    #[cfg(unix)]
    options.mode(0o600);
    options
}

/// The permission bits of the group and of everyone else.
#[cfg(unix)]
fn access_of_others(file: &Metadata) -> u32 {
    file.mode() & 0o077
}

#[cfg(not(unix))]
fn access_of_others(_: &Metadata) -> u32 {
    0
}
