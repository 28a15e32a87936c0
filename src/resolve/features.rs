//! Settles which features are required, and tells upstream where their libraries may be.

use super::surveyor::Surveyor;
use crate::model::env::Variables;
use crate::model::profile::Profile;

/// `inherited` holds the variables that a build takes from the shell and from modules.
pub fn settle(surveyor: &Surveyor, profile: &mut Profile, inherited: &Variables) {
    for component in &mut profile.components {
        let layers = [inherited, &profile.env, &component.env, &surveyor.request.env];
        let env: Variables = layers.into_iter().flat_map(Clone::clone).collect();
        for feature in &mut component.features {
            feature.is_required &= !feature.is_switched_off(&env);
        }
        for (name, search_path) in component.search_paths.iter().filter(|(name, _)| !env.contains_key(*name)) {
            component.env.extend(env.get(search_path).map(|folders| (name.clone(), folders.clone())));
        }
    }
}

/// Says before the build what its wheels need not have.
pub fn note_waived(surveyor: &mut Surveyor, profile: &Profile) {
    for component in profile.components.iter().filter(|component| component.compiles()) {
        for feature in component.features.iter().filter(|feature| !feature.is_required) {
            let Some(without) = &feature.without else { continue };
            let option = feature.option(true).map(|option| format!("; {option} requires it")).unwrap_or_default();
            surveyor
                .warn(format!("{} may be built without {}, and then {without}{option}", component.name, feature.name));
        }
    }
}
