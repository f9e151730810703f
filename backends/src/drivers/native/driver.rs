//! The queues of a CUDA or HIP device, and the way that each kind of work takes to them.

use std::cell::Cell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use super::api::{Api, Flavour, Object, failure};
use super::arrival;
use super::blas::Blas;
use super::foreign::Foreign;
use super::graphs::{Graphs, Work};
use super::kernel::Kernel;
use super::memory::{Address, Side};
use super::modules::Modules;
use super::pinned::{self, Pinned};
use super::transfers::{Copying, End, Memset};
use super::uploads::Uploads;
use crate::gpu::{Driver, Gemm, Slice};
use crate::source::{Argument, Launch, Place};
use crate::{
    Call, DeviceError, DeviceId, ErrorKind, Event, Graph, GraphWay, HostBuffer, MemoryKind, Rectangle, Stream,
    StreamSettings, Transfer,
};

/// Makes a device the one that this thread's calls go to.
type Select = fn(&Api, u32) -> Result<(), DeviceError>;

pub(crate) struct NativeDriver {
    api: &'static Api,
    id: DeviceId,
    select: Select,
    /// Takes the work that has no stream.
    main: Object,
    /// It may have been given work since it was last waited for.
    is_main_busy: Cell<bool>,
    streams: Vec<Object>,
    modules: Modules,
    uploads: Uploads,
    events: HashMap<Event, Object>,
    graphs: Graphs,
    foreign: Foreign,
    /// This check has made calls of its own.
    has_called: bool,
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
            is_main_busy: Cell::new(false),
            streams: Vec::new(),
            modules: Modules::default(),
            uploads: Uploads::default(),
            events: HashMap::new(),
            graphs: Graphs::default(),
            foreign: Foreign::default(),
            has_called: false,
            blas: HashMap::new(),
        };
        driver.main = driver.new_stream(StreamSettings::default())?;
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

    fn new_stream(&self, settings: StreamSettings) -> Result<Object, DeviceError> {
        const NON_BLOCKING: u32 = 1;
        let (api, mut stream, flags) = (self.api()?, null_mut(), if settings.is_blocking { 0 } else { NON_BLOCKING });
        // SAFETY: each writes one pointer.
        unsafe {
            match settings.priority {
                Some(priority) => api.create_stream_with_priority(&mut stream, flags, priority),
                None => api.create_stream(&mut stream, flags),
            }
        }?;
        Ok(stream)
    }

    fn stream(&self, stream: Option<Stream>) -> Result<Object, DeviceError> {
        let Some(Stream(index)) = stream else {
            self.is_main_busy.set(true);
            return Ok(self.main);
        };
        self.streams.get(index).copied().ok_or_else(|| failure("the stream has ended"))
    }

    fn wait_for(&self, stream: Object) -> Result<(), DeviceError> {
        self.is_main_busy.update(|is_busy| is_busy && stream != self.main);
        // SAFETY: the stream is alive.
        unsafe { self.api()?.wait_for_stream(stream) }.map_err(as_fault)
    }

    fn event(&self, event: Event) -> Result<Object, DeviceError> {
        self.events.get(&event).copied().ok_or_else(|| failure("the event was never recorded"))
    }

    fn submit(&mut self, work: &dyn Work, stream: Option<Stream>) -> Result<(), DeviceError> {
        let (api, queue) = (self.api()?, self.stream(stream)?);
        match &mut self.graphs.open {
            Some(nodes) => nodes.add(api, work, stream),
            None => work.enqueue(api, queue).map(|()| self.graphs.count_captured()),
        }
    }

    /// `bytes` are all that `to` holds, with no gaps.
    fn upload(&mut self, to: End, bytes: &[u8], stream: Option<Stream>) -> Result<(), DeviceError> {
        if stream.is_none() {
            // The wait ends the transfer while the bytes are borrowed.
            self.submit(&Copying { from: to.on_host(bytes.as_ptr()), to }, None)?;
            return self.wait_for(self.main);
        }
        if self.uploads.is_full_for(bytes.len()) {
            self.wait(None)?;
        }
        let copy = self.uploads.hold_copy(self.api()?, bytes)?;
        self.submit(&Copying { from: to.on_host(copy), to }, stream)
    }

    fn download(&mut self, from: End, bytes: &mut [u8]) -> Result<(), DeviceError> {
        arrival::checked(bytes, |bytes| {
            self.submit(&Copying { from, to: from.on_host(bytes.as_mut_ptr()) }, None)?;
            self.wait_for(self.main)
        })
    }

    /// The slice itself, if the host can reach it, once the main queue is done with it.
    fn on_host(&mut self, slice: &Slice<Address>) -> Result<Option<&mut [u8]>, DeviceError> {
        let Some(start) = slice.host_address() else { return Ok(None) };
        // A needless call would come between a spec's own, and could spoil its capture or its last error.
        if self.is_main_busy.get() {
            self.wait_for(self.main)?;
        }
        // SAFETY: the slice lies in a live buffer, and the caller has ordered any stream's work on it.
        Ok(Some(unsafe { std::slice::from_raw_parts_mut(start as *mut u8, slice.bytes as usize) }))
    }
}

