//! Runs a command in a mount namespace of its own, in which some folders cannot be written to.

use std::ffi::OsString;
use std::io;

use camino::Utf8PathBuf;
use nix::mount::{MsFlags, mount};
use nix::sched::CloneFlags;
use nix::sys::statvfs::statvfs;

use super::process::Process;
use super::{env, offline};
use crate::error::Result;

/// The first argument that selects this role. The folders follow, then `--` and the command, if any.
pub const FLAG: &str = "--as-read-only";

/// The words to put before a command. There are none on a host that forbids these namespaces to users.
pub fn prefix(folders: &[Utf8PathBuf]) -> Result<Vec<String>> {
    let mut words = vec![env::current_exe()?.into_string(), FLAG.to_owned()];
    words.extend(folders.iter().map(Utf8PathBuf::to_string).chain(["--".to_owned()]));
    let is_possible = !folders.is_empty() && Process::new(&words[0]).args(&words[1..]).probe().is_some();
    Ok(if is_possible { words } else { Vec::new() })
}

pub fn main(args: &[OsString]) -> Result<u8> {
    let (folders, command) = args.split_at(args.iter().position(|word| word == "--").unwrap_or(args.len()));
    offline::enter(CloneFlags::CLONE_NEWNS)?;
    protect(folders).map_err(io::Error::from)?;
    match command {
        [_, program, args @ ..] => Err(Process::new(program).args(args).exec()),
        _ => Ok(0),
    }
}

fn protect(folders: &[OsString]) -> nix::Result<()> {
    const NONE: Option<&str> = None;
    // What an automounter adds later still arrives here, and nothing that is done here goes back.
    mount(NONE, "/", NONE, MsFlags::MS_SLAVE | MsFlags::MS_REC, NONE)?;
    for folder in folders.iter().map(std::path::Path::new).filter(|folder| folder.is_dir()) {
        mount(Some(folder), folder, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
        // A user may not drop these restrictions, which have the same bits in both calls.
        let kept = MsFlags::from_bits_truncate(statvfs(folder)?.flags().bits())
            & (MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC);
        mount(NONE, folder, NONE, MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | kept, NONE)?;
    }
    Ok(())
}
