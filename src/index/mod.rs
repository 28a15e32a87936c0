//! The package index: the site's pip settings, the files that an index lists, and downloads over HTTP.

pub mod http;
pub mod listing;
mod settings;

pub use self::settings::PipSettings;
