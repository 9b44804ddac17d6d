// CUB's single-pass prefix sum with decoupled look-back, in DeviceScan's tiles for sm_90.
#include <cub/agent/single_pass_scan_operators.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

constexpr int THREADS = 128, ITEMS = 24;
using Sum = cuda::std::plus<unsigned>;
using States = cub::ScanTileState<unsigned>;
using LookBack = cub::TilePrefixCallbackOp<unsigned, Sum, States>;
using Load = cub::BlockLoad<unsigned, THREADS, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
using Store = cub::BlockStore<unsigned, THREADS, ITEMS, cub::BLOCK_STORE_WARP_TRANSPOSE>;
using Scan = cub::BlockScan<unsigned, THREADS, cub::BLOCK_SCAN_WARP_SCANS>;

// Every word of `descriptors` starts as SCAN_TILE_INVALID.
extern "C" __global__ void __launch_bounds__(THREADS)
scan(const unsigned* in, uint2* descriptors, unsigned* out) {
  __shared__ union {
    Load::TempStorage load;
    Store::TempStorage store;
    struct {
      LookBack::TempStorage look_back;
      Scan::TempStorage scan;
    } sum;
  } scratch;
  States states;
  states.d_tile_descriptors = descriptors;
  int tile = blockIdx.x;
  unsigned items[ITEMS];
  Load(scratch.load).Load(in + tile * THREADS * ITEMS, items);
  __syncthreads();
  if (tile == 0) {
    unsigned total;
    Scan(scratch.sum.scan).InclusiveScan(items, items, Sum(), total);
    // The padding before the first tile is set here, in place of DeviceScan's first kernel.
    if (threadIdx.x < 32) states.SetInclusive(int(threadIdx.x) - 32, 0);
    if (threadIdx.x == 0) states.SetInclusive(0, total);
  } else {
    LookBack look_back(states, scratch.sum.look_back, Sum(), tile);
    Scan(scratch.sum.scan).InclusiveScan(items, items, Sum(), look_back);
  }
  __syncthreads();
  Store(scratch.store).Store(out + tile * THREADS * ITEMS, items);
}
