//! What the operating system can tell or do about large chunks.

use std::ptr::NonNull;

pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Whether `bytes` more can be written without the process being killed for it.
///
/// Linux grants address space that it cannot back, so a successful allocation proves nothing there.
pub(crate) fn can_back(bytes: usize) -> bool {
    // Below this, asking would cost a noticeable share of clearing the chunk.
    const WORTH_ASKING: usize = 8 << 20;
    if bytes < WORTH_ASKING || cfg!(any(miri, not(target_os = "linux"))) {
        return true;
    }
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let room = room(
        &read("/proc/meminfo"),
        &read("/sys/fs/cgroup/memory.max"),
        &read("/sys/fs/cgroup/memory.stat"),
    );
    room.is_none_or(|room| bytes as u64 <= room)
}

/// The bytes left on the machine or in the container, whichever is less, if either is known.
fn room(meminfo: &str, container_limit: &str, container_stat: &str) -> Option<u64> {
    let machine = field(meminfo, "MemAvailable:").map(|kib| kib << 10);
    let container = container_limit.trim().parse::<u64>().ok();
    let container =
        container.map(|max| max.saturating_sub(field(container_stat, "anon").unwrap_or(0)));
    let swap = field(meminfo, "SwapFree:").unwrap_or(0) << 10;
    Some(
        machine
            .into_iter()
            .chain(container)
            .min()?
            .saturating_add(swap),
    )
}

fn field(table: &str, name: &str) -> Option<u64> {
    table.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}

/// Asks for huge pages, which spare strided kernels most of their TLB misses. A refusal is harmless.
#[cfg(all(target_os = "linux", not(miri)))]
pub(crate) fn prefer_huge_pages(start: NonNull<u8>, bytes: usize) {
    // SAFETY: this advice changes neither the contents nor the validity of any memory.
    unsafe {
        libc::madvise(
            start.as_ptr().cast(),
            bytes - bytes % HUGE_PAGE,
            libc::MADV_HUGEPAGE,
        )
    };
}

#[cfg(not(all(target_os = "linux", not(miri))))]
pub(crate) fn prefer_huge_pages(_start: NonNull<u8>, _bytes: usize) {}

#[cfg(test)]
mod tests {
    use super::room;

    #[test]
    fn room_is_the_tighter_of_machine_and_container() {
        let meminfo = "MemTotal: 900 kB\nMemAvailable:   100 kB\nSwapFree: 2 kB\n";
        assert_eq!(room(meminfo, "max\n", ""), Some(102 << 10));
        assert_eq!(
            room(meminfo, "5000\n", "anon_thp 7\nanon 1000\n"),
            Some(4000 + 2048)
        );
        assert_eq!(room("", "", ""), None);
    }
}
