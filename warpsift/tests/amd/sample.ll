; ModuleID = 'sample.hip'
source_filename = "sample.hip"
target datalayout = "e-m:e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"
target triple = "amdgcn-amd-amdhsa"

%struct.Shape = type { i8, double, [3 x i16] }

@_ZZ6sampleE4tile = internal unnamed_addr addrspace(3) global [64 x <4 x half>] undef, align 16
@_ZL5steps = internal unnamed_addr addrspace(4) constant [3 x i32] [i32 3, i32 1, i32 4], align 4
@__hip_cuid_ef19d7d7c171ca5f = addrspace(1) global i8 0
@llvm.compiler.used = appending addrspace(1) global [1 x ptr] [ptr addrspacecast (ptr addrspace(1) @__hip_cuid_ef19d7d7c171ca5f to ptr)], section "llvm.metadata"

; Function Attrs: mustprogress noinline norecurse nounwind willreturn uwtable
define internal fastcc [3 x i16] @_Z5grown5ShapePi(double %0, [3 x i16] %1, ptr noalias nofree noundef captures(none) %2) unnamed_addr #0 !dbg !14 {
  %4 = alloca %struct.Shape, align 8, addrspace(5)
  %5 = getelementptr inbounds nuw i8, ptr addrspace(5) %4, i32 8
  store double %0, ptr addrspace(5) %5, align 8
  %6 = getelementptr inbounds nuw i8, ptr addrspace(5) %4, i32 16
  %7 = extractvalue [3 x i16] %1, 0
  store i16 %7, ptr addrspace(5) %6, align 8
  %8 = extractvalue [3 x i16] %1, 1
  %9 = getelementptr inbounds nuw i8, ptr addrspace(5) %4, i32 18
  store i16 %8, ptr addrspace(5) %9, align 2
  %10 = extractvalue [3 x i16] %1, 2
  %11 = getelementptr inbounds nuw i8, ptr addrspace(5) %4, i32 20
  store i16 %10, ptr addrspace(5) %11, align 4
  %12 = atomicrmw add ptr %2, i32 1 acq_rel, align 4, !dbg !17, !amdgpu.no.fine.grained.memory !16, !amdgpu.no.remote.memory !16
  %13 = srem i32 %12, 3, !dbg !18
  %14 = getelementptr inbounds [2 x i8], ptr addrspace(5) %6, i32 %13, !dbg !19
  %15 = load i16, ptr addrspace(5) %14, align 2, !dbg !20, !tbaa !21
  %16 = add i16 %15, 1, !dbg !20
  store i16 %16, ptr addrspace(5) %14, align 2, !dbg !20, !tbaa !21
  %17 = load i16, ptr addrspace(5) %6, align 8, !dbg !23
  %18 = load i16, ptr addrspace(5) %9, align 2, !dbg !23
  %19 = load i16, ptr addrspace(5) %11, align 4, !dbg !23, !tbaa !24
  %20 = insertvalue [3 x i16] poison, i16 %17, 0, !dbg !25
  %21 = insertvalue [3 x i16] %20, i16 %18, 1, !dbg !25
  %22 = insertvalue [3 x i16] %21, i16 %19, 2, !dbg !25
  ret [3 x i16] %22, !dbg !25
}

