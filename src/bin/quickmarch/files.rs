//! The files that a match leaves behind.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use quickmarch::{DesyncReport, FileError, Recording, ReplayHeader};

use crate::Refusal;

#[derive(Args, Default)]
pub struct Files {
    /// Record a replay in this file; in `sim`, as slot 0 sees the match
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Write the report of the first desync that is examined here into this file
    #[arg(long, value_name = "FILE")]
    pub desync_report: Option<PathBuf>,
}

impl Files {
    pub fn check(&self) -> Result<(), Refusal> {
        let is_ours = |read: Result<(), FileError>| match read {
            Err(
                error @ (FileError::Foreign { .. } | FileError::Newer { .. } | FileError::Io(_)),
            ) => Err(error.into()),
            _ => Ok(()),
        };
        if self.record.is_some()
            && self.record.as_deref().map(resolved) == self.desync_report.as_deref().map(resolved)
        {
            return Err("the replay and the desync report need a file each".into());
        }
        self.record.iter().try_for_each(|path| {
            check_target(path, |file| is_ours(ReplayHeader::read(file).map(drop)))
        })?;
        self.desync_report.iter().try_for_each(|path| {
            check_target(path, |file| is_ours(DesyncReport::read(file).map(drop)))
        })
    }

    pub fn recording(&self) -> Option<Recording> {
        Some(Recording::new(Deferred { path: self.record.clone()?, file: None }))
    }

    /// Returns a line that says what became of it, if a report is wanted.
    pub fn store(&self, report: Option<&DesyncReport>) -> Option<String> {
        let path = self.desync_report.as_ref()?;
        let Some(report) = report else {
            return Some(
                "no desync report was written: only a player who has desynced gets one".into(),
            );
        };
        Some(match report.write(path) {
            Ok(()) => format!("the desync report is in {}", path.display()),
            Err(error) => format!("cannot write the desync report to {}: {error}", path.display()),
        })
    }
}

/// The same for any two ways to name one file, which may not exist yet.
fn resolved(path: &Path) -> PathBuf {
    let in_its_folder = || {
        Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    path.canonicalize().ok().or_else(in_its_folder).unwrap_or(path.into())
}

/// Refuses, before the match begins, a path that cannot be written or whose file is not `replaceable`.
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
                Ok(File::options().write(true).open(path).map(drop)?)
            }
            Ok(_) => replaceable(File::options().read(true).write(true).open(path)?)
                .map_err(|problem| format!("{problem}, and will not be overwritten").into()),
            Err(_) => Ok(File::create_new(path).and_then(|_| fs::remove_file(path))?),
        }
    };
    check().map_err(|problem| about(path, problem))
}

pub fn about(path: &Path, problem: impl std::fmt::Display) -> Refusal {
    format!("{}: {problem}", path.display()).into()
}

/// Leaves an old replay alone until there is a new one to write.
struct Deferred {
    path: PathBuf,
    file: Option<File>,
}

impl Write for Deferred {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.file {
            Some(file) => file.write(bytes),
            None => self.file.insert(File::create(&self.path)?).write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
