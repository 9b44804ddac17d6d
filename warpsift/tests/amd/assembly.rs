//! Inline assembly that computes or touches memory.

use crate::{CLEAN, Kernel, kernel};

/// `$0` of some assembly in each of a wave's lanes. `$1` is the lane's number.
fn lanes_of(text: &str, inputs: &[u32]) -> Vec<u32> {
    let constraints = ",v".repeat(inputs.len());
    let arguments: String = inputs.iter().map(|word| format!(", i32 {}", *word as i32)).collect();
    kernel(&format!(
        r#"%r = call i32 asm "{text}", "=v,v{constraints}"(i32 %t{arguments})
        %at = getelementptr i32, ptr addrspace(1) %out, i32 %t
        store i32 %r, ptr addrspace(1) %at"#
    ))
    .threads(64)
    .output(64)
}

fn single(value: f32) -> u32 {
    value.to_bits()
}

#[test]
fn vector_instructions_compute_what_the_manual_says() {
    let [one, two, minus_three] = [1.0, 2.0, -3.0].map(single);
    // The halves 1 and 2, and 3 and 4.
    let [low, high] = [0x4000_3c00, 0x4400_4200];
    let cases: [(&str, &[u32], u32); 27] = [
        ("v_max3_f32 $0, $2, $3, abs($4)", &[one, two, minus_three], single(3.0)),
        ("v_add_f32_e64 $0, -|$2|, 1.0", &[minus_three], single(-2.0)),
        ("v_subrev_f32 $0, $2, $3", &[one, minus_three], single(-4.0)),
        ("v_mul_f32 $0, $2, $2 clamp", &[two], one),
        ("v_mov_b32 $0, $2\\0Av_fmac_f32 $0, $3, $3", &[one, two], single(5.0)),
        ("v_exp_f32 v9, $2\\0Av_rcp_f32 $0, v9", &[minus_three], single(8.0)),
        ("v_pk_add_f16 $0, $2, $3 neg_lo:[0,1] neg_hi:[0,0]", &[low, high], 0x4600_c000),
        ("v_pk_mul_f16 $0, $2, $3 op_sel:[1, 0] op_sel_hi:[0, 1]", &[low, high], 0x4400_4600),
        ("v_dot2_f32_f16 $0, $2, $3, $4", &[low, high, one], single(12.0)),
        ("v_mov_b32 $0, 5\\0Av_dot4c_i32_i8 $0, $2, $2", &[0xff02_0001], 11),
        ("v_and_or_b32 $0, $2, 0xf0, $3", &[0x1234, 1], 0x31),
        ("v_lshrrev_b32 $0, 36, $2", &[0x1230], 0x123),
        ("v_ashrrev_i32 $0, 4, $2", &[-32i32 as u32], -2i32 as u32),
        ("v_lshl_add_u32 $0, $2, 3, $3", &[2, 1], 17),
        ("v_bfi_b32 $0, $2, $3, $4", &[0xff, 0x1111, 0x2222], 0x2211),
        ("v_bfe_i32 $0, $2, 4, 4", &[0xf0], u32::MAX),
        ("v_med3_i32 $0, $2, -1, 9", &[20], 9),
        ("v_sad_u32 $0, $2, $3, 1", &[3, 10], 8),
        ("v_sad_u8 $0, $2, $3, 1", &[0x0103, 0x0501], 7),
        ("v_mad_i32_i24 $0, $2, 3, 10", &[0x7fff_ffff], 7),
        ("v_cvt_off_f32_i4 $0, $2, src0_sel:BYTE_2", &[0x000f_0000], single(-0.0625)),
        ("v_cvt_f32_ubyte1 $0, $2", &[0x0300], single(3.0)),
        ("v_cvt_i32_f32 $0, $2", &[single(-2.7)], -2i32 as u32),
        ("v_cvt_pk_bf16_f32 $0, $2, $3", &[one, two], 0x4000_3f80),
        (
            "v_cvt_pk_fp8_f32 $0, $2, $3\\0Av_cvt_pk_fp8_f32 $0, $3, $2, op_sel:[0, 0, 1]",
            &[one, two],
            0x4048_4840,
        ),
        ("v_cvt_f32_fp8 $0, $2 src0_sel:BYTE_1", &[0x4800], two),
        ("s_mov_b32 m0, $2\\0As_add_u32 m0, 2*4 + 1, m0\\0Av_mov_b32 $0, m0", &[1], 10),
    ];
    for (text, inputs, wanted) in cases {
        assert_eq!(lanes_of(text, inputs)[0], wanted, "{text}");
    }
}

