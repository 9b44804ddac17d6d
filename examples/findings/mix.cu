__device__ void put(float* row, float x) { row[threadIdx.x] = x; }
__device__ float far(const float* row) { return row[threadIdx.x ^ 32]; }

// Each thread reads two values that the other warp stores, and a __syncthreads() is missing.
__global__ void mix(float* values) {
    __shared__ float rows[2][64];
    put(rows[0], values[threadIdx.x]);
    put(rows[1], 0.5f);
    float first = far(rows[0]);
    values[threadIdx.x] = first * far(rows[1]);
}
