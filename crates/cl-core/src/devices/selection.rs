//! Which devices to use.

use std::fmt;
use std::str::FromStr;

use super::term::Term;
use crate::{Device, Discovery, Error, Inventory, Result, Rules, SkipReason};

/// A choice of devices, parsed from a comma list in any case.
///
/// | Term | Means |
/// |---|---|
/// | `auto` (the default) | every real GPU, and the host |
/// | `cpu` | the host: the caller's own native code, not an OpenCL device |
/// | `gpu` | every real GPU |
/// | `0` to `99` | the device with that number |
/// | a UUID, `0000:01:00.0` | the card with that UUID or PCI address |
/// | `amd`, `nvidia`, `intel`, `apple`, `arm`, `qualcomm` | that maker's devices, CPUs excepted |
/// | other text, such as `4090` or `pocl` | devices whose name, vendor or platform contains it |
/// | `-TERM` or `!TERM` | not those; exclusions alone start from `auto` |
///
/// Every term but `auto` and the exclusions must match a device.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    include: Vec<Term>,
    exclude: Vec<Term>,
    rules: Rules,
}

impl Default for Selection {
    fn default() -> Self {
        Self { include: vec![Term::Auto], exclude: Vec::new(), rules: Rules::default() }
    }
}

impl Selection {
    /// Also applies allow and deny rules, which bind named devices too.
    #[must_use]
    pub fn with_rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Whether the caller's native code should take part. Loads no driver.
    pub fn uses_host(&self) -> bool {
        self.include.iter().any(|term| matches!(term, Term::Auto | Term::Host))
            && !self.exclude.contains(&Term::Host)
    }

    /// Whether any OpenCL device can match. Loads no driver.
    pub fn uses_opencl(&self) -> bool {
        self.names_devices()
            || (self.include.iter().any(|term| matches!(term, Term::Auto | Term::Gpu))
                && !self.exclude.contains(&Term::Gpu))
    }

    /// Whether the host may do all the work when resolving fails. Loads no driver.
    pub fn is_automatic(&self) -> bool {
        self.include.contains(&Term::Auto)
            && self.include.iter().all(|term| matches!(term, Term::Auto | Term::Host))
            && self.uses_host()
    }

    /// Whether any term points at particular devices, unlike `auto`, `cpu` and `gpu`.
    pub fn names_devices(&self) -> bool {
        self.include.iter().any(Term::is_specific)
    }

    /// The chosen devices in the order of their numbers, or why there are none.
    ///
    /// The list is empty only if the selection does not [use OpenCL](Self::uses_opencl), and then
    /// no driver is loaded.
    pub fn resolve(&self) -> Result<Vec<Device>> {
        if !self.uses_opencl() {
            return Ok(Vec::new());
        }
        self.resolve_in(Discovery::default().run()?, |_| None)
    }

    /// Resolves against a given inventory. A device that no term names is left out if `veto` or the
    /// inventory gives a reason.
    pub fn resolve_in(
        &self,
        inventory: &Inventory,
        veto: impl Fn(&Device) -> Option<String>,
    ) -> Result<Vec<Device>> {
        if !self.uses_opencl() {
            return Ok(Vec::new());
        }
        if inventory.devices().is_empty() {
            return Err(inventory.nothing_left(Vec::new()));
        }
        let veto =
            |device: &Device| inventory.veto(device).map(str::to_owned).or_else(|| veto(device));
        let (mut chosen, mut left_out) = (Vec::new(), Vec::new());
        for device in inventory.devices() {
            match self.objection(device, veto) {
                None => chosen.push(device.clone()),
                Some(reason) => left_out.push(device.skipped(reason)),
            }
        }
        for term in self.include.iter().filter(|term| !matches!(term, Term::Auto | Term::Host)) {
            // The user's own exclusions may empty a term; nothing else may do so silently.
            let mut matched = inventory.devices().iter().filter(|d| term.matches(d)).peekable();
            let reported_below =
                chosen.is_empty() && (matched.peek().is_some() || *term == Term::Gpu);
            let honoured =
                |d| matches!(self.objection(d, veto), None | Some(SkipReason::Excluded(_)));
            if !reported_below && !matched.any(honoured) {
                return Err(self.no_match(term, inventory, veto));
            }
        }
        if chosen.is_empty() { Err(inventory.nothing_left(left_out)) } else { Ok(chosen) }
    }