#[test]
fn lanes_choose_by_masks_and_leave_what_exec_or_dpp_skips() {
    let assert_lanes = |text, wanted: fn(u32) -> u32| {
        assert_eq!(lanes_of(text, &[]), Vec::from_iter((0..64).map(wanted)), "{text}");
    };
    assert_lanes("v_cmp_gt_u32 s[4:5], 40, $1\\0Av_cndmask_b32 $0, 7, $1, s[4:5]", |lane| {
        if lane < 40 { lane } else { 7 }
    });
    assert_lanes(
        "v_mov_b32 $0, 0\\0As_mov_b64 s[0:1], exec\\0Av_cmpx_le_u32 exec, 3, $1\\0A\
         v_mov_b32 $0, 1\\0As_mov_b64 exec s[0:1]",
        |lane| u32::from(lane >= 3),
    );
    assert_lanes("v_mov_b32 $0, 99\\0Av_add_u32_dpp $0, $1, $1 row_shr:1 row_mask:0x7", |lane| {
        if lane % 16 == 0 || lane >= 48 { 99 } else { 2 * lane - 1 }
    });
    assert_lanes("v_add_u32_dpp $0, $1, $1 row_shr:1 bound_ctrl:0", |lane| {
        if lane % 16 == 0 { lane } else { 2 * lane - 1 }
    });
    assert_lanes("v_mov_b32_dpp $0, $1 quad_perm:[1,0,3,2]", |lane| lane ^ 1);
}

