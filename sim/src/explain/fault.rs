//! Puts the findings that are not about a pair of accesses into words.

use warpsift_ir::{NoteClass, Op, Space, counted};

use super::elements::value;
use super::hang::{self, MOST_WAITERS};
use crate::incident::{Actor, ByteRange, Fault, FaultKey, MemoryId, Problem, Site, Use};
use crate::names::{Names, lanes};
use crate::{Change, Finding, JobChange, Witness};

/// What is said of a fault: its message, what its actors do there, and what the program lacks.
struct Words {
    message: String,
    actions: [String; 2],
    missing: Option<String>,
}

fn words(message: impl Into<String>, actions: [&str; 2], missing: &str) -> Words {
    Words {
        message: message.into(),
        actions: actions.map(str::to_owned),
        missing: (!missing.is_empty()).then(|| missing.to_owned()),
    }
}

/// Where its finding points.
pub fn sites(fault: &Fault) -> Vec<Site> {
    match &fault.problem {
        Problem::Hang(hang) => {
            hang.waiters.iter().take(MOST_WAITERS).map(|waiter| waiter.actor.site).collect()
        }
        _ => fault.actors.iter().flatten().map(|actor| actor.site).collect(),
    }
}

pub fn finding(names: Names, key: &FaultKey, fault: &Fault) -> Finding {
    let mut finding = Finding { kind: key.kind, ..Finding::default() };
    if let Problem::Hang(hang) = &fault.problem {
        hang::describe(names, hang, key.class, &mut finding);
        return finding;
    }
    let Words { message, actions, missing } = describe(names, key, fault, &mut finding);
    let actors = fault
        .actors
        .iter()
        .zip(actions)
        .filter_map(|(actor, action)| Some((actor.as_ref()?, action)));
    finding.accesses = actors
        .map(|(&actor, action)| {
            names.participant(actor, format!("{} {action}", names.thread(actor)))
        })
        .collect();
    Finding { message, missing, ..finding }
}

