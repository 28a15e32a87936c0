//! Reads one `[component.NAME]` table.

use std::sync::Arc;

use camino::Utf8Path;

use super::node::{Field, File, Node};
use super::table::Table;
use super::template::Templates;
use super::{builtin, costs, feature, locator};
use crate::error::{Error, Result};
use crate::model::budget::parse_size;
use crate::model::compiler::{CompilerChoice, Enforced, Flags, Precompile, Preference};
use crate::model::component::{Checks, Component, Download, GpuCode, HostNeeds, Imports, Pack, WheelSettings, is_name};
use crate::model::costs::Costs;
use crate::model::digest::Digest;
use crate::model::source::{Builder, Edit, Patch, Remote, Source, Url};
use crate::model::versions::{Aspect, Compatibility};
use crate::sys::files;

pub const SOURCE_KINDS: [&str; 5] = ["git", "path", "url", "sdist", "published"];

pub fn read(field: &Field, templates: &Templates) -> Result<Component> {
    let (name, table) = (&field.key, Table { node: Some(&field.node), templates });
    if !is_name(name) {
        return Err(Error::input(format!("`{name}` cannot name a component"))
            .at(&field.place)
            .help("use letters, digits, `-` and `_`"));
    }
    if table.get("source").is_none() {
        return Err(Error::input(format!("the component `{name}` has no source"))
            .at(&field.place)
            .help("add one, such as source = { path = \".\" } or source = { git = \"URL\", ref = \"TAG\" }"));
    }
    Ok(Component {
        name: name.clone(),
        status: table.text("status")?,
        source: source(table.table("source"))?,
        subfolder: table.path("subfolder")?,
        needs: table.names("needs")?,
        requires: table.requirements("requires")?,
        downloads: table.tables("downloads", download)?,
        network: table.text("network")?,
        patches: table.each("patches", |node| patch(node, templates))?,
        edits: table.tables("edits", edit)?,
        fixes: Vec::new(),
        prepare: table.commands("prepare")?,
        hipify: table.flag("hipify")?.unwrap_or(false),
        builder: builder(table)?,
        args: table.list("args")?,
        script: table.commands("script")?.pop(),
        env: table.env()?,
        compiler: table.tables("compiler", compiler)?.pop(),
        flags: Flags::default(),
        enforced: enforced(table.table("enforce"))?,
        precompile: table.tables("precompile", precompile)?,
        costs: Arc::new(table.each("costs", |node| costs(node, templates))?.into_iter().flatten().collect()),
        wheel: wheel(table.table("wheel"))?,
        check: checks(table.table("check"))?,
        features: feature::read_all(table.table("features"))?,
        compatibility: table.tables("compatibility", compatibility)?.pop(),
        search_paths: table.variables("search-paths")?,
        host: host(table.table("host"))?,
        allow_spaces: table.flag("allow-spaces")?.unwrap_or(true),
    })
}

fn builder(table: Table) -> Result<Option<Builder>> {
    match (table.choice("build", "a way to build", &Builder::NAMES)?, table.get("script")) {
        (Some(Builder::Script), None) => {
            Err(table.table("build").error("this component has no script to run").help("add script = \"COMMANDS\""))
        }
        (None | Some(Builder::Script), Some(_)) => Ok(Some(Builder::Script)),
        (Some(_), Some(script)) => Err(script
            .error("this script would never run, since the component has another `build`")
            .help("set build = \"script\"")),
        (builder, None) => Ok(builder),
    }
}

fn source(table: Table) -> Result<Source> {
    let mut given = SOURCE_KINDS.into_iter().filter_map(|kind| Some((kind, table.get(kind)?)));
    let fits = |kind| (kind == "git" || table.get("ref").is_none()) && (kind == "url" || table.get("sha256").is_none());
    let Some((kind, node)) = given.next().filter(|(kind, _)| fits(*kind) && given.next().is_none()) else {
        return Err(table
            .error("a source is of exactly one kind")
            .help("write { git, ref }, { path }, { url, sha256 }, { sdist } or { published }"));
    };
    let mut text = table.templates.with_paths(node)?;
    let remote = match kind {
        "path" => return path(node, Utf8Path::new(&text)),
        "published" => return Ok(Source::Published(text)),
        "git" => {
            if let File::Disk(profile) = &*node.file
                && !locator::is_url(&text)
            {
                text = files::resolve(&files::parent(profile).join(text))?.into();
            }
            let reference = table.text("ref")?;
            locator::git(&text, reference).map_err(|error| error.at(&table.get("ref").unwrap_or(node).place))?
        }
        "url" => Remote::File { url: Url::new(text), sha256: Some(checksum(table)?) },
        _ => locator::sdist(&text).ok_or_else(|| {
            node.error("this does not name one release")
                .help("write it as \"NAME==VERSION\", or \"NAME\" for the newest")
        })?,
    };
    Ok(Source::Remote(remote))
}

