//! What a kernel states of its own launch, as a compiler for static shapes leaves it.

use hashbrown::HashMap;
use warpsift_ir::Kernel;

use super::{Lowering, pointer};
use crate::llvm::syntax::{
    self, Attribute, Call, Expression, Instruction, Operation, Typed, attached, find,
};

/// A bound this large is the hardware's, or stands for no bound at all.
const LEAST_OPEN_GRID: u32 = u16::MAX as u32;
const LEAST_OPEN_BYTES: u64 = 0x7fff_fff0;

impl<'a> Lowering<'a, '_> {
    pub(super) fn stated_launch(&self, attributes: &[Attribute]) -> Kernel {
        let required_block = attached(&self.source.attachments, "reqd_work_group_size")
            .and_then(|sizes| self.linker.module.nodes.get(sizes))
            .and_then(|sizes| {
                sizes.items().filter_map(|size| size.number()).collect::<Vec<_>>().try_into().ok()
            });
        let max_threads = find(attributes, "amdgpu-flat-work-group-size")
            .and_then(|range| range.value.split_once(',')?.1.trim().parse().ok());
        let stated_grid = self.stated_grid(attributes).filter(|_| required_block.is_some());
        Kernel { required_block, max_threads, stated_grid, ..Kernel::default() }
    }

    fn instructions(&self) -> impl Iterator<Item = &'a Instruction<'a, Operation<'a>>> + use<'a> {
        self.source.blocks.iter().flat_map(|block| &block.body)
    }

    /// Along an axis whose id is never read there is one workgroup.
    fn stated_grid(&self, attributes: &[Attribute]) -> Option<[u32; 3]> {
        let mut most = find(attributes, "amdgpu-max-num-workgroups")
            .into_iter()
            .flat_map(|sizes| sizes.value.split(','));
        let most: [Option<u32>; 3] = [(); 3].map(|()| most.next()?.trim().parse().ok());
        let mut grid = most.map(|count| count.filter(|&count| count < LEAST_OPEN_GRID));
        let (mut calls_functions, mut has_atomics) = (false, false);
        for instruction in self.instructions() {
            calls_functions |= instruction.kind.called().is_some_and(|it| !it.starts_with("llvm."));
            has_atomics |=
                matches!(instruction.kind, Operation::Update(..) | Operation::CompareExchange(..));
            let axis = instruction.kind.called().and_then(|name| {
                let axis = name.strip_prefix("llvm.amdgcn.workgroup.id.")?;
                ["x", "y", "z"].iter().position(|&each| each == axis)
            });
            if let (Some(axis), Operation::Call(call)) = (axis, &instruction.kind) {
                let end = self.end_of_range(call, instruction);
                let end = end.filter(|end| (1..LEAST_OPEN_GRID).contains(end));
                grid[axis] = Some(end.or(grid[axis])?);
            }
        }
        // A function may read another id, and a workgroup that reads none may draw a ticket.
        let is_open = calls_functions && grid.contains(&None) || has_atomics && grid == [None; 3];
        (!is_open).then(|| grid.map(|count| count.unwrap_or(1)))
    }

    fn end_of_range(&self, call: &Call, instruction: &Instruction<'a, Operation>) -> Option<u32> {
        match find(&call.result_attributes, "range") {
            Some(range) => range.value.rsplit(',').next()?.trim().parse().ok(),
            None => {
                let range = attached(&instruction.attachments, "range")?;
                self.linker.module.nodes.get(range)?.items().nth(1)?.number()
            }
        }
    }

    /// Where the grid is open, a resource's range may cover only the part that one workgroup needs.
    pub(super) fn add_stated_sizes(&mut self) {
        if self.builder.function.kernel.as_ref().is_none_or(|it| it.stated_grid.is_none()) {
            return;
        }
        let sizes = self.stated_sizes();
        let parameters = self.builder.function.kernel.iter_mut().flat_map(|it| &mut it.parameters);
        for (parameter, written) in parameters.zip(&self.source.parameters) {
            parameter.stated_bytes = sizes.get(written.name).copied();
        }
    }

    /// The sizes of the buffers, by parameter: the farthest end of a resource made from each.
    /// There is none if one starts at an offset that varies, or an access goes through no resource.
    fn stated_sizes(&self) -> HashMap<&'a str, u64> {
        let own = |it: &'a syntax::Parameter| (it.name, (it.name, Some(0i64)));
        let mut derived: HashMap<_, _> = self.source.parameters.iter().map(own).collect();
        let mut sizes = HashMap::<_, Option<u64>>::new();
        for instruction in self.instructions() {
            let of = |value: &Typed| match value.value {
                Expression::Local(name) => derived.get(name).copied(),
                _ => None,
            };
            let found = match &instruction.kind {
                Operation::Cast(_, value, _) => of(value),
                Operation::ElementPointer { ty, base, indices } => {
                    let steps = pointer::steps(ty, indices).filter(|it| it.scaled.is_empty());
                    let step: Option<i64> = steps.map(|it| it.constant);
                    of(base)
                        .map(|(name, at)| (name, at.zip(step).and_then(|(a, b)| a.checked_add(b))))
                }
                Operation::Load(_, pointer, _)
                | Operation::Store([_, pointer], _)
                | Operation::Update(_, [pointer, _], _)
                | Operation::CompareExchange([pointer, ..], _) => {
                    if let Some((name, _)) = of(pointer) {
                        sizes.insert(name, None);
                    }
                    None
                }
                operation @ Operation::Call(Call { arguments, .. }) => {
                    let makes_resource =
                        operation.called().is_some_and(|it| it.contains(".make.buffer.rsrc"));
                    if let [(base, _), _, (bytes, _), _] = &arguments[..]
                        && let Some((name, start)) = of(base).filter(|_| makes_resource)
                    {
                        let end = bytes
                            .literal()
                            .and_then(|it| u64::try_from(it.checked_add(start?)?).ok());
                        let size = sizes.entry(name).or_insert(Some(0));
                        *size = size
                            .zip(end.filter(|&it| it < LEAST_OPEN_BYTES))
                            .map(|(a, b)| a.max(b));
                    }
                    None
                }
                _ => None,
            };
            derived.extend(instruction.result.zip(found));
        }
        sizes.into_iter().filter_map(|(name, bytes)| Some((name, bytes?))).collect()
    }
}
