//! A toolchain in the cache, and how a build is given it.
//!
//! It is a conda prefix that is never activated, since that would set flags. NVIDIA's or AMD's wheels are in a virtual environment
//! inside it. Its `bin` holds much that would hide the host's programs, so only a folder of links is put on `PATH`.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::Result;
use crate::model::env::Variables;
use crate::model::system;
use crate::model::tools::{HELPERS, Tool, Toolchain};
use crate::sys::files;

/// The compilers and binutils, which conda names after their target.
const PREFIXED: &str = "addr2line ar as c++ c++filt cc cpp g++ gcc gcc-ar gcc-nm gcc-ranlib ld nm objcopy objdump ranlib readelf \
                        size strings strip";
/// A host's copy of these may be older than the one that was linked with, under the same name.
const ALWAYS_OWN: [&str; 2] = ["libcudnn", "libnccl"];

#[derive(Clone, Debug)]
pub struct Downloaded {
    pub root: Utf8PathBuf,
    pub pins: Toolchain,
}

impl Downloaded {
    /// The folder for `PATH`.
    pub fn programs(&self) -> Utf8PathBuf {
        self.root.join("wheelkiln/bin")
    }

    pub fn venv(&self) -> Utf8PathBuf {
        self.root.join("wheelkiln/venv")
    }

    /// A link to the root that `rocm-sdk` reports.
    pub fn rocm(&self) -> Utf8PathBuf {
        self.root.join("wheelkiln/rocm")
    }

    pub fn python(&self) -> Utf8PathBuf {
        self.root.join("bin/python3")
    }

    pub fn toolkit(&self) -> Option<Utf8PathBuf> {
        if self.pins.uses(Tool::Rocm) {
            return Some(self.rocm());
        }
        let of_pip = files::matching(&self.venv(), "lib/*/site-packages/nvidia/cu[0-9]*").pop();
        self.pins.uses(Tool::Cuda).then(|| of_pip.unwrap_or(self.root.clone()))
    }

    /// Puts the toolchain first in the shell's search paths, and names its compilers.
    pub fn add_to(&self, shell: &mut Variables) {
        let mut folders = vec![("PATH", self.programs())];
        if self.pins.usage.libraries {
            let parts = [("CPATH", "include"), ("LIBRARY_PATH", "lib"), ("PKG_CONFIG_PATH", "lib/pkgconfig")];
            folders.extend(parts.map(|(name, folder)| (name, self.root.join(folder))));
            folders.push(("CMAKE_PREFIX_PATH", self.root.clone()));
            let nested = system::header_folders().map(|folder| self.root.join("include").join(folder));
            folders.extend(nested.filter(|folder| folder.is_dir()).map(|folder| ("CPATH", folder)));
        }
        if !self.pins.uses(Tool::Python) {
            // These stand in for the headers that the host's Python lacks.
            folders.extend(files::matching(&self.root, "include/python3*").pop().map(|folder| ("CPATH", folder)));
        }
        if self.pins.uses(Tool::Gcc) {
            folders.push(("CPATH", self.root.join("wheelkiln/include")));
            shell.extend(self.compiler_variables().into_iter().map(|(name, value)| (name.to_owned(), value)));
        }
        for (name, folder) in folders {
            let list = shell.get(name).map_or_else(|| folder.to_string(), |rest| format!("{folder}:{rest}"));
            shell.insert(name.to_owned(), list);
        }
    }

