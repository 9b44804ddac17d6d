//! Modules that cannot be checked, and damaged ones.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use warpsift::Loader;
use warpsift_ir::InputError;
use warpsift_models::targets;
use warpsift_readers::{Input, llvm};
use warpsift_sim::Options;

use crate::{Kernel, kernel};

/// Clang's output for `sample.hip`, which uses much of the language.
const SAMPLE: &str = include_str!("sample.ll");

fn assert_refused(error: InputError, marked: &str, message: &str, help: &str) {
    assert!(error.message.contains(message), "{error}");
    assert!(error.help.as_deref().unwrap_or_default().contains(help), "{error:?}");
    let at = error.at.unwrap();
    assert_eq!(&at.text[at.span], marked);
}

fn read(text: &str) -> Result<String, InputError> {
    Ok(llvm::read(&Input::new("kernel.ll", text), &targets::named("gfx942")?)?.to_string())
}

#[test]
fn bitcode_is_refused_with_the_way_to_get_text() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["kernel.bc", "kernel.ll"] {
        let path = folder.path().join(name);
        std::fs::write(&path, b"BC\xc0\xde\x35\x14\0\0").unwrap();
        let error = Loader::default().load(path.to_str().unwrap()).unwrap_err();
        assert!(error.message.contains("bitcode") && error.help.unwrap().contains("llvm-dis"));
    }
}

#[test]
fn typed_pointers_are_refused_with_the_way_to_upgrade() {
    for pointer in ["i32*", "i32 addrspace(1)*"] {
        let text = kernel("").text().replace("ptr addrspace(1) %in", &format!("{pointer} %in"));
        assert_refused(read(&text).unwrap_err(), "i32", "typed pointers", "opt -S");
    }
}

#[test]
fn a_block_comment_is_passed_over() {
    let with = |comment: &str| {
        let call = format!("%z = call i1 @llvm.is.fpclass.f32(float 0.0, {comment} i32 32)");
        read(&kernel(&call).text()).unwrap()
    };
    assert_eq!(with("/* (nzero) ; ** */"), with(""));
}

#[test]
fn a_host_module_is_refused_with_the_flags_for_the_device() {
    let host = "x86_64-unknown-linux-gnu";
    let error = read(&kernel("").text().replace("amdgcn-amd-amdhsa", host)).unwrap_err();
    assert_refused(error, host, "host module", "--cuda-device-only");
}

