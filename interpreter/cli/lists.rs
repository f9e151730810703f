//! The commands that list what there is: trials, devices, kernels and targets.

use bytesize::ByteSize;
use gpuspec_backends::{DeviceInfo, ErrorKind};

use super::specs::Specs;
use crate::front::console::{Ended, Error, print};
use crate::plan::SIGNATURES;
use crate::report::{Exit, text::escape_controls};
use crate::run::{self, PlanOptions};
use crate::target::Table;

#[derive(Debug, clap::Args)]
pub(super) struct ListArgs {
    #[command(flatten)]
    specs: Specs,
    #[command(flatten)]
    plan: PlanOptions,
}

pub(super) fn trials(ListArgs { specs, plan }: ListArgs) -> Ended {
    let suite = specs.gather(&plan.settings())?.readable()?;
    if let Some(why) = specs.nothing_chosen(&suite) {
        return Err(Error::untested(why.replace("was tested", "is listed")));
    }
    suite.chosen.iter().try_for_each(|trial| print(&escape_controls(&trial.name)))?;
    Ok(Exit::Success)
}

pub(super) fn devices() -> Ended {
    for (backend, found) in run::enumerate() {
        match found {
            Ok(devices) => devices.iter().try_for_each(|device| print(&escape_controls(&describe(device))))?,
            Err(error) if error.kind == ErrorKind::Missing => {
                print(&escape_controls(&format!("{backend:<8}none: {error}")))?
            }
            Err(error) => print(&escape_controls(&format!(
                "{backend:<8}does not start: {error}. `gpuspec doctor` finds out why"
            )))?,
        }
    }
    Ok(Exit::Success)
}

fn describe(device: &DeviceInfo) -> String {
    let memory = device.memory.map(|bytes| ByteSize(bytes).to_string()).unwrap_or_default();
    let driver = device.driver_title();
    let kind = match (device.hardware, device.integrated) {
        (false, _) => "not a GPU",
        (true, true) => "integrated",
        (true, false) => "",
    };
    let facts = [&device.name[..], &device.arch, &device.api, &memory, &driver, kind];
    format!("{:<8}{}", device.id, facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(", "))
}

pub(super) fn kernels() -> Ended {
    let width = SIGNATURES.iter().map(|signature| signature.usage().len()).max().unwrap_or(0);
    SIGNATURES.iter().try_for_each(|signature| print(&format!("{:width$}  {}", signature.usage(), signature.about)))?;
    Ok(Exit::Success)
}

pub(super) fn targets(pattern: Option<&str>) -> Ended {
    let table = Table::builtin();
    let listing = table.listing(pattern);
    if pattern.is_some_and(|pattern| table.matching(pattern).is_empty() && table.get(pattern).is_err()) {
        return Err(Error::usage(listing));
    }
    print(listing.trim_end())?;
    Ok(Exit::Success)
}
