// Races between tasks, and with the host: `tasks NAME [fixed]`. Comments mark lines for tests.
#include <atomic>
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cublasXt.h>
#include <cublas_v2.h>
#include <cuda/atomic>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

constexpr int N = 64, BYTES = N * sizeof(int), PAGE = 1024;

__global__ void fill(int* out, int value) {
    out[threadIdx.x] = value + threadIdx.x;  // fill
}
__global__ void add(const int* in, int* out) {
    out[threadIdx.x] += in[threadIdx.x];  // add
}
__global__ void count(int* out) { atomicAdd(out, 1); }
__global__ void collide(int* out) {
    *out = threadIdx.x;  // collide
}
__global__ void await(volatile int* flag, int* out) {
    while (*flag == 0) {}
    *out = 5;
}
__global__ void fill_through(int** table) {
    table[0][threadIdx.x] = 5;  // indirect
}
__global__ void scatter(const int* indices, int* out) {
    out[indices[threadIdx.x]] = 9;  // scatter
}
__global__ void take_ticket(int* next, int expected) { assert(atomicAdd(next, 1) == expected); }
using SystemFlag = cuda::atomic_ref<int, cuda::thread_scope_system>;
__global__ void set_flag(int* flag) { SystemFlag(*flag).store(1, cuda::memory_order_release); }
__global__ void await_flag(int* flag) {
    while (SystemFlag(*flag).load(cuda::memory_order_acquire) == 0) {}
}
__global__ void meet(int* own, int* theirs, int* late) {
    atomicExch(theirs, 1);
    while (atomicAdd(own, 0) == 0) {}
    *late = 7;  // meet
}
__global__ void announce(int* out, volatile int* done) {
    *out = 7;  // announce
    __threadfence_system();
    *done = 1;
}
// Each GPU publishes a value, and then adds up those of all.
struct Peers { int *values[2], *flags[2]; };
template <cuda::thread_scope SCOPE> __global__ void all_reduce(Peers peers, int rank, int* sum) {
    using Flag = cuda::atomic_ref<int, SCOPE>;
    *peers.values[rank] = 10 + rank;
    Flag(*peers.flags[1 - rank]).store(1, cuda::memory_order_release);
    while (Flag(*peers.flags[rank]).load(cuda::memory_order_acquire) == 0) {}
    *sum = *peers.values[0] + *peers.values[1];
}

static bool fixed;
static int *x, *y, *z, *pinned, *managed, words[N];
static cudaStream_t one, other;

static int last(const int* memory) {
    int value = -1;
    cudaMemcpy(&value, memory + N - 1, sizeof(int), cudaMemcpyDefault);
    return value;
}

// Something comes between a producer and a consumer that nothing orders.
template <class F> static void apart(F between) {
    fill<<<1, N, 0, one>>>(x, 1);
    between();
    if (fixed) cudaStreamSynchronize(one);
    add<<<1, N, 0, other>>>(x, y);
}

static void query() {
    apart([] { while (cudaStreamQuery(one) == cudaErrorNotReady && fixed) {} });
}

static void in_flight() {
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, fixed ? cudaStreamDefault : cudaStreamNonBlocking);
    cudaMemcpy(x, words, BYTES, cudaMemcpyHostToDevice);  // in-flight
    add<<<1, N, 0, stream>>>(x, y);
}

static void allocation() {
    int* fresh;
    cudaMallocAsync(&fresh, BYTES, one);  // allocation
    fill<<<1, N, 0, fixed ? one : other>>>(fresh, 1);
}

static void early_result() {
    fill<<<1, N, 0, one>>>(managed, 1);
    managed[N] = 2, managed[PAGE] = managed[N];
    if (fixed) cudaStreamSynchronize(one);
    printf("%d\n", managed[N - 1]);  // early-result
}

static void early_refill() {
    memset(managed, 1, 2 * BYTES);
    add<<<1, N, 0, one>>>(managed, y);
    managed[fixed ? N : N - 1] = 7;  // early-refill
}

// The host fills one half of a page while the other is on its way.
static void halves() {
    cudaMemcpyAsync(x, pinned, BYTES, cudaMemcpyHostToDevice, one);
    for (int i = 2 * N - 1; i >= (fixed ? N : N - 1); i--) ((volatile int*)pinned)[i] = i;
    cudaMemcpyAsync(y, pinned + N, BYTES, cudaMemcpyHostToDevice, other);
    printf("%d\n", last(y));
}