fn describe(names: Names, key: &FaultKey, fault: &Fault, finding: &mut Finding) -> Words {
    let actor = fault.actors[0];
    let verb = match actor.and_then(|actor| names.op(actor.site)) {
        Some(Op::Load { .. } | Op::LoadMatrices { .. } | Op::Matrix(_)) => "reads",
        Some(Op::Store { .. } | Op::StoreMatrices { .. }) => "writes",
        _ => "accesses",
    };
    let here = &format!("{verb} here");
    match fault.problem {
        Problem::OutOfBounds { address, size, space, within } => {
            finding.space = Some(space);
            words(
                out_of_bounds(names, actor, (address, size, space), within, finding),
                [here, ""],
                "",
            )
        }
        Problem::Overrun { variable, bytes, offset, size } => {
            let site = actor.expect("an access has a thread").site;
            let variable = names.program(site).variable(variable);
            finding.space = Some(variable.space);
            if variable.bytes.is_none() {
                let change = |bytes| {
                    (JobChange::DynamicShared { launch: site.launch, bytes }, String::new())
                };
                finding.clues.change = needed_room(bytes, offset, size).map(change);
            }
            let name = format!("`{}`", variable.name);
            words(outside(&name, bytes, offset, size), [here, ""], "")
        }
        Problem::Misaligned { address, align, space } => {
            finding.space = Some(space);
            let message = format!(
                "an access that needs an address aligned to {align} bytes is {} past one",
                counted(address % align as u64, "byte")
            );
            words(message, [here, ""], "")
        }
        Problem::Uninitialised { used_as, read } => {
            finding.space = read.flatten().map(|byte_range| byte_range.memory_id.space());
            uninitialised(names, actor, used_as, read, finding)
        }
        Problem::UnacquiredMap(byte_range) => {
            finding.space = Some(Space::Global);
            let name =
                actor.map(|actor| names.element(actor.site, byte_range).name).unwrap_or_default();
            words(
                format!(
                    "the tensor map at `{name}` is used before its CTA acquires it, and can be stale"
                ),
                ["uses the map here", ""],
                "a tensor-map acquire in each CTA that uses it: a launch acquires a map only if it is \
                 a kernel's parameter",
            )
        }
        Problem::OfTensorMemory(ref text) => {
            finding.space = Some(Space::Tensor);
            let action = match actor.and_then(|it| names.op(it.site)?.tensor()) {
                Some(warpsift_ir::TensorOp::Allocate { .. }) => "allocates here",
                Some(warpsift_ir::TensorOp::Free { .. }) => "frees here",
                _ => here,
            };
            words(text.clone(), [action, ""], "")
        }
        Problem::PartlyUninitialised => {
            words("a partly uninitialised element is written to global memory", [here, ""], "")
        }
        Problem::Assertion(ref text) => words(
            if text.is_empty() {
                "an assertion fails".to_owned()
            } else {
                format!("assertion failed: {text}")
            },
            ["fails here", ""],
            "",
        ),
        Problem::SplitWarp { skipping } => {
            let message = match skipping {
                Some(mask) => {
                    format!(
                        "part of a warp reaches a barrier that is skipped by its {}",
                        lanes(mask)
                    )
                }
                None => "the lanes of one warp wait at different barriers".to_owned(),
            };
            words(
                message,
                ["waits here", "waits here"],
                "a barrier that all lanes of the warp come to, outside the branch or loop in which they part",
            )
        }
        Problem::DifferentBarriers => {
            finding.details.push(
                "hardware pairs them by count, so this often seems to work, but all \
                 threads must reach the same one"
                    .into(),
            );
            words(
                "warps of one CTA meet at different barriers",
                ["waits here", "waits here"],
                "one barrier that every thread comes to, outside the branch or loop in which they part",
            )
        }
        Problem::Misuse(ref text) => words(text, ["is here", "was here"], ""),
        Problem::DeadCta { target, before_start } => {
            finding.space = Some(Space::Shared);
            dead_cta(names, actor, target, before_start)
        }
        Problem::WrongOutput { buffer, index, got, wanted, count, unwritten } => {
            finding.space = Some(Space::Global);
            let ty = names.buffers[buffer].element;
            let [got, intended] = [got, wanted].map(|bits| value(Some(ty), ty.bytes(), bits));
            let (element, _) = names.in_buffer(0, buffer, index * ty.bytes(), ty.bytes());
            let change = Change { got, intended, element };
            let message = if unwritten {
                format!(
                    "`{}` is expected to hold {}, and is never written",
                    change.element, change.intended
                )
            } else {
                format!(
                    "`{}` ends as {}, where {} is expected",
                    change.element, change.got, change.intended
                )
            };
            finding.witness = Some(Witness {
                summary: format!(
                    "{} of `{}` differ",
                    counted(count as u64, "element"),
                    names.buffers[buffer].name
                ),
                output: Some(change),
                ..Witness::default()
            });
            words(message, ["", ""], "")
        }
        Problem::NoteClass | Problem::Hang(_) => {
            let actions = key.class.map_or(["", ""], |class| crate::NoteMeaning::of(class).actions);
            words(key.class.map_or("", NoteClass::summary), actions, "")
        }
    }
}

fn out_of_bounds(
    names: Names,
    actor: Option<Actor>,
    (address, size, space): (u64, usize, Space),
    within: Option<(MemoryId, usize, i64)>,
    finding: &mut Finding,
) -> String {
    let access = format!("an access of {}", counted(size as u64, "byte"));
    let Some((memory_id, bytes, offset)) = within else {
        return match space {
            Space::Local => format!(
                "{access} at offset {} lies outside the thread's local memory",
                address as i32
            ),
            Space::Param => format!(
                "{access} at offset {} writes the kernel's arguments or lies outside them",
                address as i32
            ),
            _ => format!("{access} at address {address:#x} lies in no buffer"),
        };
    };
    let launch = actor.map_or(0, |actor| actor.site.launch);
    let end = needed_room(bytes, offset, size);
    let name = match memory_id {
        MemoryId::Tensor(_) => "the CTA's tensor memory".to_owned(),
        MemoryId::Shared(_) => {
            let dynamic = names.plans[launch].launch.dynamic_shared_bytes as usize;
            let needed = end.filter(|_| dynamic > 0).map(|end| dynamic + end - bytes);
            finding.clues.change =
                needed.map(|bytes| (JobChange::DynamicShared { launch, bytes }, String::new()));
            "the CTA's shared memory".to_owned()
        }
        MemoryId::Buffer(index) => {
            let (buffer, within) =
                (index as usize, usize::try_from(offset.max(0)).unwrap_or(usize::MAX));
            let (name, start) = names.buffer_name(launch, buffer, within);
            finding.details.extend(names.provenance(launch, buffer, within));
            if names.buffers[buffer].freed && (0..bytes as i64).contains(&offset) {
                return format!("`{name}` is accessed after it has been freed");
            }
            let byte_range = ByteRange { memory_id, offset: start, size };
            let element = actor.map_or(1, |actor| {
                let element = names.element(actor.site, byte_range);
                element.ty.map_or(element.byte_range.size, |ty| ty.bytes())
            });
            finding.details.push(format!(
                "that is index {}, and `{name}` has {}",
                (offset - start as i64).div_euclid(element as i64),
                counted(((bytes - start) / element) as u64, "element")
            ));
            finding.clues.change =
                end.map(|bytes| (JobChange::Grow { buffer, bytes }, name.to_owned()));
            format!("`{name}`")
        }
    };
    if (0..=bytes as i64 - size as i64).contains(&offset) {
        return format!("{access} goes to the shared memory of a CTA that is not in the cluster");
    }
    outside(&name, bytes, offset, size)
}

