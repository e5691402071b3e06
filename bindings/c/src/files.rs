//! Stores tickets and saves.

use std::fmt::Display;

use quickmarch::{Save, Ticket};

use crate::arguments::{QmBytes, Text};
use crate::status::{OrStatus, Outcome, QmStatus, guard};

pub(crate) fn in_file<T>(path: &str, result: Result<T, impl Display>) -> Outcome<T> {
    result.map_err(|error| QmStatus::BadFile.because(format_args!("{path:?}: {error}")))
}

/// Writes a ticket, so that a crash leaves the old one or this one. It holds a private key, and on Unix only
/// its owner can read the file.
#[unsafe(no_mangle)]
pub extern "C" fn qm_write_ticket(ticket: QmBytes, path: Text) -> QmStatus {
    guard(|| {
        let path = path.required("path")?;
        let ticket = Ticket::from_bytes(ticket.read("ticket")?).or_status(QmStatus::BadFile)?;
        in_file(path, ticket.write(path))
    })
}

/// Writes a save, so that a crash or a full disk leaves whatever was there before.
#[unsafe(no_mangle)]
pub extern "C" fn qm_write_save(save: QmBytes, path: Text) -> QmStatus {
    guard(|| {
        let path = path.required("path")?;
        in_file(path, Save::read(save.read("save")?).or_status(QmStatus::BadFile)?.write(path))
    })
}
