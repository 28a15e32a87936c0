//! The list of a site's indexes, and which of them a wheel belongs in.

use serde::{Deserialize, Serialize};

use crate::model::against::TORCH;
use crate::model::arch::{Arch, Gpu, Target};
use crate::model::record::Record;

pub const CATALOGUE: &str = "wheelkiln-site.json";
pub const FORMAT: u32 = 1;

/// A stored format. Each index has one too that lists only itself, so that it can be named alone.
#[derive(Default, Serialize, Deserialize)]
pub struct Catalogue {
    pub indexes: Vec<Index>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Index {
    /// From the catalogue's folder.
    pub path: String,
    /// The whole version of the torch that its wheels require.
    pub torch: Option<String>,
    pub target: Target,
}

impl Index {
    pub fn of(record: &Record) -> Self {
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
