//! `add`, `rebuild` and `run`: the commands that work on the user's environment.

pub mod added;
mod addition;
mod dependency;
mod editable;
mod folders;
mod from_site;
mod options;
mod rebuild;
pub mod requirements;
mod run_time;
mod spec;
mod uv_project;

pub use self::addition::{Addition, refuse_read_only};
pub use self::folders::NamedFolders;
pub use self::rebuild::{Outdated, outdated};
pub use self::run_time::RunTime;
pub use self::spec::Spec;
pub use self::uv_project::UvProject;