fn checksum(table: Table) -> Result<Digest> {
    table.parsed("sha256", |text| locator::digest(&text))?.ok_or_else(|| {
        table.error("a download needs a checksum").help("add sha256 = \"...\", as `sha256sum FILE` prints it")
    })
}

fn path(node: &Node, path: &Utf8Path) -> Result<Source> {
    match &*node.file {
        File::Disk(profile) => Ok(Source::Path(files::resolve(&files::parent(profile).join(path))?)),
        File::Builtin(_) => builtin::folder(path)
            .map(Source::Embedded)
            .ok_or_else(|| node.error(format!("no folder {path} is built in"))),
    }
}

fn download(table: Table) -> Result<Download> {
    let (Some(url), Some(to)) = (table.text("url")?, table.path("to")?) else {
        return Err(table.error("this download is not complete").help("give it `url`, `sha256` and `to`"));
    };
    Ok(Download { url: Url::new(url), sha256: checksum(table)?, to })
}

fn patch(node: &Node, templates: &Templates) -> Result<Patch> {
    let name = templates.with_paths(node)?;
    let text = read_beside(node, &name).map_err(|cause| {
        node.error(format!("cannot read the patch {name}"))
            .note(cause)
            .help("a patch is a UTF-8 file, and its path starts at this profile's folder")
    })?;
    Ok(Patch { name: Utf8Path::new(&name).file_name().unwrap_or_default().to_owned(), text })
}

fn costs(node: &Node, templates: &Templates) -> Result<Costs> {
    let name = templates.with_paths(node)?;
    let costs = read_beside(node, &name).and_then(|text| costs::parse(&text).map_err(|error| error.to_string()));
    costs.map_err(|cause| {
        node.error(format!("cannot read the costs in {name}"))
            .note(cause)
            .help("give a CSV file in UTF-8, with commas between the columns output, seconds and peak_mib")
    })
}

/// Reads a file whose path starts at the folder of the profile that holds `node`.
fn read_beside(node: &Node, name: &str) -> Result<String, String> {
    match &*node.file {
        File::Disk(profile) => {
            fs_err::read_to_string(files::parent(profile).join(name)).map_err(|error| error.to_string())
        }
        File::Builtin(_) => {
            builtin::file(Utf8Path::new(name)).map(str::to_owned).ok_or("it is not built in".to_owned())
        }
    }
}

fn edit(table: Table) -> Result<Edit> {
    let [find, pattern, replace, prepend] = ["find", "pattern", "replace", "prepend"].map(|key| table.text(key));
    let edit = match (table.path("file")?, find?, pattern?, replace?, prepend?) {
        (Some(file), Some(find), None, Some(replace), None) => {
            Edit { file, find, is_pattern: false, replace, is_optional: false }
        }
        (Some(file), None, Some(find), Some(replace), None) => {
            Edit { file, find, is_pattern: true, replace, is_optional: false }
        }
        (Some(file), None, None, None, Some(line)) => {
            Edit { file, find: r"\A".into(), is_pattern: true, replace: line + "\n", is_optional: false }
        }
        _ => {
            return Err(table
                .error("this edit is not complete")
                .help("give it `file`, and `replace` with `find` or `pattern`, or else `prepend`"));
        }
    };
    match edit.matcher() {
        _ if edit.find.is_empty() => {
            Err(table.error("there is no text to find").help("give the text that is to be replaced"))
        }
        Err(error) => Err(table.error("this is no regular expression").note(error).help("use `find` for plain text")),
        Ok(_) => Ok(edit),
    }
}

fn compiler(table: Table) -> Result<CompilerChoice> {
    let major =
        |text: String| text.parse().map_err(|_| Error::input("this is no major version").help("write it like 14"));
    let versions = |text: String| {
        text.parse().map_err(|_| Error::input("this is no range of versions").help("write it like \">=15,<19\""))
    };
    Ok(CompilerChoice {
        preference: table.choice("use", "a choice of compiler", &Preference::NAMES)?.unwrap_or(Preference::Auto),
        gcc: table.parsed("gcc", major)?,
        gcc_flags: table.list("gcc-flags")?,
        clang: table.parsed("clang", versions)?,
        needs_openmp: table.flag("openmp")?.unwrap_or(false),
        saves: table.text("saves")?,
        precompile: table.tables("precompile", precompile)?,
    })
}

