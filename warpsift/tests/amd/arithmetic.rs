//! Instructions and generic intrinsics, against values worked out from the language reference.

use crate::kernel;

/// Each row is `type | instruction | the words of its result`.
fn assert_values(rows: &str) {
    for row in rows.lines().filter(|row| !row.trim().is_empty()) {
        let [ty, instruction, wanted] = row.split('|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            panic!("{row}")
        };
        let wanted: Vec<_> =
            wanted.split(' ').map(|word| u32::from_str_radix(word, 16).unwrap()).collect();
        let body = format!("%r = {instruction}\n store {ty} %r, ptr addrspace(1) %out");
        assert_eq!(kernel(&body).output(wanted.len()), wanted, "{row}");
    }
}

#[test]
fn integers_of_odd_widths_wrap_and_extend_at_their_own_width() {
    assert_values(
        "i7 | add i7 100, 30 | 2
        i7 | sdiv i7 -9, 2 | 7c
        i24 | ashr i24 -256, 4 | fffff0
        i33 | mul i33 4294967295, 3 | fffffffd 0
        i48 | sext i9 -2 to i48 | fffffffe ffff
        i1 | icmp slt i33 -1, 0 | 1
        i65 | sub i65 0, 1 | ffffffff ffffffff 1
        i128 | udiv i128 -1, 18446744073709551616 | ffffffff ffffffff 0 0
        i256 | shl i256 255, 220 | 0 0 0 0 0 0 f0000000 f
        i256 | lshr i256 -1, 250 | 3f 0
        i5 | fptosi float -3.5 to i5 | 1d
        float | sitofp i1 true to float | bf800000",
    );
}

#[test]
fn integer_intrinsics_count_rotate_and_saturate() {
    assert_values(
        "i24 | call i24 @llvm.ctlz.i24(i24 1, i1 false) | 17
        i24 | call i24 @llvm.cttz.i24(i24 0, i1 false) | 18
        i64 | call i64 @llvm.bswap.i64(i64 258) | 0 2010000
        i5 | call i5 @llvm.bitreverse.i5(i5 3) | 18
        i8 | call i8 @llvm.fshl.i8(i8 -1, i8 0, i8 15) | 80
        i12 | call i12 @llvm.fshr.i12(i12 1, i12 2, i12 13) | 801
        i4 | call i4 @llvm.sadd.sat.i4(i4 5, i4 6) | 7
        i16 | call i16 @llvm.usub.sat.i16(i16 5, i16 6) | 0
        i8 | call i8 @llvm.scmp.i8.i32(i32 -5, i32 6) | ff
        {i32, i1} | call {i32, i1} @llvm.smul.with.overflow.i32(i32 65536, i32 32768) | 80000000 1
        {i32, i1} | call {i32, i1} @llvm.umul.with.overflow.i32(i32 65536, i32 32768) | 80000000 0
        i8 | call i8 @llvm.vector.reduce.smin.v3i8(<3 x i8> <i8 1, i8 -7, i8 3>) | f9
        i32 | call i32 @llvm.amdgcn.sbfe.i32(i32 3840, i32 8, i32 4) | ffffffff
        i32 | call i32 @llvm.amdgcn.ubfe.i32(i32 -1, i32 8, i32 0) | 0
        i32 | call i32 @llvm.amdgcn.mulhi.i24(i32 16777215, i32 2) | ffffffff
        i32 | call i32 @llvm.amdgcn.perm(i32 287454020, i32 1432778632, i32 218891271) | ff004411
        i32 | call i32 @llvm.amdgcn.perm(i32 287454020, i32 1432782984, i32 218890248) | ff0088ff
        i32 | call i32 @llvm.amdgcn.sdot4(i32 -1, i32 16909060, i32 3, i1 false) | fffffff9
        i32 | call i32 @llvm.amdgcn.udot4(i32 -1, i32 -1, i32 -2, i1 true) | ffffffff",
    );
}

#[test]
fn vectors_and_aggregates_keep_their_layout() {
    assert_values(
        "i8 | bitcast <8 x i1> <i1 1, i1 0, i1 0, i1 1, i1 0, i1 0, i1 0, i1 1> to i8 | 89
        <3 x i8> | add <3 x i8> <i8 255, i8 1, i8 2>, splat (i8 1) | 30200
        <4 x i4> | shufflevector <2 x i4> <i4 1, i4 2>, <2 x i4> <i4 3, i4 4>, <4 x i32> <i32 3, i32 0, i32 2, i32 1> | 2314
        <4 x i16> | insertelement <4 x i16> splat (i16 1), i16 9, i32 3 | 10001 90001
        <4 x i16> | insertelement <4 x i16> splat (i16 1), i16 9, i32 %t | 10009 10001
        i64 | extractelement <2 x i64> <i64 -2, i64 7>, i32 %t | fffffffe ffffffff
        <2 x half> | select <2 x i1> <i1 0, i1 1>, <2 x half> splat (half 1.0), <2 x half> zeroinitializer | 3c000000
        {i8, [2 x i16], i64} | insertvalue {i8, [2 x i16], i64} {i8 1, [2 x i16] [i16 2, i16 3], i64 4}, i16 5, 1, 1 | 20001 5 4 0
        <{i8, i32}> | insertvalue <{i8, i32}> zeroinitializer, i32 -1, 1 | ffffff00 ff
        i32 | freeze i32 poison | 0",
    );
}

