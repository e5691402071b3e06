//! The file that holds a rejoin ticket.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use quickmarch::Ticket;

use crate::Refusal;
use crate::files::about;

/// Far more than any ticket takes.
const LARGEST_BYTES: u64 = 1 << 20;

pub fn read(path: &Path) -> Result<Ticket, Refusal> {
    let parse = || -> Result<Ticket, Refusal> {
        let mut bytes = Vec::new();
        File::open(path)?.take(LARGEST_BYTES).read_to_end(&mut bytes)?;
        Ok(Ticket::from_bytes(&bytes)?)
    };
    parse().map_err(|problem| about(path, problem))
}

/// Refuses a path that cannot be written, or that holds something else, before the match begins.
pub fn check(path: &Path) -> Result<(), Refusal> {
    if fs::metadata(path).is_ok_and(|file| file.len() > 0 || !file.is_file()) {
        read(path).map_err(|problem| format!("{problem}, and will not be overwritten"))?;
    }
    let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")));
    draft.map(drop).map_err(|error| about(path, error))
}
