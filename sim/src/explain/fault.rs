//! Puts the findings that are not about a pair of accesses into words.

use warpsift_ir::{Idiom, Op, Scope, Space, counted};

use super::names::{Names, lanes};
use crate::detect::{
    Actor, Awaited, Fault, FaultKey, Hang, Home, Problem, Site, Spot, Use, Waiter,
};
use crate::{Change, Finding, Witness};

const MOST_WAITERS: usize = 6;

/// What is said of a fault: its message, what its actors do there, and a fix.
struct Words {
    message: String,
    actions: [String; 2],
    help: Option<String>,
}

fn words(message: impl Into<String>, actions: [&str; 2], help: &str) -> Words {
    Words {
        message: message.into(),
        actions: actions.map(str::to_owned),
        help: (!help.is_empty()).then(|| help.to_owned()),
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
    let mut finding = Finding {
        kind: key.kind,
        hazard: None,
        space: None,
        message: String::new(),
        accesses: Vec::new(),
        related: Vec::new(),
        details: Vec::new(),
        help: None,
        idiom: None,
        witness: None,
        replay: String::new(),
    };
    if let Problem::Hang(hang) = &fault.problem {
        describe_hang(names, hang, key.idiom, &mut finding);
        return finding;
    }
    let Words { message, actions, help } = describe(names, key, fault, &mut finding);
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
    Finding { message, help, ..finding }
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
            words(out_of_bounds(names, (address, size, space), within, finding), [here, ""], "")
        }
        Problem::Misaligned { address, align, space } => {
            finding.space = Some(space);
            let message = format!(
                "an access that needs an address aligned to {align} bytes is {} past one",
                counted(address % align as u64, "byte")
            );
            words(message, [here, ""], "align the address, or access fewer bytes at a time")
        }
        Problem::Uninitialised { used_as, read } => {
            finding.space = read.flatten().map(|spot| spot.home.space());
            uninitialised(names, actor, used_as, read)
        }
        Problem::UnacquiredMap(spot) => {
            finding.space = Some(Space::Global);
            let name = actor.map(|actor| names.element(actor.site, spot).name).unwrap_or_default();
            words(
                format!(
                    "the tensor map at `{name}` is used before its CTA acquires it, and can be stale"
                ),
                ["uses the map here", ""],
                "acquire the map with a tensor-map proxy fence in each CTA that uses it, or pass it \
                 as a kernel parameter: a launch does not acquire a map in global memory",
            )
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
                "move the barrier out of the branch or loop in which the lanes disagree",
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
                "restructure the branch or loop around one barrier that every thread reaches",
            )
        }
        Problem::Misuse(ref text) => words(text, ["is here", "was here"], ""),
        Problem::DeadCta { target, before_start } => {
            finding.space = Some(Space::Shared);
            dead_cta(names, actor, target, before_start)
        }
        Problem::WrongOutput { buffer, index, got, wanted, count, unwritten } => {
            finding.space = Some(Space::Global);
            let element =
                names.buffer_element(buffer, index * names.buffers[buffer].element.bytes());
            let change = Change {
                got: element.value(got),
                intended: element.value(wanted),
                element: element.name,
            };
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
                value: None,
                output: Some(change),
            });
            words(message, ["", ""], "")
        }
        Problem::Idiom | Problem::Hang(_) => {
            let actions = match key.idiom {
                Some(Idiom::EarlyExit) => ["waits here", "has exited here"],
                Some(Idiom::BarrierReuse) => {
                    ["reuses the bytes here", "initialised the barrier here"]
                }
                Some(Idiom::MatrixRegisters) => {
                    ["starts the product here", "touches its registers here"]
                }
                Some(Idiom::CopyAtExit) => ["starts the copy here", ""],
                _ => ["arrives here", ""],
            };
            words(key.idiom.map_or("", Idiom::summary), actions, "")
        }
    }
}

