//! Launches that the code states itself, code on stdin, and launch files with several sources.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

/// Workgroup `g` stores to `out[g % 4]`, through a resource of `bytes`.
fn module(name: &str, groups: u32, bytes: u32) -> String {
    format!(
        r#"target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @{name}(ptr addrspace(1) %out) #0 !reqd_work_group_size !0 {{
  %g = call range(i32 0, {groups}) i32 @llvm.amdgcn.workgroup.id.x()
  %base = call ptr addrspace(7) @llvm.amdgcn.make.buffer.rsrc.p7.p1(ptr addrspace(1) %out, i16 0, i32 {bytes}, i32 0)
  %slot = and i32 %g, 3
  %at = getelementptr i32, ptr addrspace(7) %base, i32 %slot
  store i32 %g, ptr addrspace(7) %at
  ret void
}}
attributes #0 = {{ "target-cpu"="gfx942" }}
!0 = !{{i32 1, i32 1, i32 1}}
"#
    )
}

fn warpsift(folder: &Path, line: &str, stdin: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpsift"));
    command.current_dir(folder).args(line.split_whitespace());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn piped(flags: &str, code: &str) -> (i32, String) {
    warpsift(Path::new("."), &format!("check - {flags}"), code)
}

#[test]
fn the_grid_and_the_sizes_come_from_the_code() {
    let (status, text) = piped("", &module("k", 3, 16));
    assert!(status == 0 && text.contains("32[4]") && !text.contains("--grid"), "{text}");
    assert_eq!(piped("", &module("k", 5, 16)).0, 1);
    assert_eq!(piped("--grid 4", &module("k", 5, 16)).0, 0);
}

#[test]
fn a_kernel_that_reads_no_id_has_one_workgroup_unless_it_draws_a_ticket() {
    let with = |line: &str| {
        let id = "call range(i32 0, 3) i32 @llvm.amdgcn.workgroup.id.x()";
        piped("", &module("k", 3, 16).replace(id, line))
    };
    let (status, text) = with("add i32 1, 1");
    assert!(status == 0 && !text.contains("--grid"), "{text}");
    let (_, text) = with("atomicrmw add ptr addrspace(1) %out, i32 1 monotonic");
    assert!(text.contains("--grid"), "{text}");
}

#[test]
fn a_resource_states_no_size_for_a_buffer_that_is_reached_beyond_it() {
    let own = "%own = getelementptr i32, ptr addrspace(1) %out, i32 %g";
    for access in [
        "store i32 %g, ptr addrspace(1) %own",
        "%part = call ptr addrspace(7) @llvm.amdgcn.make.buffer.rsrc.p7.p1(ptr addrspace(1) %own, i16 0, i32 4, i32 0)
        store i32 %g, ptr addrspace(7) %part",
    ] {
        let code = module("k", 4, 4).replace("ret void", &format!("{own}\n{access}\nret void"));
        let (status, text) = piped("", &code);
        assert_eq!(status, 0, "{text}");
    }
}

#[test]
fn a_comment_states_a_launch_and_the_command_line_overrides_it() {
    let code = |flags: &str| format!("; warpsift: {flags}\r\n{}", module("k", 1 << 30, 16));
    assert_eq!(piped("", &code("--grid 5 --arg 'i32[4]'")).0, 1);
    assert_eq!(piped("--grid 2", &code("--kernel k --grid=5")).0, 0);
    for (flags, said) in [("--gird 5", "`--grid`"), ("--grid", "<stdin>:1:"), ("--kernel j", "`j`")]
    {
        let (status, text) = piped("", &code(flags));
        assert!(status == 2 && text.contains(said), "{text}");
    }
    let ptx = "// warpsift: --grid 1 --block 1\n// warpsift: --grid 1 --block 2\n.version 8.0\n\
        .target sm_80\n.address_size 64\n.entry k(.param .u64 p) { .reg .b64 a; .reg .b32 t;\n\
        ld.param.u64 a, [p]; mov.u32 t, %tid.x; st.global.u32 [a], t; }";
    assert_eq!([1, 2].map(|launch| piped(&format!("--case launch={launch}"), ptx).0), [0, 1]);
}

#[test]
fn a_launch_file_finds_each_kernel_in_one_of_its_sources() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("a.ll", &module("first", 4, 16));
    write("b.ll", &module("second", 4, 16).replace("store i32 %g", "store i32 9"));
    let launches = |sources: &str, stream: u32| {
        let launch =
            |name| format!("[[launch]]\nkernel = '{name}'\ngrid = 4\nblock = 1\nargs = ['out']\n");
        let buffers = "[buffers.out]\ndtype = 'i32'\nlen = 4\n";
        let (first, second) = (launch("first"), launch("second"));
        write(
            "launch.toml",
            &format!("source = {sources}\n{buffers}{first}{second}stream = {stream}\n"),
        );
        warpsift(folder.path(), "check launch.toml", "")
    };
    assert!(launches("['a.ll', 'a.ll', 'b.ll']", 0).1.contains("several sources have"));
    assert!(launches("[]", 0).1.contains("there is no source"));
    let (status, text) = launches("['a.ll', 'b.ll']", 1);
    assert!(status == 1 && text.contains("a.ll:7") && text.contains("b.ll:7"), "{text}");
    assert_eq!(launches("['a.ll', 'b.ll']", 0).0, 0);
    assert_eq!(warpsift(folder.path(), "barriers launch.toml", "").0, 2);
}
