//! Shows the calls that led to each access, folded to those that tell the accesses apart.

use warpsift_ir::{counted, file_name};

use crate::{Finding, Label, Location, Participant};

/// Of one chain in a note.
const MOST_FRAMES: usize = 4;

fn is_same_line(a: &Location, b: &Location) -> bool {
    (a.line, &a.file) == (b.line, &b.file)
}

/// Outermost first, with each line once.
fn chain(access: &Participant) -> Vec<&Location> {
    let mut chain = Vec::from_iter(access.stack.iter().rev());
    chain.dedup_by(|a, b| is_same_line(a, b));
    chain
}

/// Such as "a.h:3 -> (2 calls) -> b.h:9".
fn in_words(chain: &[&Location]) -> String {
    let mut frames =
        Vec::from_iter(chain.iter().map(|it| format!("{}:{}", file_name(&it.file), it.line)));
    if frames.len() > MOST_FRAMES + 1 {
        let folded = MOST_FRAMES / 2..frames.len() - MOST_FRAMES / 2;
        frames.splice(folded.clone(), [format!("({})", counted(folded.len() as u64, "call"))]);
    }
    frames.join(" -> ")
}

pub fn show(finding: &mut Finding) {
    let Finding { accesses, related, details, hazard, .. } = finding;
    let chains = Vec::from_iter(accesses.iter().map(chain));
    let shared = |own: usize, other: usize| {
        chains[own].iter().zip(&chains[other]).take_while(|(a, b)| is_same_line(a, b)).count()
    };
    let common = (1..chains.len()).map(|other| shared(0, other)).min().unwrap_or(0);
    let are_on_one_line = chains.len() > 1 && chains.iter().all(|chain| chain.len() == common);
    let mut notes = Vec::new();
    for (index, (access, chain)) in
        accesses.iter().zip(&chains).enumerate().filter(|_| !are_on_one_line)
    {
        let name = if chains.len() == 1 { "it".to_owned() } else { format!("({})", index + 1) };
        let shown = chain.iter().rposition(|it| is_same_line(it, &access.location)).unwrap_or(0);
        let Some(&parting) = chain.get(common) else { continue };
        let label = match common.cmp(&shown) {
            std::cmp::Ordering::Equal => continue,
            std::cmp::Ordering::Less => format!("{name} is inside this call"),
            std::cmp::Ordering::Greater if common + 1 == chain.len() => {
                format!("{name} is here, in the library")
            }
            std::cmp::Ordering::Greater => format!("{name} is inside this call, in the library"),
        };
        related.push(Label { location: parting.clone(), label });
        let rest = &chain[common..if common < shown { shown + 1 } else { chain.len() }];
        if rest.len() > 1 + usize::from(common < shown) {
            notes.push(format!("{name} is reached by {}", in_words(rest)));
        }
    }
    // The user's own line is shown already where the accesses part inside a library.
    let callers = chains.first().map_or(&[][..], |chain| &chain[..common]);
    let is_shown =
        |caller: &&Location| accesses.iter().all(|it| is_same_line(caller, &it.location));
    let unshown = match callers.iter().position(is_shown) {
        Some(at) if are_on_one_line => &callers[..at],
        Some(0) => &[],
        _ => callers,
    };
    if !unshown.is_empty() {
        let all = if chains.len() == 2 { "both" } else { "all" };
        notes.push(format!("{all} are inside the call at {}", in_words(unshown)));
    }
    if are_on_one_line && hazard.is_some() {
        let hidden = accesses.iter().zip(1..).filter(|(access, _)| access.location.span.is_none());
        notes.extend(hidden.filter_map(|(access, number)| {
            let Label { location, label } = access.instruction.as_ref()?;
            Some(format!(
                "({number}) is `{label}`, at {}:{}",
                file_name(&location.file),
                location.line
            ))
        }));
    }
    details.splice(0..0, notes);
}
