// clang -x hip --cuda-device-only --offload-arch=gfx942 -nogpulib -nogpuinc -O2 -S -emit-llvm
//   -gline-tables-only -fdebug-compilation-dir=. sample.hip -o sample.ll
#define DEVICE __attribute__((device))

using Halves = _Float16 __attribute__((ext_vector_type(4)));
using Floats = float __attribute__((ext_vector_type(4)));
struct Shape { char kind; double scale; short sizes[3]; };

DEVICE const int steps[3] = {3, 1, 4};

DEVICE __attribute__((noinline)) Shape grown(Shape shape, int* __restrict__ count) {
  shape.sizes[__atomic_fetch_add(count, 1, __ATOMIC_ACQ_REL) % 3] += 1;
  return shape;
}

extern "C" __attribute__((global)) void sample(Shape shape, const Halves* in, Floats* out, int* count) {
  __attribute__((shared)) Halves tile[64];
  const unsigned lane = __builtin_amdgcn_workitem_id_x();
  tile[lane] = in[lane * __builtin_amdgcn_workgroup_size_x()];
  asm volatile("s_waitcnt lgkmcnt(0)\n s_barrier" ::: "memory");
  Floats sum = {};
  for (int step = 0; step < grown(shape, count).sizes[1]; step += steps[step % 3])
    sum = __builtin_amdgcn_mfma_f32_16x16x16f16(tile[lane ^ step], tile[step].wzyx, sum, 0, 0, 0);
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  switch (shape.kind) {
    case 1: sum.x = __builtin_amdgcn_update_dpp(0, __builtin_popcount(lane), 0x111, 15, 3, true); break;
    case 5: sum.y = __builtin_fmax(__builtin_sqrt(shape.scale), 0.1); break;
    case 9: __builtin_trap();
  }
  const auto buffer = __builtin_amdgcn_make_buffer_rsrc(count, 0, 64, 0);
  sum.z += __builtin_amdgcn_raw_buffer_load_b64(buffer, 8 * lane, 0, 0).y;
  out[lane] = sum;
}
