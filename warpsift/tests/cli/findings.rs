//! Findings and limits, from the command line.

use serde_json::json;

use crate::folder::{Folder, Run};

fn spinning_folder() -> Folder {
    let folder = Folder::new();
    let count = "$L_count:\n\tadd.s32 %r5, %r5, 1;\n\tst.global.u32 [%rd7], %r5;\n\tbra $L_count;";
    folder.edit("kernel.ptx", "\tret;", count);
    folder
}

#[test]
fn a_missing_barrier_is_a_race_at_both_source_lines() {
    let folder = Folder::new();
    let (status, report) = folder.json("check racy.toml");
    assert_eq!((status, &report["verdict"]), (1, &json!("findings")));
    let race = &report["findings"][0];
    assert_eq!([&race["kind"], &race["hazard"], &race["space"]], ["race", "RAW", "shared"]);
    let place = |i: usize| json!([race["accesses"][i]["file"], race["accesses"][i]["line"]]);
    assert_eq!([place(0), place(1)], [json!(["kernel.cu", 5]), json!(["kernel.cu", 7])]);

    let (status, fixed) = folder.json("check launch.toml");
    assert_eq!((status, &fixed["coverage"], &fixed["findings"]), (0, &json!("all"), &json!([])));
}

#[test]
fn the_replay_command_carries_the_flags_that_it_needs() {
    let text = Folder::new().run("check racy.toml --strict --jobs 1 --target sm_80").stdout;
    let line = text.lines().find(|line| line.contains("= replay: ")).unwrap();
    assert!(line.contains("warpsift replay racy.toml "), "{line}");
    assert!(line.ends_with(" --target sm_80 --strict"), "{line}");
}

#[test]
fn a_finding_is_allowed_only_at_its_own_place_and_kind() {
    let folder = Folder::new();
    let races = |allowed: &str| {
        let (_, report) = folder.json(&format!("check racy.toml --allow {allowed}"));
        report["findings"].as_array().unwrap().iter().filter(|f| f["kind"] == "race").count()
    };
    assert_eq!(races("race@kernel.cu:7"), 0);
    assert_eq!(races("race@kernel.cu:4"), 1);
    assert_eq!(races("deadlock@kernel.cu:7"), 1);
}

#[test]
fn the_report_is_the_same_for_any_jobs_simd_level_or_pass() {
    let folder = Folder::new();
    let check = |flags: &str| folder.run(&format!("check racy.toml launch.toml racy.toml {flags}"));
    let first = check("--jobs 1");
    assert_eq!(first.status, 1);
    for flags in ["--jobs 3", "--simd baseline", "--no-sieve"] {
        assert_eq!(check(flags), first);
    }
}

#[test]
fn files_saved_on_windows_give_the_same_report() {
    let folder = Folder::new();
    let reports = || ["text", "json"].map(|f| folder.run(&format!("check racy.toml --format {f}")));
    let before = reports();
    for name in ["racy.toml", "racy.ptx", "kernel.cu"] {
        folder.write(name, format!("\u{feff}{}", folder.read(name).replace('\n', "\r\n")));
    }
    let mut after = reports();
    // A fix keeps the file's line ends.
    assert!(after[1].stdout.contains(r"__syncthreads();\r\n"));
    after[1].stdout = after[1].stdout.replace(r"\r\n", r"\n");
    assert_eq!(after, before);
    assert_eq!(before[0].status, 1);
}

#[test]
fn bare_carriage_returns_and_extensions_in_upper_case_change_nothing() {
    let folder = Folder::new();
    let before = folder.run("check racy.toml").stdout;
    folder.write("racy.PTX", folder.read("racy.ptx").replace('\n', "\r"));
    folder.write("racy.TOML", folder.read("racy.toml").replace(".ptx", ".PTX").replace('\n', "\r"));
    assert_eq!(folder.run("check racy.TOML").stdout, before.replace(".toml", ".TOML"));
    assert!(before.contains("error[race]"));
}

