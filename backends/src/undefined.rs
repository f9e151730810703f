//! What a formula can do that has no meaning.

use crate::{DeviceError, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Undefined {
    Index,
    Divisor,
    Shift,
    EmptyRange,
}

impl Undefined {
    pub(crate) const ALL: [Undefined; 4] =
        [Undefined::Index, Undefined::Divisor, Undefined::Shift, Undefined::EmptyRange];

    /// The error for a formula that did this while it computed `position`, where that is known.
    pub(crate) fn at(self, position: impl Into<Option<u64>>) -> DeviceError {
        let deed = match self {
            Undefined::Index => "reads a buffer at an index that is out of range",
            Undefined::Divisor => "divides an integer by zero",
            Undefined::Shift => "shifts by a count that is negative or not below the type's width",
            Undefined::EmptyRange => "takes the min or max of an empty range",
        };
        let place = position.into().map(|position| format!(", at i = {position}")).unwrap_or_default();
        DeviceError::new(ErrorKind::Spec, format!("the formula {deed}{place}"))
    }
}
