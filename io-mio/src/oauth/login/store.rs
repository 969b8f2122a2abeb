//! One server's file, and the two locks by which processes share it.
//!
//! The file is replaced whole, so it is read with no lock. `.lock` is held to change it, at longest
//! for one request to the issuer. `.window` is held while a person logs in. The system frees both
//! when their holder dies. They are never removed, since two processes could then lock two files.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::now;
use super::record::{Record, VERSION};

const LARGEST_FILE: u64 = 16 << 20;
/// A holder that takes longer has been stopped, or many before us have waited for a dead issuer.
const LOCK_TIMEOUT: Duration = Duration::from_secs(45);
pub(super) const POLL: Duration = Duration::from_millis(20);

pub(super) struct Store {
    folder: PathBuf,
    /// A digest, since a URL may hold a secret.
    name: String,
}

/// The record, which nobody else changes until this is dropped.
pub(super) struct Locked<'a> {
    store: &'a Store,
    pub(super) record: Record,
    _lock: File,
}

impl Store {
    pub(super) fn new(folder: &Path, key: &str) -> Self {
        let name = Sha256::digest(key)[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        Self { folder: folder.into(), name }
    }

    pub(super) fn exists(&self) -> bool {
        self.path("json").exists()
    }

    /// It creates nothing, unless it has a damaged file to set aside.
    pub(super) fn read(&self) -> Result<Record, String> {
        self.load()?.map_or_else(|| Ok(self.lock()?.record), Ok)
    }

    pub(super) fn lock(&self) -> Result<Locked<'_>, String> {
        let start = Instant::now();
        let lock = loop {
            match self.try_lock("lock")? {
                Some(lock) => break lock,
                None if start.elapsed() < LOCK_TIMEOUT => std::thread::sleep(POLL),
                None => {
                    let path = self.path("lock");
                    return Err(format!("another process does not let go of {}", path.display()));
                }
            }
        };
        let record = self.load()?.map_or_else(|| self.set_aside(), Ok)?;
        Ok(Locked { store: self, record, _lock: lock })
    }

    pub(super) fn change(&self, change: &mut dyn FnMut(&mut Record)) -> Result<(), String> {
        let mut locked = self.lock()?;
        change(&mut locked.record);
        locked.save()
    }

    /// The right to ask a person, unless another process has it.
    pub(super) fn try_lock_window(&self) -> Result<Option<File>, String> {
        self.try_lock("window")
    }

    /// `None` if it is damaged.
    fn load(&self) -> Result<Option<Record>, String> {
        let (path, mut bytes) = (self.path("json"), Vec::new());
        match File::open(&path).and_then(|file| file.take(LARGEST_FILE).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Some(Record::default()));
            }
            outcome => outcome.map_err(|error| cannot("read", &path, &error))?,
        };
        self.check_folder()?;
        let json: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        match json["version"].as_u64() {
            Some(VERSION) => Ok(Record::read(&json)),
            Some(version) if version > VERSION => Err(format!(
                "{} was written by a newer mcploop (version {version} of the format): upgrade, or \
                 remove that file",
                path.display()
            )),
            _ => Ok(None),
        }
    }

    fn set_aside(&self) -> Result<Record, String> {
        let (path, aside) = (self.path("json"), self.path(&format!("damaged-{}", now())));
        fs::rename(&path, &aside).map_err(|error| cannot("move", &path, &error))?;
        log::warn!(kept = &*aside.to_string_lossy(); "a stored login is damaged, and is not used");
        Ok(Record::default())
    }

    fn try_lock(&self, extension: &str) -> Result<Option<File>, String> {
        let mut folder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        let made = folder.recursive(true).create(&self.folder);
        made.map_err(|error| cannot("create", &self.folder, &error))?;
        self.check_folder()?;
        let path = self.path(extension);
        let file = private().create(true).open(&path);
        let file = file.map_err(|error| cannot("open", &path, &error))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(cannot("lock", &path, &error)),
        }
    }

    /// Whoever can put a file there chooses the account, and where a client's secret is sent.
    fn check_folder(&self) -> Result<(), String> {
        #[cfg(unix)]
        if let Ok(folder) = self.folder.metadata()
            && std::os::unix::fs::MetadataExt::mode(&folder) & 0o002 != 0
        {
            let folder = self.folder.display();
            return Err(format!("anyone may write to {folder}, so no login is kept there"));
        }
        Ok(())
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let new = self.path("new");
        // One may be left by a process that was killed.
        let _ = fs::remove_file(&new);
        let mut file = private().create_new(true).open(&new)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        replace(&new, &self.path("json"))?;
        // Not every system can sync a folder.
        let _ = File::open(&self.folder).and_then(|folder| folder.sync_all());
        Ok(())
    }

    fn path(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", self.name))
    }
}

impl Locked<'_> {
    pub(super) fn save(&self) -> Result<(), String> {
        let written = self.store.write(format!("{}\n", self.record.to_json()).as_bytes());
        written.map_err(|error| cannot("write", &self.store.path("json"), &error))
    }

    pub(super) fn remove(self) -> Result<Record, String> {
        let _ = fs::remove_file(self.store.path("new"));
        let path = self.store.path("json");
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(cannot("remove", &path, &error))
            }
            _ => Ok(self.record),
        }
    }
}

/// On Windows a file cannot be replaced while a reader or a virus scanner has it open.
fn replace(new: &Path, old: &Path) -> io::Result<()> {
    let start = Instant::now();
    while cfg!(windows) && start.elapsed() < Duration::from_secs(1) {
        if fs::rename(new, old).is_ok() {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    fs::rename(new, old)
}

fn private() -> OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

fn cannot(verb: &str, path: &Path, error: &io::Error) -> String {
    format!("cannot {verb} {}: {error}", path.display())
}
