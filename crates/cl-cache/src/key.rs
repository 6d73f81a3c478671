//! What a file's name stands for.

use std::fmt;
use std::sync::LazyLock;

use cl_core::{Device, Platform};
use sha2::{Digest, Sha256};

/// The name of the entry format.
pub(crate) const FORMAT: &str = "clcache1";

/// A SHA-256 of length-prefixed fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(pub(crate) [u8; 32]);

impl Key {
    /// Leaves out what tells twins apart, so that they share the entry.
    pub(crate) fn program(device: &Device, source: &str, options: &str, inputs: [u8; 32]) -> Self {
        let inputs = hex::encode(inputs);
        Self::of([["program", source, options, &inputs].as_slice(), &model(device)].concat())
    }

    /// Tells twins apart: one may be slower, or broken.
    pub(crate) fn record(device: &Device, kind: &str, name: &str) -> Self {
        let uuid = device.uuid.map(|uuid| uuid.to_string());
        let place = uuid.or(device.pci.map(|address| address.to_string()));
        let place = place.unwrap_or_else(|| device.number.to_string());
        Self::of([[kind, name, &place].as_slice(), &model(device)].concat())
    }

    /// This program's set-up of a device.
    pub(crate) fn set_up(device: &Device) -> Self {
        Self::record(device, "setup", this_program())
    }

    /// This program's discovery of one platform, or its loading of all.
    pub(crate) fn discovery(platform: Option<&Platform>) -> Self {
        let names = platform.into_iter().flat_map(|p| [p.name.as_str(), &p.version]);
        Self::of(["discovery", this_program()].into_iter().chain(names).collect())
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes).ok().map(|()| Self(bytes))
    }

    fn of(fields: Vec<&str>) -> Self {
        let mut hash = Sha256::new();
        for field in [FORMAT, std::env::consts::ARCH].into_iter().chain(fields) {
            hash_field(&mut hash, field.as_bytes());
        }
        Self(hash.finalize().into())
    }
}

/// Hashes the length too, so that fields cannot run into each other.
pub(crate) fn hash_field(hash: &mut Sha256, field: &[u8]) {
    hash.update((field.len() as u64).to_le_bytes());
    hash.update(field);
}

/// The path of the running executable. One program's crash says little about another's kernels.
pub(crate) fn this_program() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        std::env::current_exe().map(|path| path.display().to_string()).unwrap_or_default()
    });
    &PATH
}

/// Everything about a device and its driver that can change a binary.
fn model(device: &Device) -> [&str; 6] {
    [
        &device.platform.name,
        &device.platform.version,
        &device.vendor_name,
        &device.name,
        &device.version_text,
        &device.driver_version,
    ]
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::Key;

    #[test]
    fn moving_a_field_boundary_changes_the_key() {
        assert_ne!(Key::of(vec!["ab", "c"]), Key::of(vec!["a", "bc"]));
        assert_ne!(Key::of(vec!["a", ""]), Key::of(vec!["a"]));
    }
}
