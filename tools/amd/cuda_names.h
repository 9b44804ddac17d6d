// The CUDA names that simple kernels use, for clang's amdgcn target with no ROCm installed.
//
// A "warp" here is 32 lanes, so half of a 64-lane wave. Masks of lanes are ignored: a wave runs in
// lockstep, and its active lanes are the ones that take part.
#pragma once

#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))
// With no line information of its own, a wrapper's accesses take the line of their caller.
#define WRAPPER __device__ __forceinline__ __attribute__((nodebug))

struct uint3 { unsigned x, y, z; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) int4 { int x, y, z, w; };

#define AXES(name) \
  (uint3{__builtin_amdgcn_##name##_x(), __builtin_amdgcn_##name##_y(), __builtin_amdgcn_##name##_z()})
#define threadIdx AXES(workitem_id)
#define blockIdx AXES(workgroup_id)
#define blockDim AXES(workgroup_size)
// The implicit arguments begin with the counts of workgroups.
#define gridDim (*(const uint3*)__builtin_amdgcn_implicitarg_ptr())
constexpr int warpSize = 32;

WRAPPER void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

WRAPPER void __syncwarp(unsigned = ~0u) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

WRAPPER void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
WRAPPER void __threadfence_block() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); }

WRAPPER int __syncthreads_or(int predicate) {
  __shared__ int any;
  __scoped_atomic_store_n(&any, 0, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP);
  __syncthreads();
  __scoped_atomic_fetch_or(&any, predicate != 0, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP);
  __syncthreads();
  const int result = any;
  __syncthreads();
  return result;
}

template <class T, class U> WRAPPER T atomicAdd(T* address, U value) {
  return __scoped_atomic_fetch_add(address, T(value), __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

template <class T, class U> WRAPPER T atomicAdd_block(T* address, U value) {
  return __scoped_atomic_fetch_add(address, T(value), __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP);
}

WRAPPER unsigned lane_in_wave() {
  return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
}

template <class T> WRAPPER T read_lane(T value, unsigned lane) {
  return __builtin_bit_cast(T, __builtin_amdgcn_ds_bpermute(4 * lane, __builtin_bit_cast(int, value)));
}

template <class T> WRAPPER T __shfl_xor_sync(unsigned, T value, unsigned bits) {
  return read_lane(value, lane_in_wave() ^ bits);
}

template <class T> WRAPPER T __shfl_down_sync(unsigned, T value, unsigned distance) {
  const unsigned lane = lane_in_wave();
  return read_lane(value, lane % warpSize + distance < warpSize ? lane + distance : lane);
}

WRAPPER unsigned __ballot_sync(unsigned, int predicate) {
  return __builtin_amdgcn_ballot_w64(predicate) >> (lane_in_wave() & warpSize);
}

template <class T> WRAPPER T __ldg(const T* address) { return *address; }
template <class T, class U> WRAPPER auto min(T a, U b) { return a < b ? a : b; }
template <class T, class U> WRAPPER auto max(T a, U b) { return a > b ? a : b; }
WRAPPER int __popc(unsigned bits) { return __builtin_popcount(bits); }
WRAPPER float fmaxf(float a, float b) { return __builtin_fmaxf(a, b); }
WRAPPER float sqrtf(float x) { return __builtin_sqrtf(x); }
WRAPPER float rsqrtf(float x) { return __builtin_amdgcn_rsqf(x); }
WRAPPER float expf(float x) { return __builtin_expf(x); }
