//! Graphs of work, and how a launch of one becomes tasks.
//!
//! Each chain of nodes counts as a stream, so a missing edge is a race like any other.

use hashbrown::{HashMap, HashSet};
use indexmap::IndexMap;

use crate::{Answer, Clock, Code, Device, Handle, Host, Ordinal, Work};

/// Far from the handles of streams and events.
const FIRST_HANDLE: Handle = 1 << 44;

#[derive(Clone)]
pub enum Step {
    Empty,
    Work(Work),
    Graph(Graph),
    Record(Handle),
    WaitFor(Handle),
}

#[derive(Clone)]
pub struct Node {
    pub step: Step,
    pub gpu: Ordinal,
    pub after: Vec<Handle>,
    pub is_enabled: bool,
    /// The node of another graph that it is a clone of.
    pub original: Option<Handle>,
}

#[derive(Clone, Default)]
pub struct Graph {
    /// In the order in which they were added.
    pub nodes: IndexMap<Handle, Node>,
}

/// A graph as it was when it was instantiated. Its launches never overlap.
struct Instance {
    graph: Graph,
    last_launch: Clock,
    /// The streams that its chains have counted as.
    chains: Vec<Handle>,
}

#[derive(Default)]
pub struct Graphs {
    graphs: HashMap<Handle, Graph>,
    instances: HashMap<Handle, Instance>,
    /// By node.
    owners: HashMap<Handle, Handle>,
    handles_given: u64,
}

/// One launch, as it is lowered.
#[derive(Default)]
struct Lowering {
    chains: Vec<Handle>,
    /// The number of the last task of each chain that is in use.
    ends: Vec<u64>,
    /// The chain that is kept for a dependent launch, since it overlaps only within its own.
    reserved: HashMap<Handle, usize>,
}

impl Graph {
    /// These nodes and all that they follow.
    pub(crate) fn ancestors(&self, nodes: &[Handle]) -> HashSet<Handle> {
        let (mut all, mut open) = (HashSet::new(), nodes.to_vec());
        while let Some(node) = open.pop() {
            if all.insert(node) {
                open.extend(self.nodes.get(&node).iter().flat_map(|it| &it.after));
            }
        }
        all
    }

    /// Each edge, from the earlier node to the later.
    pub fn edges(&self) -> impl Iterator<Item = (Handle, Handle)> {
        self.nodes.iter().flat_map(|(&to, node)| node.after.iter().map(move |&from| (from, to)))
    }

    /// By node: the dependent launch that comes just after it.
    fn dependents(&self) -> HashMap<Handle, Handle> {
        let dependent = |(&handle, node): (&Handle, &Node)| match &node.step {
            Step::Work(Work::Kernel(it)) if it.launch.dependent && node.is_enabled => {
                Some((*node.after.first()?, handle))
            }
            _ => None,
        };
        self.nodes.iter().rev().filter_map(dependent).collect()
    }

    /// The indices of its nodes, each after those that it follows.
    fn in_order(&self) -> Answer<Vec<usize>> {
        let mut waits = Vec::from_iter(self.nodes.values().map(|node| node.after.len()));
        let mut followers = vec![Vec::new(); waits.len()];
        for (from, to) in self.indexed_edges() {
            followers[from].push(to);
        }
        let roots = (0..waits.len()).filter(|&index| waits[index] == 0);
        let (mut ready, mut order) = (std::collections::BTreeSet::from_iter(roots), Vec::new());
        while let Some(index) = ready.pop_first() {
            order.push(index);
            for &follower in &followers[index] {
                waits[follower] -= 1;
                ready.extend((waits[follower] == 0).then_some(follower));
            }
        }
        Code::InvalidValue.unless(order.len() == waits.len(), "the graph has a cycle")?;
        Ok(order)
    }

