//! Reading a compiler's log.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Debug, PartialEq)]
pub(super) struct LoggedError<'a> {
    pub file: &'a str,
    pub line: usize,
    pub message: &'a str,
    /// clang's column, in bytes from 1.
    column: Option<usize>,
    /// The log from the next line on.
    rest: &'a str,
}

/// The errors that have a place: NVRTC's `file(3): error: …` and clang's `file:3:5: error: …`.
pub(super) fn errors(log: &str) -> impl Iterator<Item = LoggedError<'_>> {
    static ERROR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(\S.*?)(?:\((\d+)\)|:(\d+):(\d+)): (?:catastrophic |fatal )?[eE]rror(?: #[\w-]+)?: (.*)\n?")
            .expect("it is valid")
    });
    ERROR.captures_iter(log).filter_map(|found| {
        Some(LoggedError {
            file: found.get(1)?.as_str(),
            line: found.get(2).or(found.get(3))?.as_str().parse().ok()?,
            message: found.get(5)?.as_str(),
            column: found.get(4).and_then(|column| column.as_str().parse().ok()),
            rest: &log[found.get(0)?.end()..],
        })
    })
}

/// The most informative line of a log, for use when no error in it has a file and line.
pub(super) fn headline(log: &str) -> &str {
    let mut lines = log.lines().map(str::trim).filter(|line| !line.is_empty());
    let error = lines.clone().find(|line| line.contains("error") || line.contains("fatal"));
    error.or_else(|| lines.next()).unwrap_or("the compiler refused the kernel, and gave no reason")
}

impl LoggedError<'_> {
    /// Its line and column in `text`, in characters from 1. An error past the end is put at the end.
    pub fn place_in(&self, text: &str) -> (usize, usize) {
        let Some(line) = text.lines().nth(self.line.saturating_sub(1)) else {
            return (text.lines().count().max(1), text.lines().last().map_or(1, |line| line.chars().count().max(1)));
        };
        let indent = |line: &str| line.chars().take_while(|c| c.is_whitespace()).count();
        let before = match self.column {
            Some(column) => line.char_indices().take_while(|(offset, _)| offset + 1 < column).count(),
            // NVRTC quotes the line with an indent of its own, and puts a caret below.
            None => {
                let mut pairs = self.rest.lines().zip(self.rest.lines().skip(1)).take(8);
                let quoted = pairs.find(|(quote, below)| below.trim() == "^" && quote.trim() == line.trim());
                indent(line) + quoted.map_or(0, |(quote, caret)| indent(caret).saturating_sub(indent(quote)))
            }
        };
        (self.line.max(1), before + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "// é\n\t/* é */ x = y;";

    #[test]
    fn both_compilers_columns_are_in_characters() {
        let nvrtc = "kernel(1): warning #1-D: unused\nkernel(2): error: no y\n   /* é */ x = y;\n               ^\n";
        let clang = "kernel:2:15: error: no y\n    2 | x = y;\n";
        for log in [nvrtc, clang] {
            let error = errors(log).next().unwrap();
            assert_eq!((error.file, error.message, error.place_in(TEXT)), ("kernel", "no y", (2, 14)));
        }
    }

    #[test]
    fn an_error_past_the_end_is_put_at_the_end() {
        assert_eq!(errors("kernel(9): error: expected a \"}\"").next().unwrap().place_in("a\nbcd"), (2, 3));
    }
}
