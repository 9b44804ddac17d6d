//! Floats of 4, 6 and 8 bits, sparse products, and the loads that feed products.

use crate::{Kernel, kernel};

/// The words of one call's result, which has this type.
fn words_of(ty: &str, call: &str, count: usize) -> Vec<u32> {
    let body = format!("%r = call {ty} @llvm.amdgcn.{call}\nstore {ty} %r, ptr addrspace(1) %out");
    kernel(&body).on("gfx950").output(count)
}

#[test]
fn narrow_floats_convert_with_their_scales() {
    let widened =
        words_of("<2 x float>", "cvt.scalef32.pk.f32.fp4(i32 13828096, float 4.0, i32 2)", 2);
    assert_eq!(widened, [6.0f32, -12.0].map(f32::to_bits));
    let narrow = "cvt.scalef32.pk.fp4.f32(i32 -1, float 6.0, float -100.0, float 2.0, i32 1)";
    assert_eq!(words_of("i32", narrow, 1), [0xffff_f5ff]);
    // 1 and 2 in turn, as 001000 and 010000.
    let sixes = "cvt.scalef32.2xpk16.fp6.f32(<16 x float> splat (float 1.0), <16 x float> splat (float 2.0), float 1.0)";
    assert_eq!(words_of("<6 x i32>", sixes, 2), [0x0840_8408, 0x8408_4084]);
    let back = "cvt.scalef32.pk32.f32.fp6(<6 x i32> <i32 138445832, i32 -2079833980, i32 0, i32 0, i32 0, i32 0>, float 2.0)";
    assert_eq!(words_of("<32 x float>", back, 6)[4..], [2.0f32, 4.0].map(f32::to_bits));
    // 1.0625 lies halfway between 1 and 1.125.
    let rounded = |bits: i32| {
        words_of("i32", &format!("cvt.sr.fp8.f32(float 1.0625, i32 {bits}, i32 0, i32 1)"), 1)
    };
    assert_eq!([i32::MAX, i32::MIN].map(rounded), [[0x3800], [0x3900]]);
}

/// Each lane's `%a` and `%b` are eight words of the input, `%x` and `%y` one each.
fn product(
    call: &str,
    chip: &'static str,
    lanes: u32,
    fill: impl Fn(usize) -> [u32; 18],
) -> Vec<f32> {
    let body = format!(
        "%at = getelementptr [18 x i32], ptr addrspace(1) %in, i32 %t
        %all = load <18 x i32>, ptr addrspace(1) %at, align 4
        %a = shufflevector <18 x i32> %all, <18 x i32> poison, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
        %b = shufflevector <18 x i32> %all, <18 x i32> poison, <8 x i32> <i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
        %half = shufflevector <8 x i32> %a, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
        %x = extractelement <18 x i32> %all, i32 16
        %y = extractelement <18 x i32> %all, i32 17
        %d = call <4 x float> @llvm.amdgcn.{call}
        %first = extractelement <4 x float> %d, i32 0
        %to = getelementptr float, ptr addrspace(1) %out, i32 %t
        store float %first, ptr addrspace(1) %to"
    );
    let input = (0..lanes as usize).flat_map(fill).collect();
    let output = Kernel { input, ..kernel(&body).on(chip).threads(lanes) }.output(lanes as usize);
    output.into_iter().map(f32::from_bits).collect()
}

#[test]
fn a_scale_belongs_to_32_places_along_k_wherever_their_elements_lie() {
    // A has fp8 ones in the second run of lane 16, which is k = 80 to 95, and so block 2. B is fp4,
    // with 2 in that block and 1 elsewhere.
    let call = "mfma.scale.f32.16x16x128.f8f6f4(<8 x i32> %a, <8 x i32> %b, <4 x float> zeroinitializer, i32 0, i32 4, i32 1, i32 %x, i32 0, i32 %y)";
    let fill = |lane: usize| {
        std::array::from_fn(|word| match word {
            4..8 if lane == 16 => 0x3838_3838,
            8..12 => {
                if lane / 16 == 2 {
                    0x4444_4444
                } else {
                    0x2222_2222
                }
            }
            16 => (127 + lane as u32 / 16) << 8,
            17 => 127 + lane as u32 % 2,
            _ => 0,
        })
    };
    assert_eq!(product(call, "gfx950", 64, fill)[..2], [16.0 * 2.0 * 4.0, 16.0 * 2.0 * 4.0 * 2.0]);
}

#[test]
fn a_sparse_factor_meets_the_places_that_its_indices_name() {
    // Lane 16 holds row 0 from k = 16. Its second set of indices puts a 1 at k = 19, which is
    // element 3 of the first run of lanes 32 to 47 of B.
    let call = "smfmac.f32.16x16x64.f16(<4 x i32> %half, <8 x i32> %b, <4 x float> zeroinitializer, i32 %x, i32 0, i32 1)";
    let fill = |lane: usize| {
        std::array::from_fn(|word| match (lane, word) {
            (16, 0) => 0x3c00_0000,
            (32, 9) => 0x4500_3c00,
            // An infinity at k = 17, which every row skips.
            (32, 8) => 0x7c00_0000,
            (_, 16) => 0xcccc_4444,
            _ => 0,
        })
    };
    assert_eq!(product(call, "gfx950", 64, fill)[..2], [5.0, 0.0]);
}

#[test]
fn a_transposing_load_gives_each_of_eight_lanes_a_column() {
    let body = "%at = getelementptr <8 x i16>, ptr addrspace(1) %in, i32 %t
        %r = call <8 x i16> @llvm.amdgcn.global.load.tr.b128.v8i16(ptr addrspace(1) %at)
        %to = getelementptr <8 x i16>, ptr addrspace(1) %out, i32 %t
        store <8 x i16> %r, ptr addrspace(1) %to";
    let pairs = |element: &dyn Fn(u32) -> u32| {
        Vec::from_iter((0..128).map(|word| element(2 * word) | element(2 * word + 1) << 16))
    };
    let loaded = Kernel { input: pairs(&|at| at), ..kernel(body).on("gfx1200").threads(32) };
    assert_eq!(loaded.output(128), pairs(&|at| at / 64 * 64 + at % 8 * 8 + at / 8 % 8));
}

#[test]
fn on_gfx1250_only_its_own_counter_completes_a_copy() {
    let verdict = |wait: &str| {
        let body = format!(
            "call void @llvm.amdgcn.global.load.async.to.lds.b32(ptr addrspace(1) %in, ptr addrspace(3) @lds, i32 0, i32 0)
            call void @llvm.amdgcn.global.load.async.to.lds.b32(ptr addrspace(1) %in, ptr addrspace(3) @lds, i32 4, i32 0)
            fence syncscope(\"workgroup\") release
            call void @llvm.amdgcn.s.wait.{wait}
            %r = load i32, ptr addrspace(3) @lds
            store i32 %r, ptr addrspace(1) %out
            call void @llvm.amdgcn.s.wait.asynccnt(i16 0)"
        );
        kernel(&body).on("gfx1250").verdict().contains(&"race")
    };
    let waits = ["asynccnt(i16 1)", "asynccnt(i16 2)", "loadcnt(i16 0)"];
    assert_eq!(waits.map(verdict), [false, true, true]);
}
