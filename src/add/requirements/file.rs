//! Reads requirements files as pip does, and the `pip:` list of conda's `environment.yml`.

use std::sync::LazyLock;

use camino::{Utf8Path, Utf8PathBuf};
use regex::{Captures, Regex};

use crate::error::{Error, Result};
use crate::index::InstallerOptions;
use crate::model::requirement::{self, Line, redacted};
use crate::sys::{env, files};

#[derive(Clone, Default)]
pub struct Requirements {
    pub lines: Vec<Entry>,
    pub installer: InstallerOptions,
    /// The lines with `--no-binary` or `--only-binary`.
    pub formats: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// Without its options.
    pub requirement: String,
    pub is_editable: bool,
    /// Each as `ALGORITHM:DIGEST`.
    pub hashes: Vec<String>,
    pub settings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Requirements,
    Constraints,
}

impl Requirements {
    pub fn read(paths: &[Utf8PathBuf]) -> Result<Self> {
        let mut all = Self::default();
        paths.iter().try_for_each(|path| all.read_file(path, Role::Requirements, &[]))?;
        Ok(all)
    }

    /// `outer` are the files that have led to this one.
    fn read_file(&mut self, file: &Utf8Path, role: Role, outer: &[Utf8PathBuf]) -> Result<()> {
        let bytes = fs_err::read(file).map_err(|error| {
            Error::input(format!("cannot read {file}")).note(error).help("give -r a requirements file")
        })?;
        let chain = [outer, &[files::resolve(file)?]].concat();
        if outer.contains(&chain[outer.len()]) {
            return Err(Error::input(format!("{file} includes itself")).help("remove that -r or -c line"));
        }
        let is_yaml = file.extension().is_some_and(|ending| ["yml", "yaml"].contains(&ending.to_lowercase().as_str()));
        let lines = if is_yaml { self.pip_list(file, &bytes)? } else { requirement::lines(&bytes) };
        for line in lines {
            let line = with_variables(&line).map_err(|name| {
                Error::input(format!("{file} uses ${{{name}}}, which is not set")).help("export that variable")
            })?;
            self.read_line(file, &line, role, &chain, is_yaml)?;
        }
        Ok(())
    }

    fn read_line(
        &mut self,
        file: &Utf8Path,
        line: &str,
        role: Role,
        chain: &[Utf8PathBuf],
        is_yaml: bool,
    ) -> Result<()> {
        let beside = |path: &str| files::parent(file).join(unquoted(path));
        // conda runs pip in its file's folder. pip itself takes a package's path from the current one.
        let place = |text: &str| {
            if is_yaml && text.starts_with('.') {
                format!("{}/{text}", files::parent(&chain[0]))
            } else {
                text.to_owned()
            }
        };
        let mut option =
            |name: &str, value: &str| self.installer.options.push((name.to_owned(), unquoted(value).to_owned()));
        match Line::parse(line) {
            Line::File { option: "-r" | "--requirement", path } => self.read_file(&beside(path), role, chain)?,
            Line::File { path, .. } => self.read_file(&beside(path), Role::Constraints, chain)?,
            Line::FindLinks(folder) if beside(folder).exists() => {
                option("find-links", &files::url_of(&beside(folder))?);
            }
            Line::FindLinks(url) => option("find-links", url),
            Line::Option { option: "-i" | "--index-url", value: Some(url) } => option("index-url", url),
            Line::Option { option: name @ ("--extra-index-url" | "--trusted-host"), value: Some(value) } => {
                option(&name[2..], value);
            }
            Line::Option { option: name @ ("--no-index" | "--pre"), value: None } => option(&name[2..], "1"),
            Line::Option { option: "--no-binary" | "--only-binary", value: Some(_) } => {
                self.formats.push(line.to_owned());
            }
            // These change nothing here: hashes are always compared, and what wheelkiln builds is never isolated.
            Line::Option {
                option: "--prefer-binary" | "--require-hashes" | "--use-feature" | "--no-build-isolation",
                ..
            } => {}
            Line::Package(_) if role == Role::Constraints => {
                self.installer.constraints.push(Entry::parse(file, line)?.requirement);
            }
            Line::Package(_) => self.lines.push(Entry::parse(file, &place(line))?),
            Line::Editable(text) => {
                self.lines.push(Entry { is_editable: true, ..Entry::parse(file, &place(unquoted(text)))? });
            }
            Line::Option { option: "-r" | "--requirement" | "-c" | "--constraint", value: Some(_) } => {
                return Err(Error::input(format!("{file} includes a file from a server: {}", redacted(line)))
                    .help("download that file, and name it by its path"));
            }
            Line::Option { .. } => return Err(unknown_option(file, line)),
        }
        Ok(())
    }

    fn pip_list(&mut self, file: &Utf8Path, bytes: &[u8]) -> Result<Vec<String>> {
        let document: serde_yaml_ng::Value = serde_yaml_ng::from_str(&encoding_rs::UTF_8.decode(bytes).0)
            .map_err(|error| Error::input(format!("cannot read {file}")).note(error).help("correct its YAML"))?;
        let all = document["dependencies"].as_sequence().map(Vec::as_slice).unwrap_or_default();
        let lines = all.iter().filter_map(|item| item["pip"].as_sequence()).flatten().filter_map(|line| line.as_str());
        let lines: Vec<_> = lines.flat_map(|line| requirement::lines(line.as_bytes())).collect();
        if lines.is_empty() {
            return Err(Error::input(format!("{file} has no `pip:` list among its dependencies"))
                .help("`conda env update` installs conda's own packages"));
        }
        let count = all.iter().filter(|item| item.is_string()).count();
        self.notes.extend(
            (count > 0)
                .then(|| format!("only the `pip:` list of {file} is read, and not its {count} packages for conda")),
        );
        Ok(lines)
    }
}

impl Entry {
    fn parse(file: &Utf8Path, line: &str) -> Result<Self> {
        let start = [" --", "\t--", " -C"].iter().filter_map(|mark| line.find(mark)).min().unwrap_or(line.len());
        let mut entry = Self { requirement: line[..start].trim().to_owned(), ..Self::default() };
        let mut words = shlex::split(&line[start..]).ok_or_else(|| unknown_option(file, line))?.into_iter();
        while let Some(word) = words.next() {
            let (name, value) = match word.split_once('=').filter(|_| word.starts_with("--")) {
                Some((name, value)) => (name, Some(value.to_owned())),
                None => (word.as_str(), words.next()),
            };
            match (name, value) {
                ("--hash", Some(hash)) => entry.hashes.push(hash.to_lowercase()),
                ("-C" | "--config-settings" | "--config-setting", Some(setting)) => entry.settings.push(setting),
                ("--global-option" | "--install-option", Some(value)) => {
                    entry.settings.push(format!("--build-option={value}"));
                }
                _ => return Err(unknown_option(file, line)),
            }
        }
        Ok(entry)
    }
}

fn unknown_option(file: &Utf8Path, line: &str) -> Error {
    Error::input(format!("{file} has an option that pip does not take there: {}", redacted(line)))
        .help("correct or remove it")
}

fn unquoted(text: &str) -> &str {
    text.trim_matches(['"', '\''])
}

/// The error is the name of a variable that is not set.
fn with_variables(line: &str) -> Result<String, String> {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{([A-Z0-9_]+)\}").expect("this pattern is valid"));
    match VARIABLE.captures_iter(line).find(|found| env::var(&found[1]).is_none()) {
        Some(found) => Err(found[1].to_owned()),
        None => Ok(VARIABLE.replace_all(line, |found: &Captures| env::var(&found[1]).unwrap_or_default()).into_owned()),
    }
}
