//! Hangs under each progress model.

use warpsift_models::litmus::Test;

use crate::{ask, model, ptx};

const WAIT: &str = "LC0: ld.relaxed.gpu r0, f; beq r0, 0, LC0";
const SIGNAL: &str = "st.relaxed.gpu f, 1";

/// Fair, HSA, OBE, HSA and OBE, LOBE.
fn terminates(test: &Test) -> [bool; 5] {
    ["", "-hsa", "-obe", "-hsa-obe", "-lobe"]
        .map(|suffix| ask(test, &model("ptx"), &format!("terminates{suffix}")))
}

#[test]
fn waiting_for_a_lower_thread_needs_less_than_waiting_for_a_higher() {
    assert_eq!(terminates(&ptx(&[(0, SIGNAL), (1, WAIT)], "")), [true, true, false, true, true]);
    assert_eq!(terminates(&ptx(&[(0, WAIT), (1, SIGNAL)], "")), [true, false, false, false, false]);
}

#[test]
fn the_same_holds_where_barriers_leave_it_to_the_axioms() {
    let [wait, signal] = [WAIT, SIGNAL].map(|code| format!("{code}; bar.cta.sync 0"));
    assert_eq!(terminates(&ptx(&[(0, &signal), (1, &wait)], "")), [true, true, false, true, true]);
    assert_eq!(
        terminates(&ptx(&[(0, &wait), (1, &signal)], "")),
        [true, false, false, false, false]
    );
}

#[test]
fn a_lock_needs_its_holder_to_keep_running() {
    let lock = "LC0: atom.acquire.gpu.exch r0, m, 1; bne r0, 0, LC0; st.release.gpu m, 0";
    assert_eq!(terminates(&ptx(&[(0, lock), (1, lock)], "")), [true, false, true, true, true]);
}

#[test]
fn a_livelock_is_a_hang() {
    let [a, b] =
        [1, 2].map(|own| format!("LC0: atom.relaxed.gpu.exch r0, x, {own}; bne r0, {own}, LC0"));
    assert!(terminates(&ptx(&[(0, &a)], ""))[0]);
    assert!(!terminates(&ptx(&[(0, &a), (1, &b)], ""))[0]);
}

#[test]
fn a_hang_that_needs_a_stale_value_is_found() {
    let reader = format!("{WAIT}; ld.relaxed.gpu r1, x; LC1: beq r1, 0, LC1");
    let test = ptx(&[(0, &format!("st.relaxed.gpu x, 1; {SIGNAL}")), (1, &reader)], "");
    assert_eq!(["sc", "ptx"].map(|name| ask(&test, &model(name), "terminates")), [true, false]);
}

#[test]
fn barriers_hang_when_crossed_or_skipped() {
    let against =
        |code| terminates(&ptx(&[(0, "bar.cta.sync 0; bar.cta.sync 1"), (0, code)], ""))[0];
    assert!(against("bar.cta.sync 0; bar.cta.sync 1"));
    assert!(against("bar.cta.arrive 1; bar.cta.sync 0"));
    assert!(!against("bar.cta.sync 1; bar.cta.sync 0"));
    assert!(!against("goto LC0; bar.cta.sync 0; LC0:"));
}
