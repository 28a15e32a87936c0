//! Notices while a build runs that configuring has turned off the GPU back end that was asked for.

use regex::bytes::RegexSet;

use super::line;
use super::rules::{TABLE, compile};
use crate::error::{Error, Result};
use crate::model::env::Variables;
use crate::model::text::printable;

pub struct BackEndWatch {
    switch: &'static str,
    off: RegexSet,
    why: RegexSet,
    reason: Option<String>,
}

impl BackEndWatch {
    /// `None` if the build's environment asks for no back end.
    pub fn new(env: &Variables) -> Option<Self> {
        let is_on = |value: &String| matches!(value.to_lowercase().as_str(), "1" | "on" | "true" | "yes");
        let back_end = TABLE.back_ends.iter().find(|back_end| env.get(&back_end.switch).is_some_and(is_on))?;
        Some(Self { switch: &back_end.switch, off: compile(&back_end.off), why: compile(&back_end.why), reason: None })
    }

    pub fn read(&mut self, text: &str) -> Result<()> {
        let mut text = text.as_bytes().to_vec();
        line::remove_colours(&mut text);
        let shown = || format!("| {}", printable(&String::from_utf8_lossy(&text)));
        if self.reason.is_none() && self.why.is_match(&text) {
            self.reason = Some(shown());
        }
        if !self.off.is_match(&text) {
            return Ok(());
        }
        Err(Error::failed(format!("configuring turned {} off, so the wheel would hold no GPU code", self.switch))
            .note(self.reason.take().unwrap_or_default())
            .note(shown())
            .help(format!(
                "the project probably did not find the toolkit: name a complete one with --toolkit, then `wheelkiln clean` the component. \
                 If it is meant for the CPU, set {} = \"0\" in its `env`",
                self.switch
            )))
    }
}