; Function Attrs: convergent mustprogress norecurse nounwind uwtable
define protected amdgpu_kernel void @sample(ptr addrspace(4) nofree noundef readonly byref(%struct.Shape) align 8 captures(none) %0, ptr addrspace(1) nofree noundef readonly captures(none) %1, ptr addrspace(1) nofree noundef writeonly captures(none) %2, ptr addrspace(1) nofree noundef captures(none) %3) local_unnamed_addr #1 !dbg !26 {
  %5 = load i8, ptr addrspace(4) %0, align 8, !amdgpu.noclobber !16
  %6 = getelementptr inbounds nuw i8, ptr addrspace(4) %0, i64 8
  %7 = load double, ptr addrspace(4) %6, align 8, !amdgpu.noclobber !16
  %8 = getelementptr inbounds nuw i8, ptr addrspace(4) %0, i64 16
  %9 = load i16, ptr addrspace(4) %8, align 8, !amdgpu.noclobber !16
  %10 = getelementptr inbounds nuw i8, ptr addrspace(4) %0, i64 18
  %11 = load i16, ptr addrspace(4) %10, align 2, !amdgpu.noclobber !16
  %12 = getelementptr inbounds nuw i8, ptr addrspace(4) %0, i64 20
  %13 = load i16, ptr addrspace(4) %12, align 4, !amdgpu.noclobber !16
  %14 = addrspacecast ptr addrspace(1) %3 to ptr
  %15 = tail call i32 @llvm.amdgcn.workitem.id.x(), !dbg !28
  %16 = tail call align 8 dereferenceable(256) ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr(), !dbg !29
  %17 = getelementptr inbounds nuw i8, ptr addrspace(4) %16, i64 12, !dbg !29
  %18 = load i16, ptr addrspace(4) %17, align 4, !dbg !29, !range !30, !invariant.load !16, !noundef !16
  %19 = zext nneg i16 %18 to i32, !dbg !29
  %20 = mul nuw nsw i32 %15, %19, !dbg !31
  %21 = zext nneg i32 %20 to i64, !dbg !32
  %22 = getelementptr inbounds nuw [8 x i8], ptr addrspace(1) %1, i64 %21, !dbg !32
  %23 = load <4 x half>, ptr addrspace(1) %22, align 8, !dbg !32, !tbaa !24
  %24 = getelementptr inbounds nuw [8 x i8], ptr addrspace(3) @_ZZ6sampleE4tile, i32 %15, !dbg !33
  store <4 x half> %23, ptr addrspace(3) %24, align 8, !dbg !34, !tbaa !24
  tail call void asm sideeffect "s_waitcnt lgkmcnt(0)\0A s_barrier", "~{memory}"() #9, !dbg !35, !srcloc !36
  %25 = insertvalue [3 x i16] poison, i16 %9, 0
  %26 = insertvalue [3 x i16] %25, i16 %11, 1
  %27 = insertvalue [3 x i16] %26, i16 %13, 2
  %28 = tail call fastcc [3 x i16] @_Z5grown5ShapePi(double %7, [3 x i16] %27, ptr noundef %14) #10, !dbg !37
  %29 = extractvalue [3 x i16] %28, 1, !dbg !37
  %30 = icmp sgt i16 %29, 0, !dbg !38
  br i1 %30, label %33, label %31, !dbg !39

31:                                               ; preds = %33, %4
  %32 = phi <4 x float> [ zeroinitializer, %4 ], [ %42, %33 ], !dbg !40
  fence syncscope("workgroup") release, !dbg !41, !mmra !42
  switch i8 %5, label %63 [
    i8 1, label %52
    i8 5, label %57
    i8 9, label %62
  ], !dbg !43

33:                                               ; preds = %4, %33
  %34 = phi <4 x float> [ %42, %33 ], [ zeroinitializer, %4 ]
  %35 = phi i32 [ %47, %33 ], [ 0, %4 ]
  %36 = xor i32 %35, %15, !dbg !44
  %37 = getelementptr inbounds [8 x i8], ptr addrspace(3) @_ZZ6sampleE4tile, i32 %36, !dbg !45
  %38 = load <4 x half>, ptr addrspace(3) %37, align 8, !dbg !45, !tbaa !24
  %39 = getelementptr inbounds [8 x i8], ptr addrspace(3) @_ZZ6sampleE4tile, i32 %35, !dbg !46
  %40 = load <4 x half>, ptr addrspace(3) %39, align 8, !dbg !46
  %41 = shufflevector <4 x half> %40, <4 x half> poison, <4 x i32> <i32 3, i32 2, i32 1, i32 0>, !dbg !46
  %42 = tail call contract <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(<4 x half> %38, <4 x half> %41, <4 x float> %34, i32 0, i32 0, i32 0), !dbg !47
  %43 = srem i32 %35, 3, !dbg !48
  %44 = sext i32 %43 to i64, !dbg !49
  %45 = getelementptr inbounds [4 x i8], ptr addrspace(4) @_ZL5steps, i64 %44, !dbg !49
  %46 = load i32, ptr addrspace(4) %45, align 4, !dbg !49, !tbaa !50
  %47 = add nsw i32 %46, %35, !dbg !51
  %48 = tail call fastcc [3 x i16] @_Z5grown5ShapePi(double %7, [3 x i16] %27, ptr noundef %14) #10, !dbg !37
  %49 = extractvalue [3 x i16] %48, 1, !dbg !37
  %50 = sext i16 %49 to i32, !dbg !37
  %51 = icmp slt i32 %47, %50, !dbg !38
  br i1 %51, label %33, label %31, !dbg !39, !llvm.loop !52

