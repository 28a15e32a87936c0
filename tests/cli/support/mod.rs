//! A folder for one test, and ways to run the program in it.
#![expect(clippy::disallowed_methods, reason = "tests start programs and read the environment themselves")]

pub mod http;
mod outcome;
pub mod slurm;

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use camino::{Utf8Path, Utf8PathBuf};

pub use self::outcome::Outcome;

/// Skips the test on a machine that lacks one of these programs. In CI that is a failure.
macro_rules! needs {
    ($($program:literal),+) => {
        if !($(crate::support::has($program))&&+) {
            return;
        }
    };
}

pub fn has(program: &str) -> bool {
    is_there(program, which::which(program).is_ok())
}

/// The folder of a real CUDA. It is not on PATH, where it would hide the toolkits that other tests make up.
pub fn cuda() -> Option<String> {
    let folder = std::env::var("WHEELKILN_TEST_CUDA").unwrap_or_default();
    is_there("nvcc in WHEELKILN_TEST_CUDA", !folder.is_empty() && Utf8Path::new(&folder).join("bin/nvcc").exists())
        .then_some(folder)
}

pub fn is_there(program: &str, found: bool) -> bool {
    assert!(found || std::env::var("CI").as_deref() != Ok("true"), "CI must have {program}");
    if !found {
        // Past the harness, which hides what a passing test prints.
        let name = std::thread::current().name().unwrap_or_default().to_owned();
        std::io::Write::write_all(&mut std::io::stderr(), format!("skipping {name}: no {program}\n").as_bytes())
            .unwrap();
    }
    found
}