    fn indexed_edges(&self) -> impl Iterator<Item = (usize, usize)> {
        let index = |node| self.nodes.get_index_of(&node);
        self.edges().filter_map(move |(from, to)| index(from).zip(index(to)))
    }

    pub fn node(&mut self, node: Handle) -> Answer<&mut Node> {
        self.nodes.get_mut(&node).ok_or_else(|| Code::InvalidValue.no_such("graph's node"))
    }
}

impl Step {
    /// Whether one may take the other's place in an instance.
    pub fn is_like(&self, other: &Step) -> bool {
        use std::mem::discriminant;
        match (self, other) {
            (Step::Work(own), Step::Work(other)) => discriminant(own) == discriminant(other),
            _ => discriminant(self) == discriminant(other),
        }
    }
}

impl Graphs {
    fn new_handle(&mut self) -> Handle {
        self.handles_given += 1;
        FIRST_HANDLE + 16 * self.handles_given
    }

    pub fn create(&mut self) -> Handle {
        let handle = self.new_handle();
        self.graphs.insert(handle, Graph::default());
        handle
    }

    pub fn get(&mut self, graph: Handle) -> Answer<&mut Graph> {
        self.graphs.get_mut(&graph).ok_or_else(|| Code::InvalidValue.no_such("graph"))
    }

    /// The graph that holds a node.
    pub fn owner(&mut self, node: Handle) -> Answer<&mut Graph> {
        self.get(self.owners.get(&node).copied().unwrap_or_default())
    }

    pub fn destroy(&mut self, graph: Handle) -> Answer {
        let nodes = std::mem::take(self.get(graph)?).nodes;
        nodes.keys().for_each(|node| _ = self.owners.remove(node));
        self.graphs.remove(&graph);
        Ok(())
    }

    pub fn add_node(
        &mut self,
        graph: Handle,
        gpu: Ordinal,
        step: Step,
        after: Vec<Handle>,
    ) -> Answer<Handle> {
        let handle = self.new_handle();
        let own = self.get(graph)?;
        after.iter().try_for_each(|&node| own.node(node).map(drop))?;
        own.nodes.insert(handle, Node { step, gpu, after, is_enabled: true, original: None });
        self.owners.insert(handle, graph);
        Ok(handle)
    }

    pub fn destroy_node(&mut self, node: Handle) -> Answer {
        let nodes = &mut self.owner(node)?.nodes;
        nodes.shift_remove(&node);
        nodes.values_mut().for_each(|other| other.after.retain(|&it| it != node));
        self.owners.remove(&node);
        Ok(())
    }

    pub fn duplicate(&mut self, graph: Handle) -> Answer<Handle> {
        let (old, clone) = (self.get(graph)?.clone(), self.create());
        let new: HashMap<_, _> = old.nodes.keys().map(|&node| (node, self.new_handle())).collect();
        for (handle, node) in old.nodes {
            let after = node.after.iter().map(|it| new[it]).collect();
            let node = Node { after, original: Some(handle), ..node };
            self.get(clone)?.nodes.insert(new[&handle], node);
            self.owners.insert(new[&handle], clone);
        }
        Ok(clone)
    }

    pub fn instantiate(&mut self, graph: Handle) -> Answer<Handle> {
        let (graph, handle) = (self.get(graph)?.clone(), self.new_handle());
        graph.in_order()?;
        let instance = Instance { graph, last_launch: Clock::default(), chains: Vec::new() };
        self.instances.insert(handle, instance);
        Ok(handle)
    }

    fn instance(&mut self, handle: Handle) -> Answer<&mut Instance> {
        let instance = self.instances.get_mut(&handle);
        instance.ok_or_else(|| Code::InvalidValue.no_such("executable graph"))
    }

    /// What an instance will run. Its nodes have the handles of those that it was made from.
    pub fn instantiated(&mut self, instance: Handle) -> Answer<&mut Graph> {
        Ok(&mut self.instance(instance)?.graph)
    }

