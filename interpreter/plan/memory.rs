//! Where a buffer lies: `memory=`, `guard=` and `free`, and whether the device has room.

use bytesize::ByteSize;
use gpuspec_backends::{Capabilities, DeviceInfo, Fence, MemoryKind};

use super::check::CheckPlanner;
use super::effects::Effects;
use super::model::{Action, Placement, Plan, StreamId};
use super::scope::PlanResult;
use crate::expr::{BufferId, Layout, Stop, Value};
use crate::spec::{Node, Problem};

/// The guard bytes on each side of a buffer that has no `guard=`.
pub(crate) const GUARD_BYTES: u64 = 8 << 10;
/// The host makes and compares every guard byte at once.
const MOST_GUARD_BYTES: u64 = 64 << 20;
/// Every backend can pass a kernel a buffer that starts at a multiple of this.
pub(crate) const ALIGNMENT: u64 = 256;

type Has = fn(Capabilities) -> bool;

/// The values of `memory=`, each with what a device needs for it.
const KINDS: [(&str, MemoryKind, Has); 7] = [
    ("device", MemoryKind::Device, |_| true),
    ("pinned", MemoryKind::Pinned, |it| it.vendor_api),
    ("registered", MemoryKind::Registered, |it| it.registered_memory),
    ("managed", MemoryKind::Managed, |it| it.managed_memory),
    ("pool", MemoryKind::Pool, |it| it.memory_pools),
    ("virtual", MemoryKind::Virtual, |it| it.fences),
    ("pageable", MemoryKind::Pageable, |it| it.vendor_api),
];

/// They are words of the language, so that `each` can list them.
pub(super) fn memory_kinds<'a>() -> impl Iterator<Item = &'a str> {
    KINDS.into_iter().map(|(name, ..)| name)
}

/// The largest buffer that still leaves room for `guard` guard bytes on each side.
pub(super) fn largest_buffer(device: &DeviceInfo, guard: u64) -> u64 {
    device.max_allocation.saturating_sub(guard.next_multiple_of(ALIGNMENT) + guard) / 8 * 8
}

pub(super) fn lack_of_memory(plan: &Plan, device: &DeviceInfo) -> Option<String> {
    let needed = plan.bytes();
    let memory = device.memory.filter(|&memory| needed > memory)?;
    Some(format!("its buffers need {}, and the device has {}", ByteSize(needed), ByteSize(memory)))
}

impl Placement {
    /// Moving any other kind of memory would change what the check tests.
    pub fn can_be_fenced(&self) -> bool {
        matches!(self.kind, MemoryKind::Any | MemoryKind::Device | MemoryKind::Virtual)
    }
}

impl Plan {
    /// Moves each buffer against an unmapped page, or as near to it as `alignment` lets it start. The other side keeps
    /// its guard bytes.
    pub fn fenced(mut self, fence: Fence, alignment: u64) -> Plan {
        let layouts = self.buffers.clone();
        self.edit(|action| {
            if let Action::Allocate { whole, placement, .. } = action
                && placement.can_be_fenced()
            {
                let size = layouts[whole.buffer].bytes();
                let bytes = (size + GUARD_BYTES).next_multiple_of(ALIGNMENT);
                let offset = if fence == Fence::End { bytes - size.next_multiple_of(alignment) } else { 0 };
                *placement = Placement { kind: MemoryKind::Fenced(fence), offset, bytes };
            }
        });
        self
    }
}

