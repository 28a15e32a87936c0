//! A site: static package indexes of built wheels, one for each torch build and list of targets.
//!
//! ```text
//! SITE/wheelkiln-site.json                      lists the indexes
//! SITE/torch2.6.0-cuda12.4/sm80/                a PEP 503 index, with its constraints
//! SITE/modules/kernels/torch2.6.0-cuda12.4/     a module for each of them
//! ```
//!
//! One index must never mix torches or targets, since an installer takes the highest local version.

mod catalogue;
mod choice;
mod modules;
mod publish;

pub use self::choice::{Found, Wanted, find};
pub use self::publish::{Published, publish};
