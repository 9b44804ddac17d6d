//! Sources that warpsift builds, and programs that were built in other ways.

use crate::{Run, SHARED, build, build_without_lines, folder, in_repository, or_skip, warpsift};

const SMALL: &str = "warpsift/tests/cuda/small.cu";

#[test]
fn a_source_is_built_with_the_options_among_warpsift_s_own() {
    or_skip!(warpsift::nvcc::locate().ok());
    let folder = folder();
    let mut command = warpsift();
    command.arg("run").arg(in_repository(SMALL)).current_dir(&folder).env("TMPDIR", folder.path());
    let line =
        "-D VALUE=4 --format json -j1 --compress-mode=speed -objtemp -o./report -arch=sm_80 -- x";
    let run = Run::of(command.args(line.split(' ')));
    assert_eq!((run.status, &*run.stdout), (7, "4x\n"), "{run:?}");
    let report = std::fs::read_to_string(folder.path().join("report")).unwrap();
    assert!(report.contains(r#""verdict":"clean""#), "{report}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn any_temporary_folder_will_do() {
    or_skip!(warpsift::nvcc::locate().ok());
    let folder = folder();
    let temporary = folder.path().join(format!("a b:c$d{}", "e".repeat(200)));
    std::fs::create_dir(&temporary).unwrap();
    let mut command = warpsift();
    command.arg("run").arg(in_repository(SMALL)).args(["-DVALUE=4", "--", "x"]);
    let run = Run::of(command.env("TMPDIR", &temporary));
    assert_eq!((run.status, &*run.stdout), (7, "4x\n"), "{run:?}");
    assert_eq!(temporary.read_dir().unwrap().count(), 0);
}

#[test]
fn a_bare_name_is_a_file_of_the_working_folder_before_it_is_a_command() {
    let folder = folder();
    std::os::unix::fs::symlink("/bin/sh", folder.path().join("false")).unwrap();
    let mut command = warpsift();
    command.args(["run", "false", "--", "-c", "exit 5"]);
    assert_eq!(Run::of(&mut command).status, 1);
    assert_eq!(Run::of(command.current_dir(&folder)).status, 5);
}

#[test]
fn machine_code_alone_gets_the_flag_that_adds_ptx() {
    let options = [SHARED[0], SHARED[1], "-DVALUE=1", "-gencode=arch=compute_80,code=sm_80"];
    let run = or_skip!(build_without_lines(SMALL, "machine-code", &options)).run("-- x");
    assert!(run.status == 2 && run.stderr.contains("code=compute_"), "{run:?}");
}

#[test]
fn sources_are_linked_and_their_lines_are_taken_from_machine_code() {
    let other = in_repository("warpsift/tests/cuda/linked_library.cu");
    let machine_code = "-gencode=arch=compute_90,code=sm_90";
    // With `-cudart=none`, nvcc links no device code.
    let (folder, nvcc) = (folder(), or_skip!(warpsift::nvcc::locate().ok()));
    let runtime = nvcc.with_file_name("../lib/libcudart.so.13");
    std::os::unix::fs::symlink(runtime, folder.path().join("libcudart.so")).unwrap();
    let [other, folder] = [&other, folder.path()].map(|path| path.to_str().unwrap());
    let options = ["-cudart=shared", "-L", folder, "-rdc=true", machine_code, other];
    let linked = or_skip!(build("warpsift/tests/cuda/linked.cu", "linked", &options));
    linked.finds("exchange", "race", &["store"]);
    assert!(linked.run("-- exchange").stderr.contains("linked_library.cu:7"));
    assert_eq!(linked.run("-- exchange fixed").stdout, "library 132\nmain 132\n");
}

#[test]
fn a_launcher_can_stand_before_a_whole_command_line() {
    assert_eq!(Run::of(warpsift().args(["run", "--", "sh", "-c", "exit 5"])).status, 5);
}

#[test]
fn a_static_runtime_gets_the_flag_that_shares_it() {
    let run = or_skip!(build(SMALL, "static", &["-DVALUE=1", "-arch=compute_80"])).run("-- x");
    assert!(run.status == 2 && run.stderr.contains("-cudart shared"), "{run:?}");
}

#[test]
fn a_program_that_uses_no_gpu_passes_through() {
    let run = Run::of(warpsift().args(["run", "sh", "--", "-c", "echo said; exit 5"]));
    assert_eq!((run.status, &*run.stdout), (5, "said\n"));
    assert!(run.stderr.contains("no launch was checked"), "{run:?}");
    assert_eq!(Run::of(warpsift().args(["run", "./no-such-program"])).status, 2);
}
