//! A site: static package indexes of built wheels, one for each torch build and list of targets.
//!
//! ```text
//! SITE/wheelkiln-site.json                      lists the indexes
//! SITE/torch2.6.0-cuda12.4/sm80/                a PEP 503 index, with its constraints
//! SITE/modules/kernels/torch2.6.0-cuda12.4/     a module for each of them
//! ```
//!
//! One index must never mix torches or targets, since an installer takes the highest local version.

mod choice;
mod modules;
mod publish;

use serde::{Deserialize, Serialize};

pub use self::choice::{Found, Wanted, find};
pub use self::publish::{Published, publish};
use crate::model::against::TORCH;
use crate::model::arch::{Arch, Gpu, Target};
use crate::model::record::Record;

const CATALOGUE: &str = "wheelkiln-site.json";
const FORMAT: u32 = 1;

/// A stored format. Each index has one too that lists only itself, so that it can be named alone.
#[derive(Default, Serialize, Deserialize)]
struct Catalogue {
    indexes: Vec<Index>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Index {
    /// From the catalogue's folder.
    path: String,
    /// The whole version of the torch that its wheels require.
    torch: Option<String>,
    target: Target,
}

impl Index {
    fn of(record: &Record) -> Self {
        let (built, target) = (&record.component, record.target.clone());
        let of_needs = || {
            let torch = record.all().find(|built| built.recipe.name == TORCH)?;
            Some(crate::wheel::name_and_version(torch.wheels.keys().next()?.as_ref()).1.to_owned())
        };
        let of_build = || built.packages.get(TORCH).map(|torch| torch.version.clone());
        let torch = built.against.get(TORCH).cloned().or_else(of_build).or_else(of_needs);
        // As in `CUDA 12.4` or `HIP 6.4.43483`.
        let numbers =
            built.toolchain.get("toolkit").into_iter().flat_map(|name| name.split([' ', '.']).skip(1).take(2));
        let numbers: Vec<_> = numbers.filter(|number| number.parse::<u32>().is_ok()).collect();
        let (platform, targets) = match target.gpu {
            Gpu::None => ("cpu".to_owned(), "cpu".to_owned()),
            gpu => (format!("{}{}", gpu.name(), numbers.join(".")), target.join(Arch::short, ".")),
        };
        let of_torch =
            torch.as_ref().map(|version| format!("torch{}-", version.replace(['+', '!'], "."))).unwrap_or_default();
        Self { path: format!("{of_torch}{platform}/{targets}"), torch, target }
    }
}
