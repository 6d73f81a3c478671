//! Follows the checksums that join each header to the one before.

use crate::format::Header;

/// Groups of another plot with the same parameters show only where the chain breaks. They are
/// taken to last until it breaks again.
#[derive(Default)]
pub(super) struct Chain(Option<Link>);

/// The last header that was followed.
#[derive(Clone, Copy)]
struct Link {
    group: u64,
    checksum: u64,
    is_trusted: bool,
}

impl Chain {
    /// What the header of `group` must repeat, if that is known.
    pub(super) fn checksum_before(&self, group: u64) -> Option<u64> {
        let link = self.0.filter(|link| link.group + 1 == group);
        if group == 0 { Some(0) } else { link.map(|link| link.checksum) }
    }

    /// Goes on to `header`, and says whether it belongs to the plot.
    pub(super) fn follow(&mut self, header: &Header) -> bool {
        let is_trusted = match self.0 {
            Some(link) if link.group == header.number => link.is_trusted,
            Some(link) if link.group + 1 != header.number => true,
            Some(link) if link.checksum == header.previous => link.is_trusted,
            Some(link) => !link.is_trusted,
            None => true,
        };
        self.0 = Some(Link { group: header.number, checksum: header.checksum(), is_trusted });
        is_trusted
    }
}
