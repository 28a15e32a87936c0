//! The two forms of a profile. The build's form names this host's folders. The record's form has placeholders for
//! them, and no secrets.

use camino::Utf8Path;

use crate::model::component::Component;
use crate::model::env::{Variables, is_input};
use crate::model::places::Places;
use crate::model::profile::Profile;
use crate::model::secrets::{Secrets, is_secret};
use crate::model::source::{Remote, Source, Url};
use crate::sys::env;
use crate::toolchain::Toolkit;

/// These variables stand for `--toolkit`. A record has the toolkit's version instead.
pub const TOOLKIT_VARIABLES: [[&str; 2]; 2] = [["ROCM_PATH", "ROCM_HOME"], ["CUDA_HOME", "CUDA_PATH"]];

/// The profile and `--env` as a record holds them.
#[derive(Clone)]
pub struct Recorded {
    pub profile: Profile,
    pub overrides: Variables,
}

pub fn places(work: &Utf8Path, toolkit: Option<&Toolkit>) -> Places {
    Places {
        work: work.to_string(),
        toolkit: toolkit.map_or("/nonexistent", |toolkit| toolkit.root().as_str()).to_owned(),
        home: env::var("HOME").map(|home| home.trim_end_matches('/').to_owned()).filter(|home| !home.is_empty()),
        user: env::var("USER").or_else(|| env::var("LOGNAME")),
    }
}

pub fn substitute_paths(profile: &mut Profile, overrides: &mut Variables, places: &Places) {
    let fill = |text: &mut String, is_shell| *text = places.fill(text, is_shell);
    for component in &mut profile.components {
        component.change_texts(fill);
        change_urls(component, |url| places.fill(url, false));
    }
    let plain = profile.env.values_mut().chain(overrides.values_mut()).chain(&mut profile.install.requires);
    plain.for_each(|text| fill(text, false));
    profile.install.checks.iter_mut().for_each(|code| fill(code, true));
}

pub fn redact(mut profile: Profile, mut overrides: Variables, places: &Places, secrets: &Secrets) -> Recorded {
    let hide = |text: &str| places.hide(&secrets.remove(text));
    let clean = |variables: &mut Variables| {
        variables.retain(|name, value| is_input(name) && !is_secret(name, value));
        for value in variables.values_mut() {
            *value = hide(value);
        }
    };
    for component in &mut profile.components {
        clean(&mut component.env);
        component.change_texts(|text, _| *text = hide(text));
        change_urls(component, hide);
        component.patches.iter_mut().for_each(|patch| patch.text = secrets.replace(&patch.text));
        let is_wheel = component.source.is_wheel();
        if let Source::Path(path) = &mut component.source {
            *path = path.file_name().filter(|_| is_wheel).unwrap_or_default().into();
        }
    }
    overrides.retain(|name, _| !TOOLKIT_VARIABLES.as_flattened().contains(&name.as_str()));
    clean(&mut overrides);
    clean(&mut profile.env);
    Recorded { profile, overrides }
}

fn change_urls(component: &mut Component, change: impl Fn(&str) -> String) {
    let of_source = match &mut component.source {
        Source::Remote(Remote::Git { url, .. } | Remote::File { url, .. }) => Some(url),
        Source::Published(requirement) => {
            *requirement = change(requirement);
            None
        }
        Source::Remote(Remote::Sdist { .. }) | Source::Path(_) | Source::Embedded(_) => None,
    };
    for url in of_source.into_iter().chain(component.downloads.iter_mut().map(|download| &mut download.url)) {
        *url = Url::new(change(url.with_credentials()));
    }
}