pub fn wait_until(what: &str, limit: Duration, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < limit, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A port on loopback that was free a moment ago.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub struct Sandbox {
    /// Its name has a space, so that every test shows that such folders work.
    pub root: Utf8PathBuf,
    _folder: tempfile::TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        Self::named("kiln test ")
    }

    pub fn named(prefix: &str) -> Self {
        let folder = tempfile::Builder::new().prefix(prefix).tempdir().unwrap();
        Self { root: Utf8Path::from_path(folder.path()).unwrap().canonicalize_utf8().unwrap(), _folder: folder }
    }

    /// A profile whose one component, `demo`, packs the `demo.py` in `source`. `more` adds to its table.
    pub fn with_demo(more: &str) -> Self {
        let sandbox = Self::new();
        sandbox.fixture("pack", "source");
        sandbox.write("source/demo.py", "value = 1\n");
        sandbox.demo_profile("{ path = 'source' }", more);
        sandbox
    }

    pub fn demo_profile(&self, source: &str, more: &str) {
        let script = if more.contains("script =") { "" } else { "script = 'python pack.py demo demo.py'" };
        self.write("wheelkiln.toml", format!("schema = 1\n[component.demo]\nsource = {source}\n{script}\n{more}\n"));
    }

    pub fn path(&self, path: &str) -> Utf8PathBuf {
        self.root.join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn write_program(&self, path: &str, script: &str) {
        // Through another process: a file that this one has had open cannot be run while a sibling thread forks.
        self.write("program.txt", format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("install -D program.txt '{path}'"));
    }

    pub fn read(&self, path: &str) -> String {
        fs_err::read_to_string(self.path(path)).unwrap()
    }

    pub fn fixture(&self, name: &str, to: &str) {
        self.sh(&format!("mkdir -p '{to}' && cp -R '{}/tests/fixtures/{name}/.' '{to}'", env!("CARGO_MANIFEST_DIR")));
    }

    /// Runs shell code that must succeed, and returns what it printed.
    pub fn sh(&self, code: &str) -> String {
        Outcome::of(self.command("bash").args(["-ec", code])).success().stdout.trim().to_owned()
    }

    /// Commits everything in a folder, which becomes a repository if it is none, and returns the commit.
    pub fn commit(&self, folder: &str) -> String {
        self.sh(&format!(
            "cd '{folder}'; git init -qb main 2>/dev/null; git add -A; git commit -qm change; git rev-parse HEAD"
        ))
    }

    pub fn url(&self, folder: &str) -> String {
        format!("file://{}", self.path(folder))
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).stdin(Stdio::null());
        let for_builds = [
            "WHEELKILN_",
            "PYTORCH_",
            "TORCH_",
            "MAX_JOBS",
            "CUDA_",
            "USE_",
            "BUILD_",
            "SLURM_",
            "LOADEDMODULES",
            "DISTCC_",
        ];
        for (name, _) in std::env::vars().filter(|(name, _)| for_builds.iter().any(|prefix| name.starts_with(prefix))) {
            command.env_remove(name);
        }
        self.write("gitconfig", "[user]\nname = Test\nemail = test@example.org\n[protocol \"file\"]\nallow = always\n");
        // uv would ask GitHub for a Python that the host lacks.
        command.env("UV_PYTHON_DOWNLOADS", "never");
        command.env("WHEELKILN_CACHE", self.path("cache")).env("GIT_CONFIG_GLOBAL", self.path("gitconfig"));
        command
    }

    pub fn wheelkiln(&self, args: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_wheelkiln"));
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(&mut self.wheelkiln(args))
    }

    /// A build that must succeed, with its events.
    pub fn build(&self, args: &[&str]) -> Outcome {
        Outcome::of(self.wheelkiln(&["build", "--json"]).args(args)).success()
    }

    /// A PATH with all that the usual one has, but for these programs.
    pub fn path_without(&self, hidden: &[&str]) -> Utf8PathBuf {
        let folder = self.path("only");
        std::fs::create_dir_all(&folder).unwrap();
        // pyenv's shims would put the hidden programs back, so Python is linked directly.
        let python = self.sh("python3 -c 'import sys; print(sys.executable)'");
        std::os::unix::fs::symlink(python, folder.join("python3")).unwrap();
        for entry in std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .filter_map(|folder| folder.read_dir().ok())
            .flatten()
            .flatten()
        {
            if !hidden.iter().any(|name| entry.file_name() == *name) {
                let _ = std::os::unix::fs::symlink(entry.path(), folder.as_std_path().join(entry.file_name()));
            }
        }
        folder
    }

    /// The ids and command lines of the processes that work in the sandbox's components.
    pub fn processes(&self) -> Vec<(i32, String)> {
        let all = Utf8Path::new("/proc").read_dir_utf8().unwrap().flatten();
        let inside = all.filter(|process| {
            process.path().join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(self.path(".wheelkiln")))
        });
        let line = |process: &Utf8Path| std::fs::read_to_string(process.join("cmdline")).ok();
        inside.filter_map(|process| Some((process.file_name().parse().ok()?, line(process.path())?))).collect()
    }

    /// The names of the published wheels.
    pub fn wheels(&self) -> Vec<String> {
        let entries = self.path("artifacts").read_dir_utf8().into_iter().flatten().flatten();
        let mut names: Vec<_> = entries
            .filter(|entry| entry.path().extension() == Some("whl"))
            .map(|entry| entry.file_name().to_owned())
            .collect();
        names.sort();
        names
    }

    /// The path of the one published wheel.
    pub fn wheel(&self) -> String {
        let [name] = &self.wheels()[..] else { panic!("there are the wheels {:?}", self.wheels()) };
        format!("artifacts/{name}")
    }

    /// A file in one of the published wheels.
    pub fn packed(&self, name: &str) -> Vec<u8> {
        let mut content = Vec::new();
        let found = self.wheels().iter().any(|wheel| {
            let file = std::fs::File::open(self.path("artifacts").join(wheel)).unwrap();
            zip::ZipArchive::new(file)
                .unwrap()
                .by_name(name)
                .is_ok_and(|mut entry| entry.read_to_end(&mut content).is_ok())
        });
        assert!(found, "no wheel of {:?} holds {name}", self.wheels());
        content
    }

    pub fn packed_text(&self, name: &str) -> String {
        String::from_utf8(self.packed(name)).unwrap().trim_end().to_owned()
    }

    /// Runs Python code beside the contents of the published wheels.
    pub fn python(&self, code: &str) -> String {
        self.write("code.py", code);
        self.sh("rm -rf site; for w in artifacts/*.whl; do python3 -m zipfile -e \"$w\" site; done; PYTHONPATH=site python3 code.py")
    }
}

/// A failed test must leave no build behind that waits for it.
impl Drop for Sandbox {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        for (pid, _) in self.processes() {
            let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), nix::sys::signal::SIGKILL);
        }
    }
}

/// The AMD targets that a library has bundles for, read without the program's own parser.
pub fn amd_targets(library: &[u8]) -> Vec<String> {
    let mark = b"hipv4-amdgcn-amd-amdhsa--";
    let names = memchr::memmem::find_iter(library, mark).map(|start| &library[start + mark.len()..][..6]);
    names
        .map(|name| String::from_utf8_lossy(name).into_owned())
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect()
}
