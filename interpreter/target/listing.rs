//! The text of `gpuspec targets`.

use super::chip::{CAPABILITIES, Chip, FIELDS};
use super::{Fact, Table, Target};

const WIDTH: usize = 100;

impl Table {
    /// A table of the chips that match, or all that is known of one that is named exactly.
    pub fn listing(&self, glob: Option<&str>) -> String {
        let glob = glob.unwrap_or("*");
        if !glob.contains('*') {
            return self
                .get(glob)
                .map_or_else(|unknown| format!("{unknown}: {}\n", unknown.help), |target| details(&target));
        }
        let targets = self.matching(glob);
        if targets.is_empty() {
            return format!("no target matches `{glob}`\n");
        }
        let heading = ["target", "family", "waves", "shared", "matrix", "fp8", "products"].map(String::from);
        columns(&[heading].into_iter().chain(targets.iter().map(summary)).collect::<Vec<_>>())
    }
}

fn summary(target: &Target) -> [String; 7] {
    let chip = &target.chip;
    let among = |prefix: &str, words: &[&str]| {
        words
            .iter()
            .filter(|word| chip.words.contains(&format!("{prefix}{word}")))
            .copied()
            .collect::<Vec<_>>()
            .join(",")
    };
    let tensor_cores = if chip.words.contains("tc_f16") { "tensor" } else { "" };
    [
        target.id().into(),
        chip.text("family").unwrap_or_default().into(),
        among("wave", &["32", "64"]),
        chip.count::<u64>("max_shared").map(|bytes| format!("{} KiB", bytes >> 10)).unwrap_or_default(),
        among("", &["mfma", "wmma"]) + tensor_cores,
        among("fp8_", &["fnuz", "ocp"]),
        chip.text("products").unwrap_or_default().into(),
    ]
    .map(|cell| if cell.is_empty() { "-".into() } else { cell })
}

fn details(target: &Target) -> String {
    let chip: &Chip = &target.chip;
    let fields = ["name", "revision", "features"].into_iter().chain(FIELDS.map(|(field, _)| field));
    let known = fields.filter_map(|field| Some((field, target.field(field).ok()?)));
    let mut rows: Vec<[String; 2]> = known
        .filter(|(_, fact)| *fact != Fact::Text(String::new()))
        .map(|(field, fact)| [field.into(), fact.to_string()])
        .collect();
    let (capabilities, instructions) = chip.words.iter().partition(|word| CAPABILITIES.contains(&word.as_str()));
    for (title, words) in
        [("has", capabilities), ("instructions", instructions), ("unknown", chip.undecided.iter().collect::<Vec<_>>())]
    {
        for (index, word) in words.into_iter().enumerate() {
            match rows.last_mut() {
                Some([_, line]) if index > 0 && line.len() + word.len() < WIDTH => *line += &format!(" {word}"),
                _ => rows.push([if index == 0 { title } else { "" }.into(), word.clone()]),
            }
        }
    }
    for (index, (name, timings)) in chip.timings.iter().enumerate() {
        let timings: String = timings.iter().map(|(field, fact)| format!(" {field}={fact}")).collect();
        rows.push([if index == 0 { "timings" } else { "" }.into(), format!("{name}{timings}")]);
    }
    columns(&rows)
}

fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line =
        |row: &[String; N]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}
