// A FIR filter. One warp fills a ring of shared stages, and four others filter them. Each stage has
// a cuda::barrier that says it is full, and another that says it is empty.
#include <cuda/barrier>
#include "harness.h"

constexpr int SAMPLES = 1 << 23, TILE = 512, TAPS = 8, STAGES = 3, CONSUMERS = 128;
using Barrier = cuda::barrier<cuda::thread_scope_block>;

__global__ void filter(const float4* signal, float* filtered) {
    constexpr int QUADS = (TILE + TAPS) / 4;
    __shared__ float4 stages[STAGES][QUADS];
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ Barrier full[STAGES], empty[STAGES];
    if (threadIdx.x < STAGES) {
        init(&full[threadIdx.x], blockDim.x);
        init(&empty[threadIdx.x], blockDim.x);
    }
    __syncthreads();

    bool is_producer = threadIdx.x >= CONSUMERS;
    for (int tile = blockIdx.x, turn = 0; tile < SAMPLES / TILE; tile += gridDim.x, turn++) {
        int stage = turn % STAGES;
        if (is_producer) {
            if (turn >= STAGES) empty[stage].arrive_and_wait();
            for (int i = threadIdx.x - CONSUMERS; i < QUADS; i += 32) stages[stage][i] = signal[tile * TILE / 4 + i];
            (void)full[stage].arrive();
        } else {
            full[stage].arrive_and_wait();
            const float* window = reinterpret_cast<const float*>(stages[stage]);
            for (int i = threadIdx.x; i < TILE; i += CONSUMERS) {
                float sum = 0;
                for (int tap = 0; tap < TAPS; tap++) sum += (tap + 1) * window[i + tap];
                filtered[tile * TILE + i] = sum;
            }
            (void)empty[stage].arrive();
        }
    }
}

int main() {
    auto signal = random_values<float>(SAMPLES + TAPS, 256, 1);
    DeviceArray<float> device_signal(signal), filtered(SAMPLES);
    time_kernels([&] { filter<<<528, CONSUMERS + 32>>>(reinterpret_cast<float4*>(device_signal.data), filtered.data); });

    std::vector<float> right(SAMPLES);
    for (int i = 0; i < SAMPLES; i++)
        for (int tap = 0; tap < TAPS; tap++) right[i] += (tap + 1) * signal[i + tap];
    return exit_status(filtered.read() == right);
}