52:                                               ; preds = %31
  %53 = tail call range(i32 0, 11) i32 @llvm.ctpop.i32(i32 %15), !dbg !55
  %54 = tail call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %53, i32 273, i32 15, i32 3, i1 true), !dbg !56
  %55 = sitofp contract i32 %54 to float, !dbg !56
  %56 = insertelement <4 x float> %32, float %55, i64 0, !dbg !57
  br label %63, !dbg !58

57:                                               ; preds = %31
  %58 = tail call nsz contract double @llvm.sqrt.f64(double %7), !dbg !59
  %59 = tail call nsz contract double @llvm.maxnum.f64(double %58, double 1.000000e-01), !dbg !60
  %60 = fptrunc contract double %59 to float, !dbg !60
  %61 = insertelement <4 x float> %32, float %60, i64 1, !dbg !61
  br label %63, !dbg !62

62:                                               ; preds = %31
  tail call void @llvm.trap(), !dbg !63
  unreachable, !dbg !64

63:                                               ; preds = %31, %57, %52
  %64 = phi <4 x float> [ %32, %31 ], [ %56, %52 ], [ %61, %57 ], !dbg !40
  %65 = zext nneg i32 %15 to i64, !dbg !33
  %66 = tail call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %3, i16 0, i64 64, i32 0), !dbg !65
  %67 = shl nuw nsw i32 %15, 3, !dbg !66
  %68 = or disjoint i32 %67, 4, !dbg !67
  %69 = tail call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %66, i32 %68, i32 0, i32 0), !dbg !67
  %70 = uitofp contract i32 %69 to float, !dbg !67
  %71 = extractelement <4 x float> %64, i64 2, !dbg !68
  %72 = fadd contract float %71, %70, !dbg !68
  %73 = insertelement <4 x float> %64, float %72, i64 2, !dbg !68
  %74 = getelementptr inbounds nuw [16 x i8], ptr addrspace(1) %2, i64 %65, !dbg !69
  store <4 x float> %73, ptr addrspace(1) %74, align 16, !dbg !70, !tbaa !24
  ret void, !dbg !71
}

; Function Attrs: mustprogress nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef range(i32 0, 1024) i32 @llvm.amdgcn.workitem.id.x() #2

; Function Attrs: mustprogress nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef align 4 ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr() #2

; Function Attrs: convergent mustprogress nocallback nocreateundeforpoison nofree nosync nounwind willreturn memory(none)
declare <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(<4 x half>, <4 x half>, <4 x float>, i32 immarg, i32 immarg, i32 immarg) #3

; Function Attrs: convergent mustprogress nocallback nofree nounwind willreturn memory(none)
declare i32 @llvm.amdgcn.update.dpp.i32(i32, i32, i32 immarg, i32 immarg, i32 immarg, i1 immarg) #4

; Function Attrs: mustprogress nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare i32 @llvm.ctpop.i32(i32) #5

; Function Attrs: mustprogress nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare double @llvm.sqrt.f64(double) #5

; Function Attrs: mustprogress nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare double @llvm.maxnum.f64(double, double) #5

; Function Attrs: cold noreturn nounwind memory(inaccessiblemem: write)
declare void @llvm.trap() #6

