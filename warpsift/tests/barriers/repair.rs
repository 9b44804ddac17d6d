use warpsift::repair::{Repair, repair};
use warpsift::sim::{Options, Verdict};
use warpsift::{Case, Loader};

use crate::{LLVM_SWAP, cases};

/// Also reads and checks the text that is offered.
fn repaired(path: &str, text: &str) -> Repair {
    let repair = repair(&Loader::default(), &cases(path, text), &Options::default()).unwrap();
    let is_clean =
        |mut case: Case| case.check(&Options::default()).result.unwrap().verdict == Verdict::Clean;
    assert_eq!(cases(path, &repair.text).into_iter().all(is_clean), repair.is_clean());
    repair
}

/// The lines that a scenario's patch takes out and puts in.
fn changes(text: &str) -> Vec<String> {
    let repair = repaired("test.sift", text);
    assert!(repair.is_clean(), "{text}");
    let changed = repair.patch.lines().skip(2).filter(|line| line.starts_with(['+', '-']));
    changed.map(|line| format!("{}{}", &line[..1], line[1..].trim())).collect()
}

fn swap(read: &str, between: &str) -> String {
    format!(
        "kernel swap grid 2 block 64 cluster 2 {{
            shared cells: i32[64]
            cells[tid] = 1
            {between}
            assert {read} == 1
            barrier cluster
        }}"
    )
}

#[test]
fn two_races_that_would_each_move_the_same_barrier_are_both_repaired() {
    let swap = "st.shared.u32 [%own], %n;\nld.shared.u32 %n, [%other];\nbar.sync 0;\n";
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64
        .visible .entry k(.param .u64 out) .reqntid 64 {{
        .shared .align 4 .u32 cells[64];
        .reg .b32 %n, %own, %other; .reg .b64 %out;
        mov.u32 %n, %tid.x; mov.u32 %own, cells; mad.lo.u32 %own, %n, 4, %own;
        xor.b32 %other, %own, 128; mov.u32 %n, %ctaid.x; mad.lo.u32 %n, %n, 256, %own;
        ld.param.u64 %out, [out]; mad.wide.u32 %out, %n, 1, %out;
        \n{swap}{swap}st.global.u32 [%out], %n;\nret;\n}}"
    );
    let repair = repaired("test.ptx", &text);
    assert!(repair.is_clean() && repair.cases[0].steps.len() == 2, "{}", repair.patch);
}

#[test]
fn the_narrowest_barrier_that_is_enough_is_inserted() {
    let twice = |read: &str| swap(read, "").replace("barrier cluster", "");
    assert_eq!(changes(&twice("cells[tid ^ 1]")), ["+barrier warp"]);
    assert_eq!(changes(&twice("cells[tid ^ 32]")), ["+barrier cta"]);
    assert_eq!(changes(&twice("cells@(rank ^ 1)[tid]")), ["+barrier cluster"; 2]);
}

#[test]
fn a_barrier_that_is_too_narrow_is_widened_and_none_is_added() {
    let text = swap("cells@(rank ^ 1)[tid]", "barrier cta");
    assert_eq!(changes(&text), ["-barrier cta", "+barrier cluster"]);
}

#[test]
fn a_barrier_is_never_put_where_only_some_threads_come() {
    let text = "kernel late block 64 {
    shared cell: i32
    if tid == 63 { cell = 1 }
    if tid < 8 {
        assert cell == 1
    }
}";
    let wanted = text.replace("    if tid < 8", "    barrier cta\n    if tid < 8");
    assert_eq!(repaired("test.sift", text).text, wanted);
}

#[test]
fn an_arrive_that_comes_too_early_is_moved() {
    let text = "kernel pipe block 64 {
    shared cell: i32[32]
    if warp == 0 {
        barrier cta arrive id=1 count=64
        cell[lane] = 1
    } else {
        barrier cta id=1 count=64
        assert cell[lane] == 1
    }
}";
    let (arrive, store) =
        ("        barrier cta arrive id=1 count=64\n", "        cell[lane] = 1\n");
    let wanted = text.replace(&[arrive, store].concat(), &[store, arrive].concat());
    assert_eq!(repaired("test.sift", text).text, wanted);
}

#[test]
fn a_flag_gets_both_its_release_and_its_acquire() {
    let text = "global data: i32\nglobal flag: i32
        kernel message grid 2 block 1 {
            if cta == 0 {
                data = 1
                store(flag, 1, relaxed)
            } else {
                spin until load(flag, relaxed) == 1
                assert data == 1
            }
        }";
    let added: Vec<String> = changes(text).into_iter().filter(|it| it.starts_with('+')).collect();
    assert_eq!(added, ["+store(flag, 1, release)", "+spin until load(flag, acquire) == 1"]);
}

#[test]
fn a_copy_in_flight_gets_a_wait_and_then_a_barrier() {
    let text = "global x: i32[64] = iota
        kernel stage block 64 {
            shared tile: i32[64]
            copy_async(tile[tid], x[tid])
            assert tile[tid ^ 32] == tid ^ 32
        }";
    assert_eq!(changes(text), ["+wait_all()", "+barrier cta"]);
}

#[test]
fn a_wait_leaves_as_many_groups_in_flight_as_it_can() {
    let text = "global x: i32[3][32] = iota
        kernel stage block 32 {
            shared tile: i32[3][32]
            for k in 0..3 { copy_async(tile[k][tid], x[k][tid]); commit_group() }
            wait_group(2)
            assert tile[1][tid] == 32 + tid
        }";
    assert_eq!(changes(text), ["-wait_group(2)", "+wait_group(1)"]);
}

