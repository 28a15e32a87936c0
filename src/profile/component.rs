//! Reads one `[component.NAME]` table.

use camino::{Utf8Component, Utf8Path, Utf8PathBuf};

use super::node::{Field, File, Node};
use super::template::Templates;
use super::{Component, GpuCode, HostNeeds, Imports, builtin, locator};
use crate::error::{Error, Result};
use crate::model::budget::parse_size;
use crate::model::digest::Digest;
use crate::model::launch::Precompile;
use crate::model::source::{Builder, Edit, Patch, Remote, Source, Url};
use crate::sys::files;

pub const SOURCE_KINDS: [&str; 4] = ["git", "path", "url", "sdist"];

pub fn read(field: &Field, templates: &Templates) -> Result<Component> {
    let name = &field.key;
    if name.is_empty() || name.starts_with(['.', '-']) || !name.chars().all(locator::fits_name) {
        return Err(Error::input(format!("`{name}` cannot name a component"))
            .at(&field.place)
            .help("use letters, digits, `-` and `_`"));
    }
    let [
        source,
        needs,
        requires,
        patches,
        edits,
        prepare,
        hipify,
        build,
        args,
        script,
        env,
        precompile,
        host,
        check,
        allow_spaces,
    ] = field.node.keys([
        "source",
        "needs",
        "requires",
        "patches",
        "edits",
        "prepare",
        "hipify",
        "build",
        "args",
        "script",
        "env",
        "precompile",
        "host",
        "check",
        "allow-spaces",
    ])?;
    let source = source.ok_or_else(|| {
        Error::input(format!("the component `{name}` has no source"))
            .at(&field.place)
            .help("add one, such as source = { path = \".\" } or source = { git = \"URL\", ref = \"TAG\" }")
    })?;
    let [imports, gpu_code, kernel] =
        check.map(|check| check.keys(["imports", "gpu-code", "kernel"])).transpose()?.unwrap_or_default();
    let flag = |node: Option<&Node>, default| node.map_or(Ok(default), |node| templates.flag(node));

    Ok(Component {
        name: name.clone(),
        source: read_source(source, templates)?,
        needs: templates.list(needs)?,
        requires: templates.list(requires)?,
        patches: each(patches, |node| read_patch(node, templates))?,
        edits: each(edits, |node| read_edit(node, templates))?,
        prepare: each(prepare, |node| templates.shell(node))?,
        hipify: flag(hipify, false)?,
        builder: read_builder(build, script, templates)?,
        args: templates.list(args)?,
        script: script.map(|node| templates.shell(node)).transpose()?,
        env: templates.env(env)?,
        precompile: each(precompile, |node| read_precompile(node, templates))?,
        imports: match imports.and_then(|node| templates.flag(node).ok()) {
            Some(true) => Imports::FromWheel,
            Some(false) => Imports::Named(Vec::new()),
            None => Imports::Named(templates.list(imports)?),
        },
        gpu_code: if flag(gpu_code, false)? { GpuCode::Required } else { GpuCode::Unchecked },
        kernel: kernel.map(|node| node.text().map(str::to_owned)).transpose()?,
        host: host.map(|table| read_host(table, templates)).transpose()?.unwrap_or_default(),
        allow_spaces: flag(allow_spaces, true)?,
    })
}

fn each<T>(list: Option<&Node>, read: impl Fn(&Node) -> Result<T>) -> Result<Vec<T>> {
    list.map_or(&[][..], Node::items).iter().map(read).collect()
}

fn read_builder(build: Option<&Node>, script: Option<&Node>, templates: &Templates) -> Result<Option<Builder>> {
    let Some(build) = build else {
        return Ok(script.map(|_| Builder::Script));
    };
    match build.choice(&templates.text(build)?, "a way to build", &Builder::NAMES)? {
        Builder::Script if script.is_none() => {
            Err(build.error("this component has no script to run").help("add script = \"COMMANDS\""))
        }
        Builder::Script => Ok(Some(Builder::Script)),
        builder => match script {
            Some(script) => Err(script
                .error("this script would never run, since the component has another `build`")
                .help("set build = \"script\"")),
            None => Ok(Some(builder)),
        },
    }
}

