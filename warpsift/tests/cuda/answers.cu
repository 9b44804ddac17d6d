// Prints what the runtime, the driver and cuBLAS answer. answers.expected is what a GPU gave.
#include <cassert>
#include <cstdio>
#include <cstring>
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_fp16.h>
#include <sys/wait.h>
#include <unistd.h>

#define SAY(call) printf("%s = %lld\n", #call, (long long)(call))

constexpr int N = 32, BYTES = N * sizeof(int);
__global__ void fill(int* out, int value) { out[threadIdx.x] = value + threadIdx.x; }
__global__ void add(const int* in, int* out) { out[threadIdx.x] += in[threadIdx.x]; }
__global__ void require(int value) { assert(value > 0); }
__global__ void stop() { __trap(); }
__global__ void misalign(char* bytes) { *(int*)(bytes + 1) = 1; }

static const char* PTX = R"(.version 8.0
.target sm_80
.address_size 64
.global .u32 bias = 5;
.entry scale(.param .u64 out, .param .u32 factor) {
    .reg .u32 %t, %f, %b; .reg .u64 %p;
    ld.param.u64 %p, [out]; ld.param.u32 %f, [factor]; ld.global.u32 %b, [bias]; mov.u32 %t, %tid.x;
    mad.wide.u32 %p, %t, 4, %p; mad.lo.u32 %t, %t, %f, %b; st.global.u32 [%p], %t;
    ret;
})";

static int *x, *y, number;
static size_t size;
static cudaStream_t one, other;
static cudaEvent_t event, second;
static cudaGraph_t graph;
static cudaGraphExec_t instance;

static int last(const void* memory) {
    int value = -1;
    cudaMemcpy(&value, (int*)memory + N - 1, sizeof(int), cudaMemcpyDeviceToHost);
    return value;
}

static void start() {
    cudaMalloc(&x, BYTES), cudaMalloc(&y, BYTES), cudaMemset(x, 0, BYTES), cudaMemset(y, 0, BYTES);
    cudaStreamCreate(&one), cudaStreamCreate(&other), cudaEventCreate(&event), cudaEventCreate(&second);
    cudaDeviceSynchronize();
}

static void errors() {
    float time;
    int least, most;
    SAY(cudaSetDevice(99));
    SAY(cudaPeekAtLastError());
    SAY(cudaGetLastError());
    SAY(cudaGetLastError());
    SAY((fill<<<0, N>>>(x, 0), cudaGetLastError()));
    SAY((fill<<<1, 2048>>>(x, 0), cudaGetLastError()));
    SAY((fill<<<1, N, 60000>>>(x, 0), cudaGetLastError()));
    SAY(cudaEventElapsedTime(&time, event, second));
    SAY(cudaEventQuery(event));
    SAY(cudaEventSynchronize(event));
    SAY(cudaStreamQuery(one));
    SAY(cudaHostUnregister(&time));
    SAY(cudaHostGetDevicePointer(&y, &time, 0));
    SAY(cudaStreamCreateWithFlags(&other, 7));
    SAY(cudaDeviceEnablePeerAccess(0, 0));
    SAY((cudaDeviceCanAccessPeer(&number, 0, 0), number));
    SAY(cudaDeviceGetAttribute(&number, (cudaDeviceAttr)9999, 0));
    SAY(cudaDeviceGetLimit(&size, (cudaLimit)99));
    SAY(cudaGetSymbolSize(&size, (void*)&time));
    SAY((cudaDeviceGetStreamPriorityRange(&least, &most), least - most));
    SAY((cudaStreamCreateWithPriority(&other, 0, -99), cudaStreamGetPriority(other, &number), number));
    SAY((cudaGetDeviceFlags((unsigned*)&number), number));
    SAY((cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, fill, 32, 20200), number));
    SAY((cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, fill, 32, 60000), number));
    cudaPointerAttributes about;
    SAY((cudaPointerGetAttributes(&about, x + 3), about.type));
    SAY((cudaPointerGetAttributes(&about, &time), about.device));
    cudaGetLastError();
    cudaLaunchHostFunc(one, [](void*) { usleep(300000); }, nullptr);
    SAY(cudaStreamQuery(one));
    SAY(cudaGetLastError());
    cudaEventRecord(event, one), cudaEventRecord(second, one);
    SAY(cudaEventElapsedTime(&time, event, second));
    SAY(cudaGetLastError());
    cudaLaunchHostFunc(one, [](void*) { SAY(cudaMalloc(&y, 4)); }, nullptr);
    cudaStreamSynchronize(one);
    for (int code : {1, 700, 710, 904, 12345}) {
        const char *name = "", *text = "";
        int status = cuGetErrorName((CUresult)code, &name) + cuGetErrorString((CUresult)code, &text);
        printf("%s: %s\n", cudaGetErrorName((cudaError)code), cudaGetErrorString((cudaError)code));
        printf("%d %s: %s\n", status, name ? name : "none", text ? text : "none");
    }
}

