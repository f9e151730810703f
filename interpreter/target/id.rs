//! Target names: `gfx90a:sramecc+:xnack-`, `gfx1250rev0`, `sm_90a`.

use std::collections::BTreeMap;

use gpuspec_backends::Vendor;

use super::Unknown;

pub(super) const FEATURES: [&str; 2] = ["sramecc", "xnack"];

#[derive(Clone, Debug)]
pub(super) struct Id {
    pub chip: String,
    pub revision: Option<u32>,
    /// NVIDIA's `a` (this chip alone) or `f` (this chip and the later ones of its family).
    pub suffix: Option<char>,
    /// Each feature that the name switches on or off, in the order of a canonical name.
    pub features: BTreeMap<String, bool>,
}

impl Id {
    pub fn parse(text: &str) -> Result<Id, Unknown> {
        let mut parts = text.split(':');
        let mut id = Id::of_chip(parts.next().unwrap_or_default());
        for part in parts {
            let setting = part.strip_suffix('+').map(|name| (name, true)).or(part.strip_suffix('-').zip(Some(false)));
            let Some((name, on)) = setting.filter(|(name, _)| FEATURES.contains(name)) else {
                let help = "the features are `sramecc` and `xnack`, each with `+` or `-`: `gfx90a:sramecc+:xnack-`";
                return Err(Unknown::new(format!("`{part}` is no setting of a target feature"), help));
            };
            if id.features.insert(name.into(), on).is_some() {
                return Err(Unknown::new(format!("`{text}` sets `{name}` twice"), "keep one of them"));
            }
        }
        Ok(id)
    }

    /// Parses the name that a driver reports. Unlike `parse`, it accepts features that gpuspec does not know.
    pub fn of_device(arch: &str) -> Id {
        let mut parts = arch.split(':');
        let id = Id::of_chip(parts.next().unwrap_or_default());
        Id {
            features: parts.map(|part| (part.trim_end_matches(['+', '-']).into(), part.ends_with('+'))).collect(),
            ..id
        }
    }

    fn of_chip(name: &str) -> Id {
        let plain = |chip: &str| Id { chip: chip.into(), revision: None, suffix: None, features: BTreeMap::new() };
        if let Some((chip, revision)) = name.split_once("rev")
            && vendor_of(chip) == Some(Vendor::Amd)
            && let Some(revision) = number(revision)
        {
            return Id { revision: Some(revision), ..plain(chip) };
        }
        for (suffix, first) in [('a', 90), ('f', 100)] {
            if let Some(chip) = name.strip_suffix(suffix).filter(|chip| capability(chip) >= Some(first)) {
                return Id { suffix: Some(suffix), ..plain(chip) };
            }
        }
        plain(name)
    }

    pub fn is_on(&self, feature: &str) -> bool {
        self.features.get(feature) == Some(&true)
    }
}

fn number(digits: &str) -> Option<u32> {
    digits.parse().ok().filter(|number: &u32| number.to_string() == digits)
}

/// The 90 of `sm_90`.
pub(super) fn capability(chip: &str) -> Option<u32> {
    number(chip.strip_prefix("sm_")?).filter(|number| (10..1000).contains(number))
}

/// Whose chip this is, where its name is well formed.
pub(super) fn vendor_of(chip: &str) -> Option<Vendor> {
    match chip.strip_prefix("gfx").map(str::as_bytes) {
        Some([b'6'..=b'9', rest @ ..] | [b'1'..=b'5', b'0'..=b'9', rest @ ..]) => {
            matches!(rest, [b'0'..=b'9', b'0'..=b'9' | b'a'..=b'f']).then_some(Vendor::Amd)
        }
        _ => capability(chip).map(|_| Vendor::Nvidia),
    }
}

/// A well-formed name that starts with `prefix`.
pub(super) fn completion(prefix: &str) -> Option<String> {
    ["", "0", "00", "000"].iter().map(|zeros| format!("{prefix}{zeros}")).find(|chip| vendor_of(chip).is_some())
}

/// `*` stands for any text.
pub(super) fn glob_matches(glob: &str, name: &str) -> bool {
    let Some((first, rest)) = glob.split_once('*') else { return glob == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    between.and_then(|name| middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1))).is_some()
}