#[test]
fn what_is_not_modelled_is_named_where_it_stands() {
    let refused = |body: &str, marked, message, help| {
        assert_refused(kernel(body).error(), marked, message, help)
    };
    refused(
        "call void @llvm.amdgcn.ds.gws.sema.v(i32 0)",
        "@llvm.amdgcn.ds.gws.sema.v",
        "not modelled",
        "amd.md",
    );
    refused("call float @__ocml_sin_f32(float 1.0)", "@__ocml_sin_f32", "not defined", "-nogpulib");
    refused("call void @_Z6helperv()", "@_Z6helperv", "`helper` is not defined", "llvm-link");
    refused(r#"fence syncscope("block") release"#, r#""block""#, "no such scope", "workgroup");
    let unordered = "%a = load atomic i32, ptr addrspace(1) %in unordered, align 4";
    refused(unordered, "unordered", "not modelled", "`monotonic`");
    refused("%a = ad i32 1, 2", "ad", "`ad`", "`add`");
    refused("%a = add i32 %b, 2", "%b", "not defined", "");
    refused("%a = add i64 %t, 2", "%t", "does not have the type", "");
    let assembly = r#"call void asm "image_load v0, v1", ""()"#;
    refused(assembly, assembly, "`image_load", "builtins");
    let tagged = kernel("fence release, !mmra !0").with(r#"!0 = !{!"amdgcn-av", !"none"}"#);
    assert_refused(tagged.error(), "fence release", "amdgcn-av", "");
}

#[test]
fn a_function_that_no_kernel_reaches_may_use_anything() {
    let unused = "define void @unused() {\n call void @llvm.amdgcn.unheard.of()\n ret void\n}";
    assert_eq!(kernel("store i32 5, ptr addrspace(1) %out").with(unused).output(1), [5]);
}

#[test]
fn a_wave_width_that_clashes_with_the_target_is_refused() {
    let wide = kernel("")
        .on("gfx1200")
        .with(r#"attributes #1 = { "target-features"="+wavefrontsize64" }"#);
    assert_refused(wide.error(), "+wavefrontsize64", "waves of 64 lanes", "warp_width=64");
    assert_eq!(Kernel { wave: Some(64), ..wide }.output(1), [0]);
}

#[test]
fn huge_deep_and_circular_types_are_refused() {
    let deep = format!("{}i8{}", "[1 x ".repeat(5000), "]".repeat(5000));
    for ty in ["[99999999999 x [99999999999 x i64]]", "<99999 x i8>", "i999999", "%own", &deep] {
        let load =
            kernel(&format!("%v = load {ty}, ptr addrspace(1) %in")).with("%own = type { %own }");
        assert!(load.error().at.is_some());
    }
}

#[test]
fn line_ends_tabs_and_a_byte_order_mark_change_nothing() {
    let variant = format!("\u{feff}; café\r\n{}", SAMPLE.replace('\n', "\r\n").replace("  ", "\t"));
    assert_eq!(read(&variant).unwrap(), read(&format!("\n{SAMPLE}")).unwrap());
}

/// Swaps a word for another of the file, drops it, or cuts the file short there.
fn damage(text: &str, random: &mut ChaCha8Rng) -> String {
    let mut words: Vec<&str> = text.split_inclusive([' ', ',', '(', ')', '\n']).collect();
    let mut below = |limit: usize| random.next_u32() as usize % limit;
    let (at, other) = (below(words.len()), below(words.len()));
    match below(8) {
        0 => words.truncate(at),
        1 => words[at] = "",
        2 => words[at] = ["0 ", "-1 ", "4294967295 ", "i1 ", "i200 ", "poison ", "{} "][other % 7],
        _ => {
            let is_alike = |word: &&&str| {
                word.get(..1) == words[at].get(..1)
                    && word.ends_with(' ') == words[at].ends_with(' ')
            };
            words[at] = words[other..].iter().find(is_alike).unwrap_or(&words[other]);
        }
    }
    words.concat()
}

fn assert_survives_damage(text: &str, rounds: usize) {
    let mut random = ChaCha8Rng::seed_from_u64(7);
    let refused = (0..rounds).filter(|_| read(&damage(text, &mut random)).is_err()).count();
    assert!((1..rounds).contains(&refused), "{refused} of {rounds} were refused");
}

#[test]
fn a_damaged_module_is_read_or_refused_without_a_panic() {
    assert_survives_damage(SAMPLE, 500);
}

#[test]
fn an_intrinsic_with_any_signature_is_run_or_refused_without_a_panic() {
    let names = "abs ctlz bswap bitreverse fshl smin sadd.sat scmp umul.with.overflow ptrmask \
        vector.reduce.add vector.reduce.fmax fabs copysign ldexp powi pow lround fptosi.sat frexp \
        is.fpclass memcpy memset masked.load masked.scatter amdgcn.fract amdgcn.frexp.exp \
        amdgcn.trig.preop amdgcn.update.dpp amdgcn.permlane16 amdgcn.writelane amdgcn.icmp \
        amdgcn.ballot amdgcn.inverse.ballot amdgcn.make.buffer.rsrc amdgcn.raw.buffer.load \
        amdgcn.raw.buffer.atomic.fadd amdgcn.global.load.lds amdgcn.ds.read.tr8.b64 \
        amdgcn.mfma.f32.4x4x1f32 amdgcn.cvt.pk.f32.fp8 amdgcn.implicitarg.ptr";
    let types = [
        "i32",
        "i32",
        "i1",
        "i8",
        "i13",
        "i64",
        "i200",
        "float",
        "double",
        "<4 x float>",
        "<3 x half>",
        "<4 x i1>",
        "<4 x i32>",
        "ptr addrspace(1)",
        "ptr addrspace(3)",
        "{float, i32}",
        "{}",
        "void",
    ];
    let mut random = ChaCha8Rng::seed_from_u64(7);
    let mut accepted = 0;
    for name in names.split(' ').cycle().take(6000) {
        let mut below = |limit: usize| random.next_u32() as usize % limit;
        let palette = [types[below(types.len())], types[below(types.len())], "i32"];
        let arguments: Vec<_> = (0..below(7))
            .map(|at| format!("{} zeroinitializer", palette[below(at.min(2) + 1)]))
            .collect();
        let call =
            kernel(&format!("call {} @llvm.{name}({})", palette[below(2)], arguments.join(", ")));
        if let Ok(mut case) = call.case(&call.text()) {
            case.check(&Options::default());
            accepted += 1;
        }
    }
    assert!((100..3000).contains(&accepted), "{accepted}");
}

#[test]
fn every_module_of_the_corpus_is_read() {
    let Some(corpus) = crate::skip::shared("kernels/amd") else { return };
    let cases = corpus.read_dir().unwrap();
    for case in cases.map(|case| case.unwrap().path()).filter(|case| case.is_dir()) {
        assert_eq!(
            Loader::default().load(case.join("launch.toml").to_str().unwrap()).unwrap().len(),
            1
        );
    }
}
