//! Every finding replays, and its timelines say what happened.

use std::path::Path;

use warpsift::sim::timeline::{Action, EdgeKind, Replay, Timeline, WaitRole};
use warpsift::sim::{Options, Simulator};
use warpsift::{Case, Input, Loader};

use crate::{REUSE, corpus_faults, folder_with, run};

/// Checks the case, and replays each finding from its token alone.
fn replays(case: &Case) -> Vec<Replay> {
    let options = case.options(&Options::default());
    let findings = case.clone().check(&options).result.map(|it| it.findings).unwrap_or_default();
    let replay = |finding: &warpsift::sim::Finding| {
        let replay = Simulator::default()
            .replay(&mut case.job.clone(), &options, &finding.replay)
            .unwrap_or_else(|error| panic!("{:?}: {error}", case.heading));
        assert_eq!(replay.finding.kind, finding.kind, "{:?}", case.heading);
        assert_eq!(replay.timelines.is_empty(), finding.accesses.is_empty(), "{:?}", case.heading);
        replay.timelines.iter().for_each(|timeline| assert_is_whole(timeline, &replay, case));
        replay
    };
    findings.iter().map(replay).collect()
}

fn assert_is_whole(timeline: &Timeline, replay: &Replay, case: &Case) {
    let heading = &case.heading;
    for (access, number) in replay.finding.accesses.iter().zip(1..) {
        let marked = Vec::from_iter(timeline.steps.iter().filter(|it| it.access == Some(number)));
        let lines = Vec::from_iter(marked.iter().flat_map(|step| &step.location).map(|at| at.line));
        assert_eq!(lines, [access.location.line], "{heading:?}");
    }
    assert!(timeline.steps.len() <= 30, "{heading:?}");
    for step in &timeline.steps {
        assert!(step.rows.iter().all(|&row| row < timeline.rows.len()), "{heading:?}");
        assert!(!step.words.is_empty() && step.cells.len() == timeline.cells.len(), "{heading:?}");
    }
    let is_in_time = |edge: &warpsift::sim::timeline::Edge| edge.from < edge.to;
    let real = timeline.edges.iter().filter(|edge| edge.kind != EdgeKind::Missing);
    assert!(real.into_iter().all(is_in_time), "{heading:?}");
}

fn only_replay(text: &str) -> Replay {
    let cases = Loader::default().load_text(&Input::new("test.sift", text)).unwrap();
    replays(&cases[0]).remove(0)
}

/// Each step as its words and its value.
fn story(timeline: &Timeline) -> Vec<String> {
    let steps = timeline.steps.iter();
    steps.map(|it| format!("{} {}", it.words, it.value.as_deref().unwrap_or("-"))).collect()
}

#[test]
fn every_finding_of_the_library_replays() {
    let load = |entry: &warpsift_scenarios::Entry| Loader::default().load(entry.path).unwrap();
    let cases = Vec::from_iter(warpsift_scenarios::all().iter().flat_map(load));
    assert!(cases.iter().flat_map(replays).count() > 100);
}

#[test]
fn every_finding_of_the_corpus_replays() {
    for file in corpus_faults() {
        assert!(!replays(&Loader::default().load(&file).unwrap()[0]).is_empty(), "{file}");
    }
}

#[test]
fn a_race_is_shown_in_both_orders_with_its_missing_edge() {
    let replay = only_replay(REUSE);
    let [good, bad] = &replay.timelines[..] else { panic!("{replay:?}") };
    assert_eq!(
        story(good),
        ["writes 42", "CTA barrier -", "reads 42", "writes 7", "at the end 42"]
    );
    assert_eq!(story(bad)[bad.steps.len() - 3..], ["writes 7", "reads 7", "at the end 7"]);
    assert_eq!(good.steps[1].rows, [0, 1]);
    let edges = Vec::from_iter(good.edges.iter().map(|edge| (edge.from, edge.to, edge.kind)));
    assert_eq!(edges, [(2, 3, EdgeKind::Missing)]);
    let wrong = bad.steps.iter().find(|step| step.access == Some(1)).unwrap();
    assert_eq!(wrong.intended.as_deref(), Some("42"));
}

#[test]
fn the_run_that_loses_an_update_is_the_bad_one() {
    let replay = only_replay("global count: i32\nkernel tally grid 2 block 1 { count += 1 }");
    let [good, bad] = [0, 1].map(|run| story(&replay.timelines[run]));
    assert_eq!(good, ["reads 0", "writes 1", "reads 1", "writes 2", "at the end 2"]);
    assert_eq!(bad, ["reads 0", "reads 0", "writes 1", "writes 1", "at the end 1"]);
}

#[test]
fn the_threads_that_pass_a_flag_between_two_ctas_get_rows_of_their_own() {
    let replay = only_replay(
        "global data: i32\nglobal flag: i32
        kernel send grid 2 block 64 {
            if cta == 0 && tid == 40 { data = 42 }
            if cta == 1 && tid == 0 { spin until load(flag, relaxed) == 1 }
            barrier cta
            if cta == 0 && tid == 0 { store(flag, 1, release) }
            if cta == 1 && tid == 50 { assert data == 42 }
        }",
    );
    let bad = &replay.timelines[1];
    let names = Vec::from_iter(bad.rows.iter().map(|row| row.name.as_str()));
    assert_eq!(
        names,
        ["CTA 0, thread 40", "CTA 0, thread 0", "CTA 1, thread 0", "CTA 1, thread 50"]
    );
    assert!(story(bad).contains(&"reads (relaxed, device) 1".to_owned()), "{bad:?}");
}

