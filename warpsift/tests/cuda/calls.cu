// Small uses of the runtime, right and wrong: `calls NAME [fixed]`. Comments mark lines for tests.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

constexpr int N = 64, BYTES = N * sizeof(int);
__constant__ int factor = 3;
__device__ int table[4] = {1, 2, 3, 4};
__device__ int* into_table = table + 2;
__managed__ int managed_total = 5;

__global__ void fill(int* out, int value) {
    out[threadIdx.x] = value + threadIdx.x;  // fill
}
__global__ void add(const int* in, int* out) {
    out[threadIdx.x] += in[threadIdx.x];  // add
}
__global__ void collide(int* out) {
    *out = threadIdx.x;  // collide
}
__global__ void agree(int* out) { out[threadIdx.x] = 1, out[N - 1 - threadIdx.x] = 1; }
__global__ void count(int* out) { atomicAdd(out, 1); }
__global__ void scale() { managed_total += *into_table *= factor; }
__global__ void follow(int** pointer) { **pointer = 7; }
__global__ void greet(int value) { printf("device %d\n", value); }
__global__ void release(volatile int* flag) { *flag = 1; }
__global__ void spin(volatile int* flag) { while (*flag == 0) {} }
__global__ void dependent(const int* in, int* out, bool waits) {
    if (waits) cudaGridDependencySynchronize();
    out[threadIdx.x] = in[threadIdx.x];  // dependent
}
__global__ void trigger(int* out) {
    cudaTriggerProgrammaticLaunchCompletion();
    out[threadIdx.x] = 1;  // trigger
}

__device__ __noinline__ int descend(int depth, int key) {
    volatile int seen[64];
    for (int i = 0; i < 64; i++) seen[i] = i;
    return (depth ? descend(depth - 1, key) : 0) + seen[key % 64];  // descend
}
__global__ void recurse(int* out, int depth) { *out = descend(depth, threadIdx.x); }

static bool fixed;
static int *x, *y, *pinned, word;
static cudaStream_t one, other;

static int last(const int* memory) {
    int value = -1;
    cudaMemcpy(&value, memory + N - 1, sizeof(int), cudaMemcpyDeviceToHost);
    return value;
}
static void say_error() { puts(cudaGetErrorName(cudaGetLastError())); }

static void memory() {
    int *managed, **pointer, host[N] = {}, five = 5;
    cudaMallocManaged(&managed, BYTES);
    managed[N - 1] = 100;
    fill<<<1, N>>>(x, 1);
    add<<<1, N>>>(x, managed);
    cudaDeviceSynchronize();
    printf("managed %d\n", managed[N - 1]);
    cudaMalloc(&pointer, sizeof(int*));
    cudaMemcpy(pointer, &pinned, sizeof(int*), cudaMemcpyDefault);
    follow<<<1, 1>>>(pointer);
    cudaStreamSynchronize(0);
    printf("pinned %d\n", *pinned);
    cudaMemcpyToSymbol(factor, &five, sizeof(int));
    scale<<<1, 1>>>();
    cudaMemcpyFromSymbol(host, table, sizeof(int), 2 * sizeof(int));
    printf("symbols %d %d\n", host[0], managed_total);
    cudaMemset2D(x, 32, 0, 4, 8);
    cudaMemcpy2D(host, 8, x, 32, 8, 8, cudaMemcpyDeviceToHost);
    printf("rows %d %d\n", host[14], host[15]);
    cudaMemcpyAsync(pinned, x, BYTES, cudaMemcpyDeviceToHost, one);
    cudaLaunchHostFunc(one, [](void*) { printf("callback %d\n", pinned[N - 1]); }, nullptr);
    cudaStreamSynchronize(one);
    greet<<<1, 1>>>(9);
    cudaDeviceSynchronize();
    say_error();
}

static void errors() {
    void* memory;
    fill<<<1, 2048>>>(x, 0);
    say_error();
    say_error();
    fill<<<1, N, 100000>>>(x, 0);
    say_error();
    cudaFuncSetAttribute(fill, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000);
    fill<<<1, N, 100000>>>(x, 0);
    say_error();
    cudaMalloc(&memory, size_t(1) << 50);
    say_error();
    cudaSetDevice(9);
    say_error();
}

static void retry() {
    void* arguments[] = {&x, &y};
    for (int threads = 2048; threads >= (fixed ? 1024 : 2048); threads /= 2)
        if (cudaLaunchCooperativeKernel(count, 1, threads, arguments) == cudaSuccess) break;
}

// The second half of a buffer is never written, and is copied within the device and then out of it.
static void unwritten(bool overlaps) {
    int *blank, host[N];
    cudaMalloc(&blank, BYTES);
    fill<<<1, fixed ? N : N / 2>>>(blank, 1);
    cudaDeviceSynchronize();
    for (int round = 0; round < 3; round++) {
        if (overlaps) count<<<1, 1, 0, other>>>(x);
        cudaMemcpyAsync(y, blank, BYTES, cudaMemcpyDeviceToDevice, one);
        cudaMemcpyAsync(overlaps ? pinned : host, y, BYTES, cudaMemcpyDeviceToHost, one);
        cudaDeviceSynchronize();
    }
}

static void deep() {
    if (fixed) cudaDeviceSetLimit(cudaLimitStackSize, 64 << 10);
    recurse<<<1, 1>>>(x, 100);
}

static void properties() {
    cudaDeviceProp p;
    int ctas;
    cudaGetDeviceProperties(&p, 0);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&ctas, fill, 256, 40000);
    printf("%d.%d %d %zu %d %d\n", p.major, p.minor, p.multiProcessorCount,
           p.sharedMemPerBlockOptin, p.clusterLaunch, ctas);
}

