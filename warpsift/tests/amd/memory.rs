//! Pointers, buffers, packets and copies.

use crate::{CLEAN, Kernel, kernel};

#[test]
fn a_buffer_s_range_is_checked_a_word_at_a_time() {
    let resources = "%from = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %in, i16 0, i64 424, i32 0)
        %to = call ptr addrspace(7) @llvm.amdgcn.make.buffer.rsrc.p7.p1(ptr addrspace(1) %out, i16 0, i64 44, i32 0)
        %offset = shl i32 %t, 4
        %v = call <4 x i32> @llvm.amdgcn.raw.ptr.buffer.load.v4i32(ptr addrspace(8) %from, i32 %offset, i32 400, i32 0)
        %w = add <4 x i32> %v, splat (i32 1)
        %at = getelementptr i8, ptr addrspace(7) %to, i32 %offset
        store <4 x i32> %w, ptr addrspace(7) %at";
    assert_eq!(
        kernel(resources).threads(4).output(13),
        [101, 102, 103, 104, 105, 106, 1, 1, 1, 1, 1, 0, 0]
    );
}

#[test]
fn the_wave_s_offset_counts_in_the_range_and_does_not_wrap_a_masked_lane() {
    let load = |lanes: i32, waves: i32| {
        kernel(&format!(
            "%from = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %in, i16 0, i64 24, i32 0)
            %v = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %from, i32 {lanes}, i32 {waves}, i32 0)
            store i32 %v, ptr addrspace(1) %out"
        ))
        .output(1)[0]
    };
    assert_eq!([load(4, 16), load(4, 20), load(-4, 16)], [5, 0, 0]);
}

#[test]
fn an_lds_array_or_an_alloca_does_not_run_into_the_next() {
    for (space, first) in [
        (3, "getelementptr i8, ptr addrspace(3) @more, i32 0"),
        (5, "alloca [4 x i32], addrspace(5)"),
    ] {
        let store = |index: i32| {
            kernel(&format!(
                "%before = alloca [4 x i32], addrspace(5)
                %array = {first}
                %after = alloca [4 x i32], addrspace(5)
                store i32 0, ptr addrspace(3) @lds
                %i = add i32 %t, {index}
                %at = getelementptr i32, ptr addrspace({space}) %array, i32 %i
                store i32 1, ptr addrspace({space}) %at"
            ))
            .with("@more = addrspace(3) global [4 x i32] undef")
            .verdict()
        };
        assert_eq!([3, 4, -1].map(store), [&CLEAN[..], &["out-of-bounds"], &["out-of-bounds"]]);
    }
}

#[test]
fn a_resource_built_by_hand_serves_atomics_and_counts_records() {
    let body = "%address = ptrtoint ptr addrspace(1) %out to i64
        %base = and i64 %address, 281474976710655
        %strided = or i64 %base, 2251799813685248
        %pair = insertelement <2 x i64> splat (i64 2), i64 %strided, i32 0
        %resource = bitcast <2 x i64> %pair to <4 x i32>
        %index = lshr i32 %t, 2
        %old = call i32 @llvm.amdgcn.struct.buffer.atomic.add.i32(i32 1, <4 x i32> %resource, i32 %index, i32 4, i32 0, i32 0)";
    assert_eq!(kernel(body).threads(12).output(6), [0, 4, 0, 4, 0, 0]);
}

#[test]
fn a_range_longer_than_its_buffer_does_not_hide_an_access_out_of_bounds() {
    let store = |range: u32| {
        kernel(&format!(
            "%to = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %out, i16 0, i64 {range}, i32 0)
            call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 1, ptr addrspace(8) %to, i32 8192, i32 0, i32 0)"
        ))
    };
    assert_eq!(store(8192).verdict(), CLEAN);
    assert_eq!(store(9000).verdict(), ["out-of-bounds"]);
}

