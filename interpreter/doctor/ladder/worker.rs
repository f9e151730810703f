//! The worker's side: all that enters a driver.

use gpuspec_backends::libraries::{self, Library as Kind};
use gpuspec_backends::{Backend, ErrorKind};
use serde::Serialize;

use super::protocol::{Refusal, Reply, Request};
use super::rungs::Bench;
use crate::doctor::collect::{self, Root};
use crate::doctor::evidence::{self, Device, Library, Outcome, Rung};
use crate::process::Parent;

pub(crate) fn serve() {
    let Ok((parent, requests)) = Parent::connect::<Request>() else { return };
    let mut bench = None;
    for request in requests {
        let reply = answer(request, &mut bench);
        gpuspec_backends::process::flush_c_streams();
        parent.send(&reply);
    }
}

fn answer(request: Request, bench: &mut Option<Bench>) -> Reply {
    let root = Root::real();
    match request {
        Request::Hardware => encode(collect::hardware(&root)),
        Request::KernelDrivers => encode(collect::kernel_drivers(&root)),
        Request::Nodes => encode(collect::nodes(&root)),
        Request::Software => encode(collect::software(&root, &collect::environment())),
        Request::Library(name) => encode(library(&name)),
        Request::Load(path) => {
            encode(libraries::try_load(&path).map_err(|error| Refusal::new(Outcome::Failed, error))?)
        }
        Request::Start(backend) => encode(start(backend)?),
        Request::Climb(id, Rung::Open) => {
            *bench = Some(Bench::new(gpuspec_backends::open_driver_only(id)?));
            encode("")
        }
        Request::Climb(id, Rung::BuiltIn) => encode(Bench::new(gpuspec_backends::open(id)?).climb(Rung::BuiltIn)?),
        Request::Climb(_, rung) => encode(bench.as_mut().expect("a device is opened first").climb(rung)?),
    }
}

fn encode(answer: impl Serialize) -> Reply {
    Ok(postcard::to_stdvec(&answer).expect("answers are plain data"))
}

fn library(name: &str) -> Library {
    let probe = libraries::probe(match name {
        evidence::LIBCUDA => Kind::Cuda,
        evidence::NVRTC => Kind::Nvrtc,
        evidence::CUBLAS => Kind::Cublas,
        evidence::HIP => Kind::Hip,
        evidence::HIPRTC => Kind::Hiprtc,
        evidence::HIPBLAS => Kind::Hipblas,
        _ => Kind::Vulkan,
    });
    let path = probe.path.map(|path| path.canonicalize().unwrap_or(path).to_string_lossy().into_owned());
    Library { path, version: probe.version, error: probe.error, targets: probe.supported_targets }
}

fn start(backend: Backend) -> Result<Vec<Device>, Refusal> {
    match gpuspec_backends::enumerate(backend) {
        Ok(devices) if devices.is_empty() => Err(Refusal::new(Outcome::Absent, "no device")),
        Ok(devices) => Ok(devices.iter().map(Device::from).collect()),
        Err(error) if error.kind == ErrorKind::Missing => Err(Refusal::new(Outcome::Absent, error)),
        Err(error) => Err(error.into()),
    }
}
