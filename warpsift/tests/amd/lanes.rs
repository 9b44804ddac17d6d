//! Exchanges between lanes. Each lane offers its number plus 100, and `%old` is 7.

use crate::{Kernel, kernel};

fn exchange(lines: &str) -> Kernel {
    let body = format!(
        "%v = add i32 %t, 100
        {lines}
        %at = getelementptr i32, ptr addrspace(1) %out, i32 %t
        store i32 %r, ptr addrspace(1) %at"
    );
    kernel(&body).threads(64)
}

fn assert_reads(kernel: Kernel, source: impl Fn(u32) -> Option<u32>, missing: u32) {
    let wanted: Vec<_> =
        (0..64).map(|lane| source(lane).map_or(missing, |lane| lane + 100)).collect();
    assert_eq!(kernel.output(64), wanted, "{}", kernel.body);
}

fn dpp(control: u32, rows: u32, banks: u32, gives_zero: bool) -> Kernel {
    let rest = format!("i32 {control}, i32 {rows}, i32 {banks}, i1 {gives_zero}");
    exchange(&format!("%r = call i32 @llvm.amdgcn.update.dpp.i32(i32 7, i32 %v, {rest})"))
}

#[test]
fn each_dpp_control_reads_its_lane() {
    type Source = fn(u32) -> Option<u32>;
    let controls: [(u32, Source); 12] = [
        (0x1b, |lane| Some(lane ^ 3)),
        (0x103, |lane| (lane % 16 < 13).then_some(lane + 3)),
        (0x112, |lane| (lane % 16 >= 2).then(|| lane - 2)),
        (0x121, |lane| Some(lane / 16 * 16 + (lane + 15) % 16)),
        (0x130, |lane| (lane < 63).then_some(lane + 1)),
        (0x13c, |lane| Some((lane + 63) % 64)),
        (0x140, |lane| Some(lane / 16 * 16 + 15 - lane % 16)),
        (0x141, |lane| Some(lane / 8 * 8 + 7 - lane % 8)),
        (0x142, |lane| (lane >= 16).then(|| lane / 16 * 16 - 1)),
        (0x143, |lane| (lane >= 32).then_some(31)),
        (0x155, |lane| Some(lane / 16 * 16 + 5)),
        (0x166, |lane| Some(lane ^ 6)),
    ];
    for (control, source) in controls {
        assert_reads(dpp(control, 15, 15, false), source, 7);
        assert_reads(dpp(control, 15, 15, true), source, 0);
    }
}

#[test]
fn a_lane_that_a_dpp_mask_leaves_out_keeps_its_old_value() {
    let source = |lane: u32| (lane / 16 % 2 == 1 && lane % 16 < 4).then_some(lane ^ 3);
    assert_reads(dpp(0x1b, 0b1010, 0b0001, true), source, 7);
}

#[test]
fn permutes_and_swizzles_read_and_write_their_lanes() {
    let addressed = |name: &str| {
        exchange(&format!(
            "%next = add i32 %t, 1
            %address = shl i32 %next, 2
            %r = call i32 @llvm.amdgcn.{name}(i32 %address, i32 %v)"
        ))
    };
    assert_reads(addressed("ds.bpermute"), |lane| Some((lane + 1) % 64), 0);
    assert_reads(addressed("ds.permute"), |lane| Some((lane + 63) % 64), 0);
    let in_halves = |lane| Some(lane / 32 * 32 + (lane + 1) % 32);
    assert_reads(Kernel { wave: Some(64), ..addressed("ds.bpermute").on("gfx1100") }, in_halves, 0);
    let swizzle = |pattern: u32| {
        exchange(&format!("%r = call i32 @llvm.amdgcn.ds.swizzle(i32 %v, i32 {pattern})"))
    };
    assert_reads(swizzle(16 << 10 | 1 << 5 | 0b11100), |lane| Some((lane & !3 | 1) ^ 16), 0);
    assert_reads(swizzle(0x80aa), |lane| Some(lane & !3 | 2), 0);
    let across =
        "%r = call i32 @llvm.amdgcn.permlanex16.i32(i32 7, i32 %v, i32 -1, i32 0, i1 0, i1 0)";
    let source = |lane| Some(((lane & !15) ^ 16) + if lane % 16 < 8 { 15 } else { 0 });
    assert_reads(exchange(across).on("gfx1200"), source, 0);
}

#[test]
fn a_swap_trades_the_first_value_s_upper_half_for_the_second_s_lower() {
    let swap = "%pair = call {i32, i32} @llvm.amdgcn.permlane32.swap(i32 7, i32 %v, i1 0, i1 0)
        %r = extractvalue {i32, i32} %pair, ";
    assert_reads(exchange(&format!("{swap}0")).on("gfx950"), |lane| lane.checked_sub(32), 7);
    assert_reads(
        exchange(&format!("{swap}1")).on("gfx950"),
        |lane| (lane >= 32).then_some(lane),
        7,
    );
}

#[test]
fn the_first_lane_and_a_ballot_see_only_active_lanes() {
    let lines = "%is_late = icmp uge i32 %t, 30
        br i1 %is_late, label %late, label %end
    late:
        %first = call i32 @llvm.amdgcn.readfirstlane.i32(i32 %v)
        %mask = call i64 @llvm.amdgcn.ballot.i64(i1 true)
        %halves = bitcast i64 %mask to <2 x i32>
        %low = extractelement <2 x i32> %halves, i32 0
        %high = extractelement <2 x i32> %halves, i32 1
        %part = call i32 @llvm.amdgcn.mbcnt.lo(i32 %low, i32 %first)
        %rank = call i32 @llvm.amdgcn.mbcnt.hi(i32 %high, i32 %part)
        br label %end
    end:
        %r = phi i32 [%rank, %late], [7, %entry]";
    assert_reads(exchange(lines), |lane| (lane >= 30).then_some(lane), 7);
}
