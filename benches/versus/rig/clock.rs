//! Replaces the C library's `clock_gettime`, so that an engine that reads the wall clock runs in
//! virtual time.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::LazyLock;
use std::time::Duration;

use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_THREAD_CPUTIME_ID, clockid_t, timespec};

type GetTime = unsafe extern "C" fn(clockid_t, *mut timespec) -> c_int;

thread_local! {
    static PRETENCE: Cell<Option<Duration>> = const { Cell::new(None) };
}

static GENUINE: LazyLock<GetTime> = LazyLock::new(|| {
    // SAFETY: the next symbol of this name is the C library's, which has this signature.
    let found: Option<GetTime> = unsafe {
        std::mem::transmute::<*mut c_void, _>(libc::dlsym(
            libc::RTLD_NEXT,
            c"clock_gettime".as_ptr(),
        ))
    };
    found.expect("the C library is linked dynamically")
});

/// # Safety
/// `time` must be valid for a write.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int {
    match (clock, PRETENCE.get()) {
        (CLOCK_MONOTONIC | CLOCK_REALTIME, Some(now)) => {
            let now = timespec { tv_sec: now.as_secs() as _, tv_nsec: now.subsec_nanos() as _ };
            // SAFETY: the caller's promise.
            unsafe { time.write(now) };
            0
        }
        // SAFETY: the caller's promise.
        _ => unsafe { GENUINE(clock, time) },
    }
}

/// Runs `work` while this thread's wall clocks stand at `now`.
pub fn pretend<T>(now: Duration, work: impl FnOnce() -> T) -> T {
    let before = PRETENCE.replace(Some(now));
    let result = work();
    PRETENCE.set(before);
    result
}

/// The processor time that this thread has had, which other processes do not add to.
pub fn thread_cpu() -> Duration {
    let mut time = timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for a write.
    assert_eq!(unsafe { GENUINE(CLOCK_THREAD_CPUTIME_ID, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The processor time that `work` takes, with that of one reading of the clock.
pub fn cpu_of(work: impl FnOnce()) -> Duration {
    let before = thread_cpu();
    work();
    thread_cpu() - before
}