static void callbacks() {
    static std::atomic<bool> may_go;
    cudaLaunchHostFunc(one, [](void*) { while (!may_go) usleep(1000); pinned[N - 1] = 41; }, nullptr);
    cudaMemcpyAsync(x, pinned, BYTES, cudaMemcpyHostToDevice, one);
    count<<<1, 1, 0, one>>>(x + N - 1);
    cudaMemcpyAsync(pinned, x, BYTES, cudaMemcpyDeviceToHost, one);
    cudaLaunchHostFunc(one, [](void*) { printf("%d\n", pinned[N - 1]); }, nullptr);
    may_go = true;
    cudaStreamSynchronize(one);
    await<<<1, 1, 0, one>>>(pinned, y + N - 1);
    *(volatile int*)pinned = 1;
    printf("%d\n", last(y));
}

static void missing_edge() {
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaGraphNode_t first, second;
    int value = 1;
    void *to_fill[] = {&x, &value}, *to_add[] = {&x, &y};
    cudaKernelNodeParams filling = {(void*)fill, 1, N, 0, to_fill}, adding = {(void*)add, 1, N, 0, to_add};
    cudaGraphCreate(&graph, 0);
    cudaGraphAddKernelNode(&first, graph, nullptr, 0, &filling);
    cudaGraphAddKernelNode(&second, graph, &first, fixed, &adding);
    cudaGraphInstantiate(&instance, graph);
    cudaGraphLaunch(instance, one), cudaGraphLaunch(instance, other);
}

static void product() {
    cublasHandle_t handle;
    float unit = 1;
    cublasCreate(&handle), cublasSetStream(handle, fixed ? one : other);
    fill<<<1, N, 0, one>>>(x, 1);
    cublasSgemm(handle, {}, {}, 8, 8, 8, &unit, (float*)x, 8, (float*)y, 8, &unit, (float*)z, 8);  // product
}

// It takes the host's memory, and has ended when it returns.
static void host_product() {
    cublasXtHandle_t handle;
    float unit = 1, factor[] = {1, 2, 3, 4}, sum[] = {1, 1, 1, 1};
    cublasXtCreate(&handle);
    cublasXtSgemm(handle, {}, {}, 2, 2, 2, &unit, factor, 2, factor, 2, &unit, sum, 2);
    printf("%g %g %g %g\n", sum[0], sum[1], sum[2], sum[3]);
}

static void peers() {
    Peers all;
    int* sums[2];
    for (int rank = 0; rank < 2; rank++) {
        cudaSetDevice(rank);
        cudaDeviceEnablePeerAccess(1 - rank, 0);
        cudaMalloc(all.values + rank, 4), cudaMalloc(all.flags + rank, 4), cudaMalloc(sums + rank, 4);
        cudaMemset(all.flags[rank], 0, 4), cudaDeviceSynchronize();
    }
    auto kernel = fixed ? all_reduce<cuda::thread_scope_system> : all_reduce<cuda::thread_scope_device>;
    auto work = [&](int rank) {
        usleep(20000 * rank);
        cudaSetDevice(rank);
        kernel<<<1, 1>>>(all, rank, sums[rank]);
        cudaMemcpy(words + rank, sums[rank], 4, cudaMemcpyDefault);
    };
    std::thread second(work, 1);
    work(0), second.join();
    printf("%d %d\n", words[0], words[1]);
}

static void abroad() {
    cudaSetDevice(1);
    if (fixed) cudaDeviceEnablePeerAccess(0, 0);
    fill<<<1, N>>>(x, 1);
}

