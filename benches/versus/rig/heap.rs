//! An allocator that counts, for each thread apart.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// Reallocations too.
    pub allocations: u64,
    /// Allocated less freed.
    pub bytes: i64,
}

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(Usage { allocations: 0, bytes: 0 }) };
}

/// What this thread does to the heap during `work`.
pub fn usage_of<T>(work: impl FnOnce() -> T) -> (T, Usage) {
    let (before, result, after) = (USAGE.get(), work(), USAGE.get());
    let allocations = after.allocations - before.allocations;
    (result, Usage { allocations, bytes: after.bytes - before.bytes })
}

/// Gives free pages back to the system, so that what follows pays for its own page faults.
pub fn release() {
    // SAFETY: it touches no memory that is in use.
    unsafe { libc::malloc_trim(0) };
}

fn count(allocations: u64, bytes: i64) {
    let so_far = USAGE.get();
    USAGE.set(Usage { allocations: so_far.allocations + allocations, bytes: so_far.bytes + bytes });
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes on to the system's allocator as it came, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(1, layout.size() as i64);
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(1, layout.size() as i64);
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(1, size as i64 - layout.size() as i64);
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(0, -(layout.size() as i64));
        unsafe { System.dealloc(block, layout) }
    }
}
