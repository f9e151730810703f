//! Results, and the formats that they are written in.

mod baseline;
mod destination;
mod device;
mod exit;
mod html;
pub(crate) mod json;
mod junit;
pub(crate) mod merge;
pub(crate) mod model;
mod ocp;
mod outputs;
mod place;
#[cfg(test)]
mod tests;
pub(crate) mod text;

pub(crate) use baseline::Baseline;
pub(crate) use destination::Destination;
pub(crate) use device::OnDevice;
pub(crate) use exit::Exit;
pub(crate) use outputs::Outputs;
