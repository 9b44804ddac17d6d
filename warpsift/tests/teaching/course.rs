//! Each lesson, exercise and explanation holds in the simulator.

use warpsift::Input;
use warpsift::learn::{Lesson, Mark, Topic, judge};
use warpsift::sim::Options;

use crate::{folder_with, run};

fn mark(lesson: &Lesson, answer: &str) -> String {
    match judge(lesson, &Input::new("answer.sift", answer), &Options::default()).unwrap() {
        Mark::Solved => "solved".to_owned(),
        Mark::Faulty { outcome, .. } => outcome.result.unwrap().findings[0].kind.name().to_owned(),
        Mark::Altered(reason) => reason,
    }
}

#[test]
fn each_lesson_has_one_right_prediction_and_a_run_to_show() {
    let lessons = Lesson::all();
    assert!(lessons.len() >= 12);
    for lesson in lessons {
        let trial = lesson.run(&Options::default()).unwrap();
        let right = lesson.choices.iter().filter(|choice| trial.bears_out(choice));
        assert_eq!(right.count(), 1, "{}: {:?}", lesson.name, trial.verdicts);
        assert!(!trial.shown.unwrap().1.timelines.is_empty(), "{}", lesson.name);
    }
}

#[test]
fn store_buffering_is_cured_by_a_seq_cst_fence_and_not_by_release_and_acquire() {
    let trial = Lesson::named("store-buffering").unwrap().run(&Options::default()).unwrap();
    let help = trial.shown.unwrap().1.finding.help.unwrap();
    assert!(help.contains("seq_cst") && !help.contains("release"), "{help}");
}

#[test]
fn no_solution_needs_a_memory_order_before_it_is_taught() {
    let mut taught = String::new();
    for lesson in Lesson::all() {
        taught += &[&lesson.introduction.concat()[..], &lesson.why, &lesson.task()].concat();
        for order in ["acquire", "release", "acq_rel", "seq_cst"] {
            let is_needed = lesson.exercise.fixed().contains(order);
            assert!(!is_needed || taught.contains(order), "{}: {order}", lesson.name);
        }
    }
}

#[test]
fn each_exercise_fails_as_given_and_passes_with_its_solution() {
    for lesson in Lesson::all() {
        let given = mark(&lesson, &lesson.exercise.faulty());
        assert!(Topic::named(&given).is_ok(), "{}: {given}", lesson.name);
        assert_eq!(mark(&lesson, &lesson.exercise.fixed()), "solved", "{}", lesson.name);
    }
}

#[test]
fn no_exercise_is_solved_by_deleting_one_of_its_lines() {
    for lesson in Lesson::all() {
        let given = lesson.exercise.faulty();
        for line in given.lines().filter(|line| line.starts_with("  ")) {
            let answer = Input::new("answer.sift", &given.replacen(line, "", 1));
            let mark = judge(&lesson, &answer, &Options::default());
            assert!(!matches!(mark, Ok(Mark::Solved)), "{}: {line}", lesson.name);
        }
    }
}

#[test]
fn a_repair_must_keep_the_work_and_may_differ_from_the_solution() {
    let lesson = Lesson::named("barriers").unwrap();
    let (given, read) = (lesson.exercise.faulty(), "out[tid] = tile[127 - tid]");
    for (from, to, wanted) in [
        (read, "out[tid] = input[127 - tid]", "it has lost some of its reads of shared memory"),
        (read, "out[tid] = tile[tid]", "wrong-output"),
        (read, "out[tid] = 127 - tile[tid]", "wrong-output"),
        (read, "out[tid] = input[127 - tid]; if out[tid] < 0 { out[tid] = tile[0] }", "no thread"),
        ("block 128", "block 1", "the launch must keep"),
        ("global input", "target sm_80\nglobal input", "the target must stay"),
        ("out: i32[128]", "out: i32[256]", "`out` must be declared"),
        ("global input", "expect race\nglobal input", "race"),
        (read, "if barrier_all(true) { out[tid] = tile[127 - tid] }", "solved"),
    ] {
        let mark = mark(&lesson, &given.replace(from, to));
        assert!(mark.starts_with(wanted), "{to}: {mark}");
    }
}

#[test]
fn each_explanation_has_an_example_that_shows_it_and_a_fix_that_is_clean() {
    for topic in Topic::all() {
        let explanation = topic.explanation();
        let [faulty, fixed] = explanation.check(&Options::default()).unwrap();
        assert!(!faulty.findings.is_empty() && fixed.findings.is_empty(), "{topic:?}");
        match topic {
            Topic::Finding(kind) => assert_eq!(faulty.findings[0].kind, kind),
            Topic::Note(_) => {
                let folder = folder_with("example.sift", &explanation.example.faulty());
                assert_eq!(run(folder.path(), &["check", "example.sift"]).status, 0, "{topic:?}");
            }
        }
    }
}

#[test]
fn a_lesson_goes_from_its_question_to_a_judged_repair() {
    let folder = tempfile::tempdir().unwrap();
    let learn = |words: &[&str]| run(folder.path(), &[&["learn"], words].concat());
    assert!(learn(&[]).stdout.contains("scratch-reuse"));
    let question = learn(&["3"]).stdout;
    assert!(question.contains("a) One round") && !question.contains("expect"), "{question}");
    assert!(learn(&["3", "--predict", "a"]).stdout.starts_with("Right."));
    let wrong = learn(&["3", "--predict", "b"]).stdout;
    assert!(wrong.starts_with("No. a)") && wrong.contains("= 43, not 42"), "{wrong}");
    assert!(wrong.ends_with("warpsift check triton-11401\n"), "{wrong}");

    assert_eq!(learn(&["3", "--exercise", "mine.sift"]).status, 0);
    assert_eq!(learn(&["3", "--judge", "mine.sift"]).status, 1);
    let (path, repaired) = (folder.path().join("mine.sift"), Lesson::all()[2].exercise.fixed());
    std::fs::write(&path, &repaired).unwrap();
    assert_eq!(learn(&["3", "--judge", "mine.sift"]).status, 0);
    assert_eq!(learn(&["3", "--exercise", "mine.sift"]).status, 2);
    assert_eq!(std::fs::read_to_string(path).unwrap(), repaired);
    assert_eq!([learn(&["99"]).status, learn(&["3", "--predict", "z"]).status], [2, 2]);
}

#[test]
fn explain_shows_the_fix_and_the_finding_and_suggests_a_name() {
    let explain = |name| run(std::path::Path::new("."), &["explain", name]);
    let race = explain("race").stdout;
    assert!(race.contains("+    barrier cta") && race.contains("error[race]"), "{race}");
    let unknown = explain("stale-reed");
    assert!(unknown.status == 2 && unknown.stderr.contains("stale-read"), "{}", unknown.stderr);
}
