//! Pipelines compiled by `tools/hopper/compile_cases.py`. A folder `KERNEL.BUG` has that bug planted.

use warpsift::Loader;
use warpsift::sim::{Coverage, Finding, Hazard, Kind, Options, Report};

fn check(name: &str) -> Report {
    let file = format!("{}/tests/ptx/hopper/{name}/launch.toml", env!("CARGO_MANIFEST_DIR"));
    let mut cases = Loader::default().load(&file).unwrap();
    cases[0].diagnose(&Options::default()).result.unwrap()
}

fn first_finding(name: &str) -> Finding {
    check(name).findings.remove(0)
}

#[test]
fn correct_pipelines_match_their_references_under_all_schedules_in_one_run() {
    for name in ["cute/gemm", "cute/gemm-multicast", "cute/column-sums", "tile-lang/gemm"] {
        let report = check(name);
        assert!(report.findings.is_empty(), "{name}: {}", report.findings[0].message);
        assert_eq!((report.coverage, report.schedules), (Coverage::All, 1), "{name}");
    }
}

#[test]
fn a_stage_that_is_released_under_its_product_blames_the_arrive() {
    for name in ["cute/gemm.early-release", "tile-lang/gemm.no-wait"] {
        let finding = first_finding(name);
        assert_eq!((finding.kind, finding.hazard), (Kind::Race, Some(Hazard::War)), "{name}");
        assert!(
            finding.related[0].label.starts_with("this arrive hands the buffer over"),
            "{name}"
        );
    }
}

#[test]
fn an_epilogue_with_no_proxy_fence_is_told_to_add_one() {
    let finding = first_finding("cute/gemm.no-proxy-fence");
    assert_eq!((finding.kind, finding.hazard), (Kind::Race, Some(Hazard::Raw)));
    assert!(finding.help.unwrap().contains("fence.proxy.async"));
}

#[test]
fn a_producer_that_leaves_before_its_peers_release_is_a_dead_cta() {
    assert_eq!(first_finding("cute/gemm-multicast.no-tail").kind, Kind::DeadCtaAccess);
}

#[test]
fn a_phase_that_counts_too_few_consumers_lets_the_producer_overwrite() {
    let finding = first_finding("cute/column-sums.short-count");
    assert_eq!((finding.kind, finding.hazard), (Kind::Race, Some(Hazard::War)));
}
