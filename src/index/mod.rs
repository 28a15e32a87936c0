//! The package index: the settings of pip and uv, the file that uv chooses under them, and downloads over HTTP.

pub mod choice;
mod credentials;
pub mod http;
pub mod listing;
pub mod lock;
mod settings;
mod uv;
mod uv_settings;

pub use self::settings::{InstallerOptions, PipSettings, SITE_CONSTRAINTS_HEADING};
pub use self::uv::Uv;
