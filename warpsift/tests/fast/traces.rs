//! A CTA that runs from an earlier one's trace is held to all that it would be without.
//!
//! Each bug is in a late CTA of a grid that is large enough for traces.

use warpsift_sim::Doubt::*;

use crate::twins;

const GRID: &str =
    "global x: u32[48][64] = iota\nglobal out: u32[48][64]\nkernel k grid 48 block 64";

#[test]
fn a_cta_that_branches_differently_is_checked_in_full() {
    twins(
        Race,
        &format!(
            "{GRID} {{
                shared s: u32[64]
                s[tid] = x[cta][tid]
                barrier cta when !(bug && cta == 40)
                out[cta][tid] = s[63 - tid]
            }}"
        ),
    );
}

#[test]
fn a_shared_address_that_follows_the_data_is_checked_in_every_cta() {
    twins(
        Race,
        &format!(
            "{GRID} {{
                shared s: u32[64]
                let v = x[cta][tid]
                s[bug && v == 40 * 64 + 1 ? 0 : tid] = v
                barrier cta
                out[cta][tid] = s[0]
            }}"
        ),
    );
}

#[test]
fn a_store_that_the_data_decides_may_not_race_in_any_choice_of_lanes() {
    twins(
        Race,
        &format!(
            "{GRID} {{
                shared s: u32[64]
                let v = x[cta][tid]
                s[tid] = v
                barrier cta
                if v == 2 || v == 40 * 64 + 1 {{ s[tid] = 7 }}
                barrier cta when !bug
                if tid == 5 {{ v += s[1] }}
                out[cta][tid] = v
            }}"
        ),
    );
}

#[test]
fn a_store_that_the_data_decides_does_not_count_as_initialising() {
    twins(
        Uninitialised,
        &format!(
            "{GRID} {{
                shared s: u32[64]
                let v = x[cta][tid]
                if !bug || v != 40 * 64 + 1 {{ s[tid] = v }}
                barrier cta
                out[cta][tid] = s[63 - tid]
            }}"
        ),
    );
}

#[test]
fn a_global_value_that_only_a_late_cta_lacks_is_followed_through_shared_memory() {
    twins(
        Uninitialised,
        "global x: u32[48][64] = uninitialised
        global out: u32[48][64]
        kernel fill grid 48 block 64 { if !bug || cta != 40 { x[cta][tid] = 1 } }
        kernel k grid 48 block 64 {
            shared s: u32[64]
            s[tid] = x[cta][tid]
            barrier cta
            out[cta][tid] = s[63 - tid]
        }",
    );
}

#[test]
fn global_accesses_keep_their_bounds_and_their_barriers() {
    twins(
        OutOfBounds,
        &format!("{GRID} {{ out[cta][tid] = view(x, u32)[64 * cta + tid + i32(bug)] }}"),
    );
    twins(
        Race,
        &format!(
            "{GRID} {{
                x[cta][tid] = 1
                barrier cta
                out[cta][tid] = x[cta][63 - tid]
                x[cta][63 - tid + i32(bug && cta == 40 && tid == 63)] = 2
            }}"
        ),
    );
}

#[test]
fn a_cta_that_starts_again_reduces_only_once() {
    twins(
        Assertion,
        "global sum: u32 = 0
        global out: u32[48]
        kernel k grid 48 block 64 {
            atomic_add(sum, 1)
            if cta == 40 && tid == 0 { out[cta] = 1 }
        }
        kernel total block 1 { assert sum == 48 * 64 + u32(bug) }",
    );
}
