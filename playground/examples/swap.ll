; Waves swap values through LDS. Delete a fence, and they race.
target triple = "amdgcn-amd-amdhsa"
@cells = internal addrspace(3) global [256 x i32] poison, align 4

define amdgpu_kernel void @swap(ptr addrspace(1) %out) #0 {
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %own = getelementptr i32, ptr addrspace(3) @cells, i32 %tid
  store i32 %tid, ptr addrspace(3) %own, align 4
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %peer = xor i32 %tid, 64
  %other = getelementptr i32, ptr addrspace(3) @cells, i32 %peer
  %value = load i32, ptr addrspace(3) %other, align 4
  %row = mul i32 %group, 256
  %index = add i32 %row, %tid
  %to = getelementptr i32, ptr addrspace(1) %out, i32 %index
  store i32 %value, ptr addrspace(1) %to, align 4
  ret void
}

declare void @llvm.amdgcn.s.barrier()
declare i32 @llvm.amdgcn.workitem.id.x()
declare i32 @llvm.amdgcn.workgroup.id.x()
attributes #0 = { "target-cpu"="gfx942" }
