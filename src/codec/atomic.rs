//! Writing a file so that a crash leaves the old one or the new one.

use std::io::{self, Write};
use std::path::Path;

#[derive(Clone, Copy)]
pub(crate) enum Readers {
    AsUsual,
    OwnerOnly,
}

pub(crate) fn write_file(path: &Path, bytes: &[u8], readers: Readers) -> io::Result<()> {
    // A rename would replace a link or a device, and not write to it.
    let path = &match (path.canonicalize(), path.metadata()) {
        (_, Ok(found)) if !found.is_file() => return std::fs::write(path, bytes),
        (Ok(target), _) => target,
        _ => path.to_owned(),
    };
    draft_for(path, bytes, readers)?.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Writes a file that only its owner can read, and fails if there is one already.
pub(crate) fn create_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = draft_for(path, bytes, Readers::OwnerOnly)?;
    draft.persist_noclobber(path).map(drop).map_err(|failure| failure.error)
}

fn draft_for(path: &Path, bytes: &[u8], readers: Readers) -> io::Result<tempfile::NamedTempFile> {
    // A rename is atomic only within one file system.
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut draft = match readers {
        Readers::AsUsual => {
            tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?
        }
        Readers::OwnerOnly => tempfile::NamedTempFile::new_in(folder)?,
    };
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    Ok(draft)
}
