//! Profiles: from a name, a file or a project to the components that a build consists of.

pub mod builtin;
mod choice;
mod component;
mod costs;
mod document;
mod feature;
pub mod from_record;
mod keys;
mod locator;
mod node;
mod order;
mod package;
pub mod profile_match;
mod raw;
mod sections;
pub mod starter;
mod table;
mod template;
mod variables;

pub use self::keys::json_schema;
pub use self::locator::{DEFAULT_FILE, Located, locate, names_profile};
pub use self::package::Package;
pub use self::raw::RawProfile;
pub use self::variables::Facts;
