//! Pages as files. What they do in a browser is tested in `tests/browser`.

use std::path::Path;

use warpsift::Loader;
use warpsift::html::{Page, Section};
use warpsift::sim::Options;

use crate::{REUSE, corpus_faults, folder_with, run};

fn read(folder: &Path, name: &str) -> String {
    std::fs::read_to_string(folder.join(name)).unwrap()
}

#[test]
fn a_page_changes_nothing_in_the_report_and_is_the_same_for_any_jobs() {
    let folder = tempfile::tempdir().unwrap();
    for command in ["check", "test"] {
        let with =
            |flags: &[&str]| run(folder.path(), &[&[command, "triton-11731"], flags].concat());
        let plain = with(&[]);
        for (jobs, name) in [("1", "one.html"), ("3", "three.html")] {
            let drawn = with(&["--jobs", jobs, "--html", name]);
            assert_eq!((drawn.status, &drawn.stdout), (plain.status, &plain.stdout));
        }
        assert!(read(folder.path(), "one.html").contains("Bad run"));
        assert!(read(folder.path(), "one.html") == read(folder.path(), "three.html"));
    }
}

#[test]
fn a_file_saved_on_windows_gives_the_same_page() {
    let page = |text: &str| {
        let folder = folder_with("reuse.sift", text);
        run(folder.path(), &["check", "reuse.sift", "--html", "page.html"]);
        read(folder.path(), "page.html")
    };
    assert!(page(REUSE) == page(&format!("\u{feff}{}", REUSE.replace('\n', "\r\n"))));
}

#[test]
fn a_page_is_never_written_over_its_input() {
    let folder = folder_with("reuse.sift", REUSE);
    for command in ["check", "test", "litmus"] {
        assert_eq!(run(folder.path(), &[command, "reuse.sift", "--html", "reuse.sift"]).status, 2);
    }
    assert_eq!(read(folder.path(), "reuse.sift"), REUSE);
}

#[test]
fn the_page_of_any_fault_of_the_corpus_is_under_a_megabyte() {
    for file in corpus_faults() {
        let mut case = Loader::default().load(&file).unwrap().remove(0);
        let (outcome, replays) = case.illustrate(&Options::default());
        let page = Page::new(&file, vec![Section::of_check(&outcome, &replays, &[])]).render();
        assert!(!replays.is_empty() && page.len() < 1_000_000, "{file}");
    }
}

#[test]
fn every_link_of_the_site_leads_to_one_of_its_files_and_none_is_overwritten_unasked() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run(folder.path(), &["learn", "--html", "."]).status, 0);
    let mut links = 0;
    for file in std::fs::read_dir(folder.path()).unwrap() {
        let page = std::fs::read_to_string(file.unwrap().path()).unwrap();
        let targets = page.split("href=\"").skip(1).filter_map(|rest| rest.split('"').next());
        for target in targets.filter(|target| !target.starts_with("https://")) {
            let (file, id) = target.split_once('#').unwrap_or((target, ""));
            let other = (!file.is_empty()).then(|| read(folder.path(), file));
            let has_id = other.as_ref().unwrap_or(&page).contains(&format!("id=\"{id}\""));
            assert!(id.is_empty() || has_id, "{target}");
            links += 1;
        }
    }
    assert!(links > 2 * warpsift_scenarios::all().len());
    assert_eq!(run(folder.path(), &["learn", "--html", "."]).status, 2);
}