#[test]
fn the_packets_describe_the_launch_whether_or_not_their_address_escapes() {
    let read = |packet: &str, index: &str| {
        let body = format!(
            "%packet = call ptr addrspace(4) @llvm.amdgcn.{packet}.ptr()
            %zero = and i32 %t, 1024
            %at = getelementptr i8, ptr addrspace(4) %packet, i32 {index}
            %v = load <6 x i32>, ptr addrspace(4) %at, align 4
            store <6 x i32> %v, ptr addrspace(1) %out, align 4"
        );
        Kernel { grid: [2, 3, 1], block: [4, 5, 2], ..kernel(&body) }.output(6)
    };
    for index in ["0", "%zero"] {
        assert_eq!(read("implicitarg", index), [2, 3, 1, 5 << 16 | 4, 2, 0]);
        assert_eq!(read("dispatch", index), [3 << 16, 5 << 16 | 4, 2, 8, 15, 2]);
    }
}

#[test]
fn a_flat_pointer_reaches_each_space_and_null_survives_a_cast() {
    let body = "%slot = alloca i32, addrspace(5)
        %private = addrspacecast ptr addrspace(5) %slot to ptr
        %global = addrspacecast ptr addrspace(1) %out to ptr
        %is_first = icmp eq i32 %t, 0
        %flat = select i1 %is_first, ptr %private, ptr addrspacecast (ptr addrspace(3) @lds to ptr)
        store i32 40, ptr %flat
        %v = load i32, ptr %flat
        %is_shared = call i1 @llvm.amdgcn.is.shared(ptr %flat)
        %maybe = select i1 %is_shared, ptr %flat, ptr null
        %narrow = addrspacecast ptr %maybe to ptr addrspace(3)
        %back = addrspacecast ptr addrspace(3) %narrow to ptr
        %is_null = icmp eq ptr %back, null
        %r = select i1 %is_null, i32 %v, i32 41
        %at = getelementptr i32, ptr %global, i32 %t
        store i32 %r, ptr %at";
    assert_eq!(kernel(body).threads(2).output(2), [40, 41]);
}

#[test]
fn copies_and_fills_of_any_length_give_the_right_bytes() {
    let body = "call void @llvm.memcpy.p1.p1.i64(ptr addrspace(1) align 4 %out, ptr addrspace(1) align 4 %in, i64 400, i1 false)
        %second = getelementptr i32, ptr addrspace(1) %out, i32 1
        %twelve = add i32 %t, 12
        call void @llvm.memmove.p1.p1.i32(ptr addrspace(1) %second, ptr addrspace(1) %out, i32 %twelve, i1 false)
        %odd = getelementptr i8, ptr addrspace(1) %out, i32 21
        call void @llvm.memset.p1.i32(ptr addrspace(1) %odd, i8 -1, i32 7, i1 false)";
    let output = kernel(body).output(101);
    assert_eq!(output[..8], [0, 0, 1, 2, 4, 0xffff_ff05, u32::MAX, 7]);
    assert_eq!(output[99..], [99, 0]);
}

#[test]
fn a_masked_load_touches_only_its_enabled_elements() {
    let load = |second: bool| {
        kernel(&format!(
            "%last = getelementptr i32, ptr addrspace(1) %in, i32 2047
            %v = call <2 x i32> @llvm.masked.load.v2i32.p1(ptr addrspace(1) align 4 %last, <2 x i1> <i1 true, i1 {second}>, <2 x i32> splat (i32 9))
            store <2 x i32> %v, ptr addrspace(1) %out"
        ))
    };
    assert_eq!(load(false).output(2), [2047, 9]);
    assert_eq!(load(true).verdict(), ["out-of-bounds"]);
}

#[test]
fn an_access_needs_the_alignment_that_it_states_and_no_more() {
    let load = |align: u32| {
        kernel(&format!(
            "%at = getelementptr i8, ptr addrspace(1) %in, i32 6
            %v = load i64, ptr addrspace(1) %at, align {align}
            store i64 %v, ptr addrspace(1) %out"
        ))
    };
    assert_eq!(load(2).output(2), [2 << 16, 3 << 16]);
    assert_eq!(load(4).verdict(), ["misaligned"]);
}

