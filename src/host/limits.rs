//! The cores and memory that this process may really use.
//!
//! sysinfo reads the root cgroup only, and so misses a batch job's limit.

use camino::{Utf8Path, Utf8PathBuf};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::model::budget::Limits;

pub fn find() -> Limits {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()));
    // num_cpus counts the cores in this process's affinity mask.
    let machine = Limits { cores: num_cpus::get(), memory: system.map_or(u64::MAX, |system| system.total_memory()) };
    let own = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    within_cgroups(machine, &own, Utf8Path::new("/sys/fs/cgroup"))
}

/// Lowers `machine` to the tightest limit of the groups that `own` lists and of their parents.
fn within_cgroups(machine: Limits, own: &str, mount: &Utf8Path) -> Limits {
    let mut limits = machine;
    for group in groups(own, mount) {
        let read = |file: &str| std::fs::read_to_string(group.join(file)).unwrap_or_default();
        // "No limit" is `max` or -1, neither of which parses.
        let memory = ["memory.max", "memory.high", "memory.limit_in_bytes"]
            .into_iter()
            .filter_map(|file| read(file).trim().parse().ok());
        limits.memory = memory.fold(limits.memory, u64::min);
        let quota = [read("cpu.max"), read("cpu.cfs_quota_us"), read("cpu.cfs_period_us")].join(" ");
        if let [Ok(quota), Ok(period @ 1..)] = quota.split_whitespace().map(str::parse::<usize>).collect::<Vec<_>>()[..]
        {
            limits.cores = limits.cores.min(quota.div_ceil(period));
        }
    }
    limits
}

fn groups(own: &str, mount: &Utf8Path) -> Vec<Utf8PathBuf> {
    let mut groups = Vec::new();
    for line in own.lines() {
        if let [_, controllers, path] = line.splitn(3, ':').collect::<Vec<_>>()[..] {
            // Version 2 lists no controllers, and is mounted at the top.
            let ancestors = Utf8Path::new(path.trim_start_matches('/')).ancestors();
            groups.extend(ancestors.map(|ancestor| mount.join(controllers).join(ancestor)));
        }
    }
    groups
}
