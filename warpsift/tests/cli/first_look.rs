//! Code with no launch file.

use crate::folder::{Folder, Run, reversed};

/// `out[index[i]] = i` for `i < n`.
const SCATTER: &str = "
.version 8.0
.target sm_80
.address_size 64
.visible .entry scatter(.param .u64 index, .param .u64 out, .param .u32 n, .param .u32 rounds) {
    .reg .pred %p;
    .reg .b32 %r<6>;
    .reg .b64 %rd<7>;
    ld.param.u64 %rd0, [index];
    ld.param.u64 %rd1, [out];
    ld.param.u32 %r0, [n];
    mov.u32 %r1, %ctaid.x;
    mov.u32 %r2, %ntid.x;
    mov.u32 %r3, %tid.x;
    mad.lo.s32 %r4, %r1, %r2, %r3;
    setp.ge.s32 %p, %r4, %r0;
    @%p ret;
    mul.wide.s32 %rd2, %r4, 4;
    add.s64 %rd3, %rd0, %rd2;
    ld.global.u32 %r5, [%rd3];
    mul.wide.s32 %rd4, %r5, 4;
    add.s64 %rd5, %rd1, %rd4;
    st.global.u32 [%rd5], %r4;
    ret;
}";

#[test]
fn made_up_arguments_show_the_bug_and_not_its_fix() {
    let folder = Folder::new();
    let clean = folder.run("check kernel.ptx --grid 4 --block 64");
    assert_eq!(clean.status, 0, "{clean:?}");
    assert!(clean.stdout.contains("assumed: `arg1` (`out`) is u32["), "{}", clean.stdout);

    let (status, racy) = folder.json("check racy.ptx --grid 4 --block 64");
    assert_eq!((status, &racy["findings"][0]["kind"]), (1, &"race".into()));
}

#[test]
fn made_up_indices_do_not_collide_but_given_ones_can() {
    let folder = Folder::new();
    folder.write("scatter.ptx", SCATTER);
    let (status, report) = folder.json("check scatter.ptx");
    assert_eq!((status, &report["notes"]), (0, &serde_json::json!([])), "{report}");
    assert_eq!(report["assumptions"].as_array().unwrap()[4..], ["`n` is 1024", "`rounds` is 4"]);

    let (status, report) = folder.json("check scatter.ptx --arg i32[1024]:hash");
    assert_eq!((status, &report["findings"][0]["hazard"]), (1, &"WAW".into()));
    assert_eq!(folder.run("check scatter.ptx --arg i32[1024]:hash --arg 2=1").status, 0);
}

/// `rows` of threads swap words through shared memory, once for each `step` below `n`.
fn swapping(row: &str, step: &str, barriers: [&str; 2]) -> String {
    let [first, second] = barriers;
    format!(
        ".version 8.0
        .target sm_80
        .address_size 64
        .visible .entry swap(.param .u64 out, .param .u32 n) {{
            .reg .pred %p;
            .reg .b32 %r<9>;
            .reg .b64 %rd<3>;
            .shared .align 4 .b8 tile[1024];
            ld.param.u64 %rd0, [out];
            ld.param.u32 %r0, [n];
            mov.u32 %r1, %tid.x;
            mov.u32 %r2, {row};
            mad.lo.s32 %r1, %r2, 16, %r1;
            mov.u32 %r2, %ctaid.x;
            mad.lo.s32 %r3, %r2, 256, %r1;
            mov.u32 %r4, tile;
            mad.lo.s32 %r5, %r1, 4, %r4;
            xor.b32 %r6, %r5, {};
        again:
            st.shared.u32 [%r5], %r3;
            {first}
            ld.shared.u32 %r7, [%r6];
            mad.wide.u32 %rd1, %r3, 4, %rd0;
            st.global.u32 [%rd1], %r7;
            {second}
            add.s32 %r3, %r3, {step};
            setp.lt.s32 %p, %r3, %r0;
            @%p bra again;
            ret;
        }}",
        if row == "0" { 4 } else { 64 }
    )
}

