//! Cures that are made to a job and not to a statement: its launches, its buffers and its promises.

use std::sync::Arc;

use warpsift_ir::*;
use warpsift_sim::JobChange;

use super::edit::Edit;

/// `name` is that of the buffer or the variable.
pub fn edit(change: JobChange, name: &str, job: &Job) -> Option<Edit> {
    let words = match change {
        JobChange::Grid { ctas, .. } => format!(
            "launch no more than the {} that can be resident at once",
            counted(ctas.into(), "CTA")
        ),
        JobChange::DynamicShared { launch, bytes } => {
            format!(
                "give the launch {bytes} bytes of dynamic shared memory, not {}",
                job.launches[launch].dynamic_shared_bytes
            )
        }
        JobChange::Grow { bytes, .. } => {
            format!("give `{name}` {bytes} bytes, unless the index is what is wrong")
        }
        JobChange::Fill { .. } => format!("fill `{name}` before the launch, as with zeros"),
        JobChange::Zero { .. } => {
            format!("start the kernel by filling `{name}`, as with zeros, and passing a barrier")
        }
        JobChange::Follow { .. } | JobChange::DropRestrict { .. } => return None,
    };
    Some(Edit { words, change: Some(change), ..Edit::default() })
}

/// The size that a change asks for, if a larger one may be needed.
pub fn size(change: &mut JobChange) -> Option<&mut usize> {
    match change {
        JobChange::DynamicShared { bytes, .. } | JobChange::Grow { bytes, .. } => Some(bytes),
        _ => None,
    }
}

pub fn apply(change: JobChange, job: &mut Job) {
    match change {
        JobChange::Follow { launch, earlier } => {
            job.launches[launch].after.push(earlier);
            job.launches[launch].dependent = false;
        }
        JobChange::Grid { launch, ctas } => {
            job.launches[launch].grid[0] = ctas;
            job.launches[launch].cooperative = true;
            // They are for the larger grid.
            job.expectations.clear();
        }
        JobChange::DynamicShared { launch, bytes } => {
            job.launches[launch].dynamic_shared_bytes = bytes as u32
        }
        JobChange::Grow { buffer, bytes } => {
            let buffer = &mut job.buffers[buffer];
            buffer.bytes.resize(bytes, 0);
            buffer.unwritten.iter_mut().for_each(|bits| bits.resize(bytes, true));
        }
        JobChange::Fill { buffer } => job.buffers[buffer].unwritten = None,
        JobChange::Zero { launch, variable } => edit_program(job, launch, |program| {
            program.variables[variable.0 as usize].initial = Some(Vec::new())
        }),
        JobChange::DropRestrict { launch, restrict_scope } => {
            edit_program(job, launch, |program| drop_restrict(program, restrict_scope))
        }
    }
}

fn edit_program(job: &mut Job, launch: usize, edit: impl FnOnce(&mut Program)) {
    let old = job.launches[launch].module.clone();
    let mut program = old.program.clone();
    edit(&mut program);
    let new = Arc::new(Module { program, addresses: old.addresses.clone() });
    job.launches
        .iter_mut()
        .filter(|it| Arc::ptr_eq(&it.module, &old))
        .for_each(|it| it.module = new.clone());
}

/// Each inlined copy of a function has a promise of its own, under one name.
fn drop_restrict(program: &mut Program, dropped: RestrictScopeId) {
    let Program { restrict_scopes, functions, .. } = program;
    let stays = |id: &RestrictScopeId| {
        restrict_scopes[id.0 as usize].name != restrict_scopes[dropped.0 as usize].name
    };
    for block in functions.iter_mut().flat_map(|function| &mut function.blocks) {
        let kept = |mut instruction: Instruction| {
            if let Some(scopes) = instruction.aliases.as_mut().map(Arc::make_mut) {
                scopes.within.retain(stays);
                scopes.apart_from.retain(stays);
            }
            match &instruction.op {
                Op::BeginRestrict { restrict_scope, pointer, outputs }
                    if !stays(restrict_scope) =>
                {
                    let copy = |(&from, &to)| Op::Compute {
                        op: Arith::Move,
                        inputs: [from][..].into(),
                        outputs: [to][..].into(),
                    };
                    pointer
                        .iter()
                        .zip(outputs)
                        .map(|words| Instruction { op: copy(words), ..instruction.clone() })
                        .collect()
                }
                Op::EndRestrict(restrict_scope) | Op::DeclareScope(restrict_scope)
                    if !stays(restrict_scope) =>
                {
                    Vec::new()
                }
                _ => vec![instruction],
            }
        };
        block.instructions =
            std::mem::take(&mut block.instructions).into_iter().flat_map(kept).collect();
    }
}
