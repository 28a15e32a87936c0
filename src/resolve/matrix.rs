//! Turns a batch of drafts, each with its matrix, into one draft for each cell.

use super::draft::Draft;
use crate::error::{Error, Result};
use crate::model::against::TORCH;
use crate::model::arch::Arch;
use crate::model::component::fits_name;
use crate::model::digest::Digest;

const MOST_CELLS: usize = 256;
const LONGEST_NAME_PART: usize = 32;

#[derive(Clone)]
pub struct Cell {
    /// `None` where there is no matrix.
    pub name: Option<String>,
    pub draft: Draft,
}

/// Several `drafts` are a batch, with one for each package and environment. `only` names the one cell to take.
pub fn cells(drafts: &[Draft], only: Option<&str>) -> Result<Vec<Cell>> {
    let mut cells = Vec::new();
    for draft in drafts {
        let axes = axes(draft)?;
        let count = axes.iter().try_fold(1_usize, |count, (_, values)| count.checked_mul(values.len()));
        if count.is_none_or(|count| count > MOST_CELLS - cells.len()) {
            return Err(Error::input(format!("a matrix can have {MOST_CELLS} cells")).help("give it fewer values"));
        }
        let mut own =
            vec![Cell { name: (drafts.len() > 1).then(|| name_in_batch(draft, drafts)), draft: draft.clone() }];
        for (axis, values) in &axes {
            own =
                own.iter().flat_map(|cell| values.iter().map(|value| cell.with(axis, value))).collect::<Result<_>>()?;
        }
        cells.extend(own);
    }
    let names: Vec<_> = cells.iter().filter_map(|cell| cell.name.clone()).collect();
    if let Some((_, twice)) = names.iter().enumerate().find(|(index, name)| names[..*index].contains(name)) {
        return Err(Error::input(format!("the matrix has the cell {twice} twice")).help("remove one of its values"));
    }
    if let Some(only) = only {
        cells.retain(|cell| cell.name.as_deref() == Some(only));
        if cells.is_empty() {
            return Err(Error::input(format!("there is no cell `{only}`")).suggest(only, names));
        }
    }
    for Cell { name, draft } in &mut cells {
        if let Some(name) = name {
            draft.request.folders = draft.request.folders.cell(name);
        }
    }
    Ok(cells)
}

/// The package, its torch, and the targets of `--arch`, as in `torch-scatter-torch2.6.0-sm_80`.
pub fn label(draft: &Draft) -> String {
    let torch = draft.against.as_ref().and_then(|against| against.packages.get(TORCH));
    let targets =
        draft.request.arch.as_deref().map(|list| Arch::parse_some(list).map_or(list.to_owned(), |arch| targets(&arch)));
    let parts = [
        Some(draft.profile.name().to_owned()),
        torch.map(|version| format!("torch{}", version.replace('+', "."))),
        targets,
    ];
    parts.iter().flatten().map(|part| folder_name(part)).collect::<Vec<_>>().join("-")
}

/// Two environments may have the same torch, as for two Pythons.
fn name_in_batch(draft: &Draft, all: &[Draft]) -> String {
    let root = |draft: &Draft| draft.against.as_ref().map(|against| against.root.to_string()).unwrap_or_default();
    let has_namesake = all.iter().any(|other| label(other) == label(draft) && root(other) != root(draft));
    if has_namesake { format!("{}-{}", label(draft), &Digest::of(root(draft)).short()[..6]) } else { label(draft) }
}

fn targets(arch: &[Arch]) -> String {
    arch.iter().map(Arch::to_string).collect::<Vec<_>>().join("_")
}

/// The profile's axes, less those that an option settles, and then the command line's axes.
fn axes(draft: &Draft) -> Result<Vec<(String, Vec<String>)>> {
    let request = &draft.request;
    let mut axes = draft.profile_settings()?.matrix;
    axes.retain(|(name, _)| match name.as_str() {
        _ if request.matrix.iter().any(|(given, _)| given == name) => false,
        "python" => request.python.is_none(),
        "arch" => request.arch.is_none(),
        variable => !request.settings.contains_key(variable),
    });
    for (name, values) in &request.matrix {
        match axes.iter_mut().find(|(known, _)| known == name) {
            Some((_, earlier)) => earlier.extend_from_slice(values),
            None => axes.push((name.clone(), values.clone())),
        }
    }
    match axes.iter().find(|(_, values)| values.is_empty()) {
        Some((name, _)) => {
            Err(Error::input(format!("the matrix has no value for `{name}`")).help("give it some, or remove it"))
        }
        None => Ok(axes),
    }
}

impl Cell {
    fn with(&self, axis: &str, value: &str) -> Result<Self> {
        let mut draft = self.draft.clone();
        let part = match axis {
            "python" => {
                draft.request.python = Some(value.to_owned());
                format!("py{value}")
            }
            "arch" => {
                draft.request.arch = Some(value.to_owned());
                targets(&Arch::parse_some(value)?)
            }
            variable => {
                draft.request.settings.insert(variable.to_owned(), value.to_owned());
                draft.profile_settings()?;
                format!("{variable}_{value}")
            }
        };
        let part = folder_name(&part);
        Ok(Self { name: Some(self.name.as_ref().map_or_else(|| part.clone(), |name| format!("{name}-{part}"))), draft })
    }
}

/// What cannot be in a name is left out, and a digest keeps the values apart.
fn folder_name(text: &str) -> String {
    let kept: String = text.chars().filter(|c| fits_name(*c)).take(LONGEST_NAME_PART).collect();
    if kept == text { kept } else { format!("{kept}.{}", &Digest::of(text).short()[..6]) }
}
