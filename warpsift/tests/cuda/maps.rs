//! The fences that a tensor map needs, by where it lies and who wrote it (A15).

use std::sync::OnceLock;

use crate::{Program, SHARED, build, or_skip};

fn maps() -> Option<&'static Program> {
    static BUILT: OnceLock<Option<Program>> = OnceLock::new();
    let options = [SHARED[0], SHARED[1], "-gencode=arch=compute_90a,code=compute_90a"];
    BUILT.get_or_init(|| build("warpsift/tests/cuda/maps.cu", "maps", &options)).as_ref()
}

#[test]
fn a_map_that_the_host_copied_needs_its_own_acquire() {
    let maps = or_skip!(maps());
    maps.finds("no-acquire", "race", &["use"]);
    maps.finds("another-map", "race", &["use"]);
}

#[test]
fn a_map_in_constant_memory_needs_no_acquire() {
    let run = or_skip!(maps()).run("-- constant fixed");
    assert_eq!(run.status, 0, "{run:?}");
}

#[test]
fn both_fences_need_a_scope_that_holds_the_writer_and_the_user() {
    let maps = or_skip!(maps());
    maps.finds("narrow-release", "race", &["edit", "use"]);
    maps.finds("narrow-acquire", "race", &["edit", "use"]);
    assert_eq!(maps.run("-- one-cta fixed").status, 0);
}
