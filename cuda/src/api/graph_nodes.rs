//! The nodes of a graph that is built by hand, and changes to them or to an instance's.

use warpsift_device::{Answer, Area, Code, Failure, Operation, Step, Work};

use super::launches::Configuration;
use super::{Call, Runtime, copies, pools, unsupported};

/// By `cudaGraphNodeType`, as the names of functions have them.
const TYPES: [&str; 12] = [
    "Kernel",
    "Memcpy",
    "Memset",
    "Host",
    "ChildGraph",
    "Empty",
    "EventWait",
    "EventRecord",
    "",
    "",
    "MemAlloc",
    "MemFree",
];

fn type_of(step: &Step) -> &'static str {
    match step {
        Step::Empty => "Empty",
        Step::Graph(_) => "ChildGraph",
        Step::Record(_) => "EventRecord",
        Step::WaitFor(_) => "EventWait",
        Step::Work(Work::Kernel(_)) => "Kernel",
        Step::Work(Work::Callback(_)) => "Host",
        Step::Work(Work::Transfer(transfer)) => match transfer.operation {
            Operation::Copy { .. } | Operation::Staged { .. } => "Memcpy",
            Operation::Fill { .. } => "Memset",
            Operation::Allocate(_) => "MemAlloc",
            Operation::Free(_) => "MemFree",
            Operation::Compute { .. } | Operation::Access { .. } | Operation::Deferred(_) => {
                "Kernel"
            }
        },
    }
}

