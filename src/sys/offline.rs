//! Runs a command in a network namespace of its own, which has the loopback and nothing else.

use std::ffi::OsString;
use std::io::{self, Read, Write};

use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use nix::unistd::{getegid, geteuid};

use super::env;
use super::process::Process;
use crate::error::Result;

/// The first argument that selects this role. The command follows; with none, the role only tries the namespace out.
pub const FLAG: &str = "--as-offline";

/// Many hosts forbid these namespaces to users.
pub fn is_possible() -> bool {
    env::current_exe().is_ok_and(|program| Process::new(program).args([FLAG]).probe().is_some())
}

pub fn main(args: &[OsString]) -> Result<u8> {
    enter(CloneFlags::CLONE_NEWNET)?;
    bring_loopback_up()?;
    args.split_first().map_or(Ok(0), |(program, args)| Err(Process::new(program).args(args).exec()))
}

/// Moves this process to a new namespace. For anybody but root, that takes a user namespace too.
pub(super) fn enter(namespace: CloneFlags) -> io::Result<()> {
    let (user, group) = (geteuid(), getegid());
    if unshare(namespace).is_err() {
        unshare(CloneFlags::CLONE_NEWUSER | namespace)?;
        // The command keeps the user's own ids.
        fs_err::write("/proc/self/setgroups", "deny")?;
        fs_err::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs_err::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    Ok(())
}

/// Checks such as those of `torch.distributed` talk to themselves over it. A new namespace has it down.
fn bring_loopback_up() -> io::Result<()> {
    const NEW_LINK: u16 = 16;
    const REQUEST_WITH_ANSWER: u16 = 5;
    const LOOPBACK: u32 = 1;
    const UP: u32 = 1;
    // A netlink header and an `ifinfomsg`, as rtnetlink(7) describes them.
    let header =
        [&32_u32.to_ne_bytes()[..], &NEW_LINK.to_ne_bytes(), &REQUEST_WITH_ANSWER.to_ne_bytes(), &[0; 8]].concat();
    let link = [0, LOOPBACK, UP, UP].map(u32::to_ne_bytes).concat();
    let mut kernel = std::fs::File::from(socket(
        AddressFamily::Netlink,
        SockType::Raw,
        SockFlag::SOCK_CLOEXEC,
        SockProtocol::NetlinkRoute,
    )?);
    kernel.write_all(&[header, link].concat())?;
    let mut answer = [0; 20];
    kernel.read_exact(&mut answer)?;
    if answer.ends_with(&[0; 4]) { Ok(()) } else { Err(io::Error::other("the loopback cannot be brought up")) }
}