#[test]
fn an_output_is_held_to_its_expectation() {
    let folder = Folder::new();
    let launch = folder.read("launch.toml");
    let expecting = |table: String| {
        folder.write("launch.toml", format!("{launch}[expect.out]\n{table}"));
        let (status, report) = folder.json("check launch.toml");
        (status, report["findings"][0]["kind"].clone())
    };
    assert_eq!(expecting(format!("values = {:?}", crate::folder::reversed())), (0, json!(null)));
    assert_eq!(expecting("fill = \"iota\"".into()), (1, json!("wrong-output")));
    assert_eq!(expecting("fill = \"iota\"\natol = 63".into()), (0, json!(null)));
}

#[test]
fn an_endless_loop_stops_at_the_step_limit_and_says_where() {
    let run = spinning_folder().run("check launch.toml --step-limit 10000");
    assert_eq!(run.status, 3);
    assert!(run.stdout.contains("--> kernel.cu:8:"), "{}", run.stdout);
    assert!(run.stdout.contains("launch.toml: inconclusive"));
}

#[test]
fn the_time_limit_stops_an_endless_loop_and_the_cases_after_it() {
    let flags = "--jobs 1 --step-limit 1000000000000000 --time-limit 0.2 --format json";
    let run = spinning_folder().run(&format!("check launch.toml launch.toml {flags}"));
    assert_eq!(run.status, 3);
    assert_eq!(run.stdout.matches(r#""verdict":"inconclusive""#).count(), 2);
}

#[cfg(unix)]
#[test]
fn ctrl_c_prints_what_was_found_so_far() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    let folder = spinning_folder();
    let line = "check racy.toml launch.toml --jobs 1 --step-limit 1000000000000000 --format json";
    let mut child = folder.command(line).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains(r#""verdict":"findings""#));
    let kill = format!("kill -INT {}", child.id());
    assert_eq!(Run::of(Command::new("sh").args(["-c", &kill])).status, 0);
    assert!(lines.next().unwrap().contains(r#""verdict":"inconclusive""#));
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn a_race_across_ctas_names_the_fence_or_barrier_that_falls_short() {
    let folder = Folder::new();
    let race = |meet: &str| {
        let scenario = format!(
            "global data: i32[64]\nglobal flag: i32\nglobal out: i32[64]
            kernel pass grid 2 block 64 {{
                if cta == 0 {{
                    data[tid] = tid + 1
                    {meet}
                    if tid == 0 {{ fence device; store(flag, 1, relaxed, device) }}
                }} else {{
                    if tid == 0 {{ spin until load(flag, acquire, device) == 1 }}
                    barrier cta
                    if tid >= 32 {{ out[tid] = data[tid] }}
                }}
            }}"
        );
        folder.write("pass.sift", scenario);
        folder.json("check pass.sift --schedules 8").1["findings"][0].clone()
    };
    assert_eq!(race("barrier cta"), json!(null));
    let help = race("")["help"].to_string();
    assert!(help.contains("put `barrier cta` between lines 6 and 8"), "{help}");

    let narrow = "global data: i32\nglobal flag: i32\nkernel pass grid 2 block 1 {
        if cta == 0 { data = 1; fence cta; store(flag, 1, relaxed, device) }
        if cta == 1 { spin until load(flag, acquire, device) == 1; assert data == 1 }
    }";
    folder.write("narrow.sift", narrow);
    let (_, report) = folder.json("check narrow.sift");
    let label = &report["findings"][0]["related"][0]["label"];
    assert_eq!(label, "this fence reaches only the threads of one CTA");
}

#[test]
fn a_repeat_of_an_earlier_line_is_called_one() {
    let folder = Folder::new();
    let again = "\t.loc\t1 5 5\n\tshl.b32 %r1, %tid.x, 2;\n\tst.shared.u32 [%r1], 9;\n\tret;";
    folder.edit("kernel.ptx", "\tret;", again);
    let said = "(2) runs in a later iteration or call than (1)";
    assert!(folder.run("check launch.toml").stdout.contains(said));
    assert!(!folder.run("check racy.toml").stdout.contains(said));
}
