//! AMD's sensors, from the files of the kernel's amdgpu driver. This has not been tried on hardware.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::amd_metrics::Metrics;
use super::{Counter, Gauge, Reading, Sensed};

/// In GT/s, for each generation of PCIe from the first.
const LINK_SPEEDS: [f64; 7] = [2.5, 5.0, 8.0, 16.0, 32.0, 64.0, 128.0];
/// Within this many degrees of its limit, a chip that says it is too hot is believed.
const NEAR_LIMIT: u32 = 10;

pub(super) struct Board {
    /// The GPU's folder among the PCI devices.
    folder: PathBuf,
    metrics: Metrics,
}

impl Board {
    pub fn open(folder: &Path) -> Sensed<Board> {
        let folder = folder.canonicalize().map_err(|error| format!("{}: {error}", folder.display()))?;
        Ok(Board { folder, metrics: Metrics::default() })
    }

    pub fn read(&mut self) -> Reading {
        let hwmon = self.folder.join("hwmon");
        let hwmon = entries(&hwmon).into_iter().next().unwrap_or(hwmon);
        let scaled = |name: &str, unit: f64| number(&hwmon.join(name)).map(|value| (value / unit).round() as u32);
        // The second sensor is the chip's hottest point, and the first its edge. Not every chip has both.
        let chip = if hwmon.join("temp2_input").exists() { "temp2" } else { "temp1" };
        let card = self.card();
        let width =
            |folder: &Path, which: &str| number(&folder.join(format!("{which}_link_width"))).map(|it| it as u32);
        let generation = |folder: &Path, which: &str| {
            let speed = number(&folder.join(format!("{which}_link_speed")))?;
            Ok(LINK_SPEEDS.iter().filter(|known| **known <= speed).count() as u32)
        };
        // The slot may offer less than the card can take.
        let of_both = |read: &dyn Fn(&Path, &str) -> Sensed<u32>| {
            read(card, "max").map(|own| own.min(read(&card.join(".."), "max").unwrap_or(own)))
        };
        let gauges = BTreeMap::from([
            (Gauge::Power, scaled("power1_average", 1e6).or_else(|_| scaled("power1_input", 1e6))),
            (Gauge::Temperature, scaled(&format!("{chip}_input"), 1e3)),
            (Gauge::MemoryTemperature, scaled("temp3_input", 1e3)),
            (Gauge::Clock, scaled("freq1_input", 1e6)),
            (Gauge::MemoryClock, scaled("freq2_input", 1e6)),
            (Gauge::LinkWidth, width(card, "current")),
            (Gauge::LinkGeneration, generation(card, "current")),
        ]);
        let limits = [
            (Gauge::Power, scaled("power1_cap", 1e6)),
            (Gauge::Temperature, scaled(&format!("{chip}_crit"), 1e3)),
            (Gauge::MemoryTemperature, scaled("temp3_crit", 1e3)),
            (Gauge::LinkWidth, of_both(&width)),
            (Gauge::LinkGeneration, of_both(&generation)),
        ];
        let limits = BTreeMap::from_iter(limits.into_iter().filter_map(|(gauge, limit)| Some((gauge, limit.ok()?))));
        let counters = BTreeMap::from([
            (Counter::UncorrectedErrors, self.errors("ue:")),
            (Counter::CorrectedErrors, self.errors("ce:")),
            (Counter::LinkReplays, number(&self.folder.join("pcie_replay_count")).map(|count| count as u64)),
        ]);
        let heat = gauges[&Gauge::Temperature].as_ref().ok().zip(limits.get(&Gauge::Temperature));
        let is_hot = heat.is_some_and(|(degrees, limit)| degrees.saturating_add(NEAR_LIMIT) >= *limit);
        let table = bytes(&self.folder.join("gpu_metrics"));
        Reading { gauges, limits, counters, slowdowns: table.and_then(|table| self.metrics.slowdowns(&table, is_hot)) }
    }

    /// A card has bridges of its own in front of the GPU. The link to the machine is that of the outermost.
    fn card(&self) -> &Path {
        let is_amds = |folder: &&Path| text(&folder.join("vendor")).is_ok_and(|vendor| vendor.trim() == "0x1002");
        self.folder.ancestors().take_while(is_amds).last().unwrap_or(&self.folder)
    }