impl Runtime<'_> {
    pub(super) fn node_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, e, f, ..] = call.words;
        let (gpu, graphs) = (self.gpu(call), &mut self.device.graphs);
        // Names are such as `GraphAddMemcpyNode1D` and `GraphExecMemcpyNodeSetParams1D`.
        let Some((head, tail)) =
            call.stem.strip_prefix("Graph").and_then(|it| it.split_once("Node"))
        else {
            return Ok(None);
        };
        match (head, tail) {
            ("", "GetType") => {
                let own = type_of(&graphs.owner(a)?.node(a)?.step);
                self.host()
                    .write_int(b, TYPES.iter().position(|&it| it == own).unwrap_or(0) as u32)?;
            }
            ("", "SetEnabled") => graphs.instantiated(a)?.node(b)?.is_enabled = c as u32 != 0,
            ("", "GetEnabled") => {
                self.device.host.write_int(c, graphs.instantiated(a)?.node(b)?.is_enabled.into())?
            }
            ("Add", "") => {
                let (data, count, parameters) =
                    if call.has_edge_data(2) { (d, e, f) } else { (0, d, e) };
                self.check_edges(data, count)?;
                let (step, after) =
                    (self.general_step(call, parameters)?, self.host().read_words(c, count)?);
                self.device
                    .host
                    .write_word(a, self.device.graphs.add_node(b, gpu, step, after)?)?;
            }
            _ if let Some(kind) = head.strip_prefix("Add") => {
                let (step, after) =
                    (self.step(call, kind, tail, &call.words[4..])?, self.host().read_words(c, d)?);
                self.device
                    .host
                    .write_word(a, self.device.graphs.add_node(b, gpu, step, after)?)?;
            }
            _ if let Some(form) =
                tail.strip_prefix("SetParams").or(tail.strip_prefix("SetEvent")) =>
            {
                let (kind, is_instance) =
                    (head.trim_start_matches("Exec"), head.starts_with("Exec"));
                let words = &call.words[1 + usize::from(is_instance)..];
                let step = if kind.is_empty() {
                    self.general_step(call, words[0])?
                } else {
                    self.step(call, kind, form, words)?
                };
                let graphs = &mut self.device.graphs;
                let node = if is_instance {
                    graphs.instantiated(a)?.node(b)?
                } else {
                    graphs.owner(a)?.node(a)?
                };
                Code::InvalidValue
                    .unless(type_of(&node.step) == type_of(&step), "the node is of another type")?;
                node.step = step;
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    /// Of a `cudaGraphNodeParams`.
    fn general_step(&mut self, call: &Call, parameters: u64) -> Answer<Step> {
        let [kind, _, first] = self.host().words(parameters)?;
        let kind = TYPES.get(kind as u32 as usize).copied().unwrap_or_default();
        let argument = match kind {
            "Memcpy" => parameters + 32,
            "Kernel" | "Memset" | "Host" | "MemAlloc" => parameters + 16,
            _ => first,
        };
        self.step(call, kind, "", &[argument])
    }

    /// Of the arguments that describe a node, in one of its forms.
    fn step(&mut self, call: &Call, kind: &str, form: &str, words: &[u64]) -> Answer<Step> {
        let (first, name) = (words[0], format!("a graph's {} node", kind.to_lowercase()));
        Ok(Step::Work(match kind {
            "Empty" => return Ok(Step::Empty),
            "ChildGraph" => return Ok(Step::Graph(self.device.graphs.get(first)?.clone())),
            "EventRecord" => return self.device.streams.event(first).map(|_| Step::Record(first)),
            "EventWait" => return self.device.streams.event(first).map(|_| Step::WaitFor(first)),
            "Kernel" => {
                let [_, _, gx, gy, gz, bx, by, bz, shared_bytes] = self.host().ints(first)?;
                let [function, .., arguments, extra] = self.host().words::<7>(first)?;
                let function = if function == 0 && call.is_driver() {
                    self.host().words::<8>(first)?[7]
                } else {
                    function
                };
                let (grid, block) = ([gx, gy, gz], [bx, by, bz]);
                let asked = Configuration {
                    grid,
                    block,
                    shared_bytes,
                    arguments,
                    extra,
                    ..Configuration::default()
                };
                self.kernel_work(self.gpu(call), function, &asked)?
            }
            "Memcpy" => {
                let [to, from] = self.ends(call, form, words)?;
                self.device.transfer(&name, Operation::Copy { to, from })?
            }
            "Memset" => {
                let [address, pitch, element, width, height] = self.host().words(first)?;
                let (value, size) = (element.to_le_bytes(), element >> 32);
                Code::InvalidValue
                    .unless([1, 2, 4].contains(&size), "an element has 1, 2 or 4 bytes")?;
                let width = width.saturating_mul(size);
                let to =
                    copies::rows(address, if height == 1 { width } else { pitch }, width, height)?;
                self.device.transfer(
                    &name,
                    Operation::Fill { to, pattern: value[..size as usize].to_vec() },
                )?
            }
            "Host" => self
                .host()
                .words(first)
                .map(|[function, data]| Work::Callback([function, data, 0, 0]))?,
            "MemAlloc" => {
                let [_, location, .., list, count, bytes] = self.host().words::<14>(first)?;
                let (gpu, users) = (self.location(location)?, self.users_after(0, list, count)?);
                let (address, work) = self.allocation(call, pools::OF_GRAPHS, gpu, users, bytes)?;
                self.host().write_word(first + 8 * 14, address).map(|()| work)?
            }
            "MemFree" => self.freeing(call, first)?,
            _ => return Err(unsupported(call)),
        }))
    }

    fn ends(&mut self, call: &Call, form: &str, words: &[u64]) -> Result<[Area; 2], Failure> {
        let (to, from, bytes, direction) = match (form, words) {
            ("1D", &[to, from, bytes, direction, ..]) => (to, from, bytes, direction),
            ("ToSymbol", &[to, from, bytes, offset, direction, ..]) => {
                (self.variable(call, to)?.address.wrapping_add(offset), from, bytes, direction)
            }
            ("FromSymbol", &[to, from, bytes, offset, direction, ..]) => {
                (to, self.variable(call, from)?.address.wrapping_add(offset), bytes, direction)
            }
            _ => return self.volumes(call, words[0]),
        };
        let ends = [to, from].map(|address| Area::flat(address, bytes));
        self.check_direction(&ends, direction).map(|()| ends)
    }
}
