//! Counting each card once, when several drivers list it.

use std::sync::Arc;

use crate::{Device, DeviceInfo, PciAddress, SkipReason, Skipped, Vendor};

/// A card's first listing, and the handles of the platforms that have listed it.
struct Card {
    info: DeviceInfo,
    platforms: Vec<usize>,
}

impl Card {
    fn new(info: DeviceInfo) -> Self {
        Self { platforms: vec![info.platform_id], info }
    }

    /// Whether `other` lists this card again. Names prove nothing, since twins share them.
    fn is_listed_as(&self, other: &DeviceInfo) -> bool {
        let info = &self.info;
        if info.id == other.id {
            return true;
        }
        // Where identities are vague, listings pair off: a platform lists each card once.
        let is_new_platform = !self.platforms.contains(&other.platform_id);
        if other.is_direct3d() {
            let same_vendor = info.vendor == other.vendor && info.vendor != Vendor::Other;
            return is_new_platform && same_vendor && info.is_gpu();
        }
        let same_uuid = info.uuid.zip(other.uuid).map(|(a, b)| a == b);
        let Some((a, b)) = info.pci.zip(other.pci) else { return same_uuid == Some(true) };
        if !info.knows_pci_domain || !other.knows_pci_domain {
            return is_new_platform && PciAddress { domain: b.domain, ..a } == b;
        }
        // Some drivers derive the UUID from the model, so the address decides. Two drivers give one
        // card different UUIDs, but one driver does so only for the card's partitions.
        a == b && (same_uuid != Some(false) || info.platform != other.platform)
    }
}

/// Splits `listed` into new cards, numbered after the `known` ones, and repeated listings.
pub(super) fn separate(
    known: &[Device],
    mut listed: Vec<DeviceInfo>,
) -> (Vec<Device>, Vec<Skipped>) {
    // A card's first listing stays, so the makers' own drivers go first. Direct3D goes last, and
    // its listings with a namesake pair off before the others.
    let native: Vec<_> = listed.iter().filter(|info| !info.is_direct3d()).cloned().collect();
    listed.sort_by_key(|info| {
        let has_namesake = native.iter().any(|other| other.name.contains(&info.name));
        (info.is_direct3d(), !info.has_vendor_driver(), !has_namesake)
    });

    let mut cards: Vec<_> = known.iter().map(|device| Card::new((**device).clone())).collect();
    let mut repeated = Vec::new();
    for info in listed {
        let candidates = cards.iter_mut().filter(|card| card.is_listed_as(&info));
        match candidates.min_by_key(|card| !card.info.name.contains(&info.name)) {
            Some(card) => {
                card.platforms.push(info.platform_id);
                repeated.push(info.skipped(SkipReason::Duplicate(card.info.number)));
            }
            None => cards.push(Card::new(DeviceInfo { number: cards.len(), ..info })),
        }
    }

    let addresses: Vec<_> = cards.iter().map(|card| card.info.pci).collect();
    let finish = |Card { mut info, .. }| {
        // Without its domain, an address that several cards share would select the wrong ones.
        let sharers = addresses.iter().filter(|address| **address == info.pci).count();
        if !info.knows_pci_domain && sharers > 1 {
            info.pci = None;
        }
        Device(Arc::new(info))
    };
    (cards.into_iter().skip(known.len()).map(finish).collect(), repeated)
}
