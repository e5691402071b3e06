//! How a call fails, and the guard that keeps a panic inside the library.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use quickmarch::{ReplayError, SessionError};

use crate::arena::c_string;

/// What became of a call. After any but `QM_STATUS_OK`, `qm_error` says more.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub enum QmStatus {
    Ok = 0,
    /// An argument is null, out of range, not UTF-8, or a handle that has been freed.
    BadArgument,
    /// The handle is in use by another thread, or by the call that this callback comes from.
    Busy,
    /// The config cannot work, or the address or a server cannot be used.
    CannotOpen,
    /// The call came at the wrong time or from the wrong peer, or is past a limit. The session goes on.
    Refused,
    /// The session is over.
    Ended,
    /// A callback has failed.
    GameFailed,
    /// A file cannot be read or written, or is damaged.
    BadFile,
    /// The game's state is not the one that a replay or another copy has.
    Mismatch,
    /// A bug in the library. The handle can only be freed.
    Internal,
}

#[derive(Debug)]
pub(crate) struct Failure(pub QmStatus, pub String);

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

impl QmStatus {
    pub(crate) fn because(self, why: impl Display) -> Failure {
        Failure(self, why.to_string())
    }
}

pub(crate) trait OrStatus<T> {
    fn or_status(self, status: QmStatus) -> Outcome<T>;
}

impl<T, E: Display> OrStatus<T> for Result<T, E> {
    fn or_status(self, status: QmStatus) -> Outcome<T> {
        self.map_err(|error| status.because(error))
    }
}

impl From<SessionError> for Failure {
    fn from(error: SessionError) -> Self {
        match error {
            SessionError::Game(_) => QmStatus::GameFailed,
            SessionError::Lobby(_) => QmStatus::Refused,
            _ => QmStatus::Ended,
        }
        .because(error)
    }
}

impl From<ReplayError> for Failure {
    fn from(error: ReplayError) -> Self {
        match error {
            ReplayError::Game(_) => QmStatus::GameFailed,
            ReplayError::Mismatch { .. } => QmStatus::Mismatch,
            _ => QmStatus::BadFile,
        }
        .because(error)
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The body of every function that returns a status.
pub(crate) fn guard(call: impl FnOnce() -> Outcome) -> QmStatus {
    let outcome = catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(QmStatus::Internal.because(format_args!("a bug in quickmarch: {text}")))
    });
    let Err(Failure(status, why)) = outcome else { return QmStatus::Ok };
    // The thread may be ending, as when a C++ destructor frees a handle.
    _ = LAST_ERROR.try_with(|last| last.replace(c_string(&why)));
    status
}

/// Why this thread's last failed call has failed, in words for a player or a log. It is never null,
/// and is valid until this thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn qm_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_with_its_message() {
        assert!(matches!(guard(|| panic!("out of {}", "luck")), QmStatus::Internal));
        assert_eq!(LAST_ERROR.take().as_c_str(), c"a bug in quickmarch: out of luck");
    }
}
