//! Decides what to download for a build: the tools that the user named, and with `--provision` what the host lacks.

use std::collections::BTreeSet;

use pep440_rs::{Version, VersionSpecifiers};

use super::{cuda, rocm};
use crate::doctor::{Findings, compiles};
use crate::error::{Error, Lack, Result};
use crate::model::against::TORCH;
use crate::model::arch::Gpu;
use crate::model::component::Component;
use crate::model::providers::PROVIDERS;
use crate::model::system;
use crate::model::tools::{Tool, ToolRequest, Tools};
use crate::model::versions::{Aspect, VERSIONS};
use crate::python::interpreter::conda_specs;
use crate::resolve::{Resolved, Survey};
use crate::toolchain::{Toolkit, compilers, host_libraries};

/// The glibc versions for a sysroot. The newest that the host can run is used, and torch's wheels need 2.28.
const USUAL_GLIBC: [[u64; 2]; 2] = [[2, 28], [2, 17]];

pub struct Asked {
    pub tools: Tools,
    pub provision: bool,
}

struct Choice<'a> {
    /// The build with the host's tools. A tool that will be downloaded is removed, so that it is not probed.
    build: Resolved,
    /// The versions of clang with which the build would be faster.
    fast_clang: Option<VersionSpecifiers>,
    asked: &'a Asked,
    wanted: ToolRequest,
    /// The version of CUDA to download.
    cuda: Option<Version>,
    /// The toolkit and the gcc to download.
    planned: Tools,
}

/// Returns the request, and the versions of the toolkit and the gcc that it will bring.
pub fn wanted(survey: &Survey, asked: &Asked) -> Result<(ToolRequest, Tools)> {
    let (build, fast_clang) = (survey.build.clone(), survey.found.wanted_clang.clone());
    let mut choice =
        Choice { build, asked, fast_clang, wanted: ToolRequest::default(), cuda: None, planned: Tools::new() };
    if survey.found.needs_toolkit {
        match choice.build.target.gpu {
            Gpu::Cuda => choice.choose_cuda()?,
            Gpu::Rocm => choice.choose_rocm()?,
            Gpu::None => {}
        }
    }
    choice.choose_python();
    let libraries =
        if choice.compiled().next().is_some() { choice.compilers_and_libraries()? } else { BTreeSet::new() };
    choice.ask_for(&libraries)?;
    choice.planned.extend(choice.cuda.map(|version| (Tool::Cuda, version)));
    Ok((choice.wanted, choice.planned))
}

