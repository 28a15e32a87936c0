//! The machines that distcc may send compiles to.

use crate::error::{Error, Result};

/// distcc's default count of slots on a server.
const USUAL_SLOTS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    /// The server as `DISTCC_HOSTS` spells it.
    pub spec: String,
    pub slots: usize,
}

/// Reads a list in the form of `DISTCC_HOSTS`. Its options and `localhost` are the governor's business.
pub fn parse_list(text: &str) -> Result<Vec<Server>> {
    let is_server = |spec: &&str| !spec.starts_with(['-', '+']) && spec.split('/').next() != Some("localhost");
    let parse = |spec: &str| {
        let limit = spec.split_once('/').and_then(|(_, rest)| rest.split([',', ':']).next());
        let slots = limit.map_or(Some(USUAL_SLOTS), |limit| limit.parse::<u8>().ok().map(usize::from));
        let slots = slots.filter(|slots| *slots > 0).ok_or_else(|| {
            Error::input(format!("`{spec}` is not a distcc host"))
                .help("write HOST[:PORT][/SLOTS], with 1 to 255 slots")
        })?;
        // Pump mode needs a server of its own on this side.
        Ok(Server { spec: spec.replace(",cpp", ""), slots })
    };
    text.split_whitespace().filter(is_server).map(parse).collect()
}
