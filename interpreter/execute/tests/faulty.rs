//! The cpu device, with a fault planted in it.

use std::time::Duration;

use gpuspec_backends::formula::Compute;
use gpuspec_backends::{
    Allocation, Builtin, CpuDevice, Device, DeviceError, DeviceInfo, ErrorKind, Geometry, HostBuffer, MemoryKind,
    Region, Stream, StreamSettings, Tensor,
};

use crate::execute::clock::{Clock, Timed};
use crate::execute::memory::WorkerState;
use crate::execute::passes;
use crate::execute::protocol::Job;
use crate::outcome::Outcome;
use crate::sample::Sample;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    None,
    /// These calls do nothing.
    Drops(&'static str),
    /// These calls say that a library is missing.
    Lacks(&'static str),
    /// A formula changes these bits of the byte at this offset from its output's start.
    Flips(i64, u8),
    /// It gives this count, whatever it is asked.
    Counts(u64),
    /// It compares only the first half.
    CountsHalf,
}

struct Faulty {
    cpu: CpuDevice,
    faults: Vec<Fault>,
}

type Done = Result<(), DeviceError>;

impl Faulty {
    fn call(&mut self, name: &'static str, call: impl FnOnce(&mut CpuDevice) -> Done) -> Done {
        if self.faults.contains(&Fault::Lacks(name)) {
            return Err(DeviceError::new(ErrorKind::Missing, format!("no {name} here")));
        }
        if self.faults.contains(&Fault::Drops(name)) { Ok(()) } else { call(&mut self.cpu) }
    }
}

impl Device for Faulty {
    fn info(&self) -> &DeviceInfo {
        self.cpu.info()
    }

    fn allocate(&mut self, bytes: u64, kind: MemoryKind, _: Option<Stream>) -> Result<Allocation, DeviceError> {
        self.cpu.allocate(bytes, kind, None)
    }

    fn free(&mut self, allocation: Allocation, _: Option<Stream>) -> Done {
        self.call("free", |cpu| cpu.free(allocation, None))
    }

    fn release_all(&mut self) -> Done {
        self.call("release", CpuDevice::release_all)
    }

    fn host_buffer(&mut self, bytes: usize) -> Result<HostBuffer, DeviceError> {
        self.cpu.host_buffer(bytes)
    }

    fn write(&mut self, to: Region, bytes: &[u8], stream: Option<Stream>) -> Done {
        let name = match stream {
            Some(_) => "write on a stream",
            None if to.bytes > crate::execute::poison::PERIOD => "long write",
            None => "write",
        };
        self.call(name, |cpu| cpu.write(to, bytes, stream))
    }

    fn read(&mut self, from: Region, bytes: &mut [u8]) -> Done {
        self.call("read", |cpu| cpu.read(from, bytes))
    }

    fn memset(&mut self, to: Region, byte: u8, stream: Option<Stream>) -> Done {
        self.call("memset", |cpu| cpu.memset(to, byte, stream))
    }

    fn copy(&mut self, from: Region, to: Region, stream: Option<Stream>) -> Done {
        self.call("copy", |cpu| cpu.copy(from, to, stream))
    }

    fn create_stream(&mut self, _: StreamSettings) -> Result<Stream, DeviceError> {
        self.cpu.create_stream(Default::default())
    }

    fn sync(&mut self, stream: Option<Stream>) -> Done {
        self.cpu.sync(stream)
    }

    fn compute(&mut self, compute: &Compute<'_>, stream: Option<Stream>) -> Done {
        self.call("compute", |cpu| cpu.compute(compute, stream))?;
        if let Fault::Flips(offset, bits) = self.faults[0] {
            let output = compute.tensors[0].region();
            let (region, mut byte) =
                (Region { offset: output.offset.wrapping_add_signed(offset), bytes: 1, ..output }, [0]);
            self.cpu.read(region, &mut byte)?;
            self.cpu.write(region, &[byte[0] ^ bits], None)?;
        }
        Ok(())
    }

    fn count_false(&mut self, compute: &Compute<'_>) -> Result<u64, DeviceError> {
        match self.faults[self.faults.len() - 1] {
            Fault::Counts(count) => Ok(count),
            Fault::CountsHalf => self.cpu.count_false(&Compute { positions: 0..compute.positions.end / 2, ..*compute }),
            _ => self.cpu.count_false(compute),
        }
    }

    fn builtin(&mut self, kernel: Builtin, tensors: &[Tensor], geometry: Geometry, stream: Option<Stream>) -> Done {
        self.call("builtin", |cpu| cpu.builtin(kernel, tensors, geometry, stream))
    }
}

/// The outcome in words: `passed`, or a kind or `skipped` and then the message.
pub(super) fn run(sample: &Sample, faults: &[Fault]) -> String {
    let job = Job {
        generated: Vec::new(),
        plan: sample.prepared("cpu").plan,
        kernels: Vec::new(),
        shared_poison: None,
        timeout: Duration::MAX,
        is_traced: false,
        wants_held: false,
    };
    let device = Box::new(Faulty { cpu: CpuDevice::new(), faults: faults.to_vec() });
    let mut worker = WorkerState::new(Timed::new(device, Clock::default()));
    match passes::run(&job, &mut worker, &|_| ()) {
        Outcome::Passed(_) => "passed".to_owned(),
        Outcome::Skipped(reason) => format!("skipped: {reason}"),
        Outcome::Failed(failure) => format!("{}: {}", failure.kind.name(), failure.message),
    }
}
