//! The files that a match leaves behind. None of them replaces a replay or a report unasked.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use quickmarch::{DesyncReport, FileError, Recording, ReplayHeader};

use crate::Refusal;

#[derive(Args, Clone, Default)]
pub struct Files {
    /// Record a replay in this file; in `sim`, as slot 0 sees the match
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Write the report of the first desync that is examined here into this file
    #[arg(long, value_name = "FILE")]
    pub desync_report: Option<PathBuf>,
    /// Replace a replay or a desync report that is already there
    #[arg(long)]
    overwrite: bool,
}

impl Files {
    /// The same, with numbered names in place of those that are taken. A player who rejoins gives the
    /// flags of its first process again, and must neither be refused nor lose what that has written.
    pub fn beside_the_old(&self) -> Self {
        let [record, desync_report] =
            [&self.record, &self.desync_report].map(|path| path.as_deref().map(free_name));
        Self { record, desync_report, ..*self }
    }

    /// `others` are the command's other files, each with its flag.
    pub fn check_names(&self, others: &[(&str, Option<&Path>)]) -> Result<(), Refusal> {
        let own = [
            ("--record", self.record.as_deref()),
            ("--desync-report", self.desync_report.as_deref()),
        ];
        let named: Vec<_> = own
            .iter()
            .chain(others)
            .filter_map(|&(flag, path)| Some((flag, resolved(path?))))
            .collect();
        for (index, (flag, path)) in named.iter().enumerate() {
            if let Some((other, _)) = named[..index].iter().find(|(_, earlier)| earlier == path) {
                return Err(about(path, format!("{other} and {flag} need a file each")));
            }
        }
        Ok(())
    }

    /// Refuses what could not be written, before the match begins, and takes the replay's file for this
    /// process.
    pub fn open(&self, others: &[(&str, Option<&Path>)]) -> Result<Option<Recording>, Refusal> {
        self.check_names(others)?;
        if let Some(path) = &self.desync_report {
            check_target(path, |file| self.may_replace(DesyncReport::read(file).map(drop)))?;
        }
        let Some(path) = &self.record else { return Ok(None) };
        check_target(path, |file| self.may_replace(ReplayHeader::read(file).map(drop)))?;
        let file =
            ReplayFile::claim(path, self.overwrite).map_err(|problem| about(path, problem))?;
        Ok(Some(Recording::new(file)))
    }

    /// `read` is what came of reading the old file as the kind that is to be written.
    fn may_replace(&self, read: Result<(), FileError>) -> Result<(), Refusal> {
        match read {
            Err(
                error @ (FileError::Foreign { .. } | FileError::Newer { .. } | FileError::Io(_)),
            ) => Err(format!("{error}, and will not be overwritten").into()),
            _ if self.overwrite => Ok(()),
            _ => Err("it is there already; --overwrite replaces it".into()),
        }
    }

    /// Returns a line that says what became of it, if a report is wanted.
    pub fn store(&self, report: Option<&DesyncReport>) -> Option<String> {
        // Another process may have taken the name since the match began.
        let path =
            if self.overwrite { self.clone() } else { self.beside_the_old() }.desync_report?;
        let Some(report) = report else {
            return Some(
                "no desync report was written: only a player who has desynced gets one".into(),
            );
        };
        Some(match report.write(&path) {
            Ok(()) => format!("the desync report is in {}", path.display()),
            Err(error) => format!("cannot write the desync report to {}: {error}", path.display()),
        })
    }
}

/// The path itself if nothing is stored there, or else the first such of `name.2.ext`, `name.3.ext`...
pub fn free_name(path: &Path) -> PathBuf {
    let is_taken =
        |path: &Path| fs::metadata(path).is_ok_and(|found| found.is_file() && found.len() > 0);
    let numbered = |number: u64| {
        let named = path.with_extension(number.to_string());
        path.extension().map_or(named.clone(), |extension| named.with_added_extension(extension))
    };
    let mut names = std::iter::once(path.to_owned()).chain((2..).map(numbered));
    names.find(|name| !is_taken(name)).unwrap_or_default()
}

