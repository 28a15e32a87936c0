//! All that the preprocessor's result depends on: the files that it read, and the files that it would find first today.
//!
//! A dependency file lists only what was found. So ninja and ccache both miss a new header that shadows an old one, or
//! that `__has_include` now sees. [`search`] covers those.
//!
//! Thousands of compiles share the same headers. So a launcher asks the driver's [`Server`], whose [`scanner`] reads
//! each header once and then only checks that it is unchanged.

mod contents;
mod macros;
mod memo;
mod query;
mod scanner;
mod search;
mod server;

use std::borrow::Cow;

use camino::Utf8Path;

pub use self::query::Files;
use self::query::{Includes, Query};
use self::scanner::Scanner;
pub use self::server::Server;
use super::command::CompilerCommand;
use super::options::Kind;
use super::outside::Recorder;
use super::wrapper::SCANNER_VARIABLE;
use crate::error::Result;
use crate::model::compiler::Role;
use crate::sys::{env, files};

const SEARCH_VARIABLES: [&str; 2] = ["C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];
/// GPU compilers take more options from these.
const OPTION_VARIABLES: [&str; 3] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "HIPCC_COMPILE_FLAGS_APPEND"];
/// The compiler's other folders are known from the headers that it took from them.
const SYSTEM_FOLDERS: [&str; 2] = ["/usr/local/include", "/usr/include"];

/// `read` lists the files that an earlier run of this command read. Those outside `work` are added to the step's fingerprint.
pub fn scan(command: &CompilerCommand, read: &Files, work: &Utf8Path) -> Result<Includes> {
    ask(command, read, work, false)
}

/// Does the same for a compile that has just ended, and adds to `listed` the headers that the compiler left out.
pub fn scan_new(command: &CompilerCommand, listed: &mut Files, work: &Utf8Path) -> Result<Includes> {
    let includes = ask(command, listed, work, true)?;
    if includes.skipped.0.is_empty() {
        return Ok(includes);
    }
    *listed = listed.paths().chain(includes.skipped.paths()).collect();
    scan(command, listed, work)
}

fn ask(command: &CompilerCommand, read: &Files, work: &Utf8Path, wants_skipped: bool) -> Result<Includes> {
    let cwd = env::utf8(command.cwd.clone())?;
    let query = Query { cwd, search_path: search_path(command), read: Cow::Borrowed(read), wants_skipped };
    // `wheelkiln shell` has no driver, and a cleaner of temporary files may remove a driver's socket.
    match env::var(SCANNER_VARIABLE).and_then(|socket| server::ask(socket.as_ref(), &query).ok()) {
        Some(includes) => Ok(includes),
        None => Scanner::new(Recorder::of_launcher(work)).scan(&query),
    }
}

fn search_path(command: &CompilerCommand) -> Vec<String> {
    let mut folders: Vec<_> = SYSTEM_FOLDERS.map(str::to_owned).into();
    let mut command = command.clone();
    command.append(OPTION_VARIABLES.into_iter().filter_map(env::var).filter_map(|line| shlex::split(&line)).flatten());
    for argument in command.unwrapped().chain(command.listed_options().into_iter().map(Cow::Owned)) {
        let path = argument.value.to_string_lossy();
        match argument.option {
            "-include" | "--pre-include" => {
                folders.extend([String::new(), files::parent(Utf8Path::new(&path)).to_string()]);
            }
            "--sysroot" | "--sysroot=" | "-isysroot" => {
                folders.extend(SYSTEM_FOLDERS.map(|folder| format!("{path}{folder}")));
            }
            option if argument.kind != Kind::Include && option != "-idirafter" => {}
            _ if command.role == Role::Nvcc => folders.extend(path.split(',').map(str::to_owned)),
            _ => folders.push(path.into_owned()),
        }
    }
    for list in SEARCH_VARIABLES.into_iter().filter_map(env::var).chain(command.cpath.clone()) {
        folders.extend(list.split(':').map(str::to_owned));
    }
    folders
}
