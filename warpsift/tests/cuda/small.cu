// Needs nvcc's `-DVALUE=N`, and prints it with its first argument.
#include <cstdio>

__global__ void say(char letter) { printf("%d%c\n", VALUE, letter); }

int main(int, char** argv) {
    say<<<1, 1>>>(argv[1][0]);
    return cudaDeviceSynchronize() == cudaSuccess ? 7 : 10;
}