fn enforced(table: Table) -> Result<Enforced> {
    let year =
        |text: String| text.parse().map_err(|_| Error::input("this is no C++ standard").help("write it like 17"));
    Ok(Enforced {
        targets: table.flag("targets")?.unwrap_or(false),
        cxx_standard: table.parsed("cxx-standard", year)?,
        allows_missing_kernels: table.flag("allow-missing-kernels")?.unwrap_or(false),
        slims_headers: table.flag("slim-headers")?.unwrap_or(false),
    })
}

fn compatibility(table: Table) -> Result<Compatibility> {
    let version =
        |text: String| text.parse().map_err(|_| Error::input("this is no version").help("write it like \"2.6.0\""));
    let torch = table
        .parsed("torch", version)?
        .ok_or_else(|| table.error("this table is not complete").help("give it `torch`"))?;
    let aspects = table
        .each("of", |node| node.choice(&table.templates.text(node)?, "in the table of versions", &Aspect::NAMES))?;
    Ok(Compatibility { torch, aspects })
}

fn precompile(table: Table) -> Result<Precompile> {
    let (Some(patterns), Some(_)) = (table.get("files"), table.get("include")) else {
        return Err(table.error("this group is not complete").help("give it `files` and `include`"));
    };
    let group = Precompile {
        files: table.list("files")?,
        include: table.list("include")?,
        every_target: false,
        ignores: table.names("ignores")?,
    };
    match group.files.iter().find_map(|files| Some((files, glob::Pattern::new(files).err()?))) {
        Some((files, error)) => {
            Err(patterns.error(format!("`{files}` is not a pattern: {}", error.msg)).help("write it like src/**/*.cpp"))
        }
        None => Ok(group),
    }
}

fn wheel(table: Table) -> Result<WheelSettings> {
    let local_version = table.parsed("local-version", |text| {
        let version = format!("0+{text}").parse::<pep440_rs::Version>().map_err(|_| {
            Error::input(format!("`{text}` cannot be a local version")).help("use letters, digits and dots")
        })?;
        Ok(version.to_string()["0+".len()..].to_owned())
    })?;
    Ok(WheelSettings {
        folder: table.path("folder")?,
        pack: table.tables("pack", pack)?.pop(),
        local_version,
        pin: table.names("pin")?,
        requires: table.requirements("requires")?,
        replaces: table.names("replaces")?,
    })
}

fn pack(table: Table) -> Result<Pack> {
    let version = table.text("version")?.and_then(|text| text.parse::<pep440_rs::Version>().ok());
    match (table.text("name")?.filter(|name| is_name(name)), version, table.list("files")?) {
        (Some(name), Some(version), files) if !files.is_empty() => {
            Ok(Pack { name, version: version.to_string(), files, into: table.path("into")? })
        }
        _ => Err(table
            .error("this wheel is not complete")
            .help("give it a `name`, a `version` such as 1.0, and `files`")),
    }
}

fn checks(table: Table) -> Result<Checks> {
    let imports = match table.flag("imports") {
        Ok(Some(false)) => Imports::NONE,
        Ok(_) => Imports::FromWheel,
        Err(_) => Imports::Named(module_names(table)?),
    };
    let gpu_code = match table.flag("gpu-code")? {
        Some(true) => GpuCode::Required,
        Some(false) => GpuCode::Unchecked,
        None => GpuCode::Expected,
    };
    Ok(Checks {
        imports,
        gpu_code,
        kernel: table.get("kernel").map(|node| node.text().map(str::to_owned)).transpose()?,
        commands: table.commands("commands")?,
    })
}

fn module_names(table: Table) -> Result<Vec<String>> {
    let names = table.names("imports")?;
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_');
    match names.iter().find(|name| !name.split('.').all(is_word)) {
        Some(name) => Err(table
            .table("imports")
            .error(format!("`{name}` cannot name a module"))
            .help("write it as after `import`, which may differ from the package's name")),
        None => Ok(names),
    }
}

fn host(table: Table) -> Result<HostNeeds> {
    let size = |text: String| parse_size(&text).map_err(|error| error.help("write it like \"10G\""));
    let versions = |text: String| match text.parse::<pep440_rs::VersionSpecifiers>() {
        Ok(_) => Ok(text),
        Err(_) => Err(Error::input("this is no range of versions").help("write it like \">=3.9,<3.14\"")),
    };
    let major =
        |text: String| text.parse().map_err(|_| Error::input("this is no major version").help("write it like 13"));
    Ok(HostNeeds {
        libraries: table.names("libraries")?,
        python: table.parsed("python", versions)?,
        disk: table.parsed("disk", size)?,
        memory: table.parsed("memory", size)?,
        gcc: table.parsed("gcc", major)?,
        same_toolkit: table.flag("same-toolkit")?.unwrap_or(false),
    })
}