#[test]
fn a_modifier_or_a_branch_that_is_not_modelled_is_refused() {
    for text in ["v_mul_f32 $0, 1.0, 1.0 mul:2", "s_cbranch_scc0 done", "v_mov_b32 $0, v7"] {
        let error = kernel(&format!(r#"%r = call i32 asm "{text}", "=v"()"#)).error();
        assert!(error.message.contains("assembly"), "{error}");
    }
}

/// Loads `in[t]` and `in[t + 2]`, waits, and stores the one that is named.
fn two_loads(wait: &str, used: &str) -> Kernel {
    kernel(&format!(
        r#"%base = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %in, i16 0, i32 64, i32 0)
        %at = shl i32 %t, 2
        %a = call <2 x i32> asm "buffer_load_dwordx2 $0, $1, $2, 0 offen", "=v,v,s"(i32 %at, ptr addrspace(8) %base)
        %b = call <2 x i32> asm "buffer_load_dwordx2 $0, $1, $2, 0 offen offset:8", "=v,v,s"(i32 %at, ptr addrspace(8) %base)
        %moved = shufflevector <2 x i32> %{used}, <2 x i32> poison, <2 x i32> <i32 1, i32 0>
        br label %next
      next:
        %kept = phi <2 x i32> [%moved, %entry]
        call void asm "{wait}", "~{{memory}}"()
        store <2 x i32> %kept, ptr addrspace(1) %out"#
    ))
}

#[test]
fn what_assembly_loads_is_used_only_after_its_wait() {
    assert_eq!(two_loads("s_waitcnt vmcnt(0)", "b").output(2), [3, 2]);
    assert_eq!(two_loads("s_waitcnt vmcnt(1)", "a").output(2), [1, 0]);
    for (wait, used) in [("vmcnt(1)", "b"), ("vmcnt(2)", "a"), ("lgkmcnt(0)", "a")] {
        assert_eq!(two_loads(&format!("s_waitcnt {wait}"), used).verdict(), ["invalid-operation"]);
    }
}

#[test]
fn from_gfx10_only_an_access_that_returns_data_counts_towards_a_wait_on_vmcnt() {
    let verdict = |chip, later: &str, sum: &str| {
        let body = format!(
            r#"%a = call i32 asm "global_load_dword $0, $1, off", "=v,v"(ptr addrspace(1) %in)
            {later}
            call void asm "s_waitcnt vmcnt(1)", "~{{memory}}"()
            %sum = add i32 %a, {sum}
            store i32 %sum, ptr addrspace(1) %out"#
        );
        kernel(&body).on(chip).verdict()
    };
    let add = "%old = atomicrmw add ptr addrspace(1) %out, i32 1 monotonic";
    let swap = "%pair = cmpxchg ptr addrspace(1) %out, i32 0, i32 1 monotonic monotonic";
    let store = "store i32 1, ptr addrspace(1) %out";
    let in_assembly =
        r#"call void asm "global_atomic_add $0, $1, off", "v,v"(ptr addrspace(1) %out, i32 1)"#;
    for later in [add, swap, store, in_assembly] {
        assert_eq!(verdict("gfx942", later, "1"), [""; 0], "{later}");
        assert_eq!(verdict("gfx1100", later, "1"), ["invalid-operation"], "{later}");
    }
    let succeeded = format!(
        "{swap}\n%is_equal = extractvalue {{ i32, i1 }} %pair, 1\n%old = zext i1 %is_equal to i32"
    );
    let returning = r#"%old = call i32 asm "global_atomic_add $0, $1, $2, off glc", "=v,v,v"(ptr addrspace(1) %out, i32 1)"#;
    for (later, sum) in [(add, "%old"), (&succeeded, "%old"), (returning, "1")] {
        assert_eq!(verdict("gfx1100", later, sum), [""; 0], "{later}");
    }
}

#[test]
fn accesses_in_assembly_move_their_bytes() {
    let body = r#"%p = ptrtoint ptr addrspace(3) @lds to i32
        %r = call i32 asm "ds_write2_b32 $1, $2, $3 offset1:3\0Ads_read_i8 $0, $1 offset:12\0As_waitcnt (0)", "=v,v,v,v"(i32 %p, i32 1, i32 254)
        call void asm "global_store_dword $0, $1, $2 offset:4", "v,v,s"(i32 0, i32 %r, ptr addrspace(1) %out)
        call void asm "global_atomic_add $0, $1, off offset:4", "v,v"(ptr addrspace(1) %out, i32 5)"#;
    assert_eq!(kernel(body).output(2), [0, 3]);
}

#[test]
fn only_the_cache_bits_of_an_atomic_make_an_access_strong() {
    let verdict = |bits: &str| {
        let body = format!(
            r#"%g = call i32 @llvm.amdgcn.workgroup.id.x()
            %own = zext i32 %g to i128
            call void asm "global_store_dwordx4 $0, $1 off {bits}\0As_waitcnt vmcnt(0)", "v,v,~{{memory}}"(ptr addrspace(1) %out, i128 %own)
            %r = call i128 asm "global_load_dwordx4 $0, $1 off {bits}\0As_waitcnt vmcnt(0)", "=v,v,~{{memory}}"(ptr addrspace(1) %out)
            %at = getelementptr i128, ptr addrspace(1) %in, i32 %g
            store i128 %r, ptr addrspace(1) %at"#
        );
        Kernel { grid: [2, 1, 1], ..kernel(&body) }.verdict().contains(&"race")
    };
    assert_eq!(["sc1", "sc0 sc1", "sc0", "nt", ""].map(verdict), [false, false, true, true, true]);
}

#[test]
fn the_backend_adds_no_wait_for_a_load_into_lds_in_assembly() {
    let verdict = |wait: &str| {
        kernel(&format!(
            r#"%base = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %in, i16 0, i32 64, i32 0)
            call void asm "s_mov_b32 m0, $0", "s"(ptr addrspace(3) @lds)
            call void asm "buffer_load_dword $0, $1, 0 offen lds\0A{wait}", "v,s,~{{memory}}"(i32 4, ptr addrspace(8) %base)
            %r = load i32, ptr addrspace(3) @lds
            store i32 %r, ptr addrspace(1) %out"#
        ))
        .verdict()
    };
    assert_eq!(verdict("s_waitcnt vmcnt(0)"), CLEAN);
    assert_eq!(verdict("s_nop 0"), ["race"]);
}

/// Stores `$0` of some assembly, in which `$1` is `@lds`, `$2` is `%in` and `$3` is `%out`.
fn stored(text: &str) -> Kernel {
    kernel(&format!(
        r#"store <4 x i32> zeroinitializer, ptr addrspace(3) @lds
        %r = call i32 asm "{text}", "=v,v,v,v"(ptr addrspace(3) @lds, ptr addrspace(1) %in, ptr addrspace(1) %out)
        store i32 %r, ptr addrspace(1) %out"#
    ))
}

#[test]
fn a_wait_counts_the_instructions_that_the_hardware_counts() {
    // With the most that each wait may leave outstanding.
    let cases = [
        ("gfx942", "ds_read2_b32 v[0:1], $1 offset1:1", "lgkmcnt", 0),
        (
            "gfx942",
            "ds_read_b32 v0, $1\\0Ads_read2_b32 v[2:3], $1 offset0:1 offset1:2",
            "lgkmcnt",
            1,
        ),
        ("gfx942", "ds_bpermute_b32 v0, 0, $1", "lgkmcnt", 0),
        ("gfx942", "ds_read_b32 v0, $1\\0Ads_bpermute_b32 v1, 0, $1", "lgkmcnt", 1),
        ("gfx942", "global_load_dword v0, $2, off\\0Aglobal_atomic_add $3, 1, off", "vmcnt", 1),
        ("gfx1100", "global_load_b32 v0, $2, off\\0Aglobal_atomic_add_u32 $3, 1, off", "vmcnt", 0),
    ];
    for (chip, text, counter, most) in cases {
        let verdict = |count: u32| {
            let text = format!("{text}\\0As_waitcnt {counter}({count})\\0Av_mov_b32 $0, v0");
            stored(&text).on(chip).verdict()
        };
        assert_eq!(verdict(most), CLEAN, "{text}");
        assert_eq!(verdict(most + 1), ["invalid-operation"], "{text}");
    }
}

#[test]
fn a_pair_of_writes_is_one_instruction_to_a_wait() {
    let races = |count: u32| {
        let body = format!(
            r#"%first = icmp eq i32 %t, 0
            br i1 %first, label %write, label %read
          write:
            call void asm "ds_write2_b32 $0, $1, $1 offset1:1", "v,v,~{{memory}}"(ptr addrspace(3) @lds, i32 1)
            call void asm "s_waitcnt lgkmcnt({count})", "~{{memory}}"()
            br label %read
          read:
            call void asm "s_barrier", "~{{memory}}"()
            %r = load i32, ptr addrspace(3) @lds
            %at = getelementptr i32, ptr addrspace(1) %out, i32 %t
            store i32 %r, ptr addrspace(1) %at"#
        );
        kernel(&body).threads(128).verdict().contains(&"race")
    };
    assert_eq!([0, 1].map(races), [false, true]);
}

#[test]
fn assembly_may_not_even_move_or_mask_a_word_before_its_wait() {
    for step in ["v_mov_b32 $0, v1", "v_and_b32 $0, 255, v1", "v_lshlrev_b32 $0, 2, v1"] {
        let text = format!("global_load_dword v1, $2, off\\0A{step}\\0As_waitcnt vmcnt(0)");
        assert_eq!(stored(&text).verdict(), ["invalid-operation"], "{step}");
    }
}

#[test]
fn an_operand_is_the_register_that_its_constraint_names() {
    let body = r#"%r = call i32 asm "v_add_u32 $0, 5, v3 // five; then\0Av_add_u32 v0, v0, $1", "={v0},{v3}"(i32 10)
        store i32 %r, ptr addrspace(1) %out"#;
    assert_eq!(kernel(body).output(1), [25]);
}

#[test]
fn a_choice_of_bytes_is_refused_and_not_ignored() {
    let error = stored("v_cvt_f32_fp8_e64 $0, $1 op_sel:[1,0]").on("gfx1200").error();
    assert!(error.message.contains("not modelled"), "{error}");
}

#[test]
fn a_fence_does_not_wait_for_a_read_of_lds_in_assembly() {
    let body = r#"call void asm "ds_write_b32 $0, 1", "v,~{memory}"(ptr addrspace(3) @lds)
        %r = call i32 asm "ds_read_b32 $0, $1", "=v,v,~{memory}"(ptr addrspace(3) @lds)
        fence syncscope("workgroup") release
        store i32 %r, ptr addrspace(1) %out"#;
    assert_eq!(kernel(body).verdict(), ["invalid-operation"]);
}

#[test]
fn a_release_waits_for_a_store_to_lds_in_assembly_only_with_one_of_its_own() {
    let verdict = |between: &str| {
        kernel(&format!(
            r#"call void asm "ds_write_b32 $0, $1 offset:4", "v,v,~{{memory}}"(ptr addrspace(3) @lds, i32 1)
            {between}
            fence syncscope("workgroup") release"#
        ))
        .verdict()
    };
    assert_eq!(verdict(""), ["invalid-operation"]);
    assert_eq!(verdict(r#"call void asm "s_waitcnt lgkmcnt(0)", ""()"#), CLEAN);
    assert_eq!(verdict("store i32 1, ptr addrspace(3) @lds"), CLEAN);
}
