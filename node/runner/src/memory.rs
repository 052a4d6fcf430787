//! Keeps a process small. Neither the GNU C library's allocator nor the program's own mapping has a safe interface.
#![allow(unsafe_code)]

use std::ops::Range;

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

/// Unmaps this program's code and constants, most of which a process at rest never uses again. The kernel can then
/// reclaim them first, and maps again whatever is used.
pub fn let_go_of_code() {
    let maps = crate::files::read_kernel_text("/proc/self/smaps").unwrap_or_default();
    for range in unchanged_parts_of_program(&maps) {
        // SAFETY: each page of the range is as it is in the file, from which it comes back.
        unsafe { libc::madvise(range.start as *mut libc::c_void, range.len(), libc::MADV_DONTNEED) };
    }
}

/// The read-only mappings of the file that this function is in, without those that the loader or a debugger wrote to.
fn unchanged_parts_of_program(smaps: &str) -> Vec<Range<usize>> {
    let (mut parts, mut own_file) = (Vec::<(Range<usize>, &str, bool)>::new(), None);
    for line in smaps.lines() {
        let words: Vec<&str> = line.split_whitespace().take(5).collect();
        match (&words[..], parts.last_mut()) {
            (["Anonymous:" | "Swap:", kib, _], Some((_, _, is_unchanged))) => *is_unchanged &= *kib == "0",
            (&[range, rights, _, _, inode], _) if let Some((start, end)) = range.split_once('-') => {
                let address = |text| usize::from_str_radix(text, 16).unwrap_or(0);
                let range = address(start)..address(end);
                own_file = own_file.or(range.contains(&(let_go_of_code as fn() as usize)).then_some(inode));
                parts.push((range, inode, !rights.contains('w') && inode != "0"));
            }
            _ => {}
        }
    }
    let own = parts.into_iter().filter(|&(_, inode, is_unchanged)| is_unchanged && Some(inode) == own_file);
    own.map(|(range, ..)| range).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unwritten_parts_of_the_program_are_let_go() {
        let here = let_go_of_code as fn() as usize;
        let part = |start: usize, rights, inode, anonymous, swapped| {
            format!(
                "{start:x}-{:x} {rights} 0 fe:00 {inode} /a b\nAnonymous: {anonymous} kB\nSwap: {swapped} kB\nVmFlags: rd ex mr mw\n",
                start + 8
            )
        };
        let smaps = [
            part(8, "r--p", 7, 0, 0),
            part(here, "r-xp", 7, 0, 0),
            part(16, "r--p", 7, 4, 0),
            part(24, "r--p", 7, 0, 4),
            part(32, "rw-p", 7, 0, 0),
            part(40, "r-xp", 9, 0, 0),
        ];
        assert_eq!(unchanged_parts_of_program(&smaps.concat()), [8..16, here..here + 8]);
    }
}
