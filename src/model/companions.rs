//! The releases of torchvision and torchaudio that go with a torch. Their wheels do not always say so themselves.

use pep440_rs::{Version, VersionSpecifiers};

/// Each package, with its variable in the profiles' table.
const COMPANIONS: [(&str, &str); 2] = [("torchaudio", "matching_audio"), ("torchvision", "matching_vision")];

pub fn names() -> [&'static str; 2] {
    COMPANIONS.map(|(name, _)| name)
}

/// A requirement for each package that has a known release for this torch.
pub fn requirements(torch: &str) -> Vec<String> {
    let table: toml::Table =
        include_str!("../../profiles/parts/versions.toml").parse().expect("a test reads this table");
    // Before torch 2 they were numbered differently, and each required its own torch.
    let release = torch.parse::<Version>().ok().map(|version| Version::new(version.release()));
    let Some(release) = release.filter(|release| release.release()[0] >= 2) else { return Vec::new() };
    let requirement = |(name, variable): (&str, &str)| {
        let rows = table["vars"][variable].as_table()?;
        let covers = |range: &str| range.parse::<VersionSpecifiers>().is_ok_and(|range| range.contains(&release));
        let in_range = || rows.iter().find_map(|(range, version)| covers(range).then_some(version));
        let version = rows.get(&release.to_string()).or_else(in_range)?.as_str()?;
        Some(format!("{name}=={}", version.replace("{{ torch }}", &release.to_string())))
    };
    COMPANIONS.into_iter().filter_map(requirement).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_torch_gets_its_own_releases() {
        assert_eq!(super::requirements("2.6.0+cpu"), ["torchaudio==2.6.0", "torchvision==0.21.0"]);
        assert_eq!(super::requirements("2.15.0a0"), ["torchaudio==2.11.1", "torchvision==0.29.1"]);
        assert_eq!(super::requirements("2.1.2"), ["torchaudio==2.1.2"]);
        assert!(super::requirements("1.13.1").is_empty());
    }
}
