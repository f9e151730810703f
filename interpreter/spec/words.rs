//! The words that KDL text and expressions have in common.

pub(crate) const UNITS: [(&str, i128); 8] = [
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("TiB", 1 << 40),
    ("KB", 1_000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
    ("TB", 1_000_000_000_000),
];

pub(crate) const PER_CENT_HELP: &str = "`%` is the remainder, and not per cent: for 1%, write `0.01`";

/// Whether an expression can refer to something by this name.
pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_') && text.chars().all(continues_name)
}

pub(crate) fn continues_name(c: char) -> bool {
    c == '_' || c.is_ascii_digit() || unicode_ident::is_xid_continue(c) && c != '·' || c.is_alphabetic()
}

/// The unit that `word` is, in any case.
pub(super) fn unit_like(word: &str) -> Option<&'static str> {
    UNITS.iter().map(|(unit, _)| *unit).find(|unit| unit.eq_ignore_ascii_case(word))
}

/// A user's text, cut to a length that suits a message.
pub(super) fn brief(text: &str) -> String {
    head(text, 60)
}

pub(super) fn head(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