impl CheckPlanner<'_> {
    /// For a buffer that `node` declares. The check is skipped if the device has no allocation that large.
    pub fn placement(&mut self, node: &Node, layout: &Layout, kind: MemoryKind) -> PlanResult<Placement> {
        let guard = match node.prop("guard") {
            Some(entry) => self.scope.count(entry, "`guard`", 0..=MOST_GUARD_BYTES)?,
            None => GUARD_BYTES,
        };
        let offset = guard.next_multiple_of(ALIGNMENT);
        let is_exact = guard == 0 && !self.device.supports.word_addressed;
        let bytes = if is_exact { layout.bytes() } else { (offset + layout.bytes() + guard).next_multiple_of(4) };
        let largest = largest_buffer(self.device, guard);
        let must_fail = node.name == "buffer" && node.prop("fails").is_some();
        if layout.bytes() > largest && !must_fail {
            self.skip_because(format!(
                "`{}` needs {}, and the device's largest buffer is {}",
                layout.name,
                ByteSize(layout.bytes()),
                ByteSize(largest)
            ));
        }
        Ok(Placement { kind, offset, bytes })
    }

    pub fn memory_kind(&mut self, node: &Node) -> PlanResult<MemoryKind> {
        let Some(entry) = node.prop("memory") else { return Ok(MemoryKind::Any) };
        let value = match self.scope.constant(entry) {
            Err(stop @ (Stop::NotDeclaredHere(_) | Stop::Skip(_))) => return Err(stop),
            value => value.ok(),
        };
        let named = match &value {
            Some(Value::Device) => "device",
            value => value.as_ref().and_then(Value::as_text).unwrap_or(entry.text()),
        };
        // A buffer may have the name of its kind, as `pinned`.
        let Some((name, kind, has)) = KINDS.into_iter().find(|(name, ..)| *name == named) else {
            let problem = Problem::at(&entry.span, format!("`{named}` is no kind of memory that gpuspec has"))
                .help(format!("the kinds are {}", memory_kinds().collect::<Vec<_>>().join(", ")));
            return Err(problem.suggest(named, memory_kinds()).into());
        };
        if kind != MemoryKind::Device {
            self.need(&format!("{name} memory"), has);
        }
        Ok(kind)
    }

    /// The stream of a `buffer` or a `free`.
    pub fn pools_stream(&self, node: &Node, kind: MemoryKind) -> PlanResult<Option<StreamId>> {
        if let Some(entry) = node.prop("stream").filter(|_| kind != MemoryKind::Pool) {
            let problem = Problem::at(&entry.span, "only a pool's memory is allocated and freed on a stream");
            return Err(problem.help("give the buffer `memory=pool`, or leave `stream=` out").into());
        }
        self.scope.stream(node.prop("stream"))
    }

    pub fn is_pageable(&self, buffer: BufferId) -> bool {
        self.buffers[buffer].kind == MemoryKind::Pageable
    }

    pub fn refuse_pageable(&self, node: &Node, effects: &Effects<'_>) -> PlanResult {
        let needs_device = matches!(node.name.as_str(), "memset" | "compute" | "launch");
        let Some(buffer) = effects.buffers().find(|&it| needs_device && self.is_pageable(it)) else {
            return Ok(());
        };
        let name = &self.scope.layouts[buffer].name;
        Err(Problem::at(&node.span, format!("`{name}` is pageable memory, which the device cannot reach"))
            .help("`write` or `copy` it, or give it `memory=pinned`")
            .into())
    }

    pub fn free(&mut self, node: &Node) -> PlanResult {
        let entry = &node.args[0];
        let part = self.scope.part(entry)?;
        if !part.is_whole(&self.scope.layouts) {
            let problem = Problem::at(&entry.span, "a part of a buffer cannot be freed");
            return Err(problem.help(format!("write `free {}`", self.scope.layouts[part.buffer].name)).into());
        }
        if let Some(Node { name, .. }) = self.open_bench {
            let problem = Problem::at(&node.span, format!("a `{name}` repeats its steps, so it cannot free a buffer"));
            return Err(problem.help("move this step below the block").into());
        }
        self.scope.freed.insert(part.buffer, node.span.clone());
        let stream = self.pools_stream(node, self.buffers[part.buffer].kind)?;
        self.push(node, Action::Free { buffer: part.buffer, stream })
    }
}
