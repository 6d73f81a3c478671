//! Allow and deny lists.

use std::fmt;

use super::identity::numbers;
use crate::DeviceInfo;

/// A description of some devices. Every condition that is set must hold; texts match as parts,
/// in any case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rule(Vec<Condition>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Condition {
    Platform(String),
    Vendor(String),
    Device(String),
    Driver(String),
    DriverFrom(String),
    DriverBelow(String),
}

impl Rule {
    /// Matches every device, until it is narrowed.
    pub fn any() -> Self {
        Self::default()
    }

    /// The platform's name or author contains `part`.
    #[must_use]
    pub fn platform(self, part: &str) -> Self {
        self.and(Condition::Platform(part.to_owned()))
    }

    /// The vendor's short or full name contains `part`.
    #[must_use]
    pub fn vendor(self, part: &str) -> Self {
        self.and(Condition::Vendor(part.to_owned()))
    }

    /// The device's name contains `part`.
    #[must_use]
    pub fn device(self, part: &str) -> Self {
        self.and(Condition::Device(part.to_owned()))
    }

    /// The driver's version contains `part`.
    #[must_use]
    pub fn driver(self, part: &str) -> Self {
        self.and(Condition::Driver(part.to_owned()))
    }

    /// The driver's version is `version` or later, compared number by number.
    #[must_use]
    pub fn driver_from(self, version: &str) -> Self {
        self.and(Condition::DriverFrom(version.to_owned()))
    }

    /// The driver's version is earlier than `version`, compared number by number.
    #[must_use]
    pub fn driver_below(self, version: &str) -> Self {
        self.and(Condition::DriverBelow(version.to_owned()))
    }

    /// Whether the rule describes this device.
    pub fn matches(&self, device: &DeviceInfo) -> bool {
        let DeviceInfo { platform, driver_version: driver, .. } = device;
        self.0.iter().all(|condition| match condition {
            Condition::Platform(part) => contains(&[&platform.name, &platform.vendor], part),
            Condition::Vendor(part) => {
                contains(&[&device.vendor_name, &device.vendor.to_string()], part)
            }
            Condition::Device(part) => contains(&[&device.name], part),
            Condition::Driver(part) => contains(&[driver], part),
            Condition::DriverFrom(version) => !is_earlier(driver, version),
            Condition::DriverBelow(version) => is_earlier(driver, version),
        })
    }

    fn and(mut self, condition: Condition) -> Self {
        self.0.push(condition);
        self
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any device")?;
        self.0.iter().try_for_each(|condition| match condition {
            Condition::Platform(part) => write!(f, " on platform {part:?}"),
            Condition::Vendor(part) => write!(f, " made by {part:?}"),
            Condition::Device(part) => write!(f, " named {part:?}"),
            Condition::Driver(part) => write!(f, " with driver {part:?}"),
            Condition::DriverFrom(version) => write!(f, " with driver {version} or later"),
            Condition::DriverBelow(version) => write!(f, " with a driver before {version}"),
        })
    }
}

/// Which devices a program accepts at all. A deny rule always wins; if there are allow rules, a
/// device must match one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rules {
    allow: Vec<Rule>,
    deny: Vec<Rule>,
}

impl Rules {
    /// Adds an allow rule.
    #[must_use]
    pub fn allow(mut self, rule: Rule) -> Self {
        self.allow.push(rule);
        self
    }

    /// Adds a deny rule.
    #[must_use]
    pub fn deny(mut self, rule: Rule) -> Self {
        self.deny.push(rule);
        self
    }

    /// Why the device is not accepted, if it is not.
    pub(super) fn objection(&self, device: &DeviceInfo) -> Option<String> {
        if let Some(rule) = self.deny.iter().find(|rule| rule.matches(device)) {
            return Some(format!("a rule denies {rule}"));
        }
        let allowed = self.allow.is_empty() || self.allow.iter().any(|rule| rule.matches(device));
        (!allowed).then(|| "no rule allows it".to_owned())
    }
}

pub(super) fn contains(texts: &[&str], part: &str) -> bool {
    let part = part.to_lowercase();
    texts.iter().any(|text| text.to_lowercase().contains(&part))
}

/// Missing numbers count as zeros, so that 3.1 is not earlier than 3.1.0.
fn is_earlier(version: &str, bound: &str) -> bool {
    let padded = numbers(version).chain(std::iter::repeat(0));
    padded.take(numbers(bound).count()).lt(numbers(bound))
}
