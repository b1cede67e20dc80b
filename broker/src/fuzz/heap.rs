//! Counts what a thread has on the heap, to catch a parser that allocates for a size it was told.
//!
//! What the C libraries of zstd and lz4 allocate is not seen.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// What the thread has allocated less what it has freed, and the most that this has been.
    static BYTES: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

/// Panics if `work` needs more than `bytes_max` at any moment. Calls must not nest.
#[track_caller]
pub(crate) fn within<T>(bytes_max: usize, work: impl FnOnce() -> T) -> T {
    BYTES.set((0, 0));
    let outcome = work();
    let peak = BYTES.get().1.unsigned_abs();
    assert!(peak <= bytes_max, "{peak} bytes were allocated, and {bytes_max} should do");
    outcome
}

/// Inlined, since every test pays for it.
#[inline(always)]
fn count(freed: usize, allocated: usize) {
    BYTES.with(|bytes| {
        let (before, peak) = bytes.get();
        let now = before.wrapping_add(allocated as isize - freed as isize);
        bytes.set((now, if now > peak { now } else { peak }));
    });
}

struct Counting;

#[global_allocator]
static HEAP: Counting = Counting;

#[expect(unsafe_code, reason = "an allocator cannot be written without")]
// SAFETY: Each call goes to the system's allocator as it is, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        // SAFETY: The caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        // SAFETY: The caller keeps the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(layout.size(), size);
        // SAFETY: The caller keeps the same contract.
        unsafe { System.realloc(memory, layout, size) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        count(layout.size(), 0);
        // SAFETY: The caller keeps the same contract.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[test]
#[should_panic(expected = "2000 bytes were allocated")]
fn memory_counts_although_it_is_freed_again() {
    within(1999, || drop(Vec::<u8>::with_capacity(2000)));
}
