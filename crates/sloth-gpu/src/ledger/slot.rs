//! A device's pinned memory.

/// A device writes only staging. A slot never changes its role, so a transfer that lands after its
/// time cannot reach an original or a checked encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Carries copies of pieces to the device, and unchecked encodings back.
    Staging,
    /// Is lent to streams as a buffer, and uploaded from in place.
    Buffer,
}

/// Its memory is replaced or freed only while nobody holds it.
#[derive(Debug)]
pub(crate) struct Slot {
    pub(super) role: Role,
    /// In pieces; zero if it has no memory that may be used again.
    pub(super) capacity: usize,
    /// Pieces that it has memory for, also if that waits to be replaced.
    pub(super) pinned: usize,
    /// A [`SlotLease`] for it is out.
    pub(super) is_leased: bool,
    pub(super) is_in_launch: bool,
}

impl Slot {
    pub(super) fn new(role: Role) -> Self {
        Self { role, capacity: 0, pinned: 0, is_leased: false, is_in_launch: false }
    }

    pub(crate) fn role(&self) -> Role {
        self.role
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(crate) fn pinned(&self) -> usize {
        self.pinned
    }

    pub(crate) fn is_free(&self) -> bool {
        !self.is_leased && !self.is_in_launch
    }
}

/// The sole right of a stream to use a slot's memory, or of a device's thread to replace it.
#[derive(Debug)]
pub(crate) struct SlotLease {
    pub(super) device: usize,
    pub(super) slot: usize,
    pub(super) capacity: usize,
}

impl SlotLease {
    /// The device and the slot.
    pub(crate) fn place(&self) -> (usize, usize) {
        (self.device, self.slot)
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }
}
