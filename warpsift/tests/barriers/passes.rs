use warpsift::pass_fuzz::{
    Answer, Fault, Policy, Sequence, Step, Summary, Trial, Vocabulary, fuzz,
};
use warpsift::sim::Options;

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
fn programs_keep_to_the_chosen_operations_even_as_they_shrink() {
    let trial = Trial { vocabulary: "own-write,broadcast,copy".parse().unwrap(), races_only: true };
    let pass = |program: &Sequence| {
        let listing = program.to_string();
        let mut words = listing.lines().skip(1).filter_map(|it| it.split_whitespace().next());
        assert!(words.all(|it| ["own-write", "broadcast", "copy"].contains(&it)), "{listing}");
        Ok(program.clone())
    };
    let summary = trial.run(&pass, &Vec::from_iter(0..50), &Options::default()).unwrap();
    assert_eq!(summary.failure.unwrap().program.operations(), 2);
    assert!("loop".parse::<Vocabulary>().is_err() && "read,reed".parse::<Vocabulary>().is_err());
}

#[test]
fn a_cautious_pass_passes_if_only_races_count_and_may_decline() {
    let pass = |program: &Sequence| match program.cluster {
        1 => Ok(Answer::Declined),
        _ => Ok(Policy::ClearNothing.insert_barriers(program).into()),
    };
    let run = |races_only| {
        let trial = Trial { vocabulary: Vocabulary::all(), races_only };
        trial.run(&pass, &Vec::from_iter(0..200), &Options::default()).unwrap()
    };
    let (lenient, strict) = (run(true), run(false));
    assert!(lenient.failure.is_none() && (20..100).contains(&lenient.declined), "{lenient:?}");
    assert!(matches!(strict.failure.unwrap().fault, Fault::NeedlessBarrier { .. }));
}

#[test]
fn code_is_checked_in_each_launch_that_it_states() {
    let run = |launches: &str| {
        let code = format!(
            ".version 8.0\n.target sm_90\n.address_size 64\n{launches}
            .shared .u32 word;
            .entry k() {{ .reg .b32 t; mov.u32 t, %tid.x; st.shared.u32 [word], t;
                ld.volatile.shared.u32 t, [word]; ret; }}"
        );
        let pass = |_: &Sequence| Ok(Answer::Code(code.clone()));
        Trial::default().run(&pass, &[0], &Options::default())
    };
    let alone = "// warpsift: --grid 1 --block 1\n";
    assert!(run(alone).unwrap().failure.is_none());
    let failure =
        run(&format!("{alone}// warpsift: --grid 1 --block 64")).unwrap().failure.unwrap();
    assert!(matches!(failure.fault, Fault::Race(_)) && failure.code.is_some());
    assert!(run("").unwrap_err().message.contains("states no launch"));
}