impl Choice<'_> {
    fn compiled(&self) -> impl Iterator<Item = &Component> {
        self.build.profile.components.iter().filter(|component| component.compiles())
    }

    fn add(&mut self, tool: Tool, versions: impl std::fmt::Display) {
        self.wanted.conda.insert(format!("{}{versions}", tool.package()));
    }

    fn host_cuda(&self) -> Option<Version> {
        self.build.toolkit.as_ref().filter(|toolkit| matches!(toolkit, Toolkit::Cuda(_)))?.version().parse().ok()
    }

    fn choose_cuda(&mut self) -> Result<()> {
        let (needs, named) = (cuda::Needs::of(&self.build), self.asked.tools.get(&Tool::Cuda));
        let suits = self.build.keeps_toolkit || self.host_cuda().is_some_and(|version| needs.are_met_by(&version));
        if named.is_some() || (self.asked.provision && !suits) {
            self.cuda = Some(needs.choose(named)?);
            self.build.toolkit = None;
        }
        Ok(())
    }

    fn choose_rocm(&mut self) -> Result<()> {
        let (needs, named) = (rocm::Needs::of(&self.build), self.asked.tools.get(&Tool::Rocm));
        let suits = self.build.keeps_toolkit || self.build.toolkit.as_ref().is_some_and(|own| needs.are_met_by(own));
        if named.is_some() || (self.asked.provision && !suits) {
            let version = needs.version(named);
            self.wanted.pip = Some(needs.requirement(version.as_ref())?);
            self.planned.extend(version.or(PROVIDERS.last_known_rocm().cloned()).map(|version| (Tool::Rocm, version)));
            self.wanted.usage.tools.insert(Tool::Rocm);
            self.build.toolkit = None;
        }
        Ok(())
    }

    fn choose_python(&mut self) {
        let (python, provision) = (&self.build.python, self.asked.provision);
        // If the host lacks this Python, `executable` is just the name that was searched for.
        let is_absent = provision && python.headers.is_none();
        let absent = if is_absent { python.executable.as_str().strip_prefix("python") } else { None };
        let named = self.asked.tools.get(&Tool::Python);
        let lacks_headers = python.headers.as_ref().is_some_and(|folder| !folder.join("Python.h").exists());
        let version = if let Some(version) = named.map(Version::to_string).or(absent.map(str::to_owned)) {
            self.wanted.usage.tools.insert(Tool::Python);
            version
        } else if provision && lacks_headers && self.compiled().next().is_some() {
            python.minor_version()
        } else {
            return;
        };
        self.wanted.conda.extend(conda_specs(&version));
        self.build.python.headers = None;
    }

    /// Returns the libraries to download.
    fn compilers_and_libraries(&mut self) -> Result<BTreeSet<String>> {
        let (tools, provision) = (&self.asked.tools, self.asked.provision);
        let listed: BTreeSet<_> =
            self.compiled().flat_map(|component| compiles::libraries(&self.build, component)).collect();
        let is_cuda_library = |name: &String| PROVIDERS.cuda.libraries.contains(name);
        let is_named = [Tool::Gcc, Tool::Clang, Tool::Glibc].iter().any(|tool| tools.contains_key(tool));
        let fast_clang = if provision && !tools.contains_key(&Tool::Gcc) { self.fast_clang.clone() } else { None };
        let is_unsuited = (provision || self.cuda.is_some()) && !self.host_compiler_suits();
        let mut downloads_gcc = is_named || fast_clang.is_some() || is_unsuited;

        let mut libraries: BTreeSet<_> =
            listed.iter().filter(|name| self.cuda.is_some() && is_cuda_library(name)).cloned().collect();
        if provision && !downloads_gcc {
            let lacks = self.probe_host(&libraries)?;
            downloads_gcc = lacks.contains(&Lack::Compiler);
            libraries.extend(listed.iter().filter(|name| lacks.contains(&Lack::Library((*name).clone()))).cloned());
        }
        if downloads_gcc {
            // A compiler with a sysroot sees none of the host's libraries.
            libraries.extend(listed.iter().filter(|name| !is_cuda_library(name)).cloned());
        }
        let lacks_cuda_libraries = matches!(&self.build.toolkit, Some(Toolkit::Cuda(cuda)) if !cuda.has_libraries)
            && listed.iter().any(is_cuda_library);
        if provision
            && self.cuda.is_none()
            && !self.build.keeps_toolkit
            && (lacks_cuda_libraries || libraries.iter().any(is_cuda_library))
        {
            // Builds look for CUDA's libraries in the toolkit itself.
            self.cuda = Some(cuda::Needs::of(&self.build).choose(self.host_cuda().as_ref())?);
            libraries.extend(listed.into_iter().filter(is_cuda_library));
        }
        libraries.retain(|name| self.cuda.is_some() || !is_cuda_library(name));
        if downloads_gcc {
            self.choose_gcc()?;
            self.choose_clang(fast_clang.map(|versions| versions.to_string().replace(' ', "")))?;
        }
        Ok(libraries)
    }

    /// What the doctor finds lacking, apart from the libraries in `known`.
    fn probe_host(&mut self, known: &BTreeSet<String>) -> Result<Vec<Lack>> {
        for component in &mut self.build.profile.components {
            component.host.libraries.retain(|name| !known.contains(name));
            component.features.iter_mut().for_each(|feature| feature.libraries.retain(|name| !known.contains(name)));
        }
        let mut findings = Findings::default();
        self.compiled().try_for_each(|component| compiles::examine(&self.build, component, &mut findings))?;
        Ok(findings.problems.iter().filter_map(|problem| problem.lack.clone()).collect())
    }

    fn has_torch(&self) -> bool {
        self.compiled().any(|component| component.name == TORCH || component.extends_torch())
    }

    fn oldest_gcc(&self) -> u64 {
        let usual = if self.has_torch() { PROVIDERS.gcc.oldest_for_torch } else { PROVIDERS.gcc.oldest };
        let built = self.compiled().filter_map(|component| component.compatibility.as_ref());
        let known = built.filter(|own| own.aspects.contains(&Aspect::Compiler));
        let known = known.filter_map(|own| VERSIONS.series(&own.torch).oldest_known_gcc());
        known.chain(self.required_gcc()).fold(usual, u64::max)
    }

    /// An older one is known to fail.
    fn required_gcc(&self) -> Option<u64> {
        self.compiled().filter_map(|component| self.build.profile.oldest_gcc(component)).max()
    }

    /// The build's CUDA, with the newest gcc that its nvcc takes.
    fn gcc_limit(&self) -> Option<(Version, u64)> {
        match (&self.cuda, &self.build.toolkit) {
            (Some(version), _) => Some((version.clone(), PROVIDERS.cuda.release(version)?.gcc)),
            (None, Some(Toolkit::Cuda(cuda))) => self.host_cuda().zip(cuda.newest_gcc.map(u64::from)),
            _ => None,
        }
    }

    /// A compiler that the user or the profile has named stays, if it is there.
    fn host_compiler_suits(&self) -> bool {
        self.compiled().map(|component| &self.build.compilers[&component.name]).all(|found| {
            let is_accepted = |major: u64| {
                let has_older = |newest| {
                    u32::try_from(newest)
                        .is_ok_and(|newest| compilers::older_gcc(newest, &self.build.shell["PATH"]).is_some())
                };
                major >= self.oldest_gcc()
                    && self.gcc_limit().is_none_or(|(_, newest)| major <= newest || has_older(newest))
            };
            !found.cxx.is_empty()
                && (!found.variables.is_empty()
                    || found.gcc_version().is_none_or(|version| is_accepted(version.release()[0])))
        })
    }

    fn choose_gcc(&mut self) -> Result<()> {
        let (tools, table, limit) = (&self.asked.tools, &PROVIDERS.gcc, self.gcc_limit());
        // The output of a later gcc than this needs a libstdc++ that the host does not have.
        let for_host = host_libraries::libstdcxx().and_then(|version| table.newest_for(version)).unwrap_or(0);
        let newest = if let Some(version) = tools.get(&Tool::Gcc) {
            refuse_newer(Tool::Gcc, version, limit.as_ref())?;
            if version.release()[0] < table.oldest {
                return Err(Error::input(format!("gcc {version} would embed its install path in the wheel"))
                    .help(format!("choose gcc {} or later", table.oldest)));
            }
            if let Some(oldest) = self.required_gcc().filter(|oldest| version.release()[0] < *oldest) {
                return Err(Error::input(format!("this build needs gcc {oldest} or later, and not {version}"))
                    .help(format!("give --tool gcc={}", self.oldest_gcc())));
            }
            self.add(Tool::Gcc, format!("={version}"));
            version.release()[0]
        } else {
            let usual = for_host.min(table.newest_unasked).max(self.oldest_gcc());
            if let Some(((cuda, newest), oldest)) = limit.as_ref().zip(self.required_gcc())
                && *newest < oldest
            {
                let problem =
                    format!("this build needs gcc {oldest}, and the nvcc of CUDA {cuda} takes up to {newest}");
                return Err(Error::input(problem).help("choose a later CUDA"));
            }
            let newest = limit.map_or(usual, |(_, newest)| usual.min(newest));
            self.add(Tool::Gcc, format!(">={},<{}", table.oldest, newest + 1));
            newest
        };

        self.planned.insert(Tool::Gcc, Version::new([newest]));

        let of_host = host_libraries::glibc();
        let runs_here = |version: &Version| of_host.as_ref().is_none_or(|own| version <= own);
        let named = tools.get(&Tool::Glibc);
        let usual = USUAL_GLIBC.map(Version::new).into_iter().find(runs_here);
        let Some(glibc) = named.cloned().or(usual).filter(runs_here) else {
            let own = of_host.map(|version| version.to_string()).unwrap_or_default();
            return Err(Error::input(format!("this host has glibc {own}, and could not run a wheel for a later one"))
                .help("choose an earlier one with --tool glibc=2.17"));
        };
        self.add(Tool::Glibc, format!("={glibc}"));
        self.wanted.usage.tools.extend([Tool::Gcc].into_iter().chain(named.map(|_| Tool::Glibc)));
        // torch's libraries and extensions pass C++ iostreams to each other, so they must share one libstdc++.
        self.wanted.usage.static_libstdcxx = !self.has_torch() && (named.is_some() || newest > for_host);
        Ok(())
    }

    /// `for_speed` holds the versions with which a profile builds faster.
    fn choose_clang(&mut self, for_speed: Option<String>) -> Result<()> {
        let cuda = self.cuda.clone().or(self.host_cuda());
        let limit = cuda.and_then(|version| Some((version.clone(), PROVIDERS.cuda.release(&version)?.clang)));
        if let Some(version) = self.asked.tools.get(&Tool::Clang) {
            refuse_newer(Tool::Clang, version, limit.as_ref())?;
            self.wanted.usage.tools.insert(Tool::Clang);
            self.add(Tool::Clang, format!("={version}"));
        } else if let Some(versions) = for_speed {
            self.add(Tool::Clang, versions + &limit.map(|(_, newest)| format!(",<{}", newest + 1)).unwrap_or_default());
        } else {
            return Ok(());
        }
        self.wanted.conda.insert("llvm-openmp".into());
        self.wanted.usage.libraries = true;
        Ok(())
    }

    /// Requests the libraries' packages, and CUDA's. The libraries decide whether CUDA comes from pip or conda.
    fn ask_for(&mut self, libraries: &BTreeSet<String>) -> Result<()> {
        let (table, in_use) = (&PROVIDERS.cuda, self.cuda.clone().or(self.host_cuda()));
        let packages = libraries.iter().filter_map(|name| system::named(name)?.conda.as_deref());
        let mut specs: BTreeSet<_> = packages.flat_map(str::split_whitespace).map(str::to_owned).collect();
        let mut needs_cuda = libraries.iter().any(|name| table.libraries.contains(name));
        let cuda_libraries: &[Tool] = if in_use.is_some() { &[Tool::Cudnn, Tool::Nccl] } else { &[] };
        for &tool in cuda_libraries {
            needs_cuda |= specs.contains(&tool.package());
            if let Some(version) = self.asked.tools.get(&tool) {
                specs.remove(&tool.package());
                specs.insert(format!("{tool}={version}"));
                self.wanted.usage.tools.insert(tool);
                needs_cuda = true;
            }
        }
        self.wanted.usage.libraries |= !specs.is_empty();
        self.wanted.conda.extend(specs);
        self.wanted.usage.tools.extend(self.cuda.as_ref().map(|_| Tool::Cuda));
        match &self.cuda {
            // NVIDIA's wheels lack the driver stub and scatter the libraries, so they are used only if no library is needed.
            Some(version) if *version >= table.pip_from && !needs_cuda => {
                self.wanted.pip = Some(format!("{}=={version}.*", table.pip));
            }
            Some(_) => {
                self.wanted.conda.extend(table.conda.clone());
                if needs_cuda {
                    self.wanted.conda.extend(table.with_libraries.clone());
                }
                needs_cuda = true;
            }
            None => {}
        }
        if needs_cuda && let Some(version) = in_use {
            cuda::refuse_on_jetson(&version)?;
            self.add(Tool::Cuda, format!("={version}"));
        }
        Ok(())
    }
}

/// `limit` is a version of CUDA, with the newest version of the compiler that it takes.
fn refuse_newer(compiler: Tool, version: &Version, limit: Option<&(Version, u64)>) -> Result<()> {
    match limit {
        Some((cuda, newest)) if version.release()[0] > *newest => {
            Err(Error::input(format!("the nvcc of CUDA {cuda} takes {compiler} up to {newest}, and not {version}"))
                .help(format!("give --tool {compiler}={newest}, or a later CUDA")))
        }
        _ => Ok(()),
    }
}
