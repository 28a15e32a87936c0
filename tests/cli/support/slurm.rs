//! A Slurm cluster of two nodes on loopback, for one test. Under root, all of it runs as `nobody`.

use std::net::ToSocketAddrs;
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use camino::Utf8PathBuf;

use super::{Outcome, Sandbox, free_port, wait_until};

pub struct Cluster {
    /// Slurm's settings cannot hold a space.
    state: Sandbox,
    daemons: Vec<Child>,
}

impl Cluster {
    pub fn start() -> Self {
        let mut cluster = Self { state: Sandbox::named("slurm"), daemons: Vec::new() };
        let (state, host) = (&cluster.state, cluster.state.sh("uname -n | cut -d. -f1"));
        // The daemons listen on the address of the host's name.
        assert!(
            (&*host, 0).to_socket_addrs().unwrap().all(|address| address.ip().is_loopback()),
            "{host} is not on loopback"
        );
        let user = if is_root() { "nobody".into() } else { state.sh("id -un") };
        let root = &state.root;
        let node = |name| {
            format!(
                "NodeName={name} NodeHostname={host} NodeAddr=127.0.0.1 Port={} CPUs=2 RealMemory=4000",
                free_port()
            )
        };
        let settings = [
            format!("ClusterName=kiln\nSlurmctldHost={host}(127.0.0.1)\nSlurmctldPort={}", free_port()),
            format!("SlurmUser={user}\nSlurmdUser={user}\nAuthInfo=socket={root}/munge.socket,cred_expire=5"),
            format!("StateSaveLocation={root}/saved\nSlurmdSpoolDir={root}/%n\nSlurmctldPidFile={root}/pid\nSlurmdPidFile={root}/%n.pid"),
            "CommunicationParameters=NoCtldInAddrAny,NoInAddrAny\nProctrackType=proctrack/linuxproc\nTaskPlugin=task/none".into(),
            "SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU_Memory\nDefMemPerCPU=1000\nMailProg=/bin/true".into(),
            "SlurmdParameters=config_overrides\nSchedulerParameters=sched_interval=1,batch_sched_delay=0".into(),
            format!("{}\n{}\nPartitionName=all Nodes=n1,n2 Default=YES\n", node("n1"), node("n2")),
        ];
        state.write("slurm.conf", settings.join("\n"));
        state.write("cgroup.conf", "CgroupPlugin=cgroup/v1\nCgroupAutomount=no\n");
        // The user may not be able to reach the checkout.
        state.sh(&format!("mkdir saved n1 n2 bin; cp '{}' \"$(command -v uv)\" bin", env!("CARGO_BIN_EXE_wheelkiln")));
        hand_over(state);

        cluster.sh(&cluster.state, "mungekey --create --keyfile key");
        cluster.spawn("munged --foreground --force --key-file key --socket \"$PWD/munge.socket\" --pid-file munge.pid --seed-file seed --origin 127.0.0.1");
        wait_until("munge is up", Duration::from_mins(1), || cluster.state.path("munge.socket").exists());
        for daemon in ["slurmctld -D", "slurmd -D -N n1", "slurmd -D -N n2"] {
            cluster.spawn(daemon);
        }
        wait_until("both nodes are idle", Duration::from_mins(2), || {
            cluster.sh(&cluster.state, "sinfo -h -t idle -o %D || true") == "2"
        });
        cluster
    }

    /// Shell code in `sandbox`, as the cluster's user.
    pub fn command(&self, sandbox: &Sandbox, code: &str) -> Command {
        let mut command = Command::new(if is_root() { "setpriv" } else { "env" });
        if is_root() {
            command.args(["--reuid=nobody", "--regid=nogroup", "--clear-groups"]);
        }
        command.args(["bash", "-ec", code]).current_dir(&sandbox.root).stdin(Stdio::null()).env_clear();
        command.env("PATH", format!("{}:/usr/sbin:/usr/bin:/bin", self.state.path("bin")));
        command.env("SLURM_CONF", self.state.path("slurm.conf")).env("HOME", sandbox.path("home"));
        command
    }

    pub fn run(&self, sandbox: &Sandbox, code: &str) -> Outcome {
        Outcome::of(&mut self.command(sandbox, code))
    }

    pub fn sh(&self, sandbox: &Sandbox, code: &str) -> String {
        self.run(sandbox, code).success().stdout.trim().to_owned()
    }

    fn spawn(&mut self, daemon: &str) {
        let daemon = self.command(&self.state, &format!("exec {daemon} >>log 2>&1")).spawn().unwrap();
        self.daemons.push(daemon);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self
            .command(&self.state, "timeout 30 sh -c 'scancel -p all; while squeue -h | grep -q .; do sleep 0.2; done'")
            .status();
        for daemon in self.daemons.iter_mut().rev() {
            let _ = daemon.kill().and_then(|()| daemon.wait());
        }
    }
}

/// Lets the cluster's user work in a sandbox.
pub fn hand_over(sandbox: &Sandbox) {
    sandbox.sh(if is_root() { "chown -R nobody:nogroup .; chmod 755 ." } else { "chmod 755 ." });
}

pub fn is_root() -> bool {
    Utf8PathBuf::from("/proc/self").metadata().unwrap().uid() == 0
}