#[test]
fn one_patch_serves_all_cases_and_a_clean_input_gets_none() {
    let text = swap("cells[tid ^ distance]", "").replace("barrier cluster", "");
    assert_eq!(changes(&format!("option distance = 0 | 1 | 32\n{text}")), ["+barrier cta"]);
    assert_eq!(changes(&format!("const distance = 0\n{text}")), [""; 0]);
}

#[test]
fn a_race_that_no_synchronisation_mends_is_left_alone() {
    let text = "global x: i32\nkernel all block 64 {\nx = tid\n}";
    let repair = repaired("test.sift", text);
    assert_eq!((repair.is_clean(), repair.text.as_str()), (false, text));
}

#[test]
fn llvm_ir_gets_a_barrier_its_fences_and_its_declaration_with_the_files_line_ends() {
    let text = LLVM_SWAP.replace("; BETWEEN\n", "");
    let unix = repaired("swap.ll", &text);
    assert!(unix.is_clean() && unix.text.ends_with("declare void @llvm.amdgcn.s.barrier()\n"));
    assert_eq!(unix.text.matches("fence syncscope(\"workgroup\")").count(), 2);
    assert_eq!(
        repaired("swap.ll", &text.replace('\n', "\r\n")).text,
        unix.text.replace('\n', "\r\n")
    );
}

#[test]
fn a_file_with_both_kinds_of_line_end_gets_the_same_repair() {
    let body = "kernel early block 64 {
shared cells: i32[64]
barrier cta
cells[tid] = 1
assert cells[63 - tid] == 1
}
";
    let unix = repaired("mixed.sift", &format!("\n{body}")).text;
    assert!(unix.contains("cells[tid] = 1\nbarrier cta\nassert"), "{unix}");
    assert_eq!(repaired("mixed.sift", &format!("\r\n{body}")).text, format!("\r{unix}"));
}

#[test]
fn a_fault_in_the_last_statement_is_repaired() {
    let text = "kernel last grid 2 block 32 cluster 2 {
    shared cell: i32[32]
    barrier cluster
    cell@(rank ^ 1)[tid] = 1
}";
    assert_eq!(changes(text), ["+barrier cluster"]);
}

#[test]
fn a_repair_says_when_another_trip_could_break_it() {
    let limits = |trips: u32| {
        let text = format!(
            "kernel turns block 64 {{
                shared cells: i32[64]
                let round = 0
                while round < {trips} {{
                    cells[tid] = round
                    assert cells[tid ^ 32] == round
                    round += 1
                }}
            }}"
        );
        repaired("test.sift", &text).cases.remove(0).limits
    };
    assert!(limits(1)[0].starts_with("line 6 can come round to line 5"), "{:?}", limits(1));
    assert_eq!(limits(2), [""; 0]);
}

/// nvcc unrolls the loop by four, and leaves a loop for the rest.
#[test]
fn a_repair_of_unrolled_code_holds_for_every_count_of_trips() {
    let Some(_) = crate::skip::unless_lacking(warpsift::nvcc::locate().ok(), "nvcc") else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let source = "extern \"C\" __global__ void turns(int* out, int trips) {
        __shared__ int cells[64];
        int value = threadIdx.x;
        #pragma unroll 4
        for (int round = 0; round < trips; round++) {
            cells[threadIdx.x] = value;
            __syncthreads();
            value += cells[threadIdx.x ^ 32];
        }
        out[threadIdx.x] = value;
    }";
    std::fs::write(path("turns.cu"), source).unwrap();
    let load = |ptx: &str, trips: u32| {
        let launch = format!(
            "source = 'turns.ptx'\nbuffers.out = {{ dtype = 'i32', len = 64 }}\n[[launch]]\n\
             kernel = 'turns'\ngrid = [1, 1, 1]\nblock = [64, 1, 1]\n\
             args = ['out', {{ dtype = 'i32', value = {trips} }}]"
        );
        std::fs::write(path("turns.ptx"), ptx).unwrap();
        std::fs::write(path("launch.toml"), launch).unwrap();
        Loader::default().load(&path("launch.toml")).unwrap()
    };
    let ptx = warpsift::nvcc::compile(path("turns.cu").as_ref(), "sm_80").unwrap().text;
    for seen in [2, 4, 6] {
        let repair = repair(&Loader::default(), &load(&ptx, seen), &Options::default()).unwrap();
        assert_eq!(repair.source_patch.matches("\n+ ").count(), 1, "{}", repair.source_patch);
        for trips in 1..=11 {
            let report = load(&repair.text, trips)[0].check(&Options::default()).result.unwrap();
            assert_eq!(report.verdict, Verdict::Clean, "repaired at {seen}, run at {trips}");
        }
    }
}

#[test]
fn a_load_of_tensor_memory_whose_wait_comes_too_late_gets_an_earlier_one() {
    let text = "target sm_100
global out: f32[32]
kernel late block 160 {
    shared base: u32
    shared free: mbarrier
    if tid == 0 { mbarrier_init(free, 32) }
    if warp == 0 { tmem_alloc(base, 32) }
    barrier cta
    if warp == 0 {
        tmem_store(base, 1.0)
        tmem_wait(stores)
        let value = tmem_load(base)
        arrive(free)
        tmem_wait(loads)
        out[lane] = value
    } else if warp == 4 {
        wait(free, 0)
        tmem_store(base, 2.0)
        tmem_wait(stores)
    }
    barrier cta
    if warp == 0 { tmem_free(base, 32) }
}";
    assert_eq!(changes(text), ["+tmem_wait(loads)"]);
}
