//! The batch job that this process is in, by the variables of Slurm, PBS and LSF.

use crate::model::env::Variables;

const JOB_IDS: &[&str] = &["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"];
/// Within each list, the variable with the narrowest scope comes first.
const CORES: &[&str] = &["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NUM_PPN", "LSB_DJOB_NUMPROC"];

pub fn is_inside(shell: &Variables) -> bool {
    JOB_IDS.iter().any(|name| shell.contains_key(*name))
}

/// Each limit comes with the name of the variable that states it.
pub fn cores(shell: &Variables) -> Option<(usize, &'static str)> {
    let count = |name: &&'static str| Some((usize::try_from(number(shell, name)?).ok()?, *name));
    CORES.iter().find_map(count).filter(|_| is_inside(shell))
}

pub fn memory(shell: &Variables) -> Option<(u64, &'static str)> {
    let mebibytes = |name| number(shell, name)?.checked_mul(1 << 20).map(|bytes| (bytes, name));
    let by_core = || {
        let (each, name) = mebibytes("SLURM_MEM_PER_CPU")?;
        Some((each.checked_mul(cores(shell)?.0 as u64)?, name))
    };
    let of_lsf = || {
        let name = "LSB_CG_MEMLIMIT";
        Some((
            u64::from_str_radix(shell.get(name)?.trim_start_matches("0x"), 16).ok().filter(|bytes| *bytes > 0)?,
            name,
        ))
    };
    mebibytes("SLURM_MEM_PER_NODE").or_else(by_core).or_else(of_lsf).filter(|_| is_inside(shell))
}

/// Zero stands for no limit.
fn number(shell: &Variables, name: &str) -> Option<u64> {
    shell.get(name)?.trim().parse().ok().filter(|number| *number > 0)
}
