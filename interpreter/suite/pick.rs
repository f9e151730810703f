//! Trials by their numbers, which name hundreds in a few characters.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// As `1-17,20`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Picked(Vec<RangeInclusive<usize>>);

impl Picked {
    pub fn of(numbers: impl Iterator<Item = usize>) -> Picked {
        let mut numbers = Vec::from_iter(numbers);
        numbers.sort_unstable();
        Picked(numbers.chunk_by(|a, b| b - a <= 1).map(|run| run[0]..=run[run.len() - 1]).collect())
    }

    pub(super) fn contains(&self, number: usize) -> bool {
        self.0.iter().any(|range| range.contains(&number))
    }

    pub(super) fn last(&self) -> usize {
        self.0.iter().map(|range| *range.end()).max().unwrap_or(0)
    }
}

impl FromStr for Picked {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Picked, Self::Err> {
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|it| *it.start() > 0 && !it.is_empty())
        };
        text.split(',')
            .map(range)
            .collect::<Option<_>>()
            .map(Picked)
            .ok_or("write numbers from 1 and ranges, as 1-17,20")
    }
}

impl fmt::Display for Picked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.0.iter().map(|range| match range.clone().into_inner() {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        });
        f.write_str(&Vec::from_iter(words).join(","))
    }
}

#[test]
fn numbers_are_written_as_they_are_read() {
    let picked = Picked::of([20, 2, 1, 3, 3, 9].into_iter());
    assert_eq!((picked.to_string(), "1-3, 9,20".parse()), ("1-3,9,20".to_owned(), Ok(picked)));
    assert!(["", "0", "3-1", "1-", "a"].iter().all(|text| text.parse::<Picked>().is_err()));
}