    /// Each block of the chip that detects errors has a file, with a line for each kind.
    fn errors(&self, label: &str) -> Sensed<u64> {
        let files =
            entries(&self.folder.join("ras")).into_iter().filter(|it| it.to_string_lossy().ends_with("_err_count"));
        let count = |file: PathBuf| {
            let count = text(&file)?.lines().find_map(|line| line.strip_prefix(label)?.trim().parse::<u64>().ok());
            count.ok_or_else(|| format!("{} has no line `{label}`", file.display()))
        };
        let counts: Vec<u64> = files.map(count).collect::<Sensed<_>>()?;
        counts
            .into_iter()
            .reduce(u64::saturating_add)
            .ok_or_else(|| "this GPU has no ECC, or it is switched off".into())
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn bytes(file: &Path) -> Sensed<Vec<u8>> {
    fs::read(file).map_err(|error| format!("{}: {error}", file.display()))
}

fn text(file: &Path) -> Sensed<String> {
    bytes(file).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// The number that a file starts with, as in `16.0 GT/s PCIe`.
fn number(file: &Path) -> Sensed<f64> {
    let text = text(file)?;
    let number = text.split_whitespace().next().and_then(|word| word.parse().ok());
    number.ok_or_else(|| format!("{} says `{}`", file.display(), text.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sensors::Slowdown;

    const GPU: &str = "slot/card/bridge/gpu";

    fn read(files: &[(&str, &[u8])]) -> Reading {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join(GPU)).unwrap();
        for (name, contents) in files {
            let path = root.path().join(GPU).join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
        Board::open(&root.path().join(GPU)).unwrap().read()
    }

    #[test]
    fn values_come_in_their_units_and_the_link_is_the_cards_own() {
        let reading = read(&[
            ("hwmon/hwmon4/power1_input", b"741600000\n"),
            ("hwmon/hwmon4/power1_cap", b"750000000\n"),
            ("hwmon/hwmon4/temp1_input", b"51000\n"),
            ("hwmon/hwmon4/temp2_input", b"78000\n"),
            ("hwmon/hwmon4/temp2_crit", b"100000\n"),
            ("hwmon/hwmon4/temp3_input", b"64000\n"),
            ("hwmon/hwmon4/freq1_input", b"2100000000\n"),
            ("hwmon/hwmon4/freq2_input", b"1300000000\n"),
            ("ras/umc_err_count", b"ue: 1\nce: 20\nde: 0\n"),
            ("ras/gfx_err_count", b"ue: 2\nce: 0\n"),
            ("ras/features", b"feature mask: 0x3fff\n"),
            ("pcie_replay_count", b"7\n"),
            ("vendor", b"0x1002\n"),
            ("current_link_width", b"16\n"),
            ("../vendor", b"0x1002\n"),
            ("../../vendor", b"0x1002\n"),
            ("../../current_link_width", b"8\n"),
            ("../../max_link_width", b"16\n"),
            ("../../current_link_speed", b"16.0 GT/s PCIe\n"),
            ("../../max_link_speed", b"32.0 GT/s PCIe\n"),
            ("../../../vendor", b"0x1022\n"),
            ("../../../max_link_speed", b"16.0 GT/s PCIe\n"),
        ]);
        assert_eq!(Vec::from_iter(reading.gauges.into_values().flatten()), [742, 78, 64, 2100, 1300, 8, 4]);
        let limits =
            [(Gauge::Power, 750), (Gauge::Temperature, 100), (Gauge::LinkWidth, 16), (Gauge::LinkGeneration, 4)];
        assert_eq!(reading.limits, limits.into());
        assert_eq!(Vec::from_iter(reading.counters.into_values().flatten()), [3, 20, 7]);
    }

    #[test]
    fn what_is_absent_or_garbled_is_missing_and_never_zero() {
        let reading = read(&[("current_link_speed", b"Unknown\n"), ("ras/umc_err_count", b"")]);
        assert!(reading.gauges.values().all(Result::is_err) && reading.counters.values().all(Result::is_err));
        assert!(reading.limits.is_empty() && reading.slowdowns.is_err());
        assert!(reading.gauges[&Gauge::LinkGeneration].as_ref().unwrap_err().ends_with("says `Unknown`"));
    }

    #[test]
    fn a_hot_spot_is_believed_only_near_its_limit() {
        let table = [&[120, 0, 1, 3][..], &[0; 108], &(1u64 << 36 | 1).to_le_bytes()].concat();
        let at = |heat: &[u8]| {
            let files = [("gpu_metrics", &table[..]), ("hwmon/0/temp2_input", heat), ("hwmon/0/temp2_crit", b"110000")];
            read(&files).slowdowns.unwrap()
        };
        assert_eq!(at(b"75000"), [Slowdown::PowerCap].into());
        assert_eq!(at(b"108000"), [Slowdown::PowerCap, Slowdown::Thermal].into());
    }
}
