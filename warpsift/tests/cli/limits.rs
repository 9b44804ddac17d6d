//! An input at a limit is checked, and one past it is refused at a line.

use crate::folder::{Folder, Run};

fn repeated(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

/// `%never` is false, and the kernel stores `%n` in `arg0[0]`.
fn folder_with(declarations: &str, body: &str) -> Folder {
    let folder = Folder::new();
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n{declarations}
        .visible .entry k(.param .u64 out) {{
        .reg .b32 %n; .reg .b64 %out; .reg .pred %never;
        ld.param.u64 %out, [out]; ld.global.u32 %n, [%out]; setp.ne.u32 %never, %n, 0;
        {body} st.global.u32 [%out], %n; ret; }}"
    );
    folder.write("k.ptx", text);
    folder
}

const CHECK: &str = "check k.ptx --grid 1 --block 1 --arg u32[1]:0";
const COUNT: &str = "add.u32 %n, %n, 1;";

#[track_caller]
fn assert_refused(run: &Run, words: &str) {
    let is_located = run.stderr.contains("-->");
    assert!(run.status == 2 && is_located && run.stderr.contains(words), "{words}: {run:?}");
}

/// The body counts to `size`, and is written for any size.
#[track_caller]
fn assert_limit(limit: usize, words: &str, body: impl Fn(usize) -> String) {
    let folder = folder_with("", &body(limit));
    let run = folder.run(&format!("{CHECK} --save saved"));
    assert_eq!(run.status, 0, "{run:?}");
    assert_eq!(folder.words("saved/out.npy"), [limit as u32]);
    for size in [limit + 1, 20_000] {
        assert_refused(&folder_with("", &body(size)).run(CHECK), words);
    }
}

#[test]
fn loops_nest_200_deep() {
    assert_limit(200, "nest deeper", |size| {
        repeated(size, |i| format!("L{i}: {COUNT}\n"))
            + &repeated(size, |i| format!("@%never bra L{};\n", size - 1 - i))
    });
}

#[test]
fn loops_that_share_a_header_count_as_nested() {
    assert_limit(200, "nest deeper", |size| {
        "L:".to_owned() + &repeated(size, |_| format!("{COUNT} @%never bra L;\n"))
    });
}

#[test]
fn two_thousand_loops_may_have_several_entries() {
    assert_limit(2_000, "several entries", |size| {
        repeated(size, |i| {
            format!("@!%never bra B{i}; A{i}: {COUNT} B{i}: {COUNT} @%never bra A{i};\n")
        })
    });
}

#[test]
fn variables_that_are_too_large_are_refused_at_their_kernel() {
    let shared = folder_with(".shared .align 4 .b8 s[300000];", "st.shared.u32 [s], 1;");
    assert_refused(&shared.run(CHECK), "bytes of shared memory");
    let tables = repeated(5, |i| format!(".visible .global .b8 table{i}[4000000000];\n"));
    assert_refused(&folder_with(&tables, "").run(CHECK), "limit of 16 GiB");
}

#[test]
fn the_first_case_too_many_is_the_one_refused() {
    let folder = Folder::new();
    folder.write("rows.sift", repeated(5_000, |i| format!("case \"{i}\"\n")));
    assert_refused(&folder.run("check rows.sift"), "rows.sift:4097:");
}
