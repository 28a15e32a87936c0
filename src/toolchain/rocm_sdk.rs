//! A ROCm that the user has installed from AMD's wheels. AMD's torch brings its libraries, but not its compiler.

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Lack, Result};
use crate::sys::process::Process;
use crate::sys::{env, files};

/// Below the environment. Any question makes `rocm-sdk` unpack it there, which is for the user to decide.
const ARCHIVE: &str = "lib*/python*/*-packages/rocm_sdk_devel/_devel.tar*";

pub struct PipSdk {
    program: Utf8PathBuf,
}

impl PipSdk {
    pub fn find(python: Option<&Utf8Path>) -> Option<Self> {
        let beside = python.map(|python| python.with_file_name("rocm-sdk")).filter(|program| program.is_file());
        beside.or_else(|| env::program("rocm-sdk")).map(|program| Self { program })
    }

    /// `None` if the extra `devel` is not installed.
    pub fn root(&self) -> Result<Option<Utf8PathBuf>> {
        if !files::matching(files::parent(files::parent(&self.program)), ARCHIVE).is_empty() {
            return Err(Error::host("the ROCm from pip has not been unpacked")
                .lacks(Lack::WorkingTool)
                .help(format!("run `{} init`, which unpacks it in its environment", self.program)));
        }
        Ok(Process::new(&self.program).args(["path", "--root"]).probe().map(|root| root.trim().into()))
    }

    pub fn lacks_compiler(&self) -> Error {
        Error::host(format!("the ROCm of {} has no compiler", self.program))
            .lacks(Lack::WorkingTool)
            .help("install `rocm[devel]` of the same version there, or name another ROCm with --toolkit")
    }
}