#[test]
fn a_loop_is_run_twice_and_its_finding_replays() {
    let (folder, barrier) = (Folder::new(), "bar.sync 0;");
    folder.write("bug.ptx", swapping("0", "1024", [barrier, ""]));
    let run = folder.run("check bug.ptx");
    assert!(run.status == 1 && run.stdout.contains("`n` is 2048"), "{run:?}");
    let replay = run.stdout.lines().find_map(|line| line.split_once("replay: warpsift "));
    assert!(folder.run(replay.unwrap().1).stdout.contains("error[race]"), "{run:?}");
    assert_eq!(folder.run("check bug.ptx --arg n=1024").status, 0);

    folder.write("fix.ptx", swapping("0", "1024", [barrier, barrier]));
    let run = folder.run("check fix.ptx");
    assert!(run.status == 0 && run.stdout.contains("also clean if `n` is 2048"), "{run:?}");
}

#[test]
fn each_axis_that_is_read_has_an_extent() {
    let (folder, barrier) = (Folder::new(), "bar.sync 0;");
    folder.write("bug.ptx", swapping("%tid.y", "1024", ["", barrier]));
    let run = folder.run("check bug.ptx");
    assert!(run.status == 1 && run.stdout.contains("--block 16,16"), "{run:?}");
    folder.write("fix.ptx", swapping("%tid.y", "1024", [barrier, barrier]));
    let run = folder.run("check fix.ptx");
    assert!(run.status == 0 && run.stdout.contains("[16, 16, 1] threads"), "{run:?}");
}

#[test]
fn outputs_that_overlap_count_only_if_a_store_ignores_an_axis() {
    let folder = Folder::new();
    let row = ".reg .b32 %y; mov.u32 %y, %ctaid.y; mad.lo.s32 %y, %y, 64, %r4;
        mul.wide.s32 %rd2, %y, 4;";
    let rows = SCATTER.replace("mul.wide.s32 %rd2, %r4, 4;", row);
    folder.write("pitch.ptx", rows.replace("%rd4, %r5", "%rd4, %y"));
    assert_eq!(folder.run("check pitch.ptx").status, 0);
    folder.write("split.ptx", rows.replace("%rd4, %r5", "%rd4, %r4").replace("], %r4;", "], %y;"));
    assert_eq!(folder.run("check split.ptx").status, 1);
}

#[test]
fn keys_repeat_where_a_place_is_updated() {
    let folder = Folder::new();
    let update = "ld.global.u32 %r4, [%rd5]; add.s32 %r4, %r4, 1; st.global";
    folder.write("count.ptx", SCATTER.replace("st.global", update));
    let run = folder.run("check count.ptx");
    assert!(run.status == 1 && run.stdout.contains("with distinct keys"), "{run:?}");
    assert_eq!(folder.run("check count.ptx --arg _:iota").status, 0);
}

#[test]
fn given_arguments_are_used_and_nothing_is_assumed() {
    let folder = Folder::new();
    let flags = "--grid 2 --block 64 --arg i32[128]:iota --arg i32[128] --save final";
    let run = folder.run(&format!("check kernel.ptx {flags}"));
    assert_eq!(
        run.stdout,
        "kernel.ptx: clean under all schedules, for any contents of the buffers\n"
    );
    assert_eq!(folder.words("final/arg1.npy"), reversed());
}

#[test]
fn flags_that_do_not_apply_are_refused() {
    let folder = Folder::new();
    let refusals = [
        ("check launch.toml --grid 8", "states its own launches"),
        ("check kernel.ptx --arg _ --arg _ --arg 1", "takes 2 arguments"),
        ("check kernel.ptx --arg i32[", "expected a number"),
        ("check kernel.ptx --kernel other", "it has `reverse`"),
    ];
    for (line, words) in refusals {
        let run = folder.run(line);
        assert!(run.status == 2 && run.stderr.contains(words), "{line}: {run:?}");
    }
}

#[test]
fn a_cuda_source_is_compiled_if_there_is_an_nvcc() {
    let Some(_) = crate::skip::unless_lacking(warpsift::nvcc::locate().ok(), "nvcc") else {
        return;
    };
    let (status, report) = Folder::new().json("check kernel.cu --block 64");
    let read = &report["findings"][0]["accesses"][1];
    assert_eq!((status, &read["file"], &read["line"]), (1, &"kernel.cu".into(), &7.into()));
}

#[test]
fn with_no_nvcc_the_error_says_how_to_get_one() {
    let folder = Folder::new();
    let run = Run::of(folder.command("check kernel.cu").env_clear().env("PATH", folder.path("")));
    assert_eq!(run.status, 2);
    assert!(run.stderr.contains("pip install nvidia-cuda-nvcc"), "{}", run.stderr);
}
