//! The steps that make buffers and move bytes.

use gpuspec_backends::{Elem, MemoryKind};

use super::check::CheckPlanner;
use super::data::{DataUse, Listed};
use super::model::{Action, Data, Part, Step};
use super::scope::PlanResult;
use crate::expr::{BufferId, Context, Environment, Input, Layout, NumberClass, Tree, Value, View};
use crate::spec::{Entry, Node, Problem, Span};

/// Far beyond any device, and small enough that sums of sizes cannot overflow.
const LARGEST_SIZE: u64 = 1 << 60;

/// What has happened to a buffer so far.
#[derive(Clone)]
pub(super) struct BufferHistory {
    pub declared: Span,
    pub kind: MemoryKind,
    /// It was declared outside any `do`. Steps that the check runs with `do` may not declare another of its name.
    is_checks_own: bool,
    /// The spec has given it some values.
    pub is_given: bool,
    /// The host can say what some of it would hold.
    pub has_reference: bool,
    /// Its reference can differ from what it was given.
    pub is_computed: bool,
    /// A source kernel or a call has had it as an argument.
    pub is_launched: bool,
    /// A source kernel may have written all of it, or what it was made from. Where only a part is so, or only a
    /// compiler can tell, the worker's ledger finds that out.
    pub is_unknown: bool,
}

impl BufferHistory {
    /// This history, though a graph that has not run may have been given the buffer since.
    pub fn still_lent(self, since: &BufferHistory) -> BufferHistory {
        BufferHistory { is_launched: since.is_launched, ..self }
    }

    /// A replay may have left the buffer as `other` says. What that does not settle, the worker's ledger finds out.
    pub fn may_be_like(&mut self, other: &BufferHistory) {
        self.is_given |= other.is_given;
        self.has_reference |= other.has_reference;
        self.is_computed |= other.is_computed;
        self.is_unknown &= other.is_unknown;
    }
}

