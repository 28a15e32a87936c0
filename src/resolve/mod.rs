//! Turns what the user typed into one build with every choice made.
//!
//! A [`Request`] and its profile give a [`Draft`]. A [`Survey`] of the host says what that build would use and what it
//! lacks. With the tools that were then [`Provisioned`], it becomes the [`Resolved`] build.

mod against;
mod build_env;
mod compatibility;
mod compiler;
mod default_torch;
mod draft;
mod features;
pub mod matrix;
mod recorded;
mod request;
mod resolved;
mod resources;
mod shell;
mod sources;
mod survey;
mod surveyor;
mod target;
pub mod template_facts;
mod tools;

pub use self::build_env::BuildEnv;
pub use self::compatibility::takes_pypis_torch;
pub use self::draft::{BuildKind, Draft};
pub use self::request::{Adding, Changes, Purpose, Request, Switches};
pub use self::resolved::{Provisioned, Python, Resolved};
pub use self::sources::{Local, Sources};
pub use self::survey::{Survey, outline};
