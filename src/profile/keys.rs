//! Every key of the profile format. Misspelt keys are found, and the JSON schema is written, from this one table.

use serde_json::{Value as Json, json};

use super::node::{Node, Value};
use crate::error::{Error, Result};
use crate::model::arch::Gpu;
use crate::model::compiler::Preference;
use crate::model::source::Builder;
use crate::model::versions::Aspect;

/// A key's name, the shape of its value, and its description.
type Key = (&'static str, Shape, &'static str);

#[derive(Clone, Copy)]
pub enum Shape {
    One,
    /// One of a few names, or a template that gives one.
    OneOf(fn() -> Vec<&'static str>),
    /// A list. One item may stand for it.
    Many(&'static Shape),
    Table(&'static [Key]),
    /// A table whose keys are the user's own.
    Map(&'static Shape),
}

use Shape::{Many, Map, One, OneOf, Table};

const LIST: Shape = Many(&One);
const ENV: Shape = Map(&One);
const ASPECT: Shape = OneOf(|| names(&Aspect::NAMES));

pub const PROFILE: Shape = Table(&[
    ("schema", One, "The format's version: 1"),
    ("extends", LIST, "Built-in names or paths of profiles to merge in"),
    ("description", One, "What it builds"),
    ("status", One, "What has really been built with it"),
    ("vars", Map(&LIST), "Variables, which --set changes"),
    ("refuse", Map(&REFUSAL), "Settings that cannot go together"),
    ("target", TARGET, "The GPUs, Python and modules to build for"),
    ("toolchain", TOOLCHAIN, "Versions of tools to download and build with"),
    ("matrix", Map(&LIST), "Values of python, arch or variables, each combination of which is built"),
    ("env", ENV, "Environment variables for every component"),
    ("component", Map(&COMPONENT), "The things to build"),
    ("install", INSTALL, "What `wheelkiln install` adds to the wheels"),
]);

const REFUSAL: Shape = Table(&[("message", One, "What is wrong"), ("help", One, "A choice that works")]);

const TARGET: Shape = Table(&[
    ("gpu", OneOf(|| names(&Gpu::NAMES)), "rocm, cuda or none"),
    ("arch", LIST, "GPU targets; by default those in this machine"),
    ("python", One, "A version or a path"),
    ("toolkit", One, "The toolkit's folder, where it exists and no option names another"),
    ("modules", LIST, "Lmod or Environment Modules to load"),
]);

const TOOLCHAIN: Shape = Table(&[
    ("optional", One, "Whether the table counts only with --provision"),
    ("gcc", One, "A version, such as 12"),
    ("clang", One, "A version, such as 17"),
    ("glibc", One, "The oldest that the wheels must run with, such as 2.28"),
    ("cuda", One, "A version, such as 12.4"),
    ("cudnn", One, "A version, such as 9"),
    ("nccl", One, "A version, such as 2.27"),
    ("rocm", One, "A version of AMD's wheels, such as 7.14"),
    ("python", One, "A version, such as 3.11"),
]);

const INSTALL: Shape = Table(&[
    ("requires", LIST, "Packages for run time"),
    ("checks", LIST, "Bash commands that must succeed in the environment"),
]);

const COMPONENT: Shape = Table(&[
    ("status", One, "What of it has really been built"),
    ("source", SOURCE, "Where it comes from"),
    ("subfolder", One, "Where in the source the project is"),
    ("needs", LIST, "Components that are built first"),
    ("requires", LIST, "Python packages for the build"),
    ("downloads", Many(&DOWNLOAD), "Files that are fetched with the source and put into it"),
    ("network", One, "What the build downloads by itself"),
    ("patches", LIST, "Files for git apply"),
    ("edits", Many(&EDIT), "Changes to the source's text"),
    ("prepare", LIST, "Bash commands that change the source"),
    ("hipify", One, "Whether to run tools/amd_build/build_amd.py for ROCm"),
    ("build", OneOf(|| names(&Builder::NAMES)), "setup.py, pep517, cmake, script or none"),
    ("args", LIST, "Arguments for the builder"),
    ("script", One, "Bash code that builds it"),
    ("env", ENV, "Environment variables"),
    ("compiler", COMPILER, "When to build with clang in place of gcc"),
    ("precompile", Many(&PRECOMPILE), "Headers that are compiled once for a group of files"),
    ("enforce", ENFORCE, "What replaces the project's own compiler options"),
    ("costs", LIST, "CSV files with what each compile and link costs, for a first build"),
    ("wheel", WHEEL, "Where its wheel comes from, and what it says of itself"),
    ("host", HOST, "What it asks of the host"),
    ("check", CHECK, "What its wheel must pass"),
    ("features", Map(&FEATURE), "What its wheel must be able to do, by name"),
    ("compatibility", COMPATIBILITY, "What the table of versions must allow"),
    ("search-paths", ENV, "Upstream's own variables, each with the search path that it stands for"),
    ("allow-spaces", One, "false refuses a work folder with spaces in its path"),
]);

const SOURCE: Shape = Table(&[
    ("git", One, "A repository's URL"),
    ("ref", One, "Its branch, tag or commit"),
    ("path", One, "A folder, an archive or a wheel"),
    ("url", One, "An archive or a wheel to download"),
    ("sha256", One, "Its digest"),
    ("sdist", One, "NAME==VERSION on the package index"),
    ("published", One, "A requirement that is installed, not built"),
]);

const DOWNLOAD: Shape =
    Table(&[("url", One, "The file"), ("sha256", One, "Its digest"), ("to", One, "Its path in the source")]);

const EDIT: Shape = Table(&[
    ("file", One, "Its path in the source"),
    ("find", One, "A plain text"),
    ("pattern", One, "A regular expression"),
    ("replace", One, "The text to put in place of each match"),
    ("prepend", One, "A line to put first"),
]);

const COMPILER: Shape = Table(&[
    ("use", OneOf(|| names(&Preference::NAMES)), "auto, gcc or clang"),
    ("gcc", One, "The major version of gcc, if not the host's default"),
    ("gcc-flags", LIST, "Options for CFLAGS and CXXFLAGS, unless the compiler is clang"),
    ("clang", One, "The range of versions of clang that compile this source"),
    ("openmp", One, "Whether clang must have a working OpenMP"),
    ("saves", One, "What clang saves, for the note of a build without it"),
    ("precompile", Many(&PRECOMPILE), "Groups for clang, which come before the component's own"),
]);

const PRECOMPILE: Shape = Table(&[
    ("files", LIST, "Patterns for sources or their objects"),
    ("include", LIST, "The headers"),
    ("ignores", LIST, "Macros that the headers do not read, in which the files may differ"),
    ("every-target", One, "Has no effect: every GPU target gets the header"),
]);

const WHEEL: Shape = Table(&[
    ("folder", One, "Where the build leaves wheels, if not in dist"),
    ("pack", PACK, "Loose files to pack as a wheel"),
    ("local-version", One, "The part of its version after +"),
    ("pin", LIST, "Packages to require at the very version that it was built with"),
    ("requires", LIST, "Packages that it needs at run time and does not declare"),
    ("replaces", LIST, "Packages whose modules it brings under another name"),
]);

const PACK: Shape = Table(&[
    ("name", One, "The wheel's name"),
    ("version", One, "Its version"),
    ("files", LIST, "Patterns for the files and folders"),
    ("into", One, "Their folder in the wheel"),
]);

const HOST: Shape = Table(&[
    ("libraries", LIST, "Libraries that the doctor must find"),
    ("python", One, "A range of versions"),
    ("gcc", One, "The oldest major version of gcc"),
    ("same-toolkit", One, "Whether the toolkit must have the very version of torch's"),
    ("disk", One, "The room that the build takes"),
    ("memory", One, "The memory that its largest file needs"),
]);

const CHECK: Shape = Table(&[
    ("imports", LIST, "Modules that must import; true stands for the wheel's own"),
    ("gpu-code", One, "Whether it must hold machine code for every target"),
    ("kernel", One, "Python code that runs a kernel"),
    ("commands", LIST, "Bash commands that must succeed beside the installed wheel"),
]);

const ENFORCE: Shape = Table(&[
    ("targets", One, "Whether GPU code is made for the build's targets alone"),
    ("allow-missing-kernels", One, "Whether the source may leave kernels empty or out for a target"),
    ("cxx-standard", One, "The oldest C++ standard, such as 17"),
    ("slim-headers", One, "Whether files are compiled without the parts of torch's headers that they do not use"),
]);
const FEATURE: Shape = Table(&[
    ("required", One, "Whether a wheel without it is refused; by default true"),
    ("switches", LIST, "Environment variables that waive it when they are off"),
    ("libraries", LIST, "Libraries that the doctor must find for it"),
    ("check", One, "Python code that fails without it"),
    ("without", One, "What follows if it is off"),
]);
const COMPATIBILITY: Shape = Table(&[
    ("torch", One, "The version of torch that the component is, or is built against"),
    ("of", Many(&ASPECT), "What must suit that torch"),
]);

fn names<T>(choices: &[(&'static str, T)]) -> Vec<&'static str> {
    choices.iter().map(|(name, _)| *name).collect()
}

impl Shape {
    /// The shape of a table's field.
    pub fn of(self, key: &str) -> Option<Self> {
        match self {
            Table(keys) => keys.iter().find(|(name, ..)| *name == key).map(|(_, shape, _)| *shape),
            Map(shape) => Some(*shape),
            Many(shape) => shape.of(key),
            One | OneOf(_) => None,
        }
    }

    /// Whether `when`, `by` and `value` have their meaning in a table of this shape.
    pub fn takes_conditions(self) -> bool {
        !matches!(self, Map(_))
    }

    /// Fails at the first unknown key, also in what a condition would leave out.
    pub fn check(self, node: &Node) -> Result<()> {
        let fields = match (&node.value, self) {
            (Value::Text(_), One | OneOf(_) | Many(One | OneOf(_))) => return super::template::check_depth(node),
            (Value::List(items), Many(_)) => return items.iter().try_for_each(|item| self.check(item)),
            (Value::List(_), One | OneOf(_)) => return node.text().map(drop),
            _ => node.fields()?,
        };
        let is_choice = self.takes_conditions() && node.get("by").is_some();
        for field in fields {
            let shape = match field.key.as_str() {
                "when" | "by" if self.takes_conditions() => Some(One),
                "value" if self.takes_conditions() => Some(self),
                _ if is_choice => Some(self),
                key => self.of(key),
            };
            let unknown = || Error::input(format!("unknown key `{}`", field.key)).at(&field.place);
            shape.ok_or_else(|| unknown().suggest(&field.key, self.names()))?.check(&field.node)?;
        }
        Ok(())
    }

    fn names(self) -> Vec<&'static str> {
        match self {
            Table(keys) => keys.iter().map(|(name, ..)| *name).chain(["when"]).collect(),
            Many(shape) => shape.names(),
            One | OneOf(_) | Map(_) => vec!["when", "value", "by"],
        }
    }

    fn schema(self) -> Json {
        let plain = match self {
            One => json!({ "type": ["string", "number", "boolean"] }),
            OneOf(names) => json!({ "anyOf": [{ "enum": names() }, { "type": "string", "pattern": "\\{[{%]" }] }),
            Many(item) => {
                let item = item.schema();
                return json!({ "anyOf": [item, { "type": "array", "items": item }] });
            }
            Map(shape) => return json!({ "type": "object", "additionalProperties": shape.schema() }),
            Table(keys) => {
                let mut properties = json!({ "when": { "description": "Whether this table counts" } });
                for (name, shape, description) in keys {
                    properties[name] = shape.schema();
                    properties[name]["description"] = json!(description);
                }
                json!({ "type": "object", "properties": properties, "additionalProperties": false })
            }
        };
        json!({ "anyOf": [plain, { "$ref": "#/$defs/choice" }] })
    }
}

pub fn json_schema() -> Json {
    let mut schema = PROFILE.schema()["anyOf"][0].take();
    schema["$schema"] = json!("https://json-schema.org/draft/2020-12/schema");
    schema["title"] = json!("A wheelkiln profile");
    schema["$defs"] = json!({ "choice": {
        "description": "A table by version, or a value under a condition",
        "type": "object",
        "anyOf": [{ "required": ["by"] }, { "required": ["value"] }, { "required": ["when"], "maxProperties": 1 }],
    } });
    schema
}
