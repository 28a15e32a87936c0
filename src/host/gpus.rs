//! The GPUs in this machine.

use camino::Utf8Path;

use crate::model::arch::{Arch, Gpu};
use crate::sys::files;
use crate::sys::process::Process;

pub fn find(gpu: Gpu) -> Vec<Arch> {
    let names = match gpu {
        Gpu::Rocm => amd(Utf8Path::new("/sys/class/kfd/kfd/topology/nodes")).join(","),
        Gpu::Cuda => Process::new("nvidia-smi")
            .args(["--query-gpu=compute_cap", "--format=csv,noheader"])
            .probe()
            .unwrap_or_default(),
        Gpu::None => String::new(),
    };
    Arch::parse_list(&names).unwrap_or_default()
}

/// Reads the kernel driver's nodes. A node that cannot be read is a GPU that the scheduler hides from this job.
fn amd(nodes: &Utf8Path) -> Vec<String> {
    let target = |properties: &str| {
        let version: u32 =
            properties.lines().find_map(|line| line.strip_prefix("gfx_target_version "))?.trim().parse().ok()?;
        (version != 0).then(|| format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100))
    };
    files::matching(nodes, "*/properties")
        .iter()
        .filter_map(|path| target(&std::fs::read_to_string(path).ok()?))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_name_their_targets_in_hexadecimal_and_cpus_are_left_out() {
        let folder = tempfile::tempdir().unwrap();
        let nodes = Utf8Path::from_path(folder.path()).unwrap();
        for (node, version) in [0, 80_003, 90_010, 110_001].into_iter().enumerate() {
            let properties = format!("simd_count 1\ngfx_target_version {version}\n");
            files::write(&nodes.join(format!("{node}/properties")), properties, false).unwrap();
        }
        assert_eq!(amd(nodes), ["gfx803", "gfx90a", "gfx1101"]);
    }
}