/// After a failed wait nothing is known of the work in flight, whatever the error.
fn as_fault(error: DeviceError) -> DeviceError {
    DeviceError::new(ErrorKind::Fault, error.message)
}

impl Driver for NativeDriver {
    type Buffer = Address;

    fn allocate(&mut self, bytes: u64, kind: MemoryKind, stream: Option<Stream>) -> Result<Address, DeviceError> {
        Address::allocate(self.api()?, self.id.index, bytes, kind, self.stream(stream)?)
            .map_err(|error| DeviceError::new(error.kind, format!("{error} ({bytes} bytes)")))
    }

    fn free(&mut self, buffer: Address, stream: Option<Stream>) -> Result<(), DeviceError> {
        let must_wait = buffer.is_pooled() && stream.is_none();
        buffer.free(self.api()?, self.stream(stream)?)?;
        // A pool gives its memory back to the device only in a wait.
        if must_wait { self.wait_for(self.main) } else { Ok(()) }
    }

    fn free_memory(&mut self) -> Result<Option<u64>, DeviceError> {
        super::memory::free_bytes(self.api()?).map(|bytes| Some(bytes as u64))
    }

    fn host_buffer(&mut self, bytes: usize) -> Result<HostBuffer, DeviceError> {
        Ok(Box::new(Pinned::zeroed(self.api()?, bytes)?))
    }

    fn write(&mut self, to: Slice<Address>, bytes: &[u8], stream: Option<Stream>) -> Result<(), DeviceError> {
        if stream.is_none()
            && let Some(memory) = self.on_host(&to)?
        {
            memory.copy_from_slice(bytes);
            return Ok(());
        }
        self.upload(End::of(&to), bytes, stream)
    }

    fn write_from(
        &mut self,
        to: Slice<Address>,
        from: &Arc<HostBuffer>,
        stream: Option<Stream>,
    ) -> Result<(), DeviceError> {
        let (held, to) = (self.uploads.hold(from), End::of(&to));
        self.submit(&Copying { from: to.on_host(held), to }, stream)
    }

    fn read(&mut self, from: Slice<Address>, bytes: &mut [u8]) -> Result<(), DeviceError> {
        match self.on_host(&from)? {
            Some(memory) => bytes.copy_from_slice(memory),
            None => self.download(End::of(&from), bytes)?,
        }
        Ok(())
    }

    fn memset(&mut self, to: Slice<Address>, byte: u8, stream: Option<Stream>) -> Result<(), DeviceError> {
        self.submit(&Memset { to: End::flat(to.address(), to.side(), to.bytes), byte }, stream)
    }

    fn copy(&mut self, from: Slice<Address>, to: Slice<Address>, stream: Option<Stream>) -> Result<(), DeviceError> {
        self.submit(&Copying { from: End::of(&from), to: End::of(&to) }, stream)
    }