/// An access that is further out has a wrong index, which no more room would mend.
fn needed_room(bytes: usize, offset: i64, size: usize) -> Option<usize> {
    let end = usize::try_from(offset).ok()?.checked_add(size)?;
    (end > bytes && end <= 2 * bytes).then_some(end)
}

fn outside(name: &str, bytes: usize, offset: i64, size: usize) -> String {
    let access = format!("an access of {}", counted(size as u64, "byte"));
    match offset {
        ..0 => format!(
            "{access} begins {} before the start of {name}",
            counted(offset.unsigned_abs(), "byte")
        ),
        _ => format!(
            "{access} at offset {offset} runs past the end of {name}, which has {}",
            counted(bytes as u64, "byte")
        ),
    }
}

fn uninitialised(
    names: Names,
    actor: Option<Actor>,
    used_as: Use,
    read: Option<Option<ByteRange>>,
    finding: &mut Finding,
) -> Words {
    let usage = match used_as {
        Use::Address => "uses it in an address here",
        Use::Branch => "branches on it here",
        Use::Assertion => "asserts on it here",
        Use::GlobalStore => "stores it to global memory here",
        Use::Synchronisation => "uses it as a count or a mask here",
    };
    match actor.zip(read) {
        Some((actor, Some(byte_range))) => {
            let (name, launch) =
                (names.element(actor.site, byte_range).quoted(), actor.site.launch);
            finding.clues.change = match byte_range.memory_id {
                MemoryId::Buffer(buffer) => {
                    let buffer = buffer as usize;
                    finding.details.extend(names.provenance(launch, buffer, byte_range.offset));
                    let (name, _) = names.buffer_name(launch, buffer, byte_range.offset);
                    Some((JobChange::Fill { buffer }, name.to_owned()))
                }
                MemoryId::Tensor(_) => {
                    let detail = "new columns hold whatever was left there, and so does a product that adds to them or has an uninitialised factor";
                    finding.details.push(detail.into());
                    None
                }
                MemoryId::Shared(_) => {
                    finding
                        .details
                        .push("shared memory starts with whatever was left there".into());
                    let own = names
                        .shared_variable(launch, byte_range.offset)
                        .filter(|it| it.1.declared.scratch.is_none());
                    own.map(|(variable, it, _)| {
                        (JobChange::Zero { launch, variable }, it.name.clone())
                    })
                }
            };
            words(
                format!("{name} is read before anything has written it, and the value is used"),
                ["reads it here", usage],
                "a write that comes before the read",
            )
        }
        Some((actor, None)) if matches!(names.op(actor.site), Some(Op::Collective(_))) => words(
            "a value is taken from a lane that is not there, and is used",
            ["takes it here", usage],
            "that lane, among those that take part",
        ),
        Some(_) => words(
            "a local variable is read before anything has written it, and the value is used",
            ["reads it here", usage],
            "a value on every path",
        ),
        None => words("a value that was never set is used", [usage, ""], "a value on every path"),
    }
}

fn dead_cta(names: Names, actor: Option<Actor>, target: u32, before_start: bool) -> Words {
    let Some(actor) = actor else { return words("", ["", ""], "") };
    let cta = names.cta(actor.site.launch, target);
    if before_start {
        words(
            format!("the shared memory of {cta} can be accessed before that CTA has started"),
            ["accesses it here", ""],
            "order from the start of that CTA to the access",
        )
    } else if actor.epoch.agent.is_warp() {
        words(
            format!("the shared memory of {cta} can be accessed after that CTA has exited"),
            ["accesses it here", "exits here"],
            "order from the access to the exit of that CTA",
        )
    } else {
        let what = names.op(actor.site).map_or("copy", warpsift_ir::Op::asynchronous_name);
        words(
            format!("{cta} can exit while a {what} still uses its shared memory"),
            [&format!("starts the {what} here"), "exits here"],
            &format!("a wait for the {what} before that CTA exits"),
        )
    }
}
