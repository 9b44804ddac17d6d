//! Holds every instruction's results to those recorded on a GPU; see `docs/arithmetic.md`.

mod row;

use std::path::{Path, PathBuf};

use row::Row;
use warpsift::Loader;
use warpsift_sim::Options;

/// A larger recording can stand in for the one that is kept here.
fn vectors() -> PathBuf {
    let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/arithmetic/vectors");
    std::env::var_os("WARPSIFT_VECTORS").map_or(kept, PathBuf::from)
}

fn check(family: &str) {
    let folder = vectors().join(family);
    let launch = folder.join("launch.toml");
    let mut case = Loader::default().load(launch.to_str().unwrap()).unwrap().remove(0);
    let report = case.check(&Options::default()).result.unwrap();
    assert!(report.findings.is_empty(), "{:#?}", report.findings);

    let buffer = |name| &case.job.buffers.iter().find(|buffer| buffer.name == name).unwrap().bytes;
    let (inputs, results) = (buffer("inputs"), buffer("results"));
    let file = std::fs::read(folder.join("results.npy")).unwrap();
    let recorded: Vec<u8> = npyz::NpyFile::new(&file[..]).unwrap().into_vec().unwrap();
    assert_eq!(recorded.len(), results.len(), "the recording is of another kernel");

    let kernel = std::fs::read_to_string(folder.join("kernel.ptx")).unwrap();
    let rows: Vec<Row> = kernel.lines().filter_map(Row::parse).collect();
    let faults: Vec<String> =
        rows.iter().filter_map(|row| row.fault(inputs, results, &recorded)).collect();
    assert!(!rows.is_empty());
    assert!(faults.is_empty(), "{} of {} differ:\n{}", faults.len(), rows.len(), faults.join("\n"));
}

macro_rules! families {
    ($($family:ident)+) => {
        mod the_gpu_gave_the_same {
            $(#[test]
            fn $family() {
                super::check(stringify!($family));
            })+
        }
    };
}

families! {
    integers bits video floats approximations comparisons conversions atomics collectives
    warp_products opaque_products matrix_moves group_products tensor_loads tensor_stores
    rare_products pixel_copies sparse_warp_products sparse_group_products
}
