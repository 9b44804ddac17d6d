// Four bugs that a GPU rarely shows: `bugs NAME` runs one, and `bugs NAME fixed` its repair.
#include <cstring>
#include <cub/block/block_reduce.cuh>

#include "common.h"

constexpr int BLOCK = 128, BLOCKS = 8, N = BLOCK * BLOCKS;
using Reduce = cub::BlockReduce<int, BLOCK>;

__global__ void two_sums(const int* in, int* out, bool fixed) {
    __shared__ Reduce::TempStorage scratch;
    int value = in[threadIdx.x];
    int sum = Reduce(scratch).Sum(value);  // scratch
    if (fixed) __syncthreads();
    int squares = Reduce(scratch).Sum(value * value);  // scratch
    if (threadIdx.x == 0) *out = sum + squares;
}

__global__ void last_one_sums(const int* in, int* partial, int* tickets, int* out, bool fixed) {
    __shared__ Reduce::TempStorage scratch;
    int sum = Reduce(scratch).Sum(in[blockIdx.x * BLOCK + threadIdx.x]);
    if (threadIdx.x != 0) return;
    partial[blockIdx.x] = sum;  // fence
    if (fixed) __threadfence();
    if (atomicAdd(tickets, 1) != BLOCKS - 1) return;
    __threadfence();
    sum = 0;
    for (int i = 0; i < BLOCKS; i++) sum += partial[i];  // fence
    *out = sum;
}

__global__ void twice(int* values) {
    values[blockIdx.x * BLOCK + threadIdx.x] *= 2;  // stream
}

__global__ void reverse(const int* in, int* out) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    out[i] = in[N - 1 - i];  // stream, free
}

static void on_two_streams(int* in, int* out, bool fixed) {
    cudaStream_t producer, consumer;
    cudaEvent_t doubled;
    CHECK(cudaStreamCreate(&producer));
    CHECK(cudaStreamCreate(&consumer));
    CHECK(cudaEventCreate(&doubled));
    twice<<<BLOCKS, BLOCK, 0, producer>>>(in);
    CHECK(cudaEventRecord(doubled, producer));
    if (fixed) CHECK(cudaStreamWaitEvent(consumer, doubled));
    reverse<<<BLOCKS, BLOCK, 0, consumer>>>(in, out);
}

int main(int argc, char** argv) {
    const char* bug = argc > 1 ? argv[1] : "scratch";
    const bool fixed = argc > 2;
    int *in = upload(random_values(N, 100)), *out = upload(std::vector<int>(N));
    if (!strcmp(bug, "scratch")) two_sums<<<1, BLOCK>>>(in, out, fixed);
    if (!strcmp(bug, "fence"))
        last_one_sums<<<BLOCKS, BLOCK>>>(in, allocate<int>(BLOCKS), out + 1, out, fixed);
    if (!strcmp(bug, "stream")) on_two_streams(in, out, fixed);
    if (!strcmp(bug, "free")) {
        if (!fixed) CHECK(cudaFree(in));
        reverse<<<BLOCKS, BLOCK>>>(in, out);
    }
    printf("%s: %d\n", bug, download(out, 1)[0]);
}
