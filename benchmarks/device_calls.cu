// What copies and small launches cost: `warpsift run benchmarks/device_calls.cu -O2`.
// Each figure is the best of five, in wall time.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <vector>

__global__ void store(int* out, int value) { out[threadIdx.x] = value; }

template <class Work> static double seconds(Work work) {
    double least = 1e9;
    for (int run = 0; run < 5; run++) {
        auto start = std::chrono::steady_clock::now();
        work();
        cudaDeviceSynchronize();
        least = std::min(least, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return least;
}

int main() {
    const size_t bytes = 256 << 20;
    std::vector<char> from(bytes, 1), to(bytes);
    int *first, *second, value = 0;
    cudaMalloc(&first, bytes), cudaMalloc(&second, bytes);
    double plain = seconds([&] { memcpy(to.data(), from.data(), bytes); });
    auto copy = [&](const char* name, void* target, void* source) {
        double own = seconds([&] { cudaMemcpy(target, source, bytes, cudaMemcpyDefault); });
        printf("256 MiB %s: %.2f times memcpy's rate\n", name, plain / own);
    };
    copy("to the device", first, from.data());
    copy("within the device", second, first);
    copy("to the host", to.data(), second);
    // Each has other arguments, so that none is a repeat.
    double launches = seconds([&] {
        for (int launch = 0; launch < 10000; launch++) store<<<1, 32>>>(first, value++);
    });
    printf("10,000 launches: %.2f s\n", launches);
}
