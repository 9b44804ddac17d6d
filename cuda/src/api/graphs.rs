//! Graphs as wholes: their edges, their instances, and their launches.

use warpsift_device::{Answer, Code, Handle, Host, Step, not_modelled};

use super::{Call, Runtime};

/// Of `cudaGraphExecUpdateResult`.
const TOPOLOGY_CHANGED: u32 = 2;
/// The size of a `cudaGraphEdgeData`, which is zero for a plain edge.
const EDGE_BYTES: u64 = 8;

impl Runtime<'_> {
    pub(super) fn graph_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, e, ..] = call.words;
        let graphs = &mut self.device.graphs;
        match call.stem {
            "GraphCreate" => self.device.host.write_word(a, graphs.create())?,
            "GraphClone" => self.device.host.write_word(a, graphs.duplicate(b)?)?,
            "GraphDestroy" => graphs.destroy(a)?,
            "GraphDestroyNode" => graphs.destroy_node(a)?,
            "GraphInstantiate" | "GraphInstantiateWithFlags" | "GraphInstantiateWithParams" => {
                self.device.host.write_word(a, graphs.instantiate(b)?)?;
                if call.stem.ends_with("Params") {
                    self.host().write_words(c + 16, &[0, 0])?;
                }
            }
            "GraphExecDestroy" => graphs.destroy_instance(a)?,
            "GraphUpload" => _ = graphs.instantiated(a)?,
            "GraphLaunch" => match self.stream(call, b)? {
                stream if self.device.is_capturing(stream)? => {
                    let graph = self.device.graphs.instantiated(a)?.clone();
                    self.device.capture(stream, Step::Graph(graph))?;
                }
                stream => self.device.launch_graph(a, stream)?,
            },
            "GraphExecUpdate" => {
                let is_updated = graphs.update(a, b);
                let out = if call.is_driver() && call.version == 1 { d } else { c };
                self.host()
                    .offer_int(out, if is_updated.is_ok() { 0 } else { TOPOLOGY_CHANGED })?;
                // A program may try this before it instantiates anew.
                is_updated.map_err(|_| Code::GraphUpdateFailure.because(""))?;
            }
            "GraphNodeFindInClone" => {
                let found = graphs.get(c)?.nodes.iter().find(|(_, node)| node.original == Some(b));
                let found = found
                    .ok_or_else(|| Code::InvalidValue.because("the graph has no clone of it"))?;
                self.device.host.write_word(a, *found.0)?;
            }
            "GraphAddDependencies" | "GraphRemoveDependencies" => {
                let (data, count) = if call.has_edge_data(2) { (d, e) } else { (0, d) };
                self.check_edges(data, count)?;
                let (from, to) =
                    (self.host().read_words(b, count)?, self.host().read_words(c, count)?);
                from.into_iter()
                    .zip(to)
                    .try_for_each(|edge| self.set_edge(a, edge, call.stem.contains("Add")))?;
            }
            "GraphGetNodes" | "GraphGetRootNodes" => {
                let nodes = graphs
                    .get(a)?
                    .nodes
                    .iter()
                    .filter(|it| call.stem == "GraphGetNodes" || it.1.after.is_empty());
                let nodes = Vec::from_iter(nodes.map(|(&handle, _)| handle));
                self.write_lists(&[(b, nodes)], 0, c)?;
            }
            "GraphGetEdges" => {
                let (from, to) = graphs.get(a)?.edges().unzip();
                let (data, count) = if call.has_edge_data(2) { (d, e) } else { (0, d) };
                self.write_lists(&[(b, from), (c, to)], data, count)?;
            }
            "GraphNodeGetDependencies" | "GraphNodeGetDependentNodes" => {
                let ends =
                    |(from, to)| if call.stem.ends_with("Nodes") { (from, to) } else { (to, from) };
                let others = graphs
                    .owner(a)?
                    .edges()
                    .map(ends)
                    .filter(|it| it.0 == a)
                    .map(|it| it.1)
                    .collect();
                let (data, count) = if call.has_edge_data(2) { (c, d) } else { (0, c) };
                self.write_lists(&[(b, others)], data, count)?;
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    pub(super) fn check_edges(&self, data: u64, count: u64) -> Answer {
        let is_plain = data == 0 || self.host().read_words(data, count)?.iter().all(|&it| it == 0);
        if is_plain {
            Ok(())
        } else {
            Err(not_modelled("an edge of a graph with `cudaGraphEdgeData`"))
        }
    }

    fn set_edge(&mut self, graph: Handle, (from, to): (Handle, Handle), adds: bool) -> Answer {
        let graph = self.device.graphs.get(graph)?;
        graph.node(from)?;
        let after = &mut graph.node(to)?.after;
        let rule = "the edge is there already, is not there, or joins a node to itself";
        Code::InvalidValue.unless(from != to && after.contains(&from) != adds, rule)?;
        after.retain(|&node| node != from);
        after.extend(adds.then_some(from));
        Ok(())
    }

    /// Fills lists of equal length as far as `count` says that they have room, or else only counts.
    fn write_lists(&self, lists: &[(u64, Vec<Handle>)], edge_data: u64, count: u64) -> Answer {
        let (host, (first, items)) = (self.host(), &lists[0]);
        if *first == 0 {
            return host.write_word(count, items.len() as u64);
        }
        let filled = items.len().min(host.words::<1>(count)?[0] as usize);
        lists.iter().try_for_each(|(out, items)| host.write_words(*out, &items[..filled]))?;
        if edge_data != 0 {
            host.write(edge_data, &vec![0; filled * EDGE_BYTES as usize])?;
        }
        host.write_word(count, filled as u64)
    }
}