static void sticky(const char* name) {
    if (!strcmp(name, "assert")) require<<<1, 1>>>(0);
    if (!strcmp(name, "trap")) stop<<<1, 1>>>();
    if (!strcmp(name, "misaligned")) misalign<<<1, 1>>>((char*)x);
    SAY(cudaDeviceSynchronize());
    SAY(cudaGetLastError());
    SAY(cudaGetLastError());
    SAY(cudaMalloc(&y, 4));
    SAY(cudaMemset(x, 0, 4));
    SAY(cudaStreamQuery(one));
    SAY(cudaGetDevice(&number));
    SAY(cudaSetDevice(0));
    SAY(cuCtxSynchronize());
}

static void capture() {
    auto begin = [](cudaStream_t stream) { return cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal); };
    auto end = [] { return cudaStreamEndCapture(one, &graph); };
    auto fork = [] { cudaEventRecord(event, one), cudaStreamWaitEvent(other, event); };
    cudaStreamCaptureStatus status;
    SAY(begin(0));
    SAY(end());
    SAY((begin(one), begin(one)));
    SAY(end());
    SAY((begin(one), cudaStreamSynchronize(one)));
    SAY((cudaStreamIsCapturing(one, &status), status));
    SAY((cudaGetLastError(), fill<<<1, N, 0, one>>>(x, 1), cudaGetLastError()));
    SAY(end());
    SAY((begin(one), cudaMalloc(&y, 4)));
    SAY(end());
    SAY((begin(one), cudaDeviceSynchronize()));
    SAY(end());
    SAY((begin(one), cudaGetLastError(), fill<<<1, N>>>(x, 1), cudaGetLastError()));
    SAY(end());
    SAY((begin(one), fork(), fill<<<1, N, 0, other>>>(x, 1), end()));
    SAY((begin(one), fork(), end()));
    SAY((begin(one), fork(), cudaEventQuery(event)));
    SAY(end());
    SAY((cudaEventRecord(second, other), begin(one), cudaStreamWaitEvent(one, second)));
    SAY(end());
    SAY(cudaStreamWaitEvent(other, event));
    SAY(cudaEventSynchronize(event));
    SAY((begin(one), fork(), cudaStreamEndCapture(other, &graph)));
    SAY(end());
}

static void graphs() {
    cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal);
    fill<<<1, N, 0, one>>>(x, 1);
    cudaEventRecord(event, one), cudaStreamWaitEvent(other, event);
    add<<<1, N, 0, other>>>(x, y);
    cudaLaunchHostFunc(one, [](void*) { number++; }, nullptr);
    cudaEventRecord(second, other), cudaStreamWaitEvent(one, second);
    SAY(cudaStreamEndCapture(one, &graph));
    SAY((cudaGraphGetNodes(graph, nullptr, &size), size));
    SAY((cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &size), size));
    SAY(cudaGraphInstantiate(&instance, graph));
    SAY((cudaGraphLaunch(instance, one), cudaGraphLaunch(instance, other), last(y) + 1000 * number));

    cudaGraph_t built, clone;
    cudaGraphNode_t set, kernel, copy, found;
    cudaGraphNodeType type;
    cudaGraphExecUpdateResultInfo result;
    int value = 7;
    void* arguments[] = {&x, &value};
    cudaMemsetParams halves = {y, 0, 0x0102, 2, 2 * N, 1};
    cudaKernelNodeParams filling = {(void*)fill, 1, N, 0, arguments};
    cudaGraphCreate(&built, 0);
    SAY(cudaGraphAddMemsetNode(&set, built, nullptr, 0, &halves));
    SAY(cudaGraphAddKernelNode(&kernel, built, &set, 1, &filling));
    SAY(cudaGraphAddMemcpyNode1D(&copy, built, &kernel, 1, y, x, 8, cudaMemcpyDeviceToDevice));
    SAY(cudaGraphAddDependencies(built, &set, &kernel, nullptr, 1));
    SAY(cudaGraphRemoveDependencies(built, &set, &copy, nullptr, 1));
    SAY(cudaGraphExecUpdate(instance, built, &result));
    SAY(result.result);
    SAY((cudaGraphInstantiate(&instance, built), cudaGraphLaunch(instance, 0), last(x) + last(y)));
    value = 100;
    SAY((cudaGraphExecKernelNodeSetParams(instance, kernel, &filling), cudaGraphLaunch(instance, 0), last(x)));
    SAY((cudaGraphExecUpdate(instance, built, &result), cudaGraphLaunch(instance, 0), last(x)));
    SAY((cudaGraphClone(&clone, built), cudaGraphNodeFindInClone(&found, copy, clone)));
    SAY((cudaGraphNodeGetType(found, &type), type));
    SAY(cudaGraphAddDependencies(built, &copy, &set, nullptr, 1));
    SAY(cudaGraphInstantiate(&instance, built));
}

