//! Results, and the formats that they are written in.

mod baseline;
mod destination;
mod device;
mod exit;
mod health;
mod html;
pub(crate) mod json;
mod junit;
pub(crate) mod merge;
pub(crate) mod model;
mod ocp;
pub(crate) mod outliers;
mod outputs;
mod place;
mod rounds;
pub(crate) mod sensors;
#[cfg(test)]
mod tests;
pub(crate) mod text;

pub(crate) use baseline::Baseline;
pub(crate) use destination::Destination;
pub(crate) use device::OnDevice;
pub(crate) use exit::Exit;
pub(crate) use health::Concern;
pub(crate) use outputs::Outputs;
pub(crate) use rounds::Round;
