//! `noalias` across threads, and where a finding is placed.

use crate::{CLEAN, kernel};

const SYNCHRONISE: &str = r#"fence syncscope("workgroup") release
    call void @llvm.amdgcn.s.barrier(), !noalias !2
    fence syncscope("workgroup") acquire"#;
const SCOPES: &str = r#"!0 = distinct !{!0, !"exchange"}
    !1 = distinct !{!1, !0, !"exchange: %slots"}
    !2 = !{!1}"#;

/// Writes a thread's slot and reads that of the thread `apart` away.
fn exchange(slots: &str, apart: u32, attachment: &str) -> String {
    format!(
        "%own = getelementptr i32, ptr addrspace(3) {slots}, i32 %t
        store i32 %t, ptr addrspace(3) %own{attachment}
        {SYNCHRONISE}
        %peer = xor i32 %t, {apart}
        %other = getelementptr i32, ptr addrspace(3) {slots}, i32 %peer
        %v = load i32, ptr addrspace(3) %other{attachment}
        %at = getelementptr i32, ptr addrspace(1) %out, i32 %t
        store i32 %v, ptr addrspace(1) %at"
    )
}

#[test]
fn threads_may_not_share_bytes_through_a_noalias_argument_even_across_a_barrier() {
    let call = |attribute: &str, apart| {
        let function = format!(
            "define void @exchange(ptr addrspace(3) {attribute} %slots, ptr addrspace(1) %out, i32 %t) {{
                {}
                ret void
            }}
            {SCOPES}",
            exchange("%slots", apart, "")
        );
        kernel("call void @exchange(ptr addrspace(3) @lds, ptr addrspace(1) %out, i32 %t)")
            .with(&function)
            .threads(128)
            .verdict()
    };
    assert_eq!(call("noalias", 64), ["restrict"]);
    assert_eq!(call("noalias", 0), CLEAN);
    assert_eq!(call("", 64), CLEAN);
}

#[test]
fn the_same_promise_is_held_to_after_inlining() {
    let inlined = |attachment| {
        let declare = "call void @llvm.experimental.noalias.scope.decl(metadata !2)";
        kernel(&format!("{declare}\n{}", exchange("@lds", 64, attachment)))
            .with(SCOPES)
            .threads(128)
            .verdict()
    };
    assert_eq!(inlined(", !alias.scope !2"), ["restrict"]);
    assert_eq!(inlined(""), CLEAN);
}

#[test]
fn an_access_inlined_from_a_toolkit_header_is_placed_at_the_user_s_call() {
    let place = |folder: &str| {
        let locations = format!(
            r#"!0 = !DIFile(filename: "kernel.hip", directory: ".")
            !1 = !DIFile(filename: "helpers.h", directory: "{folder}")
            !2 = distinct !DISubprogram(name: "k", file: !0, line: 1)
            !3 = distinct !DISubprogram(name: "put", file: !1, line: 40)
            !4 = !DILocation(line: 41, scope: !3, inlinedAt: !DILocation(line: 7, scope: !2))"#
        );
        let (report, _) = kernel("store i32 %t, ptr addrspace(1) %out, !dbg !4")
            .with(&locations)
            .threads(2)
            .run();
        report.findings[0].accesses[0].location.line
    };
    assert_eq!(place("/opt/rocm/include/hip"), 7);
    assert_eq!(place("/home/someone/project"), 41);
}