    fn objection(
        &self,
        device: &Device,
        veto: impl Fn(&Device) -> Option<String>,
    ) -> Option<SkipReason> {
        let terms: Vec<_> = self.include.iter().filter(|term| term.matches(device)).collect();
        if let Some(term) = self.exclude.iter().find(|term| term.matches(device)) {
            Some(SkipReason::Excluded(format!("-{term}")))
        } else if terms.is_empty() && self.names_devices() {
            Some(SkipReason::Excluded(self.to_string()))
        } else if terms.is_empty() {
            Some(SkipReason::NotGpu { kind: device.kind, number: device.number })
        } else if let Some(objection) = self.rules.objection(device) {
            Some(SkipReason::Denied(objection))
        } else if terms.iter().any(|term| term.is_specific()) {
            None
        } else {
            veto(device).map(SkipReason::Vetoed)
        }
    }

    fn no_match(
        &self,
        term: &Term,
        inventory: &Inventory,
        veto: impl Fn(&Device) -> Option<String>,
    ) -> Error {
        let usable = inventory.devices().iter().map(|device| {
            let pci = device.pci.map(|address| format!(", PCI {address}")).unwrap_or_default();
            let uuid = device.uuid.map(|uuid| format!(", UUID {uuid}")).unwrap_or_default();
            let objection = self.objection(device, &veto).filter(|_| term.matches(device));
            let but = objection.map(|reason| format!(", but {reason}")).unwrap_or_default();
            format!("{} = {} ({}{pci}{uuid}){but}", device.number, device.name, device.kind)
        });
        let skipped = inventory.skipped().iter().filter(|s| !matches!(s.reason, SkipReason::Empty));
        let devices = usable.chain(skipped.map(|skip| format!("skipped {skip}"))).collect();
        Error::NoMatch { term: term.to_string(), devices }
    }
}

impl FromStr for Selection {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self> {
        let (mut include, mut exclude) = (Vec::new(), Vec::new());
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            // Commands take `-0` as a value, so a missing list gives them their next option.
            if item.starts_with("--") {
                return Err(Error::Invalid(format!("{item:?} is an option, not a device")));
            }
            match item.strip_prefix(['-', '!']) {
                Some(term) => exclude.push(term.trim().parse()?),
                None => include.push(item.parse()?),
            }
        }
        if include.is_empty() && !exclude.is_empty() {
            include.push(Term::Auto);
        }
        let selection = Self { include, exclude, rules: Rules::default() };
        if selection.exclude.contains(&Term::Auto)
            || !(selection.uses_host() || selection.uses_opencl())
        {
            return Err(Error::Invalid(format!(
                "the device list {list:?} selects nothing; try auto, cpu, gpu or a device's number"
            )));
        }
        Ok(selection)
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let included = self.include.iter().map(Term::to_string);
        let excluded = self.exclude.iter().map(|term| format!("-{term}"));
        f.write_str(&included.chain(excluded).collect::<Vec<_>>().join(","))
    }
}

/// The device with the highest score; the earliest wins a tie.
///
/// A device whose measurement fails or is not a number is passed over. If all are, the first
/// failure is returned.
pub fn best_device<E: From<Error>>(
    devices: &[Device],
    mut score: impl FnMut(&Device) -> Result<f64, E>,
) -> Result<&Device, E> {
    let (mut best, mut failure) = (None, None);
    for device in devices {
        match score(device) {
            Ok(score) if !score.is_nan() && best.is_none_or(|(_, top)| score > top) => {
                best = Some((device, score));
            }
            Ok(_) => {}
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    best.map(|(device, _)| device).ok_or_else(|| {
        failure.unwrap_or_else(|| Error::Invalid("no device has a score".to_owned()).into())
    })
}
