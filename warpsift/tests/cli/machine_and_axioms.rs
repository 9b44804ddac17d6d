//! The machine that checks kernels, held to the axiomatic models.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use warpsift::Input;
use warpsift::litmus::differential::Oracle;
use warpsift::litmus::{Placement, read};

/// `WARPSIFT_PROGRAMS` asks for a longer run.
fn agrees_on_generated_programs(target: &str) {
    let count = std::env::var("WARPSIFT_PROGRAMS").map_or(200, |count| count.parse().unwrap());
    let (oracle, mut random) = (Oracle::new(target).unwrap(), ChaCha8Rng::seed_from_u64(0));
    let fault = |_| {
        let mut bytes = [0; 128];
        random.fill_bytes(&mut bytes);
        oracle.fuzz(&bytes).err()
    };
    let mut faults: Vec<_> = (0..count).filter_map(fault).collect();
    faults.sort_by_key(|fault| fault.split_whitespace().count());
    let shortest = faults[..faults.len().min(12)].join("\n");
    assert!(faults.is_empty(), "{} of {count} differ. The shortest:\n{shortest}", faults.len());
}

#[test]
fn the_machine_follows_the_ptx_model() {
    agrees_on_generated_programs("sm_90");
}

#[test]
fn the_machine_follows_the_amdgpu_model() {
    agrees_on_generated_programs("gfx942");
}

#[test]
fn the_machine_follows_the_models_where_it_once_did_not() {
    let parted_atomic = "P0@cta 0,gpu 0 | P1@cta 1,gpu 0 | P2@cta 2,gpu 0 ;
        st.weak x, 1 | st.relaxed.gpu x, 3 | atom.relaxed.gpu.add r0, x, 4 ;";
    let store_after_adds = "P0@cta 0,gpu 0 | P1@cta 1,gpu 0 ;
        red.relaxed.gpu.add x, 1 | red.relaxed.gpu.add x, 2 ;
        | st.relaxed.gpu x, 3 ;";
    for oracle in ["sm_90", "gfx942"].map(|target| Oracle::new(target).unwrap()) {
        for table in [parted_atomic, store_after_adds] {
            let test = read(&Input::new("t.litmus", &format!("PTX t {{}} {table}"))).unwrap();
            assert_eq!(oracle.disagreement(&test, Placement::Warps), Ok(None), "{table}");
        }
    }
}

#[test]
fn the_machine_claims_all_schedules_only_if_it_has_run_all_load_buffering() {
    let reads = ["ld.relaxed.gpu r0, A", "ld.acquire.gpu r0, A", "atom.relaxed.gpu.add r0, A, 2"];
    let betweens = ["ld r1, 0", "fence.sc.cta", "fence.acq_rel.gpu", "st.relaxed.gpu z, r0"];
    let writes = ["st.relaxed.gpu B, 1", "st.release.gpu B, 1", "st.relaxed.gpu B, r0"];
    let threads = reads.iter().flat_map(|read| {
        betweens.iter().flat_map(move |between| writes.map(|write| [*read, *between, write]))
    });
    let threads = Vec::from_iter(threads);
    let oracles = ["sm_90", "gfx942"].map(|target| Oracle::new(target).unwrap());
    let pairs = threads
        .iter()
        .enumerate()
        .flat_map(|(index, first)| threads[index..].iter().map(move |second| (first, second)));
    for (index, (first, second)) in pairs.enumerate() {
        let row = |(first, second): (&&str, &&str)| {
            let first = first.replace('A', "x").replace('B', "y");
            format!("{first} | {} ;\n", second.replace('A', "y").replace('B', "x"))
        };
        let rows = String::from_iter(first.iter().zip(second).map(row));
        let cta = usize::from(index % 5 != 0);
        let text = format!("PTX t {{}} P0@cta 0,gpu 0 | P1@cta {cta},gpu 0 ;\n{rows}");
        let test = read(&Input::new("t.litmus", &text)).unwrap();
        assert_eq!(oracles[index % 2].disagreement(&test, Placement::Warps), Ok(None), "{text}");
    }
}

#[test]
fn the_machine_follows_the_ptx_model_on_the_published_tests() {
    let Some(folder) = crate::skip::shared("litmus") else { return };
    let table = std::fs::read_to_string(folder.join("expected.tsv")).unwrap();
    let oracle = Oracle::new("sm_90").unwrap();
    let (mut compared, mut faults) = (0, Vec::new());
    for (file, _) in table.lines().filter_map(|row| row.split_once("\tptx-v7.5\tcondition")) {
        let test = read(&Input::open(&folder.join(file)).unwrap()).unwrap();
        match oracle.disagreement(&test, Placement::Warps) {
            Ok(None) => compared += 1,
            Ok(Some(fault)) => faults.push(format!("{file}: {fault}")),
            Err(error) if error.message.starts_with("the machine has no ") => {}
            Err(error) => faults.push(error.to_string()),
        }
    }
    assert!(compared > 0 && faults.is_empty(), "{compared} agree, but:\n{}", faults.join("\n"));
}
