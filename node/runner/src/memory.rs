//! Two settings of the GNU C library's allocator, which has no safe interface. Other libraries need neither.
#![allow(unsafe_code)]

/// Otherwise each thread maps a heap of its own, which takes longer than most of our threads live.
pub fn share_one_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks what it changes.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Returns free pages in the middle of the heap, which would otherwise stay resident after a busy spell.
pub fn give_back() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