#[test]
fn a_vector_in_lds_needs_only_the_alignment_of_its_elements() {
    let store = |offset: u32| {
        kernel(&format!(
            "%at = getelementptr i8, ptr addrspace(3) @lds, i32 {offset}
            store <4 x i32> zeroinitializer, ptr addrspace(3) %at, align 16"
        ))
    };
    assert_eq!(store(4).verdict(), CLEAN);
    assert_eq!(store(2).verdict(), ["misaligned"]);
}

#[test]
fn a_variable_starts_with_its_initialiser_and_may_point_into_another() {
    let variables = r#"%pair = type { i8, ptr addrspace(4) }
        @text = addrspace(4) constant [6 x i8] c"a\\\22bc\00"
        @pair = addrspace(1) global %pair { i8 1, ptr addrspace(4) getelementptr (i8, ptr addrspace(4) @text, i64 1) }"#;
    let body = "%p = load ptr addrspace(4), ptr addrspace(1) getelementptr (%pair, ptr addrspace(1) @pair, i32 0, i32 1)
        %v = load i32, ptr addrspace(4) %p, align 1
        store i32 %v, ptr addrspace(1) %out";
    assert_eq!(kernel(body).with(variables).output(1), [u32::from_le_bytes(*b"\\\"bc")]);
}

#[test]
fn poison_is_a_finding_only_when_it_is_stored() {
    let store = |element: u32| {
        kernel(&format!(
            "%low = trunc i32 %t to i16
            %v = insertelement <2 x i16> poison, i16 %low, i32 0
            store <2 x i16> %v, ptr addrspace(3) @lds
            %w = load <2 x i16>, ptr addrspace(3) @lds
            %r = extractelement <2 x i16> %w, i32 {element}
            store i16 %r, ptr addrspace(1) %out"
        ))
    };
    assert_eq!(store(0).verdict(), CLEAN);
    assert_eq!(store(1).verdict(), ["uninitialised"]);
}

#[test]
fn atomics_take_their_sign_and_their_elements_from_their_operation() {
    let body = "%signed = sub i32 %t, 2
        %slots = getelementptr i32, ptr addrspace(1) %out, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
        %a = extractelement <4 x ptr addrspace(1)> %slots, i32 0
        %b = extractelement <4 x ptr addrspace(1)> %slots, i32 1
        %c = extractelement <4 x ptr addrspace(1)> %slots, i32 2
        %d = extractelement <4 x ptr addrspace(1)> %slots, i32 3
        atomicrmw max ptr addrspace(1) %a, i32 %signed monotonic
        atomicrmw umax ptr addrspace(1) %b, i32 %signed monotonic
        atomicrmw fsub ptr addrspace(1) %c, <2 x half> <half 1.0, half -0.5> monotonic
        %swap = cmpxchg ptr addrspace(1) %d, i32 0, i32 10 monotonic monotonic
        %won = extractvalue {i32, i1} %swap, 1
        %step = zext i1 %won to i32
        atomicrmw add ptr addrspace(1) %d, i32 %step monotonic";
    assert_eq!(kernel(body).threads(4).output(4), [1, u32::MAX, 0x4000_c400, 11]);
}

#[test]
fn a_transposing_read_gives_each_of_sixteen_lanes_a_column() {
    let body = "%first = shl i32 %t, 2
        %short = trunc i32 %first to i16
        %one = insertelement <4 x i16> poison, i16 %short, i32 0
        %all = shufflevector <4 x i16> %one, <4 x i16> poison, <4 x i32> zeroinitializer
        %row = add <4 x i16> %all, <i16 0, i16 1, i16 2, i16 3>
        %slot = getelementptr i64, ptr addrspace(3) @lds, i32 %t
        store <4 x i16> %row, ptr addrspace(3) %slot
        %column = call <4 x i16> @llvm.amdgcn.ds.read.tr16.b64.v4i16(ptr addrspace(3) %slot)
        %wide = zext <4 x i16> %column to <4 x i32>
        %at = getelementptr <4 x i32>, ptr addrspace(1) %out, i32 %t
        store <4 x i32> %wide, ptr addrspace(1) %at";
    let wanted: Vec<u32> = (0..256).map(|at| at / 64 * 64 + at % 4 * 16 + at / 4 % 16).collect();
    assert_eq!(kernel(body).on("gfx950").threads(64).output(256), wanted);
}
