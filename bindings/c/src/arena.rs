//! Owns what a view points to, until the view is replaced.

use std::any::Any;
use std::ffi::CString;
use std::fmt::Display;

use quickmarch::{Payload, PeerId, SeatId};
use serde_bytes::ByteBuf;

use crate::QM_NONE;
use crate::arguments::{QmBytes, Text};

/// The ids of some peers or seats.
#[repr(C)]
pub struct QmIds {
    pub ids: *const u8,
    pub count: usize,
}

#[derive(Default)]
pub(crate) struct Arena(Vec<Box<dyn Any>>);

// SAFETY: it holds only plain data, whose pointers lead to other things that it holds.
unsafe impl Send for Arena {}

impl Arena {
    pub fn clear(&mut self) -> &mut Self {
        self.0.clear();
        self
    }

    fn slice<T: 'static>(&mut self, items: Vec<T>) -> *const T {
        let first = items.as_ptr();
        if !items.is_empty() {
            self.0.push(Box::new(items));
        }
        first
    }

    pub fn one<T: 'static>(&mut self, item: T) -> *const T {
        self.slice(vec![item])
    }

    /// An array of pointers, so that `T` can grow.
    pub fn list<I, T: 'static>(
        &mut self,
        items: impl IntoIterator<Item = I>,
        mut view: impl FnMut(&mut Self, I) -> T,
    ) -> *const *const T {
        let views: Vec<T> = items.into_iter().map(|item| view(self, item)).collect();
        let (count, first) = (views.len(), self.slice(views));
        self.slice((0..count).map(|index| first.wrapping_add(index)).collect())
    }

    pub fn text(&mut self, text: impl Display) -> Text {
        Text(self.slice(c_string(&text.to_string()).into_bytes_with_nul()).cast())
    }

    pub fn optional_text(&mut self, text: Option<impl Display>) -> Text {
        text.map_or(Text::NULL, |text| self.text(text))
    }

    pub fn bytes(&mut self, bytes: Vec<u8>) -> QmBytes {
        QmBytes { size: bytes.len(), data: self.slice(bytes).cast() }
    }

    /// One that is not bytes comes from a Rust peer with a type of its own, and reads as empty.
    pub fn payload(&mut self, payload: &Payload) -> QmBytes {
        self.bytes(payload.decode().map(ByteBuf::into_vec).unwrap_or_default())
    }

    pub fn ids(&mut self, ids: impl IntoIterator<Item = u8>) -> QmIds {
        let ids: Vec<u8> = ids.into_iter().collect();
        QmIds { count: ids.len(), ids: self.slice(ids) }
    }

    pub fn peers(&mut self, peers: &[PeerId]) -> QmIds {
        self.ids(peers.iter().map(|peer| peer.0))
    }
}

/// Shows a NUL as a replacement character, so that nothing after it is lost.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

pub(crate) fn peer_or_none(peer: Option<PeerId>) -> i32 {
    peer.map_or(QM_NONE, |peer| peer.0.into())
}

pub(crate) fn seat_or_none(seat: Option<SeatId>) -> i32 {
    seat.map_or(QM_NONE, |seat| seat.0.into())
}

pub(crate) fn millis(span: std::time::Duration) -> u32 {
    span.as_millis().try_into().unwrap_or(u32::MAX)
}