#[test]
fn floats_are_read_in_every_spelling_and_computed_exactly() {
    assert_values(
        "float | fadd float 0x3FF8000000000000, 2.500000e-01 | 3fe00000
        float | fneg float f0x7FC00001 | ffc00001
        float | fneg float +inf | ff800000
        <2 x half> | fneg <2 x half> <half 0xH3C00, half -qnan> | 7e00bc00
        bfloat | fmul bfloat 0xR4000, 1.5 | 4040
        double | call double @llvm.copysign.f64(double 2.0, double -0.0) | 0 c0000000
        i1 | fcmp ult float +qnan, 1.0 | 1
        i1 | fcmp one float +qnan, 1.0 | 0
        float | call float @llvm.round.f32(float 2.5) | 40400000
        float | call float @llvm.rint.f32(float 2.5) | 40000000
        float | call float @llvm.pow.f32(float -2.0, float 3.0) | c1000000
        float | call float @llvm.exp.f32(float 1.0) | 402df854
        float | call float @llvm.amdgcn.sin.f32(float 0.25) | 3f800000
        float | call float @llvm.amdgcn.fmed3.f32(float 5.0, float 1.0, float 2.0) | 40000000
        float | call float @llvm.amdgcn.fract.f32(float f0x8D000000) | 3f7fffff
        {float, i32} | call {float, i32} @llvm.frexp.f32.i32(float -12.0) | bf400000 4
        i32 | call i32 @llvm.amdgcn.frexp.exp.i32.f64(double 0x0000000000000001) | fffffbcf
        i1 | call i1 @llvm.is.fpclass.f32(float f0x80000001, i32 16) | 1
        i1 | call i1 @llvm.is.fpclass.f64(double +inf, i32 511) | 0
        double | call double @llvm.amdgcn.trig.preop.f64(double 1.0, i32 0) | 6dc9c882 3fe45f30
        double | call double @llvm.amdgcn.trig.preop.f64(double 1.0, i32 1) | 9d5f47d4 3c94a7f0
        i8 | call i8 @llvm.fptosi.sat.i8.f32(float -300.0) | 80
        float | call float @llvm.amdgcn.fdot2(<2 x half> splat (half 2.0), <2 x half> <half 1.0, half 3.0>, float 1.0, i1 false) | 41100000",
    );
}

#[test]
fn fp8_has_a_higher_bias_on_gfx942_than_on_gfx950() {
    let body = "%r = call i32 @llvm.amdgcn.cvt.pk.fp8.f32(float 1.0, float -2.0, i32 7, i1 true)
        %f = call float @llvm.amdgcn.cvt.f32.fp8(i32 %r, i32 3)
        %v = insertvalue {i32, float} poison, i32 %r, 0
        %w = insertvalue {i32, float} %v, float %f, 1
        store {i32, float} %w, ptr addrspace(1) %out";
    assert_eq!(kernel(body).output(2), [0xc840_0007, (-2.0f32).to_bits()]);
    assert_eq!(kernel(body).on("gfx950").output(2), [0xc038_0007, (-2.0f32).to_bits()]);
}

#[test]
fn the_overflow_mode_clamps_small_floats_and_keeps_true_infinities() {
    let narrowed = |mode: u32| {
        let body = format!(
            "call void @llvm.amdgcn.s.setreg(i32 1473, i32 {mode})
            %halves = fptrunc <2 x float> <float 1.0e+6, float -inf> to <2 x half>
            %bytes = call i32 @llvm.amdgcn.cvt.pk.bf8.f32(float 1.0e+6, float -inf, i32 0, i1 false)
            %next = getelementptr i32, ptr addrspace(1) %out, i32 1
            store <2 x half> %halves, ptr addrspace(1) %out
            store i32 %bytes, ptr addrspace(1) %next"
        );
        kernel(&body).on("gfx950").output(2)
    };
    assert_eq!(narrowed(0), [0xfc00_7c00, 0xfc7c]);
    assert_eq!(narrowed(1), [0xfc00_7bff, 0xfc7b]);
}

#[test]
fn phis_are_assigned_together_and_only_on_their_own_edge() {
    let body = "br label %loop
    loop:
        %a = phi i32 [1, %entry], [%b, %loop]
        %b = phi i32 [2, %entry], [%a, %loop]
        %i = phi i32 [0, %entry], [%next, %loop]
        %next = add i32 %i, 1
        %again = icmp ule i32 %next, %t
        br i1 %again, label %loop, label %done
    done:
        switch i32 %t, label %other [i32 2, label %end  i32 3, label %end]
    other:
        br label %end
    end:
        %scale = phi i32 [10, %other], [100, %done], [100, %done]
        %tens = mul i32 %a, %scale
        %r = add i32 %tens, %b
        %at = getelementptr i32, ptr addrspace(1) %out, i32 %t
        store i32 %r, ptr addrspace(1) %at";
    assert_eq!(kernel(body).threads(5).output(5), [12, 21, 102, 201, 12]);
}

#[test]
fn calls_can_recurse_and_go_through_a_table() {
    let functions = "@table = addrspace(4) constant [1 x ptr] [ptr @factorial]
    define i64 @factorial(i32 %n) {
        %last = icmp eq i32 %n, 0
        br i1 %last, label %one, label %more
    one:
        ret i64 1
    more:
        %less = sub i32 %n, 1
        %rest = call i64 @factorial(i32 %less)
        %wide = zext i32 %n to i64
        %product = mul i64 %rest, %wide
        ret i64 %product
    }";
    let body = "%f = load ptr, ptr addrspace(4) @table
        %r = call i64 %f(i32 13)
        store i64 %r, ptr addrspace(1) %out";
    assert_eq!(kernel(body).with(functions).output(2), [0x7328_cc00, 1]);
}
