//! Barriers in any place, judged by the simulator and by the example pass.

use arbitrary::Unstructured;
use warpsift::pass_fuzz::{Policy, Reach, Sequence, Step, Vocabulary};
use warpsift::sim::{Doubt, Options, first_doubt};

/// To a program that has all the barriers it needs, the pass does nothing but drop spare ones.
fn lacks_barrier(program: &Sequence) -> bool {
    let [given, placed] =
        [program, &Policy::KeepTheRead.insert_barriers(program)].map(Sequence::to_string);
    let mut given = given.lines();
    !placed.lines().all(|line| given.any(|it| it == line))
}

/// Makes a program with barriers anywhere from a fuzzer's bytes. The fast pass, the precise pass and
/// the analysis of [`Policy::KeepTheRead`] must agree on whether it races.
pub fn placement_agrees(bytes: &[u8]) -> Result<(), String> {
    let bytes = &mut Unstructured::new(bytes);
    let program = Vocabulary::all().grow(bytes).map_err(|error| error.to_string())?;
    // Random placements nearly always race, so these start from a right one.
    let program = Policy::KeepTheRead.insert_barriers(&program).rebuilt(|_, step| {
        let barrier = |scope| Step::Barrier { scope };
        match (bytes.int_in_range(0..=15), step) {
            (Ok(1 | 2), Step::Barrier { .. }) => Vec::new(),
            (Ok(3), Step::Barrier { .. }) => vec![barrier(Reach::Cta)],
            (Ok(4), step) => vec![step, barrier(Reach::Cta)],
            (Ok(5), step) => vec![step, barrier(Reach::Cluster)],
            (_, step) => vec![step],
        }
    });
    verdicts_agree(&program)
}

fn verdicts_agree(program: &Sequence) -> Result<(), String> {
    let precise = Options { sieve: false, witnesses: false, ..Options::default() };
    let verdicts = (program.job().and_then(|mut job| first_doubt(&mut job, &Options::default())))
        .and_then(|doubt| Ok((doubt, program.race(&precise)?)));
    let (doubt, race) = verdicts.map_err(|error| format!("{error}\n{program}"))?;
    let lacks_barrier = lacks_barrier(program);
    // The fast pass may doubt what only an mbarrier orders.
    let signals = |step: &&Step| matches!(step, Step::Mbarrier { .. } | Step::BulkCopy { .. });
    let fast_pass_errs = match lacks_barrier {
        true => doubt.is_none(),
        false => doubt == Some(Doubt::Race) && !program.all_steps().iter().any(signals),
    };
    if !fast_pass_errs && race.is_some() == lacks_barrier {
        return Ok(());
    }
    let race = race.map(|finding| finding.message);
    Err(format!(
        "analysis: {lacks_barrier}, fast pass: {doubt:?}, precise pass: {race:?}\n{program}"
    ))
}

#[cfg(test)]
mod tests {
    use warpsift::pass_fuzz::Operation::{Broadcast, OwnWrite, Read};

    use super::*;

    #[test]
    fn a_constant_may_be_stored_again_over_what_two_ctas_have_read() {
        let step = |op, start| Step::Scratch { op, bytes: start..start + 256 };
        let body = vec![Step::Barrier { scope: Reach::Cta }, step(OwnWrite, 0)];
        let again = Step::Loop { body, optional: false };
        let steps = vec![step(Broadcast, 0), step(Broadcast, 256), step(Read, 0), again];
        assert_eq!(verdicts_agree(&Sequence { cluster: 2, steps }), Ok(()));
    }
}