impl CheckPlanner<'_> {
    /// The name that a node declares, unless a buffer of the check has it.
    fn new_name<'n>(&self, node: &Node, entry: &'n Entry) -> PlanResult<&'n str> {
        let name = entry.text();
        let is_elsewhere =
            |declared: &Span| declared.range != node.span.range || declared.file.location != node.span.file.location;
        if let Some(Value::Buffer(known)) = self.scope.frames[0].get(name)
            && self.scope.layouts[known.buffer].name == name
            && (self.scope.frames.len() == 1 || self.buffers[known.buffer].is_checks_own)
            && !self.scope.freed.contains_key(&known.buffer)
            && is_elsewhere(&self.buffers[known.buffer].declared)
        {
            let problem = Problem::at(&entry.span, format!("there is a buffer `{name}` already"));
            return Err(problem.help("give this one another name, or `write` to the first").into());
        }
        Ok(name)
    }

    pub fn buffer(&mut self, node: &Node) -> PlanResult {
        let name = self.new_name(node, &node.args[0])?;
        let elem = self.scope.elem(&node.args[1])?;
        let listed = self.listed(node, elem, DataUse::Store)?;
        let shape =
            self.shape(node, &node.args[2..], elem.size() as u64)?.or_else(|| listed.as_ref().map(Listed::shape));
        let shape = shape.expect("the grammar requires a size or listed contents");
        let layout = Layout::new(name, elem, shape);
        let contents = self.data(listed, node.prop("fill"), &layout, &layout.shape)?;
        let kind = self.memory_kind(node)?;
        let (placement, stream) = (self.placement(node, &layout, kind)?, self.pools_stream(node, kind)?);
        let whole = self.add_layout(node, layout, kind, contents.is_some());
        if let Some(data) = &contents {
            self.give(&whole, data.formula());
        }
        // A buffer whose allocation must fail never exists, so it gets no name and no contents.
        if node.prop("fails").is_some() {
            return self.push(node, Action::Allocate { whole, placement, contents: None, stream });
        }
        self.declare_for_check(name, Value::Buffer(Input { buffer: whole.buffer, view: View::Given }));
        self.push(node, Action::Allocate { whole, placement, contents, stream })
    }

    pub fn host(&mut self, node: &Node) -> PlanResult {
        let name = self.new_name(node, &node.args[0])?;
        if let Some(entry) = node.args.get(1).filter(|entry| self.scope.elem(entry).is_ok()) {
            let problem = Problem::at(&entry.span, "a `host` array has no type");
            return Err(problem.help("remove it: the values are exact integers, or f64").into());
        }
        let listed = node.prop("file").map(|path| self.stored(node, path)).transpose()?;
        let Some(shape) = self.shape(node, &node.args[1..], 8)?.or_else(|| listed.as_ref().map(Listed::shape)) else {
            let problem = Problem::at(&node.span, "`host` needs a size");
            return Err(problem.help(format!("give its dimensions, as `host {name} 4`; it has no type")).into());
        };
        let elem = listed.as_ref().map_or(Elem::F64, |listed| listed.elem);
        let mut layout = Layout { is_host: true, ..Layout::new(name, elem, shape) };
        let data = match node.prop("fill") {
            Some(entry) => {
                let numeric = self.scope.numeric(entry, Context::Host(&layout))?;
                layout.elem = match numeric.tree.class {
                    NumberClass::Bool => Elem::Bool,
                    NumberClass::Integer => Elem::I64,
                    NumberClass::Float => Elem::F64,
                };
                let tree = numeric.stored_as(layout.elem)?;
                self.check_inputs(&tree, entry)?;
                Data::Formula(tree)
            }
            None => self.data(listed, None, &layout, &layout.shape)?.expect("the grammar requires values"),
        };
        self.add_host_array(node, layout, data)
    }

    /// For the `as=` of a `sustain`.
    pub fn count_of_executions(&mut self, node: &Node, name: &Entry) -> PlanResult {
        let layout = Layout { is_host: true, ..Layout::new(self.new_name(node, name)?, Elem::I64, vec![1]) };
        self.add_host_array(node, layout, Data::Formula(Tree::integer(1)))
    }

    fn add_host_array(&mut self, node: &Node, layout: Layout, data: Data) -> PlanResult {
        let name = &layout.name.clone();
        let whole = self.add_layout(node, layout, MemoryKind::Any, true);
        self.give(&whole, data.formula());
        self.declare_for_check(name, Value::Buffer(Input { buffer: whole.buffer, view: View::Given }));
        self.push(node, Action::Host { whole, data })
    }

    /// A buffer that a step needs for itself. It is allocated before the step, or before its graph.
    pub fn hidden_buffer(
        &mut self,
        node: &Node,
        layout: Layout,
        kind: MemoryKind,
        contents: Option<Data>,
    ) -> PlanResult<BufferId> {
        let placement = self.placement(node, &layout, kind)?;
        let whole = self.add_layout(node, layout, kind, true);
        let (buffer, allocate) = (whole.buffer, Action::Allocate { whole, placement, contents, stream: None });
        self.append(node, Step::hidden(allocate)).map(|()| buffer)
    }

    fn add_layout(&mut self, node: &Node, layout: Layout, kind: MemoryKind, is_given: bool) -> Part {
        self.scope.layouts.push(layout);
        self.buffers.push(BufferHistory {
            declared: node.span.clone(),
            kind,
            is_checks_own: self.scope.frames.len() == 1,
            is_given,
            has_reference: is_given,
            is_computed: false,
            is_launched: false,
            is_unknown: false,
        });
        Part::whole(self.buffers.len() - 1, &self.scope.layouts)
    }

    fn shape(&self, node: &Node, dimensions: &[Entry], size: u64) -> PlanResult<Option<Vec<u64>>> {
        if let Some(entry) = node.prop("bytes") {
            let bytes = self.scope.count(entry, "a buffer's size", 1..=LARGEST_SIZE)?;
            if bytes % size != 0 {
                let problem =
                    Problem::at(&entry.span, format!("{bytes} bytes are no whole number of elements of {size} bytes"));
                return Err(problem.help(format!("the nearest size above is {}", bytes.next_multiple_of(size))).into());
            }
            return Ok(Some(vec![bytes / size]));
        }
        let shape = dimensions
            .iter()
            .map(|entry| self.scope.count(entry, "a dimension", 1..=u64::MAX))
            .collect::<PlanResult<Vec<_>>>()?;
        if shape
            .iter()
            .try_fold(size, |bytes, &length| bytes.checked_mul(length))
            .is_none_or(|bytes| bytes > LARGEST_SIZE)
        {
            return Err(Problem::at(&node.span, "this buffer is over the limit of 2^60 bytes")
                .help("look for a slip in its dimensions")
                .into());
        }
        Ok((!shape.is_empty()).then_some(shape))
    }

    pub fn write(&mut self, node: &Node) -> PlanResult {
        let to = self.scope.part_or_rectangle(&node.args[0])?;
        let layout = &self.scope.layouts[to.buffer];
        let listed = self.listed(node, layout.elem, DataUse::Store)?;
        let data = self.data(listed, node.args.get(1), layout, &to.shape(&self.scope.layouts))?;
        let data = data.expect("the grammar requires data");
        self.give(&to, data.formula());
        self.push(node, Action::Write { to, data, stream: self.scope.stream(node.prop("stream"))? })
    }

    pub fn memset(&mut self, node: &Node) -> PlanResult {
        let to = self.scope.part_or_rectangle(&node.args[0])?;
        let byte = self.scope.count(&node.args[1], "a byte", 0..=255)? as u8;
        self.give(&to, None);
        self.push(node, Action::Memset { to, byte, stream: self.scope.stream(node.prop("stream"))? })
    }

    pub fn copy(&mut self, node: &Node) -> PlanResult {
        let (from, to) = (self.scope.part_or_rectangle(&node.args[0])?, self.scope.part_or_rectangle(&node.args[1])?);
        let layouts = &self.scope.layouts;
        same_rows(node, [&from, &to], layouts)?;
        let bytes = |part: &Part| part.size(layouts);
        if bytes(&from) != bytes(&to) {
            let message = format!(
                "`{}` has {} bytes, and `{}` has {}",
                from.describe(layouts),
                bytes(&from),
                to.describe(layouts),
                bytes(&to)
            );
            return Err(Problem::at(&node.span, message)
                .help("both sides of a copy have one size; a part such as \"x[0..n]\" can trim one")
                .into());
        }
        if from.overlaps(&to) {
            return Err(Problem::at(&node.span, "the two sides of this copy overlap, which drivers leave undefined")
                .help("copy by way of a second buffer")
                .into());
        }
        let BufferHistory { is_given, has_reference, is_computed, is_unknown, .. } = self.buffers[from.buffer];
        let is_from_device = self.scope.filled_from_device.contains(&from.buffer);
        self.inherit_unknown(&to, is_unknown);
        self.forget(&to);
        self.scope.filled_from_device.extend(is_from_device.then_some(to.buffer));
        self.buffers[to.buffer].is_given |= is_given;
        self.buffers[to.buffer].has_reference |= has_reference;
        self.buffers[to.buffer].is_computed |= is_computed;
        self.push(node, Action::Copy { from, to, stream: self.scope.stream(node.prop("stream"))? })
    }

    pub fn poison(&mut self, node: &Node) -> PlanResult {
        let part = self.scope.part(&node.args[0])?;
        self.inherit_unknown(&part, false);
        self.forget(&part);
        self.push(node, Action::Poison(part))
    }

    fn give(&mut self, part: &Part, formula: Option<&Tree>) {
        let is_from_device = formula.is_some_and(|tree| !self.scope.inputs_from_device(tree).is_empty());
        self.inherit_unknown(part, false);
        self.forget(part);
        self.scope.filled_from_device.extend(is_from_device.then_some(part.buffer));
        let state = &mut self.buffers[part.buffer];
        (state.is_given, state.has_reference) = (true, true);
    }

    /// A formula or a built-in kernel writes the part.
    pub fn note_computed(&mut self, part: &Part, mut inputs: impl Iterator<Item = BufferId>) {
        self.inherit_unknown(part, inputs.any(|input| self.buffers[input].is_unknown));
        let state = &mut self.buffers[part.buffer];
        (state.has_reference, state.is_computed) = (true, true);
    }

    /// The part is written with values that are unknown to the host, or are not.
    pub fn inherit_unknown(&mut self, part: &Part, is_unknown: bool) {
        let state = &mut self.buffers[part.buffer];
        state.is_unknown = is_unknown && (state.is_unknown || part.is_whole(&self.scope.layouts));
    }

    fn forget(&mut self, part: &Part) {
        if part.is_whole(&self.scope.layouts) {
            let state = &mut self.buffers[part.buffer];
            (state.is_given, state.has_reference) = (false, false);
            self.scope.filled_from_device.remove(&part.buffer);
        }
    }
}

/// Where one side of a copy is a rectangle, the other must have its rows. One with a single axis takes any that it can.
fn same_rows(node: &Node, sides: [&Part; 2], layouts: &[Layout]) -> PlanResult {
    let Some(extent) = sides.iter().find_map(|side| side.extent(layouts)) else { return Ok(()) };
    let fits = |side: &&Part| {
        let (shape, size) = (side.shape(layouts), layouts[side.buffer].elem.size() as u64);
        let (width, outer) = shape.split_last().expect("a buffer has an axis");
        let long = |length: &&u64| **length > 1;
        match outer {
            [] => extent.width % size == 0,
            _ => {
                width * size == extent.width
                    && outer.iter().filter(long).eq([extent.slices, extent.rows].iter().filter(long))
            }
        }
    };
    if sides.iter().all(fits) {
        return Ok(());
    }
    let [from, to] = sides.map(|side| {
        format!("`{}` is {:?} of {}", side.describe(layouts), side.shape(layouts), layouts[side.buffer].elem)
    });
    let help = "both sides have the same rows, of as many bytes; a side of one axis is read as the other's rows";
    Err(Problem::at(&node.span, format!("the two sides of this copy differ in shape: {from}, and {to}"))
        .help(help)
        .into())
}
