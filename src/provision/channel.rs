//! Finds the address of conda-forge, or of the user's mirror of it, in conda's settings.
//!
//! micromamba cannot be asked, since it may have to be downloaded from there first.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::model::providers::PROVIDERS;
use crate::sys::{env, files};

const NAME: &str = "conda-forge";
/// Each of these folders may hold [`FOLDER_FILES`]. So may an installation's, which the variables name.
const SYSTEM_FOLDERS: [&str; 2] = ["/etc/conda", "/var/lib/conda"];
const ROOT_VARIABLES: [&str; 2] = ["CONDA_ROOT", "MAMBA_ROOT_PREFIX"];
const FOLDER_FILES: [&str; 5] = [".condarc", "condarc", "condarc.d/*.yml", "condarc.d/*.yaml", ".mambarc"];
/// Below the home folder.
const USER_FOLDERS: [&str; 3] = [".config/conda", ".conda", ".config/mamba"];
pub const USER_FILES: [&str; 2] = [".condarc", ".mambarc"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct CondaSettings {
    channel_alias: Option<String>,
    channels: Option<Vec<String>>,
    custom_channels: Option<BTreeMap<String, String>>,
    mirrored_channels: Option<BTreeMap<String, Vec<String>>>,
}

/// The address may hold credentials.
pub fn address() -> Result<String> {
    let mut all = Vec::new();
    for path in settings_files() {
        let bytes = files::read_if_there(&path)?.unwrap_or_default();
        all.push(parse(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| {
            Error::input(format!("cannot read conda's settings in {path}")).note(error).help("correct that file")
        })?);
    }
    let channel_alias = ["MAMBA_CHANNEL_ALIAS", "CONDA_CHANNEL_ALIAS"].into_iter().find_map(env::var);
    all.push(CondaSettings { channel_alias, ..CondaSettings::default() });
    Ok(with_variables(&choose(&all)))
}

/// In the order in which conda reads them.
fn settings_files() -> Vec<Utf8PathBuf> {
    let at_home = |name: &str| Utf8PathBuf::from(env::expand_home(&format!("~/{name}")));
    let mut paths: Vec<_> = SYSTEM_FOLDERS.into_iter().flat_map(within).chain(installation_files()).collect();
    paths.extend(USER_FOLDERS.map(at_home).into_iter().flat_map(within).chain(USER_FILES.map(at_home)));
    paths.extend(named("CONDA_PREFIX").into_iter().flat_map(within));
    paths.extend(["CONDARC", "MAMBARC"].into_iter().filter_map(named));
    paths
}

pub fn installation_files() -> impl Iterator<Item = Utf8PathBuf> {
    // `conda init` exports only the program, which is in the installation's `bin`.
    let of_program = named("CONDA_EXE").and_then(|program| Some(program.parent()?.parent()?.to_owned()));
    of_program.into_iter().chain(ROOT_VARIABLES.into_iter().filter_map(named)).flat_map(within)
}

fn named(variable: &str) -> Option<Utf8PathBuf> {
    env::var(variable).filter(|path| !path.is_empty()).map(Utf8PathBuf::from)
}

fn within(folder: impl AsRef<Utf8Path>) -> Vec<Utf8PathBuf> {
    FOLDER_FILES.map(|pattern| files::matching(folder.as_ref(), pattern)).concat()
}

fn parse(text: &str) -> Result<CondaSettings, serde_yaml_ng::Error> {
    serde_yaml_ng::from_str::<Option<CondaSettings>>(text).map(Option::unwrap_or_default)
}

/// A setting for this very channel wins over the alias for all channels, and a later file over an earlier one.
fn choose(all: &[CondaSettings]) -> String {
    let below = |address: &String| format!("{}/{NAME}", address.trim_end_matches('/'));
    let own = |settings: &CondaSettings| {
        let is_mirror = |channel: &&String| channel.trim_end_matches('/').ends_with(&format!("/{NAME}"));
        let mirrored = settings.mirrored_channels.as_ref().and_then(|mirrors| mirrors.get(NAME)?.first());
        let listed = mirrored.or(settings.channels.iter().flatten().find(is_mirror));
        let listed = listed.map(|address| address.trim_end_matches('/').to_owned());
        listed.or_else(|| Some(below(settings.custom_channels.as_ref()?.get(NAME)?)))
    };
    let alias = all.iter().rev().find_map(|settings| settings.channel_alias.as_ref());
    all.iter().rev().find_map(own).unwrap_or_else(|| below(alias.unwrap_or(&PROVIDERS.channel_alias)))
}

/// People keep a token out of the file as `${NAME}`.
fn with_variables(address: &str) -> String {
    env::all().iter().fold(address.to_owned(), |address, (name, value)| address.replace(&format!("${{{name}}}"), value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_name_a_mirror_is_followed() {
        let cases: [(&[&str], &str); 5] = [
            (&["", "# nothing\r\n", "channels:\nchannel_alias: http://a/"], "http://a/conda-forge"),
            (&["channel_alias: http://a", "channel_alias: http://b\r\nssl_verify: false"], "http://b/conda-forge"),
            (
                &["custom_channels:\n  conda-forge: http://c/cloud", "channel_alias: http://b"],
                "http://c/cloud/conda-forge",
            ),
            (&["channels: [defaults, 'http://d/conda-forge/']"], "http://d/conda-forge"),
            (&["mirrored_channels:\n  conda-forge:\n    - http://e/forge\nchannels: [conda-forge]"], "http://e/forge"),
        ];
        for (texts, expected) in cases {
            assert_eq!(choose(&texts.iter().map(|text| parse(text).unwrap()).collect::<Vec<_>>()), expected);
        }
    }
}