// It reads what it writes, over many pages.
static void large_product() {
    cublasHandle_t handle;
    float unit = 1, *sums;
    cudaMalloc(&sums, 256 * 256 * 4), cudaMemset(sums, 0, 256 * 256 * 4), cudaDeviceSynchronize();
    cublasCreate(&handle), cublasSetStream(handle, fixed ? other : one);
    cublasSgemm(handle, {}, {}, 256, 256, 0, &unit, (float*)x, 256, (float*)x, 1, &unit, sums, 256);  // large-product
    add<<<1, N, 0, other>>>((int*)sums, y);
}
static void device_scales() {
    cublasHandle_t handle;
    cublasCreate(&handle), cublasSetStream(handle, fixed ? one : other);
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
    fill<<<1, 1, 0, one>>>(x, 1);
    cublasSgemm(handle, {}, {}, 8, 8, 8, (float*)x, (float*)y, 8, (float*)y, 8, (float*)y, (float*)z, 8);  // device-scales
}
// A dependent launch in a graph that also forks there. Repaired, it is the first node.
static void dependent_node() {
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaEvent_t event;
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t launch = {1, N, 0, one, &early, 1};
    cudaEventCreate(&event), cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal);
    if (fixed) cudaLaunchKernelEx(&launch, add, x, y);
    fill<<<1, N, 0, one>>>(x, 1);
    cudaEventRecord(event, one), cudaStreamWaitEvent(other, event);
    count<<<1, 1, 0, other>>>(z);
    if (!fixed) cudaLaunchKernelEx(&launch, add, x, y);
    cudaEventRecord(event, other), cudaStreamWaitEvent(one, event);
    cudaStreamEndCapture(one, &graph), cudaGraphInstantiate(&instance, graph);
    cudaGraphLaunch(instance, one), cudaGraphLaunch(instance, one);
}
// One graph allocates, and another that is built while the memory is free gives it back.
static void freeing_graph() {
    cudaGraph_t graphs[2];
    cudaGraphExec_t allocates, frees;
    cudaGraphNode_t node;
    int* fresh;
    cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal), cudaMallocAsync(&fresh, BYTES, one);
    cudaStreamEndCapture(one, &graphs[0]), cudaGraphInstantiate(&allocates, graphs[0]);
    cudaGraphLaunch(allocates, one), cudaFreeAsync(fresh, one), cudaStreamSynchronize(one);
    cudaGraphCreate(&graphs[1], 0);
    cudaGraphAddMemFreeNode(&node, graphs[1], nullptr, 0, fresh);
    cudaGraphInstantiate(&frees, graphs[1]);
    if (fixed) cudaGraphLaunch(allocates, one);
    cudaGraphLaunch(frees, one);
}
static void stale_query() {
    count<<<1, 1, 0, one>>>(z);
    cudaStreamQuery(one);
    query();
}
static void later_query() {
    count<<<1, 1, 0, one>>>(z);
    cudaStreamQuery(one), cudaStreamSynchronize(one);
    query();
}

static void indirect() {
    cudaFree(managed);
    cudaMemcpy(x, &pinned, sizeof pinned, cudaMemcpyDefault);
    fill_through<<<1, N>>>((int**)x);
    if (fixed) cudaDeviceSynchronize();
    printf("%d\n", pinned[0]);  // indirect
}

// Which word the first kernel writes depends on a value that a large fill then replaces.
static void large_fill() {
    int *indices, index = 1;
    cudaMalloc(&indices, 2 << 20);
    cudaMemcpy(indices, &index, sizeof index, cudaMemcpyDefault), cudaDeviceSynchronize();
    scatter<<<1, 1, 0, one>>>(indices, y);
    cudaMemsetAsync(indices, 0, 2 << 20, one);
    fill<<<1, 1, 0, other>>>(fixed ? y : y + 1, 1);
}

// Each is clean alone, and in the order of the launches.
static void tickets() {
    take_ticket<<<1, 1, 0, one>>>(z, 0);
    take_ticket<<<1, 1, 0, fixed ? one : other>>>(z, 1);
}

// Which word the first kernel writes depends on pinned memory that a copy then replaces.
static void pinned_index() {
    pinned[0] = 1;
    scatter<<<1, 1, 0, one>>>(pinned, y);
    cudaMemcpyAsync(pinned, x, sizeof(int), cudaMemcpyDefault, one);
    fill<<<1, 1, 0, other>>>(fixed ? y : y + 1, 1);
}

// Two streams fill alternate chunks of one buffer. The last launch strays into the first chunk.
static void chunks() {
    constexpr int CHUNKS = 1200;
    int* all;
    cudaMalloc(&all, CHUNKS * BYTES);
    for (int i = 0; i < CHUNKS - 1; i++) fill<<<1, N, 0, i % 2 ? one : other>>>(all + i * N, i);
    scatter<<<1, 1, 0, one>>>(z, fixed ? all + N : all);
}

// Only a flag orders the two streams, and the host waits for the kernel that acquires it.
static void pushed() {
    if (fixed) fill<<<1, N, 0, one>>>(x, 1);
    set_flag<<<1, 1, 0, one>>>(z);
    if (!fixed) fill<<<1, N, 0, one>>>(x, 1);
    await_flag<<<1, 1, 0, other>>>(z);
    cudaStreamSynchronize(other);
    add<<<1, N, 0, other>>>(x, y);
}

