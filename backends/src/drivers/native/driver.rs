//! Memory, transfers, streams and launches on CUDA and HIP.

use std::cell::Cell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use super::api::{Api, Flavour, Object, failure};
use super::arrival;
use super::blas::Blas;
use super::fenced::Mapping;
use super::modules::Modules;
use super::pinned::{self, Pinned};
use super::uploads::Uploads;
use crate::gpu::{Driver, Gemm, Slice};
use crate::source::{Launch, Place};
use crate::{DeviceError, DeviceId, ErrorKind, Fence, HostBuffer, Stream};

/// The start of a buffer, in the device's address space.
pub(crate) struct Address(pub u64);

impl Slice<'_, Address> {
    pub(super) fn address(&self) -> u64 {
        self.buffer.0 + self.offset
    }
}

/// Makes a device the one that this thread's calls go to.
type Select = fn(&Api, u32) -> Result<(), DeviceError>;

pub(crate) struct NativeDriver {
    api: &'static Api,
    id: DeviceId,
    select: Select,
    /// Takes the work that has no stream.
    main: Object,
    streams: Vec<Object>,
    modules: Modules,
    uploads: Uploads,
    /// The mapping of each fenced buffer, by the buffer's address.
    fenced: HashMap<u64, Mapping>,
    /// A handle for each queue, because two queues must not share one handle's working memory.
    blas: HashMap<Option<Stream>, Blas>,
}

thread_local! {
    static SELECTED: Cell<Option<DeviceId>> = const { Cell::new(None) };
}

impl NativeDriver {
    pub fn open(api: &'static Api, id: DeviceId, select: Select) -> Result<NativeDriver, DeviceError> {
        let mut driver = NativeDriver {
            api,
            id,
            select,
            main: null_mut(),
            streams: Vec::new(),
            modules: Modules::default(),
            uploads: Uploads::default(),
            fenced: HashMap::new(),
            blas: HashMap::new(),
        };
        driver.main = driver.new_stream()?;
        Ok(driver)
    }

    /// The API, with its calls going to this device.
    fn api(&self) -> Result<&'static Api, DeviceError> {
        if SELECTED.get() != Some(self.id) {
            (self.select)(self.api, self.id.index)?;
            SELECTED.set(Some(self.id));
        }
        Ok(self.api)
    }

    fn new_stream(&self) -> Result<Object, DeviceError> {
        const NON_BLOCKING: u32 = 1;
        let mut stream = null_mut();
        // SAFETY: it writes one pointer.
        unsafe { self.api()?.create_stream(&mut stream, NON_BLOCKING) }?;
        Ok(stream)
    }

    fn stream(&self, stream: Option<Stream>) -> Result<Object, DeviceError> {
        let Some(Stream(index)) = stream else { return Ok(self.main) };
        self.streams.get(index).copied().ok_or_else(|| failure("the stream has ended"))
    }

    fn wait_for(&self, stream: Object) -> Result<(), DeviceError> {
        // SAFETY: the stream is alive.
        unsafe { self.api()?.wait_for_stream(stream) }.map_err(as_fault)
    }
}

/// After a failed wait nothing is known of the work in flight, whatever the error.
fn as_fault(error: DeviceError) -> DeviceError {
    DeviceError::new(ErrorKind::Fault, error.message)
}

impl Driver for NativeDriver {
    type Buffer = Address;

    fn allocate(&mut self, bytes: u64) -> Result<Address, DeviceError> {
        let mut address = 0;
        // SAFETY: it writes one address.
        unsafe { self.api()?.allocate(&mut address, bytes as usize) }
            .map_err(|error| DeviceError::new(error.kind, format!("{error} ({bytes} bytes)")))?;
        if address == 0 && bytes > 0 {
            return Err(failure(format!("the driver gave no address for {bytes} bytes, and no error")));
        }
        Ok(Address(address))
    }

    fn allocate_fenced(&mut self, bytes: u64, fence: Fence) -> Result<Address, DeviceError> {
        let mapping = Mapping::new(self.api()?, self.id.index, bytes)?;
        let address = mapping.address(bytes, fence);
        self.fenced.insert(address, mapping);
        Ok(Address(address))
    }

    fn free(&mut self, buffer: Address) -> Result<(), DeviceError> {
        if let Some(mapping) = self.fenced.remove(&buffer.0) {
            return mapping.free(self.api()?);
        }
        // SAFETY: it came from `allocate`, and is given up here.
        unsafe { self.api()?.free(buffer.0) }
    }

    fn host_buffer(&mut self, bytes: usize) -> Result<HostBuffer, DeviceError> {
        Ok(Box::new(Pinned::zeroed(self.api()?, bytes)?))
    }

    fn write(&mut self, to: Slice<Address>, bytes: &[u8], stream: Option<Stream>) -> Result<(), DeviceError> {
        let api = self.api()?;
        if stream.is_none() {
            // SAFETY: the slice is as long as `bytes`, and the wait ends the transfer while they are borrowed.
            unsafe { api.upload(to.address(), bytes.as_ptr(), bytes.len(), self.main) }?;
            return self.wait_for(self.main);
        }
        if self.uploads.is_full_for(bytes.len()) {
            self.wait(None)?;
        }
        let copy = self.uploads.hold_copy(api, bytes)?;
        // SAFETY: the slice is as long as the copy, which is held until the device has been waited for.
        unsafe { api.upload(to.address(), copy, bytes.len(), self.stream(stream)?) }
    }