; Function Attrs: nocallback nofree nosync nounwind willreturn memory(argmem: read)
declare i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) readonly captures(none), i32, i32, i32 immarg) #7

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) readnone, i16, i64, i32) #8

attributes #0 = { mustprogress noinline norecurse nounwind willreturn uwtable "amdgpu-agpr-alloc"="0" "amdgpu-no-cluster-id-x" "amdgpu-no-cluster-id-y" "amdgpu-no-cluster-id-z" "amdgpu-no-completion-action" "amdgpu-no-default-queue" "amdgpu-no-dispatch-id" "amdgpu-no-dispatch-ptr" "amdgpu-no-flat-scratch-init" "amdgpu-no-heap-ptr" "amdgpu-no-hostcall-ptr" "amdgpu-no-implicitarg-ptr" "amdgpu-no-lds-kernel-id" "amdgpu-no-multigrid-sync-arg" "amdgpu-no-queue-ptr" "amdgpu-no-workgroup-id-x" "amdgpu-no-workgroup-id-y" "amdgpu-no-workgroup-id-z" "amdgpu-no-workitem-id-x" "amdgpu-no-workitem-id-y" "amdgpu-no-workitem-id-z" "amdgpu-no-wwm" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="gfx942" "uniform-work-group-size" }
attributes #1 = { convergent mustprogress norecurse nounwind uwtable "amdgpu-agpr-alloc"="0" "amdgpu-flat-work-group-size"="1,1024" "amdgpu-no-cluster-id-x" "amdgpu-no-cluster-id-y" "amdgpu-no-cluster-id-z" "amdgpu-no-completion-action" "amdgpu-no-default-queue" "amdgpu-no-dispatch-id" "amdgpu-no-dispatch-ptr" "amdgpu-no-flat-scratch-init" "amdgpu-no-heap-ptr" "amdgpu-no-hostcall-ptr" "amdgpu-no-lds-kernel-id" "amdgpu-no-multigrid-sync-arg" "amdgpu-no-queue-ptr" "amdgpu-no-workgroup-id-x" "amdgpu-no-workgroup-id-y" "amdgpu-no-workgroup-id-z" "amdgpu-no-workitem-id-x" "amdgpu-no-workitem-id-y" "amdgpu-no-workitem-id-z" "amdgpu-no-wwm" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="gfx942" "uniform-work-group-size" }
attributes #2 = { mustprogress nocallback nofree nosync nounwind speculatable willreturn memory(none) }
attributes #3 = { convergent mustprogress nocallback nocreateundeforpoison nofree nosync nounwind willreturn memory(none) }
attributes #4 = { convergent mustprogress nocallback nofree nounwind willreturn memory(none) }
attributes #5 = { mustprogress nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }
attributes #6 = { cold noreturn nounwind memory(inaccessiblemem: write) }
attributes #7 = { nocallback nofree nosync nounwind willreturn memory(argmem: read) }
attributes #8 = { nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }
attributes #9 = { convergent nounwind }
attributes #10 = { nounwind "uniform-work-group-size" }

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2, !3, !4, !5, !6, !7}
!llvm.ident = !{!8}
!llvm.errno.tbaa = !{!9}

