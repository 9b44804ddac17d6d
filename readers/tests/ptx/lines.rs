//! The line that an instruction is reported at (R2).

use crate::module;

/// The file and line of the first instruction of a kernel in `kernel.py`.
fn place(other_file: &str, before: &str) -> (String, u32) {
    let program = module(&format!(
        ".entry k() {{\n.loc 1 2 0\n{before}\nmembar.gl;\n}}\n\
         .file 1 \"kernel.py\"\n.file 2 \"{other_file}\""
    ))
    .unwrap();
    let place = program.sources.place(&[program.functions[0].blocks[0].instructions[0].origin]);
    (program.sources.file(place.file).path.clone(), place.line)
}

#[test]
fn a_header_s_frames_lead_out_to_the_latest_call_site() {
    let inlined_at = |line| {
        format!(
            ".loc 1 {line} 3\n.loc 2 80 1, function_name $a, inlined_at 1 {line} 3\n\
             .loc 2 90 1, function_name $b+4, inlined_at 2 80 1\n"
        )
    };
    let before = inlined_at(7) + &inlined_at(9);
    assert_eq!(place("device_atomic_functions.hpp", &before), ("kernel.py".into(), 9));
}

#[test]
fn an_instruction_hoisted_from_a_later_call_does_not_take_over_the_earlier_one() {
    let program = module(
        ".entry k() {\n.reg .pred %p;\n\
         .loc 1 7 3\n.loc 2 80 1, function_name $a, inlined_at 1 7 3\n\
         .loc 2 90 1, function_name $b, inlined_at 2 80 1\nsetp.eq.u32 %p, 1, 2;\n\
         .loc 1 9 3\n.loc 2 80 1, function_name $a, inlined_at 1 9 3\n\
         .loc 2 95 1, function_name $b, inlined_at 2 80 1\nmembar.gl;\n\
         .loc 2 90 1, function_name $b, inlined_at 2 80 1\n@%p bra done;\n\
         .loc 2 95 1, function_name $b, inlined_at 2 80 1\nmembar.gl;\ndone:\n\
         .loc 1 9 3\n.loc 2 95 1, function_name $b, inlined_at 2 80 1\nmembar.gl;\n}\n\
         .file 1 \"kernel.py\"\n.file 2 \"device_functions.h\"",
    )
    .unwrap();
    let instructions = program.functions[0].blocks.iter().flat_map(|block| &block.instructions);
    let mut lines =
        Vec::from_iter(instructions.map(|one| program.sources.place(&[one.origin]).line));
    lines.dedup();
    assert_eq!(lines, [7, 9, 7, 9]);
}

#[test]
fn another_file_is_the_user_s_only_if_it_is_found() {
    let before = ".loc 1 7 3\n.loc 2 5 1, function_name $a, inlined_at 1 7 3";
    let found = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ptx/lines.rs");
    assert_eq!(place(found, before), (found.into(), 5));
    assert_eq!(place("missing.h", before), ("kernel.py".into(), 7));
}

#[test]
fn a_toolkit_s_file_is_not_the_user_s_even_if_it_is_found() {
    // The file of this name is found beside the input, which is in the crate's folder.
    let before = ".loc 1 7 3\n.loc 2 5 1, function_name $a, inlined_at 1 7 3";
    assert_eq!(place("elsewhere/Cargo.toml", before).1, 5);
    assert_eq!(place("triton/language/Cargo.toml", before).1, 7);
}

#[test]
fn inline_assembly_keeps_the_line_that_it_began_at() {
    let begun = ".loc 1 8 1\n// begin inline asm\n.loc 1 9 1\n";
    assert_eq!(place("", begun).1, 8);
    assert_eq!(place("", &format!("{begun}// end inline asm\n.loc 1 12 1")).1, 12);
}

#[test]
fn call_sites_are_read_from_older_triton_s_comments() {
    let before = ".loc 2 170 27 // standard.py:170:27 @[ standard.py:191:40 @[ kernel.py:11:22 ] ]";
    assert_eq!(place("triton/language/standard.py", before), ("kernel.py".into(), 11));
}