static void pools() {
    cudaMemPool_t pool, own;
    cudaMemPoolProps properties = {cudaMemAllocationTypePinned, {}, {cudaMemLocationTypeDevice, 0}};
    unsigned long long bytes = 1 << 30;
    auto read = [&](cudaMemPoolAttr which) { return cudaMemPoolGetAttribute(own, which, &bytes), bytes; };
    int* scratch;
    SAY((cudaDeviceGetDefaultMemPool(&pool, 0), cudaMemPoolDestroy(pool)));
    SAY(cudaMemPoolCreate(&own, &properties));
    SAY((cudaMemPoolSetAttribute(own, cudaMemPoolAttrReleaseThreshold, &bytes), read(cudaMemPoolAttrReleaseThreshold)));
    SAY(cudaMallocFromPoolAsync(&scratch, 4096, own, one));
    SAY(read(cudaMemPoolAttrUsedMemCurrent));
    SAY(read(cudaMemPoolAttrReservedMemCurrent));
    SAY((cudaFreeAsync(scratch, one), cudaStreamSynchronize(one), read(cudaMemPoolAttrUsedMemCurrent)));
    SAY(read(cudaMemPoolAttrUsedMemHigh));
    SAY(cudaMemPoolDestroy(own));
    cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal);
    cudaMallocAsync(&scratch, BYTES, one);
    fill<<<1, N, 0, one>>>(scratch, 2);
    add<<<1, N, 0, one>>>(scratch, y);
    cudaFreeAsync(scratch, one);
    cudaStreamEndCapture(one, &graph), cudaGraphInstantiate(&instance, graph);
    SAY((cudaGraphLaunch(instance, one), cudaGraphLaunch(instance, one), last(y)));

    cudaPitchedPtr volume;
    int host[2][3][4], back[2][2][2] = {};
    for (int i = 0; i < 24; i++) (&host[0][0][0])[i] = i;
    cudaMalloc3D(&volume, {16, 3, 2});
    SAY(volume.pitch);
    cudaMemcpy3DParms in = {0, {}, {host, 16, 16, 3}, 0, {}, volume, {16, 3, 2}, cudaMemcpyHostToDevice};
    cudaMemcpy3DParms out = {0, {4, 1, 0}, volume, 0, {}, {back, 8, 8, 2}, {8, 2, 2}, cudaMemcpyDeviceToHost};
    SAY((cudaMemcpy3D(&in), cudaMemcpy3D(&out), back[0][0][0] + 100 * back[1][1][1]));
}