// The first kernel comes to its last store only beside the second, which the host waits for.
static void met() {
    meet<<<1, 1, 0, one>>>(z, z + 1, y);
    meet<<<1, 1, 0, other>>>(z + 1, z, y + 1);
    cudaStreamSynchronize(other);
    fill<<<1, 1, 0, other>>>(fixed ? y + 1 : y, 1);
}

// The kernel cannot start until a slow host function has ended.
static void held_up() {
    cudaLaunchHostFunc(one, [](void*) { usleep(100000); }, nullptr);
    early_result();
}

// A host function keeps the kernel back until the host has written its input.
static void gated() {
    static std::atomic<bool> may_go;
    cudaLaunchHostFunc(one, [](void*) { while (!may_go) usleep(1000); }, nullptr);
    add<<<1, N, 0, one>>>(managed, y);
    for (int i = 0; i < N; i++) managed[i] = i;
    may_go = true;
    printf("%d\n", last(y));
}

// A flag in the device's memory tells the host nothing.
static void announced() {
    pinned[0] = 0;
    announce<<<1, 1, 0, one>>>(managed, fixed ? pinned : z);
    while (fixed && *(volatile int*)pinned == 0) {}
    printf("%d\n", managed[0]);  // announce
}

// The same launches again and again, of which one round has another input.
static void repeats() {
    for (int round = 0; round < 12; round++) {
        cudaMemset(y, 0, BYTES), cudaMemset(x, round == 9, BYTES);
        add<<<1, N>>>(x, y);
        printf("%d", last(y) != 0);
    }
}

int main(int, char** argv) {
    auto is = [&](const char* name) { return !strcmp(argv[1], name); };
    fixed = argv[2];
    if (is("fork") && fork()) return wait(nullptr), 0;
    for (int** memory : {&x, &y, &z}) cudaMalloc(memory, BYTES), cudaMemset(*memory, 0, BYTES);
    cudaMallocHost(&pinned, 2 * BYTES), cudaMallocManaged(&managed, 8 * PAGE);
    cudaStreamCreate(&one), cudaStreamCreate(&other);
    cudaDeviceSynchronize();
    if (is("host-function")) apart([] { cudaLaunchHostFunc(one, [](void*) {}, nullptr); });
    if (is("long-queue")) apart([] { for (int i = 0; i < 1500; i++) count<<<1, 1, 0, other>>>(z); });
    if (is("many-waits")) apart([] { for (int i = 0; i < 20; i++) count<<<1, 1, 0, other>>>(z), cudaStreamSynchronize(other); });
    if (is("counters")) for (int i = 0; i < 20; i++) count<<<1, 1, 0, i % 2 ? one : other>>>(z), cudaStreamSynchronize(one);
    if (is("exit")) cudaLaunchHostFunc(one, [](void*) { exit(7); }, nullptr), cudaDeviceSynchronize();
    if (is("query")) query();
    if (is("in-flight")) in_flight();
    if (is("allocation")) allocation();
    if (is("early-result")) early_result();
    if (is("early-refill")) early_refill();
    if (is("halves")) halves();
    if (is("unset")) fixed && memset(managed, 0, BYTES), add<<<1, N>>>(managed, y);
    if (is("callbacks")) callbacks();
    if (is("missing-edge")) missing_edge();
    if (is("product")) product();
    if (is("host-product")) host_product();
    if (is("all-reduce")) peers();
    if (is("abroad")) abroad();
    if (is("later-query")) later_query();
    if (is("freeing-graph")) freeing_graph();
    if (is("stale-query")) stale_query();
    if (is("large-product")) large_product();
    if (is("device-scales")) device_scales();
    if (is("dependent-node")) dependent_node();
    if (is("indirect")) indirect();
    if (is("large-fill")) large_fill();
    if (is("tickets")) tickets();
    if (is("pinned-index")) pinned_index();
    if (is("chunks")) chunks();
    if (is("pushed")) pushed();
    if (is("met")) met();
    if (is("held-up")) held_up();
    if (is("gated")) gated();
    if (is("announced")) announced();
    if (is("repeats")) repeats();
    if (is("fork")) collide<<<1, fixed ? 1 : N>>>(x);
    if (is("leak")) cudaFree(x), cudaFree(y), cudaFree(fixed ? z : 0), cudaFree(managed), cudaFreeHost(pinned);
}
