use std::collections::BTreeSet;

use warpsift::mutate::Mutator;
use warpsift::placement::Baseline;
use warpsift::sim::Options;

use crate::scenario;

const PIPELINE: &str = "global x: i32[2][64] = iota
kernel pipeline block 64 {
    shared tile: i32[2][64]
    shared done: mbarrier
    if tid == 0 { mbarrier_init(done, 64) }
    for k in [0, 1] { copy_async(tile[k][tid], x[k][tid]); commit_group() }
    wait_group(1)
    barrier cta
    barrier cta
    assert tile[0][tid ^ 32] == tid ^ 32
    arrive(done)
    wait(done, 0)
    tile[0][tid] = 0
    wait_all()
}";

#[test]
fn every_kind_of_mutation_is_made_and_breaks_what_it_should() {
    let (case, options) = (scenario(PIPELINE), Options::default());
    let baseline = Baseline::new(&case, &options).unwrap();
    let mutator = Mutator::new(&baseline).unwrap();
    let mut results = BTreeSet::new();
    for mutant in mutator.mutants(0, 40) {
        if let [only] = &mutator.describe(&mutant)[..] {
            results.insert((only.kind, only.line, mutator.run(&mutant, &options).is_ok()));
        }
    }
    let survivors = [("fold", 9), ("duplicate", 8), ("weaken", 8), ("count", 7), ("move", 9)];
    let broken =
        [("drop", 7), ("count", 7), ("move", 7), ("phase", 12), ("strip", 12), ("drop", 12)];
    let wanted = survivors
        .map(|it| (it.0, it.1, true))
        .into_iter()
        .chain(broken.map(|it| (it.0, it.1, false)));
    for row in wanted {
        assert!(results.contains(&row), "no {row:?} in {results:?}");
    }
}

#[test]
fn mutants_differ_and_each_comes_again_from_its_seed_alone() {
    let (case, options) = (scenario(PIPELINE), Options::default());
    let baseline = Baseline::new(&case, &options).unwrap();
    let mutator = Mutator::new(&baseline).unwrap();
    let mut seen = BTreeSet::new();
    for mutant in mutator.mutants(7, 100) {
        let words = format!("{:?}", mutator.describe(&mutant));
        assert_eq!(words, format!("{:?}", mutator.describe(&mutator.mutant(mutant.seed).unwrap())));
        seen.insert(words);
    }
    assert_eq!(seen.len(), 100);
}