!0 = distinct !DICompileUnit(language: DW_LANG_HIP, file: !1, producer: "clang version 23.1.3", isOptimized: true, runtimeVersion: 0, emissionKind: LineTablesOnly, splitDebugInlining: false, nameTableKind: None)
!1 = !DIFile(filename: "sample.hip", directory: ".", checksumkind: CSK_MD5, checksum: "9d7f8bd6e8c08d772cb3e047043c6cd3")
!2 = !{i32 1, !"amdhsa_code_object_version", i32 600}
!3 = !{i32 1, !"amdgpu_printf_kind", !"hostcall"}
!4 = !{i32 7, !"Dwarf Version", i32 5}
!5 = !{i32 2, !"Debug Info Version", i32 3}
!6 = !{i32 8, !"PIC Level", i32 2}
!7 = !{i32 7, !"uwtable", i32 2}
!8 = !{!"clang version 23.1.3"}
!9 = !{!10, !11, i64 0}
!10 = !{!"__libc_errno", !11, i64 0}
!11 = !{!"int", !12, i64 0}
!12 = !{!"omnipotent char", !13, i64 0}
!13 = !{!"Simple C++ TBAA"}
!14 = distinct !DISubprogram(name: "grown", scope: !1, file: !1, line: 11, type: !15, scopeLine: 11, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!15 = !DISubroutineType(cc: DW_CC_nocall, types: !16)
!16 = !{}
!17 = !DILocation(line: 12, column: 15, scope: !14)
!18 = !DILocation(line: 12, column: 62, scope: !14)
!19 = !DILocation(line: 12, column: 3, scope: !14)
!20 = !DILocation(line: 12, column: 67, scope: !14)
!21 = !{!22, !22, i64 0}
!22 = !{!"short", !12, i64 0}
!23 = !DILocation(line: 13, column: 10, scope: !14)
!24 = !{!12, !12, i64 0}
!25 = !DILocation(line: 13, column: 3, scope: !14)
!26 = distinct !DISubprogram(name: "sample", scope: !1, file: !1, line: 16, type: !27, scopeLine: 16, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!27 = !DISubroutineType(types: !16)
!28 = !DILocation(line: 18, column: 25, scope: !26)
!29 = !DILocation(line: 19, column: 26, scope: !26)
!30 = !{i16 1, i16 1025}
!31 = !DILocation(line: 19, column: 24, scope: !26)
!32 = !DILocation(line: 19, column: 16, scope: !26)
!33 = !DILocation(line: 19, column: 3, scope: !26)
!34 = !DILocation(line: 19, column: 14, scope: !26)
!35 = !DILocation(line: 20, column: 3, scope: !26)
!36 = !{i64 890, i64 913}
!37 = !DILocation(line: 22, column: 29, scope: !26)
!38 = !DILocation(line: 22, column: 27, scope: !26)
!39 = !DILocation(line: 22, column: 3, scope: !26)
!40 = !DILocation(line: 0, scope: !26)
!41 = !DILocation(line: 24, column: 3, scope: !26)
!42 = !{!"amdgpu-synchronize-as", !"local"}
!43 = !DILocation(line: 25, column: 3, scope: !26)
!44 = !DILocation(line: 23, column: 59, scope: !26)
!45 = !DILocation(line: 23, column: 49, scope: !26)
!46 = !DILocation(line: 23, column: 68, scope: !26)
!47 = !DILocation(line: 23, column: 11, scope: !26)
!48 = !DILocation(line: 22, column: 78, scope: !26)
!49 = !DILocation(line: 22, column: 67, scope: !26)
!50 = !{!11, !11, i64 0}
!51 = !DILocation(line: 22, column: 64, scope: !26)
!52 = distinct !{!52, !39, !53, !54}
!53 = !DILocation(line: 23, column: 97, scope: !26)
!54 = !{!"llvm.loop.mustprogress"}
!55 = !DILocation(line: 26, column: 52, scope: !26)
!56 = !DILocation(line: 26, column: 21, scope: !26)
!57 = !DILocation(line: 26, column: 19, scope: !26)
!58 = !DILocation(line: 26, column: 99, scope: !26)
!59 = !DILocation(line: 27, column: 36, scope: !26)
!60 = !DILocation(line: 27, column: 21, scope: !26)
!61 = !DILocation(line: 27, column: 19, scope: !26)
!62 = !DILocation(line: 27, column: 71, scope: !26)
!63 = !DILocation(line: 28, column: 13, scope: !26)
!64 = !DILocation(line: 29, column: 3, scope: !26)
!65 = !DILocation(line: 30, column: 23, scope: !26)
!66 = !DILocation(line: 31, column: 59, scope: !26)
!67 = !DILocation(line: 31, column: 12, scope: !26)
!68 = !DILocation(line: 31, column: 9, scope: !26)
!69 = !DILocation(line: 32, column: 3, scope: !26)
!70 = !DILocation(line: 32, column: 13, scope: !26)
!71 = !DILocation(line: 33, column: 1, scope: !26)
