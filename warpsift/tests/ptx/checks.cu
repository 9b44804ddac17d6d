// Kernels that compare instructions with plain code, and trap if they differ. Each runs in one warp.
// nvcc -std=c++17 -arch=sm_90 -ptx checks.cu
#include <mma.h>
using namespace nvcuda::wmma;

#define KERNEL extern "C" __global__ void
#define LOOP _Pragma("unroll 1") for

__device__ __noinline__ void check(bool holds) { if (!holds) __trap(); }
__device__ __noinline__ int left(int row, int k) { return (row * 7 + k * 3 + row * k) % 5 - 2; }
__device__ __noinline__ int right(int k, int column) { return (k * 5 + column + k / 3) % 7 - 3; }
__device__ __noinline__ int product(int row, int column, int depth) {
    int sum = 0;
    LOOP (int k = 0; k < depth; k++) sum += left(row, k) * right(k, column);
    return sum;
}

template <int M, int N, class Factor, class Sum, class A, class B>
__device__ void multiply(layout_t order) {
    constexpr bool a_rows = std::is_same_v<A, row_major>, b_rows = std::is_same_v<B, row_major>;
    __shared__ __align__(32) Factor a[32 * 32], b[32 * 32];
    __shared__ __align__(32) Sum d[32 * 32];
    int lane = threadIdx.x;
    LOOP (int line = 0; line < 32; line++) {
        a[line * 32 + lane] = a_rows ? left(line, lane) : left(lane, line);
        b[line * 32 + lane] = b_rows ? right(line, lane) : right(lane, line);
    }
    __syncwarp();
    fragment<matrix_a, M, N, 16, Factor, A> x;
    fragment<matrix_b, M, N, 16, Factor, B> y;
    fragment<accumulator, M, N, 16, Sum> z;
    load_matrix_sync(x, a, 32);
    load_matrix_sync(y, b, 32);
    fill_fragment(z, 1);
    mma_sync(z, x, y, z);
    store_matrix_sync(d, z, 32, order);
    __syncwarp();
    LOOP (int at = lane; at < M * N; at += 32) {
        int row = at / N, column = at % N;
        int got = d[order == mem_row_major ? row * 32 + column : column * 32 + row];
        check(got == 1 + product(row, column, 16));
    }
}

KERNEL wmma_square() { multiply<16, 16, half, float, row_major, col_major>(mem_row_major); }
KERNEL wmma_tall() { multiply<32, 8, half, half, col_major, row_major>(mem_col_major); }
KERNEL wmma_wide() { multiply<8, 32, signed char, int, col_major, col_major>(mem_row_major); }

KERNEL shuffles() {
    int lane = threadIdx.x, first = lane & ~7;
    check(__shfl_sync(~0u, lane, 11, 8) == first + 3);
    check(__shfl_up_sync(~0u, lane, 3, 8) == (lane - 3 < first ? lane : lane - 3));
    check(__shfl_down_sync(~0u, lane, 3, 8) == (lane + 3 > first + 7 ? lane : lane + 3));
    check(__shfl_xor_sync(~0u, lane, 8, 8) == (lane & 8 ? lane - 8 : lane));
    check(__all_sync(~0u, lane < 32) && !__all_sync(~0u, lane) && __any_sync(~0u, lane == 9));
    check(__uni_sync(~0u, lane > 40) && !__uni_sync(~0u, lane > 4));
    int all_agree;
    check(__match_all_sync(~0u, lane / 16, &all_agree) == 0 && !all_agree);
    check(__match_any_sync(~0u, (long long)first << 32) == 0xffu << first);
    unsigned row = lane / 4, column = lane % 4 * 2, moved;
    asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;"
        : "=r"(moved) : "r"((row * 8 + column) * 0x10001 + 0x10000));
    check(moved == (column * 8 + row) * 0x10001 + 0x80000);
}

struct Record { char tag; short small; double wide; int items[5]; };
struct Shape { __device__ virtual int area(int) = 0; };
struct Square : Shape { __device__ int area(int side) override { return side * side; } };
struct Strip : Shape { __device__ int area(int side) override { return side; } };
__device__ int numbers[4] = {1, 2, 3};
__device__ int *volatile third = &numbers[2];

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ int area_of(Shape *shape, int side) { return shape->area(side); }
__device__ __noinline__ Record bump(Record record, int index) {
    record.items[index] += record.tag;
    record.small = -record.small;
    return record;
}

KERNEL calls() {
    int lane = threadIdx.x, index = lane % 5;
    check(fibonacci(index + 5) == fibonacci(index + 4) + fibonacci(index + 3) && fibonacci(9) == 34);
    Record record = bump({(char)lane, (short)lane, 1.5, {0, 1, 2, 3, 4}}, index);
    check(record.items[index] == index + lane && record.small == -lane && record.wide == 1.5);
    Square square;
    Strip strip;
    check(area_of(lane & 1 ? (Shape *)&square : &strip, lane) == (lane & 1 ? lane * lane : lane));
    check(*third == 3 && third[1] == 0);
}

KERNEL wrong() { check(product(1, 2, 16) == threadIdx.x); }