    fn transfer_rectangle(
        &mut self,
        transfer: Transfer<Slice<Address>>,
        stream: Option<Stream>,
    ) -> Result<(), DeviceError> {
        let end = |rectangle: &Rectangle<Slice<Address>>| End::of(&rectangle.span).shaped(rectangle.extent);
        match transfer {
            Transfer::Write(to, bytes) => self.upload(end(&to).holding(bytes.len())?, bytes, stream),
            Transfer::Read(from, bytes) => self.download(end(&from).holding(bytes.len())?, bytes),
            Transfer::Copy { from, to } if from.extent.packed() != to.extent.packed() => {
                Err(failure("the two rectangles of a copy differ"))
            }
            Transfer::Copy { from, to } => self.submit(&Copying { from: end(&from), to: end(&to) }, stream),
            Transfer::Memset(to, byte) => {
                let memset = Memset { to: End { address: to.span.address(), ..end(&to) }, byte };
                if self.api.flavour == Flavour::Hip && self.graphs.open.is_none() {
                    return self.submit(&memset, stream);
                }
                memset.slices().try_for_each(|slice| self.submit(&slice, stream))
            }
        }
    }

    fn launch(&mut self, launch: &Launch<'_>, buffers: &[Slice<Address>]) -> Result<(), DeviceError> {
        let api = self.api()?;
        let shared = u32::try_from(launch.shared).map_err(|_| {
            failure(format!("{} bytes of shared memory are more than a launch can ask for", launch.shared))
        })?;
        let function = self.modules.function(api, launch.kernel, shared)?;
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
            let [buffer, variable] = [buffer, variable].map(|address| End::flat(address, Side::Device, bytes));
            self.submit(&Copying { from: buffer, to: variable }, launch.stream)?;
            written.extend(parameter.slots[0].is_written.then_some(Copying { from: variable, to: buffer }));
        }
        let mut pointers: Vec<*mut c_void> = values.iter_mut().map(|value| value.as_mut_ptr().cast()).collect();
        let [grid, block] = [launch.geometry.grid, launch.geometry.block].map(|axes| axes.unwrap_or([1; 3]));
        let kernel =
            Kernel { function, grid, block, grouping: launch.grouping, shared, arguments: pointers.as_mut_ptr() };
        match self.submit(&kernel, launch.stream) {
            // HIP refuses a block beyond the kernel's `__launch_bounds__` with the status of a trap.
            Err(error)
                if error.kind == ErrorKind::Fault
                    && api.flavour == Flavour::Hip
                    && (self.graphs.is_capturing() || self.wait(None).is_ok()) =>
            {
                Err(failure(error.message))
            }
            other => other,
        }?;
        written.iter().try_for_each(|copy| self.submit(copy, launch.stream))
    }

    fn gemm(&mut self, gemm: Gemm<Address>, stream: Option<Stream>) -> Result<(), DeviceError> {
        let (api, queue) = (self.api()?, self.stream(stream)?);
        match self.blas.entry(stream) {
            Entry::Occupied(entry) => entry.get().gemm(&gemm),
            Entry::Vacant(entry) => entry.insert(Blas::open(api, queue)?).gemm(&gemm),
        }
    }

    fn call(&mut self, call: &Call<'_>, buffers: &[Slice<Address>]) -> Result<(), DeviceError> {
        let mut buffers = buffers.iter().map(|slice| End::of(slice).address);
        let addresses = call.arguments.iter().filter_map(|argument| match argument {
            Argument::Buffer { .. } => buffers.next().map(Ok),
            Argument::Stream(stream) => Some(self.stream(Some(*stream)).map(|stream| stream as u64)),
            Argument::Event(event) => Some(self.event(*event).map(|event| event as u64)),
            Argument::Null | Argument::Scalar(_) | Argument::Bytes(_) => None,
        });
        let addresses = addresses.collect::<Result<Vec<u64>, _>>()?;
        // The function may choose another device or context. That holds for a call that follows at once, and gpuspec's
        // own next call goes back to this device.
        let api = if self.has_called { self.api } else { self.api()? };
        self.has_called = true;
        SELECTED.set(None);
        self.foreign.call(api, call, &addresses)
    }

    fn create_stream(&mut self, settings: StreamSettings) -> Result<Stream, DeviceError> {
        self.uploads.prepare(self.api()?)?;
        self.streams.push(self.new_stream(settings)?);
        Ok(Stream(self.streams.len() - 1))
    }

    fn record(&mut self, event: Event, stream: Option<Stream>) -> Result<(), DeviceError> {
        if let Some(nodes) = &mut self.graphs.open {
            nodes.record(event, stream);
            return Ok(());
        }
        let api = self.api()?;
        // SAFETY: the first call writes one pointer, and the event and the stream are alive.
        unsafe {
            if let Entry::Vacant(entry) = self.events.entry(event) {
                let mut new = null_mut();
                api.create_event(&mut new, 0)?;
                entry.insert(new);
            }
            api.record_event(self.event(event)?, self.stream(stream)?)
        }
    }

    fn wait_for_event(&mut self, event: Event, stream: Option<Stream>) -> Result<(), DeviceError> {
        if let Some(nodes) = &mut self.graphs.open {
            nodes.wait(event, stream);
            return Ok(());
        }
        // SAFETY: the event and the stream are alive.
        unsafe { self.api()?.stream_waits(self.stream(stream)?, self.event(event)?, 0) }
    }

    fn sync_event(&mut self, event: Event) -> Result<(), DeviceError> {
        // SAFETY: the event is alive.
        unsafe { self.api()?.wait_for_event(self.event(event)?) }.map_err(as_fault)
    }

    fn seconds_between(&mut self, start: Event, end: Event) -> Result<Option<f64>, DeviceError> {
        let mut milliseconds = 0.0;
        // SAFETY: the events are alive, and the call writes one float.
        unsafe { self.api()?.time_between(&mut milliseconds, self.event(start)?, self.event(end)?) }?;
        Ok(Some(f64::from(milliseconds) / 1e3))
    }

    fn begin_graph(&mut self, way: GraphWay) -> Result<(), DeviceError> {
        self.graphs.begin(self.api()?, way, self.main)
    }

    fn end_graph(&mut self, graph: Graph) -> Result<(), DeviceError> {
        self.graphs.end(self.api()?, graph, self.main)
    }

    fn replay(&mut self, graph: Graph, stream: Option<Stream>) -> Result<(), DeviceError> {
        self.graphs.replay(self.api()?, graph, self.stream(stream)?)
    }

    fn wait(&mut self, stream: Option<Stream>) -> Result<(), DeviceError> {
        match stream {
            Some(_) => self.wait_for(self.stream(stream)?),
            None => {
                // SAFETY: it takes no arguments.
                unsafe { self.api()?.wait_for_device() }.map_err(as_fault)?;
                self.is_main_busy.set(false);
                self.uploads.device_is_idle();
                Ok(())
            }
        }
    }

    fn reset(&mut self) -> Result<(), DeviceError> {
        if std::mem::take(&mut self.has_called) {
            // Or the next check could take it for its own.
            self.api.take_last_error();
        }
        let api = self.api()?;
        self.graphs.destroy_all(api)?;
        // SAFETY: each event is alive, and is forgotten here.
        self.events.drain().try_for_each(|(_, event)| unsafe { api.destroy_event(event) })?;
        self.blas.extract_if(|stream, _| stream.is_some()).try_for_each(|(_, blas)| blas.close())?;
        // SAFETY: each stream is alive, and is forgotten here.
        self.streams.drain(..).try_for_each(|stream| unsafe { api.destroy_stream(stream) })?;
        self.modules.reset(api)?;
        self.uploads.shrink();
        pinned::check_frees()
    }
}
