//! What must hold before anything is built.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::metadata::Package;

pub(super) fn tree(sh: &Shell) -> Result<()> {
    let changes = cmd!(sh, "git status --porcelain").read()?;
    ensure!(changes.is_empty(), "a release is made from a commit, and these differ:\n{changes}");
    Ok(())
}

/// Returns the version that all the packages have, and ask of each other.
pub(super) fn versions<'a>(public: &[&'a Package]) -> Result<&'a str> {
    let first = public.first().context("there is nothing to publish")?;
    let version = &first.version;
    for Package { name, version: own, dependencies, .. } in public {
        ensure!(own == version, "{name} is at {own}, but {} is at {version}", first.name);
        for wanted in dependencies.iter().filter(|wanted| wanted.kind.is_none()) {
            let is_ours = public.iter().any(|package| package.name == wanted.name);
            let (other, req) = (&wanted.name, wanted.req.trim_start_matches(['^', '=']));
            ensure!(!is_ours || req == version, "{name} asks for {other} {req}, not {version}");
        }
    }
    Ok(version)
}

pub(super) fn changelog(text: &str, version: &str) -> Result<()> {
    let newest = text.split("\n## ").nth(1).unwrap_or_default();
    let (heading, body) = newest.split_once('\n').unwrap_or((newest, ""));
    let is_this_version = heading.split_whitespace().next() == Some(version);
    ensure!(is_this_version, "the first section of CHANGELOG.md must be `## {version}`");
    ensure!(!body.trim().is_empty(), "CHANGELOG.md says nothing about {version}");
    Ok(())
}

/// A tag on this very commit is left by a release that has yet to be published.
pub(super) fn tag_is_missing(sh: &Shell, tag: &str) -> Result<bool> {
    let missing = cmd!(sh, "git tag --list {tag}").read()?.is_empty();
    let is_here = !cmd!(sh, "git tag --list {tag} --points-at HEAD").read()?.is_empty();
    ensure!(missing || is_here, "{tag} already marks another commit: raise the version");
    Ok(missing)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::release::metadata::Dependency;

    #[test]
    fn versions_must_agree() {
        let core = Package { name: "core".into(), version: "1.2.0".into(), ..Package::default() };
        let check = |version: &str, req: &str| {
            let dependencies =
                vec![Dependency { name: "core".into(), req: req.into(), kind: None }];
            let user = Package { version: version.into(), dependencies, ..Package::default() };
            versions(&[&core, &user]).map(str::to_owned).ok()
        };
        assert_eq!(check("1.2.0", "^1.2.0").as_deref(), Some("1.2.0"));
        assert_eq!(check("1.3.0", "^1.2.0"), None);
        assert_eq!(check("1.2.0", "^1.1.0"), None);
    }

    #[test]
    fn the_changelog_must_open_with_this_version() {
        let passes = |sections| changelog(&format!("# Changes\n\n{sections}"), "1.2.0").is_ok();
        assert!(passes("## 1.2.0\n\n- New.\n\n## 1.1.0\n\n- Old.\n"));
        assert!(passes("## 1.2.0 (2027-01-02)\r\n\r\n- New.\r\n"));
        assert!(!passes(""));
        assert!(!passes("## 1.2.0-rc.1\n\n- New.\n"));
        assert!(!passes("## 1.2.0\n\n## 1.1.0\n\n- Old.\n"));
        assert!(!passes("## Unreleased\n\n- Newer.\n\n## 1.2.0\n\n- New.\n"));
    }
}
