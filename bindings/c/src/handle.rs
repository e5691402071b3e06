//! Handles are numbers that are never used twice, so a stale or mistyped one is an error and not a crash.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};

use crate::arguments::bad;
use crate::status::{Outcome, QmStatus};

type Table = BTreeMap<usize, Arc<dyn Any + Send + Sync>>;

fn table() -> MutexGuard<'static, Table> {
    static TABLE: Mutex<Table> = Mutex::new(BTreeMap::new());
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn unused<T>() -> *mut T {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    // Aligned, for runtimes that keep flags in the low bits of a pointer.
    std::ptr::without_provenance_mut(NEXT.fetch_add(1, Ordering::Relaxed) * 16)
}

pub(crate) fn new<T: Any + Send + Sync>(value: T) -> *mut T {
    let handle = unused::<T>();
    table().insert(handle.addr(), Arc::new(value));
    handle
}

pub(crate) fn get<T: Any + Send + Sync>(handle: *const T, name: &str) -> Outcome<Arc<T>> {
    let found = table().get(&handle.addr()).cloned();
    found.and_then(|value| value.downcast().ok()).ok_or_else(|| {
        bad(name, if handle.is_null() { "is null" } else { "has been freed, or is something else" })
    })
}

/// Never waits, as a callback that called back in would wait for itself.
pub(crate) fn lock<T>(value: &Mutex<T>) -> Outcome<MutexGuard<'_, T>> {
    value.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => QmStatus::Busy
            .because("the handle is in use by another thread, or by this callback's caller"),
        TryLockError::Poisoned(_) => {
            QmStatus::Internal.because("an earlier call has failed on a bug")
        }
    })
}

/// Does nothing with null, as `free` does.
pub(crate) fn free<T: Any + Send + Sync, U>(
    handle: *const T,
    name: &str,
    lock_of: fn(&T) -> &Mutex<U>,
) -> Outcome {
    if handle.is_null() {
        return Ok(());
    }
    let value = get(handle, name)?;
    if !lock_of(&value).is_poisoned() {
        drop(lock(lock_of(&value))?);
    }
    table().remove(&handle.addr());
    Ok(())
}
