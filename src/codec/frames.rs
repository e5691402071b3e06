//! The container of every stored file but the ticket: a magic number, a version, and frames.
//!
//! A frame's head has a check of its own, so that a damaged length is not taken for a file that
//! was cut short.

use std::io::{self, Read, Seek};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::CodecError;
use crate::limits::MAX_SNAPSHOT_BYTES;

const PREAMBLE_BYTES: usize = 6;
/// The kind, the body's length, the body's hash, and a hash of those three.
const HEAD_BYTES: usize = 1 + 4 + 8 + 4;
/// The largest state fits, even if compression makes it grow.
const MAX_BODY_BYTES: usize = MAX_SNAPSHOT_BYTES + MAX_SNAPSHOT_BYTES / 128;

/// Why a replay, a save or a desync report cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// It is some other kind of file.
    #[error("this is not a {expected}")]
    #[non_exhaustive]
    Foreign {
        /// What it should have been.
        expected: &'static str,
    },
    /// A later release wrote it.
    #[error("the file has format version {version}, which needs a newer release of the game")]
    #[non_exhaustive]
    Newer {
        /// The version of its format.
        version: u16,
    },
    /// It ends before anything of use.
    #[error("the file is incomplete: it was cut short")]
    Incomplete,
    /// It was altered. What is left of a replay that is cut at `offset` can still be played.
    #[error("the file is damaged from byte {offset} on")]
    #[non_exhaustive]
    Damaged {
        /// Where the first bad record begins.
        offset: u64,
    },
    /// It claims to hold more than any state may have.
    #[error("a record in the file would take {size} bytes, and the limit is {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// What it claims.
        size: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// The system could not read it.
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(crate) struct Format {
    pub magic: [u8; 4],
    pub version: u16,
    pub name: &'static str,
}

impl Format {
    pub fn preamble(&self) -> Vec<u8> {
        [&self.magic[..], &self.version.to_le_bytes()].concat()
    }

    /// Checks the preamble, which must be next in `source`.
    pub fn open<R: Read>(&self, source: R) -> Result<Frames<R>, FileError> {
        let mut frames = Frames { source, version: 0, offset: 0 };
        let preamble = frames.take(PREAMBLE_BYTES)?;
        if preamble.iter().zip(self.magic).any(|(&found, wanted)| found != wanted) {
            return Err(FileError::Foreign { expected: self.name });
        }
        let [_, _, _, _, low, high] = preamble[..] else { return Err(FileError::Incomplete) };
        match u16::from_le_bytes([low, high]) {
            0 => Err(FileError::Damaged { offset: self.magic.len() as u64 }),
            version if version > self.version => Err(FileError::Newer { version }),
            version => Ok(Frames { version, ..frames }),
        }
    }
}

/// Appends a frame.
pub(crate) fn put(kind: u8, body: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.push(kind);
    out.extend((body.len() as u32).to_le_bytes());
    out.extend(super::hash(0, body).to_le_bytes());
    out.extend(check_of(&out[start..]));
    out.extend_from_slice(body);
}

pub(crate) fn put_value(kind: u8, value: &impl Serialize, out: &mut Vec<u8>) {
    put(kind, &super::encode_message(value), out);
}

pub(crate) fn put_packed(kind: u8, bytes: &[u8], out: &mut Vec<u8>) {
    put(kind, &super::compress(bytes), out);
}

fn check_of(fields: &[u8]) -> [u8; 4] {
    (super::hash(0, fields) as u32).to_le_bytes()
}

#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub kind: u8,
    pub offset: u64,
    length: usize,
    hash: u64,
}

impl Head {
    pub fn damaged(self) -> FileError {
        FileError::Damaged { offset: self.offset }
    }
}

/// A frame that has been read whole, and has its hash.
pub(crate) struct Frame {
    pub head: Head,
    body: Vec<u8>,
}

impl Frame {
    pub fn value<T: DeserializeOwned>(&self) -> Result<T, FileError> {
        super::decode(&self.body).map_err(|_| self.head.damaged())
    }

    /// Fails as [`unpacked`](Self::unpacked) would on its size, at no cost.
    pub fn check_packed(&self) -> Result<(), FileError> {
        let size = super::inflated_size(&self.body, MAX_SNAPSHOT_BYTES);
        size.map(drop).map_err(|error| self.explain(error))
    }

    pub fn unpacked(&self) -> Result<Vec<u8>, FileError> {
        super::decompress(&self.body, MAX_SNAPSHOT_BYTES).map_err(|error| self.explain(error))
    }

    fn explain(&self, error: CodecError) -> FileError {
        match error {
            CodecError::TooLarge { size, limit } => FileError::TooLarge { size, limit },
            _ => self.head.damaged(),
        }
    }
}

/// Reads frames. Offsets count from the preamble's first byte.
pub(crate) struct Frames<R> {
    source: R,
    version: u16,
    offset: u64,
}

impl<R: Read> Frames<R> {
    /// That of the file's format.
    pub fn version(&self) -> u16 {
        self.version
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Memory grows with what is there, never with what is claimed.
    fn take(&mut self, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(count.min(1 << 16));
        let read = self.source.by_ref().take(count as u64).read_to_end(&mut bytes);
        self.offset += bytes.len() as u64;
        read.map(|_| bytes)
    }

    pub fn head(&mut self) -> Result<Head, FileError> {
        let offset = self.offset;
        let bytes = self.take(HEAD_BYTES)?;
        let fields = || {
            let mut reader = super::wire::Reader::new(&bytes);
            let (kind, length, hash) = (reader.u8()?, reader.array()?, reader.array()?);
            let (length, hash) = (u32::from_le_bytes(length) as usize, u64::from_le_bytes(hash));
            reader.array().map(|check: [u8; 4]| (Head { kind, offset, length, hash }, check))
        };
        let (head, check) = fields().map_err(|_| FileError::Incomplete)?;
        if check != check_of(&bytes[..HEAD_BYTES - check.len()]) {
            Err(head.damaged())
        } else if head.length > MAX_BODY_BYTES {
            Err(FileError::TooLarge { size: head.length, limit: MAX_BODY_BYTES })
        } else {
            Ok(head)
        }
    }

    pub fn body(&mut self, head: Head) -> Result<Frame, FileError> {
        let body = self.take(head.length)?;
        if body.len() != head.length {
            return Err(FileError::Incomplete);
        }
        if super::hash(0, &body) != head.hash {
            return Err(head.damaged());
        }
        Ok(Frame { head, body })
    }

    /// The next frame, which must be of this kind.
    pub fn expect(&mut self, kind: u8) -> Result<Frame, FileError> {
        let head = self.head()?;
        if head.kind == kind { self.body(head) } else { Err(head.damaged()) }
    }

    pub fn expect_end(&mut self) -> Result<(), FileError> {
        let offset = self.offset;
        if self.take(1)?.is_empty() { Ok(()) } else { Err(FileError::Damaged { offset }) }
    }
}

impl<R: Read + Seek> Frames<R> {
    pub fn skip(&mut self, head: Head) -> Result<(), FileError> {
        self.go_to(self.offset + head.length as u64)
    }

    pub fn go_to(&mut self, offset: u64) -> Result<(), FileError> {
        if offset != self.offset {
            self.source.seek_relative(offset.wrapping_sub(self.offset).cast_signed())?;
            self.offset = offset;
        }
        Ok(())
    }
}