fn out_of_bounds(
    names: Names,
    (address, size, space): (u64, usize, Space),
    within: Option<(Home, usize, i64)>,
    finding: &mut Finding,
) -> String {
    let access = format!("an access of {}", counted(size as u64, "byte"));
    let Some((home, bytes, offset)) = within else {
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
    let name = match home {
        Home::Shared(_) => "the CTA's shared memory".to_owned(),
        Home::Buffer(index) => {
            let buffer = &names.buffers[index as usize];
            if buffer.freed && (0..bytes as i64).contains(&offset) {
                return format!("`{}` is accessed after it has been freed", buffer.name);
            }
            let element = buffer.element.bytes();
            finding.details.push(format!(
                "that is index {}, and `{}` has {}",
                offset.div_euclid(element as i64),
                buffer.name,
                counted((bytes / element) as u64, "element")
            ));
            format!("`{}`", buffer.name)
        }
    };
    match offset {
        ..0 => format!(
            "{access} begins {} before the start of {name}",
            counted(offset.unsigned_abs(), "byte")
        ),
        _ if offset as usize + size <= bytes => {
            format!("{access} goes to the shared memory of a CTA that is not in the cluster")
        }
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
    read: Option<Option<Spot>>,
) -> Words {
    let usage = match used_as {
        Use::Address => "uses it in an address here",
        Use::Branch => "branches on it here",
        Use::Assertion => "asserts on it here",
        Use::GlobalStore => "stores it to global memory here",
        Use::Synchronisation => "uses it as a count or a mask here",
    };
    match actor.zip(read) {
        Some((actor, Some(spot))) => {
            let name = names.element(actor.site, spot).name;
            let help = if spot.home.space() == Space::Shared {
                "write it first: shared memory starts with whatever was left there"
            } else {
                "write it first, or give the buffer its contents"
            };
            words(
                format!("`{name}` is read before anything has written it, and the value is used"),
                ["reads it here", usage],
                help,
            )
        }
        Some((actor, None)) if matches!(names.op(actor.site), Some(Op::Collective(_))) => words(
            "a value is taken from a lane that is not there, and is used",
            ["takes it here", usage],
            "name only lanes that take part, or discard the result",
        ),
        Some(_) => words(
            "a local variable is read before anything has written it, and the value is used",
            ["reads it here", usage],
            "give it a value on every path",
        ),
        None => words(
            "a value that was never set is used",
            [usage, ""],
            "give it a value on every path",
        ),
    }
}

fn dead_cta(names: Names, actor: Option<Actor>, target: u32, before_start: bool) -> Words {
    let Some(actor) = actor else { return words("", ["", ""], "") };
    let (cta, barrier) =
        (names.cta(actor.site.launch, target), names.dialect(actor.site).barrier(Scope::Cluster));
    if before_start {
        words(
            format!("the shared memory of {cta} can be accessed before that CTA has started"),
            ["accesses it here", ""],
            &format!("put {barrier} before the first access to another CTA"),
        )
    } else if actor.stamp.agent.is_warp() {
        words(
            format!("the shared memory of {cta} can be accessed after that CTA has exited"),
            ["accesses it here", "exits here"],
            &format!("put {barrier} before every exit"),
        )
    } else {
        words(
            format!("{cta} can exit while a copy still uses its shared memory"),
            ["starts the copy here", "exits here"],
            "wait for the copy before the CTA exits",
        )
    }
}

fn describe_hang(names: Names, hang: &Hang, idiom: Option<Idiom>, finding: &mut Finding) {
    for waiter in hang.waiters.iter().take(MOST_WAITERS) {
        let others = if waiter.threads > 1 {
            format!(" (and {} more)", waiter.threads - 1)
        } else {
            String::new()
        };
        let label =
            format!("{}{others} {}", names.thread(waiter.actor), awaited(names, waiter, finding));
        finding.accesses.push(names.participant(waiter.actor, label));
    }
    let needs_room = hang.never_started > 0
        && hang.waiters.iter().any(|waiter| matches!(waiter.awaited, Awaited::Change { .. }));
    finding.message = match idiom {
        Some(idiom) => idiom.summary().to_owned(),
        None if needs_room && hang.resident > 1 => {
            "resident CTAs wait for ever, and leave no room for the others to start".to_owned()
        }
        None => "threads wait for ever".to_owned(),
    };
    if hang.never_started > 0 {
        let state = if idiom.is_some() { "not started yet" } else { "never able to start" };
        finding.details.push(format!(
            "{} resident, {} finished, {} {state}",
            counted(hang.resident as u64, "CTA"),
            hang.finished,
            hang.never_started
        ));
    } else if hang.finished > 0 {
        finding.details.push(format!(
            "{} finished, and will write nothing more",
            counted(hang.finished as u64, "CTA")
        ));
    }
    if let Some(exit) = hang.last_exit.filter(|_| hang.exited > 0 && idiom.is_none()) {
        finding.related.push(names.label(
            exit.site,
            format!(
                "{} exited here, one of {} that have",
                names.thread(exit),
                counted(hang.exited as u64, "thread")
            ),
        ));
    }
    finding.help = match idiom {
        Some(Idiom::LaunchOrder) => {
            Some("take each CTA's place in the order from an atomic ticket".into())
        }
        _ if needs_room || idiom.is_some() => {
            Some("launch cooperatively, with no more CTAs than can be resident at once".into())
        }
        _ => hang.waiters.iter().find_map(|waiter| match waiter.awaited {
            Awaited::Phase { is_late: true, .. } => Some(
                "hold the arrivals of each phase back until every waiter has passed the one before"
                    .into(),
            ),
            Awaited::Phase { pending: ..=0, .. } => {
                Some("have each phase expect exactly the bytes that its copies bring".into())
            }
            _ => None,
        }),
    };
}

fn awaited(names: Names, waiter: &Waiter, finding: &mut Finding) -> String {
    match waiter.awaited {
        Awaited::Change { spot, value, left_by } => {
            let element = names.element(waiter.actor.site, spot);
            finding.space = finding.space.or(Some(spot.home.space()));
            finding.related.extend(left_by.map(|writer| {
                names.label(
                    writer.site,
                    format!("{} last changed `{}` here", names.thread(writer), element.name),
                )
            }));
            format!("spins here until `{}` changes from {}", element.name, element.value(value))
        }
        Awaited::Phase { spot, phase, pending, bytes, is_late } => {
            let lacks = match (pending, bytes) {
                (_, 0) => format!("still lacks {}", counted(pending as u64, "arrival")),
                (..=0, 1..) => format!("still lacks {}", counted(bytes as u64, "byte")),
                (..=0, _) => {
                    format!("got {} more than it expects", counted(-bytes as u64, "byte"))
                }
                (_, 1..) => format!(
                    "still lacks {} and {}",
                    counted(pending as u64, "arrival"),
                    counted(bytes as u64, "byte")
                ),
                _ => format!(
                    "still lacks {}, and got {} more than it expects",
                    counted(pending as u64, "arrival"),
                    counted(bytes.unsigned_abs(), "byte")
                ),
            };
            if is_late {
                finding.details.push(format!(
                    "phase {} has the same parity and is over: a waiter that is a whole \
                     phase late misses its own",
                    phase - 2
                ));
            }
            let name = names.element(waiter.actor.site, spot).name;
            format!(
                "waits here for phase {phase} of `{name}` (parity {}), which {lacks}",
                phase % 2
            )
        }
        Awaited::Nothing => "loops here for ever, reading nothing that could end it".into(),
        Awaited::OwnWarp => {
            "cannot run, since other lanes of its warp spin and they share one program counter"
                .into()
        }
        Awaited::Lanes { missing } => format!("waits here for {} of its warp", lanes(missing)),
        Awaited::Warps { number, arrived, expected } => {
            let barrier = number
                .map_or("the cluster's barrier".to_owned(), |number| format!("barrier {number}"));
            format!(
                "waits here at {barrier}, which {arrived} of {} have reached",
                counted(expected as u64, "warp")
            )
        }
        Awaited::Warpgroup => {
            "waits here for the other warps of its warpgroup to commit their products".into()
        }
        Awaited::EarlierLaunch => "waits here for the earlier launch to end".into(),
    }
}
