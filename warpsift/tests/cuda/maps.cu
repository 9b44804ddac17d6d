// Tensor maps outside a kernel's parameters: `maps NAME [fixed]`. Comments mark lines for tests.
#include <cstring>
#include <cuda.h>
#include <cuda/ptx>

namespace ptx = cuda::ptx;
constexpr int N = 32;
constexpr ptx::n32_t<128> MAP_BYTES;
__constant__ CUtensorMap constant_map;
__device__ int is_ready;

__device__ void store_through(const CUtensorMap* map) {
    __shared__ alignas(128) int row[N];
    for (int i = 0; i < N; i++) row[i] = i;
    ptx::fence_proxy_async();
    unsigned from = __cvta_generic_to_shared(row);
    asm volatile("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {0}], [%1];" ::"l"(map), "r"(from));  // use
    ptx::cp_async_bulk_commit_group();
    ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
}

__global__ void use_constant() { store_through(&constant_map); }

__global__ void use_global(const CUtensorMap* map, const CUtensorMap* acquired) {
    if (acquired) ptx::fence_proxy_tensormap_generic(ptx::sem_acquire, ptx::scope_sys, acquired, MAP_BYTES);
    store_through(map);
}

// The first CTA changes the map, and the last one uses it.
__global__ void hand_over(CUtensorMap* map, int* to, bool wide_release, bool wide_acquire) {
    if (blockIdx.x == 0) {
        asm volatile("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1;" ::"l"(map), "l"(to));  // edit
        if (wide_release) ptx::fence_proxy_tensormap_generic(ptx::sem_release, ptx::scope_gpu);
        else ptx::fence_proxy_tensormap_generic(ptx::sem_release, ptx::scope_cta);
        __threadfence();
        atomicExch(&is_ready, 1);
    }
    if (blockIdx.x == gridDim.x - 1) {
        while (atomicAdd(&is_ready, 0) == 0) {}
        __threadfence();
        if (wide_acquire) ptx::fence_proxy_tensormap_generic(ptx::sem_acquire, ptx::scope_gpu, map, MAP_BYTES);
        else ptx::fence_proxy_tensormap_generic(ptx::sem_acquire, ptx::scope_cta, map, MAP_BYTES);
        store_through(map);
    }
}

int main(int, char** argv) {
    auto is = [&](const char* name) { return !strcmp(argv[1], name); };
    bool fixed = argv[2];
    int* x;
    CUtensorMap map, *maps;
    cudaMalloc(&x, N * sizeof(int));
    cudaMalloc(&maps, 2 * sizeof map);
    decltype(&cuTensorMapEncodeTiled) encode;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, 0);
    cuuint64_t dims[] = {N}, strides[] = {0};
    cuuint32_t box[] = {N}, steps[] = {1};
    encode(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 1, x, dims, strides, box, steps, {}, {}, {}, {});
    cudaMemcpy(maps, &map, sizeof map, cudaMemcpyHostToDevice);
    cudaMemcpyToSymbol(constant_map, &map, sizeof map);

    if (is("constant")) use_constant<<<1, 1>>>();
    if (is("no-acquire")) use_global<<<1, 1>>>(maps, fixed ? maps : nullptr);
    if (is("another-map")) use_global<<<1, 1>>>(maps, fixed ? maps : maps + 1);
    if (is("narrow-release")) hand_over<<<2, 1>>>(maps, x, fixed, true);
    if (is("narrow-acquire")) hand_over<<<2, 1>>>(maps, x, true, fixed);
    if (is("one-cta")) hand_over<<<1, 1>>>(maps, x, false, false);

    int last;
    cudaMemcpy(&last, x + N - 1, sizeof last, cudaMemcpyDeviceToHost);
    return fixed && last != N - 1 ? 10 : 0;
}