static void driver() {
    CUcontext context, current;
    CUmodule module;
    CUfunction function;
    CUdeviceptr memory, bias, base;
    CUdriverProcAddressQueryResult status;
    void* found;
    SAY(cuDeviceGetCount(&number));
    SAY(cuInit(0));
    SAY(cuMemAlloc(&memory, BYTES));
    SAY(cuCtxGetDevice(&number));
    SAY(cuCtxPopCurrent(&current));
    SAY(cuCtxCreate(&context, nullptr, 0, 0));
    SAY(cuMemAlloc(&memory, 0));
    SAY(cuMemAlloc(&memory, BYTES));
    SAY(cuModuleLoadData(&module, "no code at all"));
    SAY(cuModuleLoad(&module, "no such file"));
    SAY(cuModuleLoadData(&module, PTX));
    SAY(cuModuleGetFunction(&function, module, "missing"));
    SAY(cuModuleGetGlobal(&bias, &size, module, "missing"));
    SAY(cuModuleGetFunction(&function, module, "scale"));
    SAY((cuModuleGetGlobal(&bias, &size, module, "bias"), cuMemsetD32(bias, 9, 1), size));
    struct { CUdeviceptr out; int factor; } packed = {memory, 3};
    void *arguments[] = {&packed.out, &packed.factor};
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    SAY(cuLaunchKernel(function, 1, 1, 1, 2048, 1, 1, 0, 0, arguments, nullptr));
    SAY((cuLaunchKernel(function, 1, 1, 1, N, 1, 1, 0, 0, arguments, nullptr), last((void*)memory)));
    size = 12, packed.factor = 4;
    SAY((cuLaunchKernel(function, 1, 1, 1, N, 1, 1, 0, 0, nullptr, extra), last((void*)memory)));
    SAY((cuFuncGetAttribute(&number, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function), number));
    SAY((cuMemGetAddressRange(&base, &size, memory + 8), base == memory));
    SAY(cuMemGetAddressRange(&base, &size, (CUdeviceptr)&size));
    SAY((cuPointerGetAttribute(&number, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory), number));
    SAY(cuPointerGetAttribute(&number, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)&size));
    SAY((cuGetProcAddress("cuMemAlloc", &found, 13000, 0, &status), found != nullptr));
    SAY(cuGetProcAddress("cuNoSuchThing", &found, 13000, 0, &status));
    SAY(status);

    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle parts[2];
    SAY((cuMemGetAllocationGranularity(&size, &properties, {}), size));
    SAY(cuMemCreate(parts, 4096, &properties, 0));
    SAY(cuMemAddressReserve(&base, 2 * size, 0, 0, 0));
    for (int i = 0; i < 2; i++) cuMemCreate(parts + i, size, &properties, 0), cuMemMap(base + i * size, size, 0, parts[i], 0);
    SAY(cuMemSetAccess(base, 2 * size, &access, 1));
    int* across = (int*)(base + size) - N / 2;
    SAY((fill<<<1, N>>>(across, 1), cuMemcpyDtoD(memory, (CUdeviceptr)across, BYTES), last((void*)memory)));
    SAY(cuMemAddressFree(base, 2 * size));
    SAY(cuMemUnmap(base, 2 * size));
    SAY((cuMemMap(base, size, 0, parts[1], 0), cuMemSetAccess(base, size, &access, 1), cuMemcpyDtoH(&number, base, 4), number));
    SAY(cuModuleUnload(module));
    SAY(cuCtxDestroy(context));
    SAY((cuCtxGetCurrent(&current), current == nullptr));
}

static void blas() {
    float host[24], *a, *c, two = 2, zero = 0, unit = 1;
    __half halves[24], *h;
    for (int i = 0; i < 24; i++) halves[i] = host[i] = i % 7 - 3;
    cudaMalloc(&a, sizeof host), cudaMalloc(&c, sizeof host), cudaMalloc(&h, sizeof halves);
    cudaMemcpy(h, halves, sizeof halves, cudaMemcpyDefault), cudaMemset(c, 0, sizeof host);
    auto show = [&](int status) {
        cublasGetVector(12, sizeof(float), c, 1, host, 1);
        printf("%d:", status);
        for (int i = 0; i < 12; i++) printf(" %.2f", host[i] + 0.0f);
        puts("");
    };
    cublasHandle_t handle;
    cublasCreate(&handle), cublasSetStream(handle, one), cublasSetVector(24, sizeof(float), host, 1, a, 1);
    show(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_T, 2, 3, 4, &two, a, 3, a + 5, 4, &zero, c, 3));
    show(cublasSgemmStridedBatched(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 2, 3, &unit, a, 3, 6, a + 1, 4, 0, &two, c, 2, 5, 2));
    show(cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, 4, 3, 2, &unit, h, CUDA_R_16F, 4, h + 8, CUDA_R_16F, 2, &unit, c,
                      CUDA_R_32F, 4, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    show(cublasSgemv(handle, CUBLAS_OP_T, 3, 4, &two, a, 4, a + 2, 2, &zero, c, 3));
    int refused = cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, -1, 3, 4, &two, a, 3, a, 4, &zero, c, 3);
    puts(cublasGetStatusName((cublasStatus_t)refused));

    cublasLtHandle_t light;
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t left, right, out;
    cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_GELU_BIAS;
    cublasLtCreate(&light), cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
    cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &a, sizeof a);
    cublasLtMatrixLayoutCreate(&left, CUDA_R_32F, 4, 4, 4), cublasLtMatrixLayoutCreate(&right, CUDA_R_32F, 4, 3, 4);
    cublasLtMatrixLayoutCreate(&out, CUDA_R_32F, 4, 3, 4);
    show(cublasLtMatmul(light, product, &unit, a, left, a + 4, right, &zero, c, out, c, out, nullptr, nullptr, 0, one));
}

// Each case has a process of its own, as some leave the GPU of no use.
int main(int, char** argv) {
    while (argv[1] && fork()) wait(nullptr), argv++;
    if (!argv[1]) return 0;
    auto is = [&](const char* name) { return !strcmp(argv[1], name); };
    printf("== %s\n", argv[1]);
    if (is("driver")) return driver(), 0;
    start();
    if (is("errors")) errors();
    if (is("assert") || is("trap") || is("misaligned")) sticky(argv[1]);
    if (is("capture")) capture();
    if (is("graphs")) graphs();
    if (is("pools")) pools();
    if (is("blas")) blas();
}