/// The same for any two ways to name one file, which may not exist yet.
fn resolved(path: &Path) -> PathBuf {
    let in_its_folder = || {
        Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    path.canonicalize().ok().or_else(in_its_folder).unwrap_or(path.into())
}

/// Refuses a path that cannot be written, or whose file is not `replaceable`.
pub fn check_target(
    path: &Path,
    replaceable: impl FnOnce(File) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    let check = || -> Result<(), Refusal> {
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => Err("it is a folder".into()),
            // Such as a pipe, which must not be opened twice.
            Ok(found) if !found.is_file() => Ok(()),
            Ok(found) if found.len() == 0 => {
                open_alone(File::options().write(true), path).map(drop)
            }
            Ok(_) => replaceable(open(File::options().read(true).write(true), path)?),
            Err(_) => Ok(tempfile::tempfile_in(resolved(path).parent().unwrap_or(path)).map(drop)?),
        }
    };
    check().map_err(|problem| about(path, problem))
}

fn open(options: &OpenOptions, path: &Path) -> Result<File, Refusal> {
    const ERROR_SHARING_VIOLATION: i32 = 32;
    options.open(path).map_err(|error| match error.raw_os_error() {
        Some(ERROR_SHARING_VIOLATION) if cfg!(windows) => {
            "another process is recording into it, or holds it open".into()
        }
        _ => error.into(),
    })
}

/// Keeps other recorders out for as long as the file is open.
#[cfg(not(windows))]
fn open_alone(options: &mut OpenOptions, path: &Path) -> Result<File, Refusal> {
    let file = open(options, path)?;
    match file.try_lock() {
        Err(fs::TryLockError::WouldBlock) => Err("another process is recording into it".into()),
        // Some file systems have no locks.
        _ => Ok(file),
    }
}

/// A lock on Windows would keep readers out too, and a replay may be read while it grows.
#[cfg(windows)]
fn open_alone(options: &mut OpenOptions, path: &Path) -> Result<File, Refusal> {
    use std::os::windows::fs::OpenOptionsExt;

    const FILE_SHARE_READ: u32 = 1;
    const FILE_SHARE_DELETE: u32 = 4;
    open(options.share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE), path)
}

pub fn about(path: &Path, problem: impl std::fmt::Display) -> Refusal {
    format!("{}: {problem}", path.display()).into()
}

/// Leaves things as they were until there is a replay to write.
struct ReplayFile {
    path: PathBuf,
    /// A pipe is opened only when it is written to, as that may block.
    file: Option<File>,
    is_new: bool,
    is_begun: bool,
}

impl ReplayFile {
    fn claim(path: &Path, overwrite: bool) -> Result<Self, Refusal> {
        let mut claim = Self { path: path.into(), file: None, is_new: false, is_begun: false };
        let found = fs::metadata(path);
        if found.as_ref().is_ok_and(|found| !found.is_file()) {
            return Ok(claim);
        }
        let file = open_alone(File::options().write(true).create(true).truncate(false), path)?;
        if file.metadata()?.len() > 0 && !overwrite {
            return Err("another process has recorded into it".into());
        }
        // If the path is a link, what is new is its target.
        (claim.path, claim.file, claim.is_new) = (resolved(path), Some(file), found.is_err());
        Ok(claim)
    }
}

impl Write for ReplayFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let is_first = !std::mem::replace(&mut self.is_begun, true);
        match &mut self.file {
            Some(file) if is_first => file.set_len(0).and_then(|()| file.write(bytes)),
            Some(file) => file.write(bytes),
            None => self.file.insert(File::create(&self.path)?).write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for ReplayFile {
    fn drop(&mut self) {
        if self.is_new && !self.is_begun {
            _ = fs::remove_file(&self.path);
        }
    }
}