    pub fn destroy_instance(&mut self, instance: Handle) -> Answer {
        self.instance(instance)?;
        self.instances.remove(&instance);
        Ok(())
    }

    /// Gives an instance the steps of a graph, if that has the same shape.
    pub fn update(&mut self, instance: Handle, graph: Handle) -> Answer {
        let (new, old) = (self.get(graph)?.clone(), self.instantiated(instance)?);
        let is_alike = old.nodes.len() == new.nodes.len()
            && old.indexed_edges().eq(new.indexed_edges())
            && old.nodes.values().zip(new.nodes.values()).all(|(a, b)| a.step.is_like(&b.step));
        Code::GraphUpdateFailure.unless(is_alike, "the graph has another shape")?;
        old.nodes.values_mut().zip(new.nodes.into_values()).for_each(|(a, b)| a.step = b.step);
        Ok(())
    }
}

impl<H: Host> Device<H> {
    pub fn launch_graph(&mut self, instance: Handle, stream: Handle) -> Answer {
        let mut start = self.streams.now(stream)?;
        let Instance { graph, last_launch, chains } = self.graphs.instance(instance)?;
        start.join(last_launch);
        let mut lowering = Lowering { chains: std::mem::take(chains), ..Lowering::default() };
        let graph = graph.clone();
        let end = self.lower(&graph, &start, &mut lowering)?;
        let instance = self.graphs.instance(instance)?;
        (instance.last_launch, instance.chains) =
            (self.streams.mark(stream, &end)?, lowering.chains);
        self.advance_if_due()
    }

    /// Returns what has ended once all the graph's nodes have.
    fn lower(&mut self, graph: &Graph, start: &Clock, lowering: &mut Lowering) -> Answer<Clock> {
        let (mut ends, mut all) = (vec![Clock::default(); graph.nodes.len()], start.clone());
        let dependents = graph.dependents();
        for index in graph.in_order()? {
            let (handle, node) = graph.nodes.get_index(index).expect("the order is of its nodes");
            let mut clock = start.clone();
            let earlier = node.after.iter().filter_map(|it| graph.nodes.get_index_of(it));
            earlier.for_each(|earlier| clock.join(&ends[earlier]));
            match &node.step {
                Step::Work(work) if node.is_enabled => {
                    let reserved = lowering.reserved.remove(handle);
                    let chain = reserved.unwrap_or_else(|| self.chain_after(&clock, lowering));
                    lowering.reserved.extend(dependents.get(handle).map(|&next| (next, chain)));
                    let stamp = self.streams.new_stamp(lowering.chains[chain]);
                    lowering.ends[chain] = stamp.number;
                    self.enqueue(stamp, clock.clone(), node.gpu, work.clone())?;
                    clock.add(stamp);
                }
                Step::Empty | Step::Work(_) => {}
                Step::Graph(child) => clock = self.lower(child, &clock, lowering)?,
                Step::Record(event) => {
                    let event = self.streams.event(*event)?;
                    (event.clock, event.capture) = (Some(clock.clone()), None);
                }
                Step::WaitFor(event) => {
                    clock.join(&self.streams.event(*event)?.clock.clone().unwrap_or_default());
                }
            }
            all.join(&clock);
            ends[index] = clock;
        }
        Ok(all)
    }

    /// A chain whose last task a node follows, or else a new one.
    fn chain_after(&mut self, clock: &Clock, lowering: &mut Lowering) -> usize {
        let Lowering { chains, ends, reserved } = lowering;
        let is_free = |&at: &usize| {
            clock.of(chains[at]) >= ends[at] && reserved.values().all(|&kept| kept != at)
        };
        let chain = (0..ends.len()).find(is_free).unwrap_or_else(|| {
            if chains.len() == ends.len() {
                chains.push(self.streams.new_handle());
            }
            ends.push(0);
            ends.len() - 1
        });
        self.queue.prevent_overlap(chains[chain]);
        chain
    }
}
