//! What must hold before anything is built.

use anyhow::{Context, Result, ensure};
use cargo_metadata::{DependencyKind, Package};
use xshell::{Shell, cmd};

pub(super) fn tree(sh: &Shell) -> Result<()> {
    let changes = cmd!(sh, "git status --porcelain").read()?;
    ensure!(changes.is_empty(), "a release is made from a commit, and these differ:\n{changes}");
    Ok(())
}

/// Returns the version that all the packages have, and ask of each other.
pub(super) fn versions(public: &[&Package]) -> Result<String> {
    let first = public.first().context("there is nothing to publish")?;
    let version = first.version.to_string();
    for Package { name, version: own, dependencies, .. } in public {
        ensure!(*own == first.version, "{name} is at {own}, but {} is at {version}", first.name);
        for wanted in dependencies.iter().filter(|wanted| wanted.kind == DependencyKind::Normal) {
            let is_ours = public.iter().any(|package| package.name == wanted.name);
            let (other, req) = (&wanted.name, wanted.req.to_string());
            let agrees = req.trim_start_matches(['^', '=']) == version;
            ensure!(!is_ours || agrees, "{name} asks for {other} {req}, not {version}");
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

    #[test]
    fn versions_must_agree() {
        let metadata = crate::release::metadata::read(&crate::workspace::shell().unwrap()).unwrap();
        let named =
            |name: &str| metadata.packages.iter().find(|each| each.name == name).unwrap().clone();
        let check = |version: &str, req: &str| {
            let (mut core, mut user) = (named("cl-core"), named("cl-cache"));
            (core.version, user.version) = ("1.2.0".parse().unwrap(), version.parse().unwrap());
            let wanted = user.dependencies.iter_mut().find(|wanted| wanted.name == "cl-core");
            wanted.unwrap().req = req.parse().unwrap();
            versions(&[&core, &user]).ok()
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
