use warpsift::pass_fuzz::{Fault, Policy, Sequence, Step, Summary, fuzz, placement_agrees};
use warpsift::sim::Options;

use crate::random_bytes;

fn fuzzed(policy: Policy, first_seed: u64) -> Summary {
    let pass = |program: &Sequence| Ok(policy.insert_barriers(program));
    fuzz(&pass, &Vec::from_iter(first_seed..first_seed + 500), &Options::default()).unwrap()
}

#[test]
fn clearing_everything_leaves_a_race_and_clearing_nothing_adds_a_needless_barrier() {
    for first_seed in (0..10).map(|run| 1000 * run) {
        let racy = fuzzed(Policy::ClearEverything, first_seed).failure.unwrap();
        assert!(matches!(racy.fault, Fault::Race(_)), "{racy:?}");
        let wasteful = fuzzed(Policy::ClearNothing, first_seed).failure.unwrap();
        assert!(matches!(wasteful.fault, Fault::NeedlessBarrier { .. }), "{wasteful:?}");
        assert!(racy.program.operations() <= 3 && wasteful.program.operations() <= 3);
    }
}

#[test]
fn keeping_the_read_passes() {
    let summary = fuzzed(Policy::KeepTheRead, 0);
    assert_eq!(summary.programs, 500, "{:?}", summary.failure);
    assert!(summary.failure.is_none());
}

#[test]
fn a_pass_that_drops_an_operation_is_an_error_and_not_a_success() {
    let pass = |program: &Sequence| Ok(Sequence { steps: Vec::new(), ..program.clone() });
    assert!(
        fuzz(&pass, &[0], &Options::default()).unwrap_err().message.contains("only add barriers")
    );
}

#[test]
fn programs_have_4_to_12_operations_with_loops_and_branches_and_survive_json() {
    let programs = Vec::from_iter((0..200).map(Sequence::from_seed));
    let sizes = || programs.iter().map(Sequence::operations);
    assert_eq!((sizes().min(), sizes().max()), (Some(4), Some(12)));
    let steps = || programs.iter().flat_map(Sequence::all_steps);
    assert!(steps().any(|step| matches!(step, Step::Loop { .. })));
    assert!(steps().any(|step| matches!(step, Step::Branch { .. })));
    let json = serde_json::to_string(&programs).unwrap();
    assert_eq!(serde_json::from_str::<Vec<Sequence>>(&json).unwrap(), programs);
}

#[test]
fn both_passes_and_the_analysis_agree_on_which_placements_race() {
    for seed in 0..500 {
        placement_agrees(&random_bytes(seed)).unwrap_or_else(|problem| panic!("{problem}"));
    }
}