static void tensor_map() {
    decltype(&cuTensorMapEncodeTiled) encode;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, 0);
    CUtensorMap map;
    cuuint64_t dims[] = {8, 8}, strides[] = {fixed ? 32u : 36u};
    cuuint32_t box[] = {4, 4}, steps[] = {1, 1};
    printf("%d\n", encode(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, x, dims, strides, box, steps,
                          {}, {}, {}, {}));
}

// Waiting for one stream says nothing about another.
static void wrong_wait() {
    fill<<<1, N, 0, one>>>(x, 1);
    count<<<1, 1, 0, other>>>(y);
    cudaStreamSynchronize(fixed ? one : other);
    add<<<1, N, 0, other>>>(x, y);
    printf("%d\n", last(y));
}

static void early_copy() {
    fill<<<1, N, 0, one>>>(x, 1);
    cudaMemcpyAsync(pinned, x, BYTES, cudaMemcpyDeviceToHost, fixed ? one : other);
    int* blank;
    cudaMalloc(&blank, BYTES);
    cudaMemcpyAsync(y, blank, BYTES, cudaMemcpyDeviceToDevice, other);
    cudaDeviceSynchronize();
    printf("%d\n", pinned[N - 1]);
}

static void non_blocking() {
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, fixed ? cudaStreamDefault : cudaStreamNonBlocking);
    cudaMemset(x, 0, BYTES);
    fill<<<1, N, 0, stream>>>(x, 1);
}

static void free_in_stream() {
    int* scratch;
    cudaMallocAsync(&scratch, BYTES, one);
    count<<<1, 1, 0, other>>>(y);
    if (!fixed) cudaFreeAsync(scratch, one);
    fill<<<1, N, 0, one>>>(scratch, 1);
    if (fixed) cudaFreeAsync(scratch, one);
}

static void dependent_launch() {
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {dim3(1), dim3(N), 0, one, &early, 1};
    trigger<<<1, N, 0, one>>>(x);
    cudaLaunchKernelEx(&config, dependent, x, y, fixed);
}

static void threads() {
    pthread_t thread;
    auto work = [](void*) -> void* {
        fill<<<1, N, 0, cudaStreamPerThread>>>(x, 1);
        if (fixed) cudaStreamSynchronize(cudaStreamPerThread);
        return nullptr;
    };
    pthread_create(&thread, nullptr, work, nullptr);
    pthread_join(thread, nullptr);
    add<<<1, N, 0, cudaStreamPerThread>>>(x, y);
}

static void many() {
    for (int i = 0; i < 10000; i++) {
        add<<<1, N>>>(x, y);
        if (fixed) cudaDeviceSynchronize();
    }
    printf("%d\n", last(y));
}

static void hang() {
    collide<<<1, N>>>(x);
    cudaDeviceSynchronize();
    printf("%d\n", getpid());
    fflush(stdout);
    pause();
}

int main(int, char** argv) {
    auto is = [&](const char* name) { return !strcmp(argv[1], name); };
    fixed = argv[2];
    if (cudaMalloc(&x, BYTES) || cudaMalloc(&y, BYTES) || cudaMallocHost(&pinned, BYTES)) return 10;
    cudaStreamCreate(&one);
    cudaStreamCreate(&other);
    cudaMemset(x, 1, BYTES);
    cudaMemset(y, 0, BYTES);
    cudaDeviceSynchronize();
    if (is("memory")) memory();
    if (is("errors")) errors();
    if (is("unfetched")) fill<<<1, 2048>>>(x, 0), fill<<<1, N>>>(x, 0), fixed && cudaPeekAtLastError();
    if (is("retry")) retry();
    if (is("wrong-way")) cudaMemcpy(&word, x, 4, fixed ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice);
    if (is("unwritten")) unwritten(false);
    if (is("unwritten-overlapping")) unwritten(true);
    if (is("deep")) deep();
    if (is("equal")) for (int i = 0; i < 3; i++) agree<<<2, N>>>(x);
    if (is("properties")) properties();
    if (is("tensor-map")) tensor_map();
    if (is("wrong-wait")) wrong_wait();
    if (is("early-copy")) early_copy();
    if (is("non-blocking")) non_blocking();
    if (is("free-in-stream")) free_in_stream();
    if (is("dependent")) dependent_launch();
    if (is("threads")) threads();
    if (is("many")) many();
    if (is("hang")) hang();
    if (is("input")) {
        // The copy takes the first half of a page, and the input goes to either half.
        sigset_t all;
        sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, nullptr);
        int* page;
        cudaMallocHost(&page, 2 * BYTES), memset(page, 1, 2 * BYTES);
        cudaMemcpyAsync(x, page, BYTES, cudaMemcpyHostToDevice);
        long count = read(open("/dev/zero", O_RDONLY), fixed ? page + N : page, BYTES);
        printf("%ld %d\n", count, page[N]);
        cudaDeviceSynchronize();
    }
    if (is("long-copy")) cudaMemcpy(x, y + 1, fixed ? BYTES - 4 : BYTES, cudaMemcpyDeviceToDevice);
    if (is("double-free")) cudaFree(x), cudaFree(fixed ? y : x);
    if (is("texture")) cudaDestroyTextureObject(0), puts("went on");
    if (is("deadlock")) spin<<<1, 1>>>(y), cudaDeviceSynchronize(), puts("went on");
    if (is("crash")) collide<<<1, N>>>(x), raise(SIGSEGV);
    if (is("poll")) {
        *pinned = 0;
        release<<<1, 1>>>(pinned);
        while (*(volatile int*)pinned == 0) usleep(1000);
    }
    if (is("repeat")) {
        fill<<<1, N>>>(x, 1);
        for (int i = 0; i < 3; i++) collide<<<1, N>>>(x);
        return 42;
    }
}