    fn write_from(
        &mut self,
        to: Slice<Address>,
        from: &Arc<HostBuffer>,
        stream: Option<Stream>,
    ) -> Result<(), DeviceError> {
        let held = self.uploads.hold(from);
        // SAFETY: the slice is as long as the buffer, which is held until the device has been waited for.
        unsafe { self.api()?.upload(to.address(), held, from.len(), self.stream(stream)?) }
    }

    fn read(&mut self, from: Slice<Address>, bytes: &mut [u8]) -> Result<(), DeviceError> {
        arrival::checked(bytes, |bytes| {
            // SAFETY: the slice is as long as `bytes`, and the wait ends the transfer while they are borrowed.
            unsafe { self.api()?.download(bytes.as_mut_ptr(), from.address(), bytes.len(), self.main) }?;
            self.wait_for(self.main)
        })
    }

    fn memset(&mut self, to: Slice<Address>, byte: u8, stream: Option<Stream>) -> Result<(), DeviceError> {
        // SAFETY: the slice lies in a live buffer.
        unsafe { self.api()?.memset(to.address(), byte, to.bytes as usize, self.stream(stream)?) }
    }

    fn copy(&mut self, from: Slice<Address>, to: Slice<Address>, stream: Option<Stream>) -> Result<(), DeviceError> {
        // SAFETY: both slices lie in live buffers, and have one length.
        unsafe { self.api()?.copy(to.address(), from.address(), to.bytes as usize, self.stream(stream)?) }
    }

    fn launch(&mut self, launch: &Launch<'_>, buffers: &[Slice<Address>]) -> Result<(), DeviceError> {
        let api = self.api()?;
        let shared = u32::try_from(launch.shared).map_err(|_| {
            failure(format!("{} bytes of shared memory are more than a launch can ask for", launch.shared))
        })?;
        let function = self.modules.function(api, launch.kernel, shared)?;
        let stream = self.stream(launch.stream)?;
        let mut addresses = buffers.iter().map(Slice::address);
        let mut address = || addresses.next().expect("each buffer has a slice");
        let (mut values, mut written) = (Vec::new(), Vec::new());
        for (parameter, arguments) in launch.parameters() {
            let Place::Variable(symbol) = &parameter.place else {
                values.push(parameter.value(arguments, &mut address));
                continue;
            };
            let (buffer, bytes) = (address(), parameter.bytes);
            let variable = self.modules.variable(api, launch.kernel, symbol, bytes)?;
            // SAFETY: the buffer has this many bytes, and the variable has room for them.
            unsafe { api.copy(variable, buffer, bytes as usize, stream) }?;
            written.extend(parameter.slots[0].is_written.then_some((buffer, variable, bytes as usize)));
        }
        let mut pointers: Vec<*mut c_void> = values.iter_mut().map(|value| value.as_mut_ptr().cast()).collect();
        let [gx, gy, gz] = launch.geometry.grid.unwrap_or([1; 3]);
        let [bx, by, bz] = launch.geometry.block.unwrap_or([1; 3]);
        // SAFETY: compilation checked that the kernel takes these arguments, and the driver copies them before it returns.
        let launched =
            unsafe { api.launch(function, gx, gy, gz, bx, by, bz, shared, stream, pointers.as_mut_ptr(), null_mut()) };
        match launched {
            // HIP refuses a block beyond the kernel's `__launch_bounds__` with the status of a trap.
            Err(error) if error.kind == ErrorKind::Fault && api.flavour == Flavour::Hip && self.wait(None).is_ok() => {
                Err(failure(error.message))
            }
            other => other,
        }?;
        // SAFETY: these are the copies that were made before the launch, the other way.
        written
            .into_iter()
            .try_for_each(|(buffer, variable, bytes)| unsafe { api.copy(buffer, variable, bytes, stream) })
    }

    fn gemm(&mut self, gemm: Gemm<Address>, stream: Option<Stream>) -> Result<(), DeviceError> {
        let (api, queue) = (self.api()?, self.stream(stream)?);
        match self.blas.entry(stream) {
            Entry::Occupied(entry) => entry.get().gemm(&gemm),
            Entry::Vacant(entry) => entry.insert(Blas::open(api, queue)?).gemm(&gemm),
        }
    }

    fn create_stream(&mut self) -> Result<Stream, DeviceError> {
        self.uploads.prepare(self.api()?)?;
        self.streams.push(self.new_stream()?);
        Ok(Stream(self.streams.len() - 1))
    }

    fn wait(&mut self, stream: Option<Stream>) -> Result<(), DeviceError> {
        match stream {
            Some(_) => self.wait_for(self.stream(stream)?),
            None => {
                // SAFETY: it takes no arguments.
                unsafe { self.api()?.wait_for_device() }.map_err(as_fault)?;
                self.uploads.device_is_idle();
                Ok(())
            }
        }
    }

    fn reset(&mut self) -> Result<(), DeviceError> {
        let api = self.api()?;
        self.blas.extract_if(|stream, _| stream.is_some()).try_for_each(|(_, blas)| blas.close())?;
        // SAFETY: each stream is alive, and is forgotten here.
        self.streams.drain(..).try_for_each(|stream| unsafe { api.destroy_stream(stream) })?;
        self.modules.reset(api)?;
        self.uploads.shrink();
        pinned::check_frees()
    }
}
