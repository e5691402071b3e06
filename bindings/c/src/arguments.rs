//! Reads what the caller passes. All that trusts a caller's pointer is here.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;

use quickmarch::{Payload, PeerId, SeatId};
use serde_bytes::Bytes;

use crate::status::{Failure, OrStatus, Outcome, QmStatus};

/// No version of a struct will be as large, so such a size was never set.
const LARGEST_STRUCT: usize = 4096;

const MAX_PAYLOAD: usize = quickmarch::limits::MAX_PAYLOAD_BYTES - 3;

pub(crate) fn bad(name: &str, problem: &str) -> Failure {
    QmStatus::BadArgument.because(format_args!("`{name}` {problem}"))
}

/// The header calls this `const char *`. Only a caller and the arena make one.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Text(pub(crate) *const c_char);

impl Text {
    pub(crate) const NULL: Self = Self(std::ptr::null());

    pub(crate) fn optional(&self, name: &str) -> Outcome<Option<&str>> {
        // SAFETY: by the header's rules, a string that is not null ends in NUL and outlives the call.
        let text = (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) });
        text.map(CStr::to_str).transpose().map_err(|_| bad(name, "is not UTF-8"))
    }

    /// For a setting that is not given if it is empty, as a C++ string cannot be null.
    pub(crate) fn given(&self, name: &str) -> Outcome<Option<&str>> {
        Ok(self.optional(name)?.filter(|text| !text.is_empty()))
    }

    pub(crate) fn required(&self, name: &str) -> Outcome<&str> {
        self.optional(name)?.ok_or_else(|| bad(name, "is null"))
    }
}

/// Bytes that their holder does not own. `data` may be null if `size` is 0, and has no alignment.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct QmBytes {
    pub data: *const c_void,
    pub size: usize,
}

impl QmBytes {
    pub(crate) const EMPTY: Self = Self { data: std::ptr::null(), size: 0 };

    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self { data: bytes.as_ptr().cast(), size: bytes.len() }
    }

    pub(crate) fn read(&self, name: &str) -> Outcome<&[u8]> {
        match self.size {
            0 => Ok(&[]),
            _ if self.data.is_null() => Err(bad(name, "has a size, and no data")),
            size if isize::try_from(size).is_err() => Err(bad(name, "has an impossible size")),
            // SAFETY: by the header's rules, `data` has `size` bytes and outlives the call.
            size => Ok(unsafe { std::slice::from_raw_parts(self.data.cast(), size) }),
        }
    }

    /// A Rust peer reads it as a `Vec<u8>`.
    pub(crate) fn to_payload(self, name: &str) -> Outcome<Payload> {
        match self.read(name)? {
            [] => Ok(Payload::default()),
            _ => Payload::new(&self.within_limit(name)?).or_status(QmStatus::BadArgument),
        }
    }

    /// The library's own refusal would count the bytes that hold the length.
    pub(crate) fn within_limit(&self, name: &str) -> Outcome<&Bytes> {
        match self.read(name)? {
            bytes if bytes.len() <= MAX_PAYLOAD => Ok(Bytes::new(bytes)),
            bytes => Err(bad(
                name,
                &format!("has {} bytes, and the limit is {MAX_PAYLOAD}", bytes.len()),
            )),
        }
    }
}

/// Where a result goes.
pub(crate) fn output<'a, T>(
    out: Option<&'a mut MaybeUninit<T>>,
    name: &str,
    on_failure: T,
) -> Outcome<&'a mut T> {
    Ok(out.ok_or_else(|| bad(name, "is null"))?.write(on_failure))
}

pub(crate) fn seat(id: i32) -> Outcome<SeatId> {
    id.try_into().map(SeatId).map_err(|_| bad("seat", "is out of range"))
}

pub(crate) fn peer(id: i32) -> Outcome<PeerId> {
    id.try_into()
        .map(PeerId)
        .map_err(|_| bad("peer", "is out of range; `qm_session_stats` has this peer's own"))
}

/// Copies a struct that begins with its own size. No header has had a smaller one than this library's; once
/// one grows, its first size becomes the least, and the fields that are missing are zero.
///
/// # Safety
///
/// `T` must begin with that `usize`. `source` must be null, or have that many bytes.
pub(crate) unsafe fn read_sized<T>(source: *const T, name: &str) -> Outcome<T> {
    if source.is_null() {
        return Err(bad(name, "is null"));
    }
    // SAFETY: the struct begins with its size.
    let size = unsafe { source.cast::<usize>().read_unaligned() };
    if !(size_of::<T>()..=LARGEST_STRUCT).contains(&size) || size % align_of::<T>() != 0 {
        return Err(bad(name, "has a wrong `size`; set that to `sizeof` the struct"));
    }
    let known = size_of::<T>();
    // SAFETY: the struct has `size` bytes.
    let unknown =
        unsafe { std::slice::from_raw_parts(source.cast::<u8>().add(known), size - known) };
    if unknown.iter().any(|&byte| byte != 0) {
        return Err(bad(name, "sets a field that only a newer library has"));
    }
    // SAFETY: the struct has at least the size of a `T`.
    Ok(unsafe { source.read_unaligned() })
}