fn read_source(table: &Node, templates: &Templates) -> Result<Source> {
    let text = |node| templates.text(node);
    let remote = match table.keys(["git", "ref", "path", "url", "sha256", "sdist"])? {
        [Some(git), reference, None, None, None, None] => {
            let mut url = text(git)?;
            if let File::Disk(profile) = &*git.file
                && !locator::is_url(&url)
            {
                url = files::resolve(&files::parent(profile).join(url))?.into();
            }
            locator::git(&url, reference.map(text).transpose()?)
                .map_err(|error| error.at(&reference.unwrap_or(git).place))?
        }
        [None, None, Some(path), None, None, None] => return read_path(path, Utf8Path::new(&text(path)?)),
        [None, None, None, Some(url), Some(sha256), None] => {
            let digest = Digest::parse(&text(sha256)?).ok_or_else(|| {
                sha256.error("this is not a SHA-256 digest").help("give the 64 digits that `sha256sum FILE` prints")
            })?;
            Remote::File { url: Url::new(text(url)?), sha256: Some(digest) }
        }
        [None, None, None, Some(url), None, None] => {
            return Err(url
                .error("an archive needs a checksum")
                .help("add sha256 = \"...\", as `sha256sum FILE` prints it"));
        }
        [None, None, None, None, None, Some(sdist)] => locator::sdist(&text(sdist)?).ok_or_else(|| {
            sdist
                .error("this does not name one release")
                .help("write it as \"NAME==VERSION\", or \"NAME\" for the newest")
        })?,
        _ => {
            return Err(table
                .error("a source is of exactly one kind")
                .help("write { git, ref }, { path }, { url, sha256 } or { sdist }"));
        }
    };
    Ok(Source::Remote(remote))
}

fn read_path(node: &Node, path: &Utf8Path) -> Result<Source> {
    match &*node.file {
        File::Disk(profile) => Ok(Source::Path(files::resolve(&files::parent(profile).join(path))?)),
        File::Builtin(_) => builtin::folder(path)
            .map(Source::Embedded)
            .ok_or_else(|| node.error(format!("no folder {path} is built in"))),
    }
}

fn read_patch(node: &Node, templates: &Templates) -> Result<Patch> {
    let name = templates.text(node)?;
    let text = match &*node.file {
        File::Disk(profile) => {
            fs_err::read_to_string(files::parent(profile).join(&name)).map_err(|error| error.to_string())
        }
        File::Builtin(_) => {
            builtin::file(Utf8Path::new(&name)).map(str::to_owned).ok_or("it is not built in".to_owned())
        }
    };
    let text = text.map_err(|cause| {
        node.error(format!("cannot read the patch {name}"))
            .note(cause)
            .help("a patch is a UTF-8 file, and its path starts at this profile's folder")
    })?;
    Ok(Patch { name, text })
}

fn read_edit(table: &Node, templates: &Templates) -> Result<Edit> {
    let [Some(file), Some(find), Some(replace)] = table.keys(["file", "find", "replace"])? else {
        return Err(table.error("this edit is not complete").help("give it `file`, `find` and `replace`"));
    };
    let edit = Edit {
        file: Utf8PathBuf::from(templates.text(file)?),
        find: templates.text(find)?,
        replace: templates.text(replace)?,
    };
    if !edit.file.components().all(|part| matches!(part, Utf8Component::Normal(_) | Utf8Component::CurDir)) {
        return Err(file
            .error("this file is outside the source")
            .help("give its path from the top of the source, with no `..`"));
    }
    if edit.find.is_empty() {
        return Err(find.error("there is no text to find").help("give the text that is to be replaced"));
    }
    Ok(edit)
}

fn read_precompile(table: &Node, templates: &Templates) -> Result<Precompile> {
    let [files @ Some(patterns), include @ Some(_)] = table.keys(["files", "include"])? else {
        return Err(table.error("this group is not complete").help("give it `files` and `include`"));
    };
    let group = Precompile { files: templates.list(files)?, include: templates.list(include)? };
    match group.files.iter().find_map(|files| Some((files, glob::Pattern::new(files).err()?))) {
        Some((files, error)) => {
            Err(patterns.error(format!("`{files}` is not a pattern: {}", error.msg)).help("write it like src/**/*.cpp"))
        }
        None => Ok(group),
    }
}

fn read_host(table: &Node, templates: &Templates) -> Result<HostNeeds> {
    let [libraries, python, disk, memory] = table.keys(["libraries", "python", "disk", "memory"])?;
    let size = |node: &Node| {
        parse_size(&templates.text(node)?).map_err(|error| error.at(&node.place).help("write it like \"10G\""))
    };
    let versions = |node: &Node| {
        let text = templates.text(node)?;
        match text.parse::<pep440_rs::VersionSpecifiers>() {
            Ok(_) => Ok(text),
            Err(_) => Err(node.error("this is no range of versions").help("write it like \">=3.9,<3.14\"")),
        }
    };
    Ok(HostNeeds {
        libraries: templates.list(libraries)?,
        python: python.map(versions).transpose()?,
        disk: disk.map(size).transpose()?,
        memory: memory.map(size).transpose()?,
    })
}
