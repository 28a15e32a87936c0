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

/// The bytes that this user can still write where `path` is, or would be.
pub fn free_space(path: &Utf8Path) -> Option<u64> {
    let system = path.ancestors().find_map(|folder| nix::sys::statvfs::statvfs(folder.as_std_path()).ok())?;
    Some(system.blocks_available().saturating_mul(system.fragment_size()))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::files;

    const MACHINE: Limits = Limits { cores: 64, memory: 1 << 40 };

    fn within(own: &str, limit_files: &[(&str, &str)]) -> (usize, u64) {
        let folder = tempfile::tempdir().unwrap();
        let mount = Utf8Path::from_path(folder.path()).unwrap();
        for (path, text) in limit_files {
            files::write(&mount.join(path), text, false).unwrap();
        }
        let limits = within_cgroups(MACHINE, own, mount);
        (limits.cores, limits.memory)
    }

    #[test]
    fn version_2_takes_the_tightest_of_the_own_group_and_its_parents() {
        let limit_files = [
            ("slurm/job/memory.max", "8000\n"),
            ("slurm/job/cpu.max", "250000 100000\n"),
            ("slurm/job/step/memory.max", "max\n"),
            ("slurm/job/step/cpu.max", "max 100000\n"),
            ("slurm/other/memory.max", "1\n"),
        ];
        assert_eq!(within("0::/slurm/job/step\n", &limit_files), (3, 8000));
    }

    #[test]
    fn version_1_has_a_folder_for_each_controller() {
        let limit_files = [
            ("memory/job/memory.limit_in_bytes", "4000\n"),
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("cpu,cpuacct/job/cpu.cfs_quota_us", "-1\n"),
            ("cpu,cpuacct/job/cpu.cfs_period_us", "100000\n"),
        ];
        assert_eq!(within("4:memory:/job\n2:cpu,cpuacct:/job\n0::/\n", &limit_files), (64, 4000));
    }
}
