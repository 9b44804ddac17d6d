use std::collections::BTreeSet;

use warpsift::mutate::{Mutant, Mutator};
use warpsift::placement::Baseline;
use warpsift::sim::Options;
use warpsift::{Input, Loader};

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
    for mutant in mutator.mutants(0, 50) {
        if let [only] = &mutator.describe(&mutant)[..] {
            results.insert((only.kind, only.line, mutator.run(&mutant, &options).is_ok()));
        }
    }
    let survivors = [("fold", 9), ("duplicate", 8), ("weaken", 8), ("count", 7), ("move", 9)];
    let broken = [
        ("drop", 7),
        ("count", 7),
        ("move", 7),
        ("phase", 12),
        ("strip", 12),
        ("drop", 12),
        ("relax", 11),
        ("arrivals", 5),
    ];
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

const MESSAGE: &str = "global flag: u32 = 0
global data: u32 = 0
kernel message grid 2 block 1 {
    if cta == 0 { data = 1; atomic_add(flag, 1, release) }
    if cta == 1 && load(flag, seq_cst, device) == 1 { assert data == 1 }
}";

#[test]
fn orders_and_scopes_are_weakened_one_step_at_a_time() {
    let (case, options) = (scenario(MESSAGE), Options::default());
    let baseline = Baseline::new(&case, &options).unwrap();
    let mutator = Mutator::new(&baseline).unwrap();
    let result = |mutant| {
        let text = mutator.describe(mutant).remove(0).text;
        format!("{text}: {}", mutator.run(mutant, &options).map_or_else(|it| it.kind(), |_| "ok"))
    };
    let mutants = mutator.mutants(0, 6);
    let wanted = [
        "give the atomic on line 4 relaxed order: race",
        "weaken the atomic on line 4 to CTA scope: race",
        "weaken the atomic on line 4 to cluster scope: race",
        "give the load on line 5 acquire order: ok",
        "weaken the load on line 5 to CTA scope: race",
        "weaken the load on line 5 to cluster scope: race",
    ];
    assert_eq!(Vec::from_iter(mutants.iter().map(result)), wanted);
}

const SIGNAL: &str = ".version 8.0
.target sm_90
.address_size 64
.shared .align 8 .b64 full;
.shared .align 4 .u32 word;
.visible .entry signal() .reqntid 64 {
    .reg .pred first, done;
    .reg .b32 thread, seen;
    .reg .b64 token;
    mov.u32 thread, %tid.x;
    setp.eq.u32 first, thread, 0;
    @first mbarrier.init.shared.b64 [full], 64;
    bar.sync 0, 64;
    @first st.shared.u32 [word], 7;
    mbarrier.arrive.shared.b64 token, [full];
WAIT:
    mbarrier.try_wait.parity.shared.b64 done, [full], 0;
    @!done bra WAIT;
    ld.volatile.shared.u32 seen, [word];
    setp.eq.u32 done, seen, 7;
    @!done trap;
    ret;
}";

#[test]
fn a_saved_mutant_is_clean_just_if_it_survives() {
    let (loader, options) = (Loader::default(), Options::default());
    let in_ptx = loader.load_text(&Input::new("signal.ptx", SIGNAL)).unwrap().remove(0);
    let mut refused = Vec::new();
    for case in [scenario(PIPELINE), scenario(MESSAGE), in_ptx] {
        let baseline = Baseline::new(&case, &options).unwrap();
        let mutator = Mutator::new(&baseline).unwrap();
        let is_single = |mutant: &Mutant| mutator.describe(mutant).len() == 1;
        for mutant in mutator.mutants(0, 50).into_iter().filter(is_single) {
            let (folder, words) = (tempfile::tempdir().unwrap(), mutator.describe(&mutant));
            let Ok(name) = mutator.save(&mutant, &loader, folder.path(), &options) else {
                refused.push(words[0].text.clone());
                continue;
            };
            let mut saved = loader.load(folder.path().join(name).to_str().unwrap()).unwrap();
            let is_clean = saved[0].check(&options).result.unwrap().findings.is_empty();
            let harm = mutator.run(&mutant, &options).err();
            assert_eq!(is_clean, harm.is_none_or(|it| it.finding().is_none()), "{words:?}");
            assert!(mutator.save(&mutant, &loader, folder.path(), &options).is_err());
        }
    }
    // PTX has no barrier for a CTA that orders no memory.
    assert_eq!(refused, ["strip the fences of the CTA barrier on line 13"]);
}
