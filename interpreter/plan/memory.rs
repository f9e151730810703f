//! Where a buffer lies: `memory=`, `guard=` and `free`, and whether the device has room.

use bytesize::ByteSize;
use gpuspec_backends::{DeviceInfo, Fence, MemoryKind};

use super::check::CheckPlanner;
use super::model::{Action, Placement, Plan};
use super::scope::PlanResult;
use crate::expr::{Context, Layout, Stop, Value};
use crate::spec::{Entry, Node, Problem};

/// The guard bytes on each side of a buffer that has no `guard=`.
pub(crate) const GUARD_BYTES: u64 = 8 << 10;
/// The host makes and compares every guard byte at once.
const MOST_GUARD_BYTES: u64 = 64 << 20;
/// Every backend can pass a kernel a buffer that starts at a multiple of this.
pub(crate) const ALIGNMENT: u64 = 256;

/// The largest buffer that still leaves room for `guard` guard bytes on each side.
pub(super) fn largest_buffer(device: &DeviceInfo, guard: u64) -> u64 {
    device.max_allocation.saturating_sub(guard.next_multiple_of(ALIGNMENT) + guard) / 8 * 8
}

pub(super) fn lack_of_memory(plan: &Plan, device: &DeviceInfo) -> Option<String> {
    let needed = plan.bytes();
    let memory = device.memory.filter(|&memory| needed > memory)?;
    Some(format!("its buffers need {}, and the device has {}", ByteSize(needed), ByteSize(memory)))
}

impl Plan {
    /// Moves each buffer against an unmapped page, or as near to it as `alignment` lets it start. The other side keeps
    /// its guard bytes.
    pub fn fenced(mut self, fence: Fence, alignment: u64) -> Plan {
        let layouts = self.buffers.clone();
        self.edit(|action| {
            if let Action::Allocate { whole, placement, .. } = action {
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
    pub fn placement(&mut self, node: &Node, layout: &Layout) -> PlanResult<Placement> {
        let kind = node.prop("memory").map_or(Ok(MemoryKind::Any), |entry| self.memory_kind(entry))?;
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

    fn memory_kind(&self, entry: &Entry) -> PlanResult<MemoryKind> {
        match self.scope.resolver(entry, Context::Single).value() {
            Ok(Value::Device) => Ok(MemoryKind::Device),
            Ok(Value::Text(text)) if text == "device" => Ok(MemoryKind::Device),
            Err(stop @ (Stop::NotDeclaredHere(_) | Stop::Skip(_))) => Err(stop),
            _ => Err(Problem::at(&entry.span, format!("`{}` is no kind of memory that gpuspec has", entry.text()))
                .help("write `memory=device` for the driver's plain allocation, or leave `memory=` out")
                .into()),
        }
    }

    pub fn free(&mut self, node: &Node) -> PlanResult {
        let entry = &node.args[0];
        let part = self.scope.part(entry)?;
        if !part.is_whole(&self.scope.layouts) {
            let problem = Problem::at(&entry.span, "a part of a buffer cannot be freed");
            return Err(problem.help(format!("write `free {}`", self.scope.layouts[part.buffer].name)).into());
        }
        if self.is_in_bench {
            let problem = Problem::at(&node.span, "a `bench` repeats its steps, so it cannot free a buffer");
            return Err(problem.help("move this step below the block").into());
        }
        self.scope.freed.insert(part.buffer, node.span.clone());
        self.push(node, Action::Free(part.buffer))
    }
}