#[test]
fn an_arrow_of_order_is_drawn_only_where_the_flag_gives_one() {
    let kinds = |put: &str| {
        let replay = only_replay(&format!(
            "global data: i32\nglobal late: i32\nglobal flag: i32
            kernel send grid 2 block 1 {{
                if cta == 0 {{ late = 1; store(flag, 1, {put}); data = 42 }}
                else {{ spin until load(flag, acquire) == 1; assert data == 42 }}
            }}"
        ));
        let intended = &replay.timelines[0];
        assert!(intended.steps.iter().any(|step| step.action == Action::Read));
        Vec::from_iter(intended.edges.iter().map(|edge| edge.kind))
    };
    assert_eq!(kinds("release"), [EdgeKind::HappensBefore, EdgeKind::Missing]);
    assert_eq!(kinds("relaxed"), [EdgeKind::ReadsFrom, EdgeKind::Missing]);
}

#[test]
fn two_threads_that_wait_for_each_other_make_a_cycle() {
    let replay = only_replay(
        "global a: i32\nglobal b: i32
        kernel polite grid 2 block 1 {
            if cta == 0 { spin until load(a, acquire) == 1; store(b, 1, release) }
            else { spin until load(b, acquire) == 1; store(a, 1, release) }
        }",
    );
    let graph = replay.waits.unwrap();
    let roles = Vec::from_iter(graph.nodes.iter().map(|node| node.role));
    assert_eq!(roles, [WaitRole::Waiter, WaitRole::Waiter, WaitRole::Awaited, WaitRole::Awaited]);
    let edges = Vec::from_iter(graph.edges.iter().map(|edge| (edge.from, edge.to)));
    assert_eq!(edges, [(0, 2), (1, 3), (2, 1), (3, 0)]);
}

#[test]
fn a_million_threads_fold_down_to_the_two_that_race() {
    let replay = only_replay(
        "global out: i32[4096]
        kernel wide grid 4096 block 256 {
            shared cell: i32
            if tid == 0 { cell = 42 }
            barrier cta
            if tid == 32 { out[cta] = cell }
            if tid == 0 && cta == 4000 { cell = 7 }
        }",
    );
    assert_eq!(replay.threads, 1 << 20);
    let names = Vec::from_iter(replay.timelines[1].rows.iter().map(|row| row.name.as_str()));
    assert_eq!(names, ["CTA 4000, thread 32", "CTA 4000, thread 0"]);
}

fn token_of(folder: &Path, words: &[&str]) -> String {
    let check = run(folder, &[&["check", "--format", "json"], words].concat());
    let line: serde_json::Value = serde_json::from_str(&check.stdout).unwrap();
    line["findings"][0]["replay"].as_str().unwrap().to_owned()
}

#[test]
fn the_command_prints_both_runs_and_exits_with_1() {
    let folder = folder_with("reuse.sift", REUSE);
    let token = token_of(folder.path(), &["reuse.sift"]);
    let text = run(folder.path(), &["replay", "reuse.sift", &token]);
    assert_eq!(text.status, 1);
    let (good, bad) = text.stdout.split_once("bad run").unwrap();
    assert!(good.contains("(1) reads cell = 42"), "{good}");
    assert!(bad.contains("(1) reads cell = 7, not 42"), "{bad}");
    let json = run(folder.path(), &["replay", "reuse.sift", &token, "--format", "json"]);
    let json: serde_json::Value = serde_json::from_str(&json.stdout).unwrap();
    assert_eq!(json["finding"]["hazard"], "WAR");
    assert_eq!(json["timelines"][1]["is_intended"], false);
}

#[test]
fn a_token_finds_its_own_case() {
    let text = format!("option first = 1 | 2\nglobal x: i32 = first\n{REUSE}");
    let folder = folder_with("reuse.sift", &text);
    let token = token_of(folder.path(), &["reuse.sift", "--set", "first=2"]);
    let replay = run(folder.path(), &["replay", "reuse.sift", &token]);
    assert!(replay.stdout.ends_with("reuse.sift [first=2]: replayed\n"), "{}", replay.stdout);
}

#[test]
fn a_token_for_anything_else_is_refused() {
    let folder = folder_with("reuse.sift", REUSE);
    let token = token_of(folder.path(), &["reuse.sift"]);
    std::fs::write(folder.path().join("edited.sift"), REUSE.replace('7', "8")).unwrap();
    let newer = format!("9{token}");
    for (words, reason) in [
        (&["edited.sift", &token][..], "another input"),
        (&["reuse.sift", &token, "--target", "sm_80"], "another input"),
        (&["reuse.sift", &token, "--strict"], "another input"),
        (&["reuse.sift", &newer], "version"),
        (&["reuse.sift", "hello"], "not a replay token"),
    ] {
        let replay = run(folder.path(), &[&["replay"], words].concat());
        assert_eq!((replay.status, replay.stdout.as_str()), (2, ""), "{words:?}");
        assert!(replay.stderr.contains(reason), "{}", replay.stderr);
    }
}