    fn compiler_variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = match self.pins.version(Tool::Clang) {
            None => vec![("CC", "gcc".into()), ("CXX", "g++".into())],
            Some(_) if self.pins.uses(Tool::Clang) => vec![("CC", "clang".into()), ("CXX", "clang++".into())],
            // A clang that nobody named is for the components whose profile chooses it.
            Some(_) => Vec::new(),
        };
        if let Some(gcc) = self.gcc_folder().filter(|_| self.pins.uses(Tool::Rocm)) {
            let options = format!("--sysroot={} --gcc-install-dir={gcc}", self.sysroot());
            variables
                .extend(["HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND"].map(|name| (name, options.clone())));
        }
        variables
    }

    /// The options that go first in every link.
    pub fn link_options(&self) -> Vec<String> {
        let mut options = Vec::new();
        if self.pins.uses(Tool::Gcc) {
            // setuptools names the system's folder, whose libc and libstdc++ would otherwise be found first.
            let folders = self.gcc_folder().into_iter().chain([self.sysroot().join("usr/lib64")]);
            options.extend(folders.map(|folder| format!("-L{folder}")));
        }
        if self.pins.uses(Tool::Gcc) || self.pins.usage.libraries {
            // Programs must run during the build, and repacking removes the folder. conda's gcc adds it unseen, where it cannot be padded.
            options.extend(["-Xlinker".into(), format!("-rpath={}/lib", self.root)]);
        }
        if self.pins.usage.static_libstdcxx {
            // The process may hold another libstdc++ too, and the two must not mix.
            options.extend(["-Xlinker".into(), "--exclude-libs=libstdc++.a".into()]);
        }
        options
    }

    /// The shared libraries, by name. libpython is left out, since the host's Python must keep its own.
    pub fn libraries(&self) -> BTreeMap<String, Utf8PathBuf> {
        let folder = self.root.join("lib");
        let names =
            files::names_in(&folder).into_iter().filter(|name| name.contains(".so") && !name.starts_with("libpython"));
        names.map(|name| (name.clone(), folder.join(name))).collect()
    }

    /// Those that a wheel cannot get from this host.
    pub fn own_libraries(&self) -> BTreeMap<String, Utf8PathBuf> {
        let (of_host, mut libraries) = (std::fs::read("/etc/ld.so.cache").unwrap_or_default(), self.libraries());
        libraries.retain(|name, _| {
            // Where the host's libstdc++ is too old for this gcc, its libgomp is too.
            ALWAYS_OWN.iter().any(|start| name.starts_with(start))
                || (self.pins.usage.static_libstdcxx && name.starts_with("libgomp"))
                || memchr::memmem::find(&of_host, format!("/{name}\0").as_bytes()).is_none()
        });
        libraries
    }

    /// Makes a new prefix fit for use.
    pub fn adapt(&self) -> Result<()> {
        // Its files hold the mirror's address.
        files::remove(self.root.join("conda-meta"))?;
        let (bin, programs) = (self.root.join("bin"), self.programs());
        for name in HELPERS.into_iter().filter(|name| self.pins.conda.contains_key(*name)) {
            files::link(&programs.join(name), &bin.join(name))?;
        }
        if !self.pins.uses(Tool::Gcc) {
            return Ok(());
        }
        let debian = format!("{}-linux-gnu", std::env::consts::ARCH);
        for name in PREFIXED.split(' ') {
            let real = bin.join(format!("{}-{name}", triple()));
            // Debian's Python calls the compilers by the second name.
            [name.to_owned(), format!("{debian}-{name}")]
                .iter()
                .try_for_each(|link| files::link(&programs.join(link), &real))?;
        }
        // Debian's `pyconfig.h` includes a file from this folder, which a compiler with a sysroot does not search.
        for minor in 7..=20 {
            let folder = format!("{debian}/python3.{minor}");
            files::link(
                &self.root.join("wheelkiln/include").join(&folder),
                &Utf8Path::new("/usr/include").join(&folder),
            )?;
        }
        self.choose_runtime()?;
        self.pins.version(Tool::Clang).map_or(Ok(()), |_| self.wrap_clang())
    }

    /// The prefix has the newest libstdc++ and libgcc of all, and a link against those would need symbols that hosts lack.
    fn choose_runtime(&self) -> Result<()> {
        let of_target = |pattern| files::matching(&self.root.join(triple()), pattern);
        let links = ["lib/libstdc++.so", "lib/gcc/*/*/libstdc++.so"]
            .map(|pattern| files::matching(&self.root, pattern))
            .concat();
        if !self.pins.usage.static_libstdcxx {
            let gccs_own = of_target("lib*/libstdc++.so.6.0.*")
                .into_iter()
                .find(|file| !file.is_symlink() && file.extension() != Some("py"));
            return gccs_own.map_or(Ok(()), |file| links.iter().try_for_each(|link| files::link(link, &file)));
        }
        links.into_iter().chain(of_target("lib*/libstdc++.so")).try_for_each(files::remove)?;
        // Arithmetic helpers then come from the archive. The unwinder is not in it, and stays shared, as exceptions need.
        let script = "GROUP ( -lgcc libgcc_s.so.1 )\n";
        self.gcc_folder().map_or(Ok(()), |folder| files::write(&folder.join("libgcc_s.so"), script, false))
    }

    /// conda's configuration files for clang differ from version to version, and some hold flags.
    fn wrap_clang(&self) -> Result<()> {
        files::matching(&self.root, "bin/*.cfg").iter().try_for_each(files::remove)?;
        let (root, sysroot) = (&self.root, self.sysroot());
        ["clang", "clang++"].iter().try_for_each(|name| {
            let script = format!(
                "#!/bin/sh\nLD_RUN_PATH={root}/lib exec {root}/bin/{name} --sysroot={sysroot} --gcc-toolchain={root} \"$@\"\n"
            );
            files::write(&self.programs().join(name), script, true)
        })
    }

    fn sysroot(&self) -> Utf8PathBuf {
        self.root.join(triple()).join("sysroot")
    }

    fn gcc_folder(&self) -> Option<Utf8PathBuf> {
        Some(self.root.join("lib/gcc").join(triple()).join(&self.pins.conda.get(&Tool::Gcc.package())?.version))
    }
}

fn triple() -> String {
    format!("{}-conda-linux-gnu", std::env::consts::ARCH)
}
