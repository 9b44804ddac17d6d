//! Variables, parameters, names, and which functions are read.

use warpsift_ir::address::FUNCTION_WINDOW;
use warpsift_ir::{BlockId, Program, Space, Terminator, Type};
use warpsift_models::targets;
use warpsift_readers::ptx;

use crate::{kernel, module, module_text};

fn only(kernel: &str, text: &str) -> Program {
    let target = targets::named("sm_90").unwrap();
    ptx::read_kernels(&module_text(text), &target, &|name| name == kernel).unwrap()
}

#[test]
fn initial_values_lie_where_c_puts_them() {
    let program = module(
        ".func f() {}
         .global .u16 rows[][2] = {{1}, {-1, 2 + 3 * 4}};
         .global .u8 packed[9] = {7, 0xff(generic(later) + 2), 0xff00(generic(later) + 2)};
         .const .u64 later[2] = {0, f};
         .extern .shared .align 16 .b8 dynamic[];",
    )
    .unwrap();
    let [rows, packed, later, dynamic] = &program.variables[..] else { panic!() };
    assert_eq!(rows.initial.as_deref(), Some(&[1, 0, 0, 0, 255, 255, 14, 0][..]));
    assert_eq!((rows.bytes, rows.element), (Some(8), Some(Type::U16)));
    let pointer = &packed.pointers[0];
    assert_eq!((pointer.at, pointer.to.0, pointer.offset), (1, 2, 2));
    assert_eq!(later.initial.as_ref().unwrap()[12..], FUNCTION_WINDOW.to_le_bytes());
    assert_eq!((later.space, dynamic.bytes, dynamic.element), (Space::Global, None, None));
}

#[test]
fn names_are_demangled() {
    let long = format!("_ZN3cub4scanI70{}EEvv", "P".repeat(70));
    let text = format!(
        ".shared .b8 _ZZ6reduceIfEvPT_E7partial[4];
         .entry _Z6reduceIfEvPT_() {{}} .entry f() {{}} .entry {long}() {{}}"
    );
    let program = module(&text).unwrap();
    assert_eq!(program.variables[0].name, "partial");
    let names: Vec<_> = program.functions.iter().map(|function| &function.name).collect();
    assert_eq!(names, ["reduce<float>", "f", "cub::scan<...>"]);
}

#[test]
fn parameters_are_aligned_and_pointers_are_told_from_sizes() {
    let program = module(
        ".entry k(.param .u8 flag, .param .u64 data, .param .u64 count,
                  .param .u64 .ptr .align 1 unused, .param .align 64 .b8 map[128]) {
            .reg .b64 d<4>;
            ld.param.u64 d0, [data]; ld.param.u64 d1, [count];
            cvta.to.global.u64 d2, d0; add.s64 d3, d2, d1; st.global.u8 [d3], 0;
        }",
    )
    .unwrap();
    let parameters = &program.functions[0].kernel.as_ref().unwrap().parameters;
    let found: Vec<_> = parameters.iter().map(|one| (one.bytes.start, one.is_pointer)).collect();
    assert_eq!(found, [(0, false), (8, true), (16, false), (24, true), (64, false)]);
}

#[test]
fn a_kernel_that_is_not_wanted_may_hold_anything() {
    let text = ".entry bad() { .shared .b8 own; tex.1d r0; } .global .b8 x; .entry _Z4goodv() {}";
    assert!(module(text).is_err());
    let program = only("good", text);
    assert_eq!(program.kernels().map(|(id, _)| id.0).collect::<Vec<_>>(), [1]);
    assert_eq!(program.variables[0].name, "x");
    assert_eq!(ptx::kernel_symbols(&module_text(text)).unwrap(), ["bad", "_Z4goodv"]);
}

#[test]
fn an_indirect_call_reaches_what_another_kernel_took_the_address_of() {
    let text = ".func taken() {} .func other() {}
        .entry setter() { .reg .b64 d; mov.u64 d, taken; call other; }
        .entry caller() { .reg .b64 d; kind: .callprototype ()_(); call d, (), kind; }";
    let program = only("caller", text);
    assert!(program.functions[0].address_taken && !program.functions[1].address_taken);
}

#[test]
fn blocks_keep_the_order_of_the_text_and_labels_keep_to_their_braces() {
    let spin = "{ again: @p0 bra again; }";
    let program = kernel(&format!("@p1 bra last; {spin} unused: {spin} ret; last: exit;")).unwrap();
    let blocks = &program.functions[0].blocks;
    let successors = |at: usize| blocks[at].terminator.successors().map(|BlockId(id)| id).collect();
    let found: Vec<Vec<u32>> = (0..blocks.len()).map(successors).collect();
    assert_eq!(found, [&[6, 1][..], &[2], &[2, 3], &[4], &[4, 5], &[], &[]]);
    assert_eq!(blocks[6].terminator, Terminator::Exit);
}

#[test]
fn only_code_that_uses_clusters_puts_ranks_in_addresses() {
    let holds_rank =
        |body| kernel(body).unwrap().functions[0].kernel.as_ref().unwrap().addresses_hold_rank;
    assert!(!holds_rank("ld.shared::cluster.u32 r0, [r1];"));
    assert!(holds_rank("mapa.shared::cluster.u32 r0, r1, 1;"));
}
